//! The environment variables of a Pod's process.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::Value;

use super::downward;
use super::sources::{Source, Sources, is_optional};
use crate::Result;
use crate::cluster::ControllerProcess;
use crate::kube::object::Object;

pub(super) type Variables = BTreeMap<String, String>;

/// Of the user's variables, those that a program needs to start.
const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "LD_LIBRARY_PATH"];

/// What a kubelet would give the container.
pub(super) async fn of_container(pod: &Value, container: &Value, sources: &mut Sources<'_>) -> Result<Variables> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut variables = Variables::from([("HOSTNAME".to_owned(), pod.name().to_owned())]);
    for entry in container.items("/envFrom") {
        if let Some((source, reference)) = source_in(entry, "configMapRef", "secretRef") {
            for (key, value) in sources.require(source, reference).await? {
                variables.insert(format!("{}{key}", entry.text("/prefix")), text(&value));
            }
        }
    }
    for entry in container.items("/env") {
        let from = &entry["valueFrom"];
        let value = match source_in(from, "configMapKeyRef", "secretKeyRef") {
            None if from.is_null() => expand(entry.text("/value"), &variables),
            None => downward::value(pod, container, from)?,
            Some((source, reference)) => {
                let key = reference.text("/key");
                match sources.require(source, reference).await?.get(key) {
                    Some(value) => text(value),
                    None if is_optional(reference) => continue,
                    None => return Err(source.lacks(reference.text("/name"), key)),
                }
            }
        };
        variables.insert(entry.text("/name").to_owned(), value);
    }
    Ok(variables)
}

fn source_in<'a>(entry: &'a Value, config_map: &str, secret: &str) -> Option<(Source, &'a Value)> {
    let in_config_map = entry.get(config_map).map(|reference| (Source::ConfigMap, reference));
    in_config_map.or_else(|| Some((Source::Secret, entry.get(secret)?)))
}

/// Lays the sets of variables over each other, the last on top. `user` looks one up in the user's environment.
pub(super) fn combine(
    user: impl Fn(&str) -> Option<String>,
    container: &Variables,
    harness: Variables,
    process: &ControllerProcess,
) -> Variables {
    let inherit = |name: &str| Some((name.to_owned(), user(name)?));
    let mut variables = Variables::from_iter(INHERITED.into_iter().filter_map(inherit));
    // The container's PATH lists places in its image.
    variables.extend(container.clone().into_iter().filter(|(name, _)| name != "PATH"));
    variables.extend(harness);
    variables.extend(process.pass_env.iter().filter_map(|name| inherit(name)));
    let known = variables.clone();
    variables.extend(process.env.iter().map(|(name, value)| (name.clone(), expand(value, &known))));
    variables
}

/// What tells a process in a Pod where its API server is.
pub(super) fn of_api_server(address: SocketAddr) -> Variables {
    let (host, port) = (address.ip().to_string(), address.port().to_string());
    let service = [("HOST", host), ("PORT", port.clone()), ("PORT_HTTPS", port)];
    service.map(|(name, value)| (format!("KUBERNETES_SERVICE_{name}"), value)).into()
}

/// Whether the variable could send a client to another cluster, or through a proxy.
pub(super) fn leads_elsewhere(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    proxies.contains(&name.as_str())
        || ["KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER"].iter().any(|prefix| name.starts_with(prefix))
}

/// Replaces `$(NAME)` as Kubernetes does: an unknown name stays, and `$$` is one `$`.
pub(super) fn expand(text: &str, variables: &Variables) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        if let Some((name, tail)) = after.strip_prefix('(').and_then(|s| s.split_once(')')) {
            let unknown = || format!("$({name})");
            result.push_str(&variables.get(name).cloned().unwrap_or_else(unknown));
            rest = tail;
        } else {
            result.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn variables(text: &str) -> Variables {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    #[rstest]
    #[case("x$(A)y$(A)", "x1y1")]
    #[case("$(B)", "$(A)")]
    #[case("$(C) $() $(A", "$(C) $() $(A")]
    #[case("$$(A) $$$(A)", "$(A) $1")]
    #[case("$A é$é $", "$A é$é $")]
    fn expansion(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(expand(text, &variables("A=1 B=$(A)")), expected);
    }

    #[test]
    fn a_process_inherits_only_what_it_needs_to_start_and_what_is_passed() {
        let user = variables("PATH=/bin HOME=/me KUBECONFIG=/prod TOKEN=t A=user B=user");
        let process = ControllerProcess {
            env: variables("B=$(B),$(A),$(TOKEN)"),
            pass_env: vec!["A".to_owned(), "UNSET".to_owned()],
            ..Default::default()
        };
        let container = variables("PATH=/image A=pod B=pod");
        let combined = combine(|name| user.get(name).cloned(), &container, variables("HOME=/own"), &process);
        assert_eq!(combined, variables("PATH=/bin HOME=/own A=user B=pod,user,$(TOKEN)"));
    }
}
