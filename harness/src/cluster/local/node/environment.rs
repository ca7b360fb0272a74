//! The environment variables of a Pod's process.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::Value;

use super::downward;
use super::pod::Pod;
use super::sources::{Source, Sources, is_optional};
use super::volumes::{shared_folder, volume_of};
use crate::cluster::ControllerProcess;
use crate::kube::object::Object;
use crate::{Context, Result};

pub(super) type Variables = BTreeMap<String, String>;

/// Of the user's variables, those that a program needs to start.
const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "LD_LIBRARY_PATH"];

/// What a kubelet would give the container, on top of the `variables` of Services.
pub(super) async fn of_container(
    pod: &Pod,
    container: &Value,
    mut variables: Variables,
    sources: &mut Sources<'_>,
) -> Result<Variables> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    variables.insert("HOSTNAME".to_owned(), pod.first.name().to_owned());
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
            None if let Some(reference) = from.get("fileKeyRef") => {
                let (path, key) = (reference.text("/path"), reference.text("/key"));
                let file = shared_folder(pod, volume_of(&pod.first, reference.text("/volumeName")), path)?;
                match file.and_then(|file| value_in(&crate::os::file::read_to_string(&file).ok()?, key)) {
                    None if is_optional(reference) => continue,
                    value => value.context(format_args!("the file {path:?} of a `fileKeyRef` has no key {key:?}"))?,
                }
            }
            None => downward::value(&pod.latest(), container, from)?,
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

/// Reads a file of `KEY=value` lines. Since Kubernetes 1.35 a value is in single quotes, and may then have line breaks.
fn value_in(mut file: &str, key: &str) -> Option<String> {
    loop {
        let line = file.trim_start();
        if line.starts_with('#') {
            file = line.split_once('\n')?.1;
            continue;
        }
        let (name, rest) = line.split_once('=')?;
        let quoted = rest.strip_prefix('\'').and_then(|rest| rest.split_once('\''));
        let (value, rest) = quoted.or(rest.split_once('\n')).unwrap_or((rest, ""));
        if name.trim() == key {
            return Some(value.to_owned());
        }
        file = rest;
    }
}

/// The variables by which a Pod finds the API server's Service, and those of its namespace.
pub(super) fn of_services(pod: &Value, services: &[Value]) -> Variables {
    let is_linked = |service: &&Value| {
        (service.namespace(), service.name()) == (Some("default"), "kubernetes")
            || (service.namespace() == pod.namespace() && pod["spec"]["enableServiceLinks"] != false)
    };
    let mut variables = Variables::new();
    for service in services.iter().filter(is_linked) {
        let mut set = |name: &str, value: &str| {
            variables.insert(format!("{}_{name}", service.name()).to_uppercase().replace('-', "_"), value.to_owned());
        };
        let host = service.text("/spec/clusterIP");
        for (index, port) in service.items("/spec/ports").iter().enumerate().filter(|_| !["", "None"].contains(&host)) {
            let (number, protocol) = (port["port"].to_string(), port.text("/protocol").to_lowercase());
            let (url, link) = (format!("{protocol}://{host}:{number}"), format!("PORT_{number}_{protocol}"));
            if index == 0 {
                [("SERVICE_HOST", host), ("SERVICE_PORT", &number), ("PORT", &url)].iter().for_each(|(a, b)| set(a, b));
            }
            port["name"].as_str().inspect(|name| set(&format!("SERVICE_PORT_{name}"), &number));
            for (suffix, value) in [("", &*url), ("_PROTO", &protocol), ("_PORT", &number), ("_ADDR", host)] {
                set(&format!("{link}{suffix}"), value);
            }
        }
    }
    variables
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
    let mut variables = container.clone();
    if !process.is_image() {
        // The container's PATH lists places in its image.
        variables.remove("PATH");
        variables = INHERITED.into_iter().filter_map(inherit).chain(variables).collect();
    }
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
            command: vec!["manager".to_owned()],
            env: variables("B=$(B),$(A),$(TOKEN)"),
            pass_env: vec!["A".to_owned(), "UNSET".to_owned()],
            ..Default::default()
        };
        let container = variables("PATH=/image A=pod B=pod");
        let combined = combine(|name| user.get(name).cloned(), &container, variables("HOME=/own"), &process);
        assert_eq!(combined, variables("PATH=/bin HOME=/own A=user B=pod,user,$(TOKEN)"));
        let image = ControllerProcess { command: Vec::new(), ..process };
        let combined = combine(|name| user.get(name).cloned(), &container, Variables::new(), &image);
        assert_eq!(combined, variables("PATH=/image A=user B=pod,user,$(TOKEN)"));
    }

    #[rstest]
    #[case("A", Some("x=1"))]
    #[case("B", Some("two\nC=lines"))]
    #[case("C", None)]
    #[case("D", Some(""))]
    fn a_file_holds_plain_and_quoted_values(#[case] key: &str, #[case] expected: Option<&str>) {
        assert_eq!(value_in("# A=0\nA=x=1\n\nB='two\nC=lines' # why\nD=", key).as_deref(), expected);
    }

    #[test]
    fn a_pod_is_told_of_the_services_of_its_namespace() {
        let service = |namespace, name, address| {
            serde_json::json!({"metadata": {"namespace": namespace, "name": name},
                "spec": {"clusterIP": address, "ports": [{"name": "my-sql", "port": 5, "protocol": "TCP"}]}})
        };
        let all =
            [service("shop", "a-b", "1.2.3.4"), service("shop", "headless", "None"), service("other", "c", "1.1.1.1")];
        let mut pod = serde_json::json!({"metadata": {"namespace": "shop"}});
        let expected = "A_B_SERVICE_HOST=1.2.3.4 A_B_SERVICE_PORT=5 A_B_SERVICE_PORT_MY_SQL=5 A_B_PORT=tcp://1.2.3.4:5 \
            A_B_PORT_5_TCP=tcp://1.2.3.4:5 A_B_PORT_5_TCP_PROTO=tcp A_B_PORT_5_TCP_PORT=5 A_B_PORT_5_TCP_ADDR=1.2.3.4";
        assert_eq!(of_services(&pod, &all), variables(expected));
        pod["spec"]["enableServiceLinks"] = false.into();
        assert_eq!(of_services(&pod, &all), Variables::new());
    }
}
