//! Finds the kinds of other projects that the install or the operator uses, and the cluster does not serve.

use orphanproof_harness::config::plural_of;
use orphanproof_harness::kube::groups::{CERT_MANAGER, is_built_in};
use orphanproof_harness::kube::object::Object;
use orphanproof_suites::Trial;
use regex::Regex;
use serde_json::Value;

use super::install::Install;
use crate::words;

#[derive(Clone, Debug, PartialEq)]
pub struct Stub {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
}

/// The local cluster stands in for cert-manager by itself.
pub fn of_install(install: &Install) -> Vec<Stub> {
    let is_foreign = |it: &&Value| it.group() != CERT_MANAGER && install.definition_of(it).is_none();
    let objects = install.objects.iter().filter(is_foreign).filter(|it| !install.serves(it));
    words::distinct(objects.map(|it| stub(it.text("/apiVersion"), it.kind(), &plural_of(it.kind()))))
}

pub fn wanted(trial: &Trial) -> Vec<Stub> {
    // A client that looks a kind up in discovery makes no request for it, and only says that there is none.
    let lookups = Regex::new(r#"no matches for kind \\*"(\w+)\\*" in version \\*"([a-z0-9.-]+/\w+)"#).into_iter();
    let lookups =
        lookups.flat_map(|pattern| Vec::from_iter(pattern.captures_iter(&trial.log).map(|it| it.extract().1)));
    let looked_up = lookups.map(|[kind, api_version]| stub(api_version, kind, &plural_of(kind)));
    let requested =
        trial.unserved.iter().map(|(api_version, plural)| stub(api_version, &kind_of(plural, &trial.log), plural));
    let mut all = words::distinct(looked_up.chain(requested));
    // Kubernetes' own groups cannot have a CRD.
    all.retain(|stub| !is_built_in(stub.api_version.split('/').next().unwrap_or_default()));
    all.retain(|stub| stub.api_version.contains('/') && !stub.plural.contains('/'));
    all
}

fn stub(api_version: &str, kind: &str, plural: &str) -> Stub {
    Stub { api_version: api_version.to_owned(), kind: kind.to_owned(), plural: plural.to_owned() }
}

/// A request names only the resource. Its client usually names the kind when it complains.
fn kind_of(plural: &str, log: &str) -> String {
    let mut said = log.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.starts_with(char::is_uppercase));
    said.find(|word| plural_of(word) == plural).map(str::to_owned).unwrap_or_else(|| {
        let forms = [
            plural.strip_suffix("ies").map(|stem| format!("{stem}y")),
            plural.strip_suffix("sses").map(|stem| format!("{stem}ss")),
        ];
        let singular = forms.into_iter().flatten().next().unwrap_or_else(|| plural.trim_end_matches('s').to_owned());
        singular.chars().take(1).flat_map(char::to_uppercase).chain(singular.chars().skip(1)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_learned_from_discovery_or_from_a_request() {
        let mut trial = Trial::default();
        trial.log = r#"{"error":"no matches for kind \"HTTPRoute\" in version \"gateway.example.com/v1\""}
            failed to list *v1.PodMonitor: the server could not find the requested resource"#
            .to_owned();
        let requests =
            [("a.example.com/v1", "podmonitors"), ("a.example.com/v1", "policies"), ("batch/v1beta1", "cronjobs")];
        trial.unserved.extend(requests.map(|(api_version, plural)| (api_version.to_owned(), plural.to_owned())));
        let expected = [
            stub("gateway.example.com/v1", "HTTPRoute", "httproutes"),
            stub("a.example.com/v1", "PodMonitor", "podmonitors"),
            stub("a.example.com/v1", "Policy", "policies"),
        ];
        assert_eq!(wanted(&trial), expected);
    }
}
