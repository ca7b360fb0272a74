//! The downward API: what a Pod may be told about itself.

use serde_json::Value;

use super::{NODE_NAME, registration};
use crate::kube::object::Object;
use crate::{Context, Error, Result};

/// The value of the `fieldRef` or `resourceFieldRef` in `selector`.
pub(super) fn value(pod: &Value, container: &Value, selector: &Value) -> Result<String> {
    match (selector.get("fieldRef"), selector.get("resourceFieldRef")) {
        (Some(reference), _) => Ok(field(pod, reference.text("/fieldPath"))),
        (_, Some(reference)) => resource(pod, container, reference),
        _ => Err(Error::Environment(format!("the local cluster cannot resolve {selector}"))),
    }
}

/// The API server has checked the path already.
fn field(pod: &Value, path: &str) -> String {
    let (path, key) = path.strip_suffix("']").and_then(|p| p.split_once("['")).unwrap_or((path, ""));
    let found = path.split('.').fold(pod, |value, part| &value[part]);
    match (path, found) {
        // The process can bind this address, unlike the one in the Pod's status.
        ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => "127.0.0.1".into(),
        ("spec.nodeName", Value::Null) => NODE_NAME.into(),
        (_, Value::Object(entries)) if key.is_empty() => {
            let lines: Vec<_> = entries.iter().map(|(key, value)| format!("{key}={value}")).collect();
            lines.join("\n")
        }
        (_, Value::Object(_)) => found[key].text("").into(),
        _ => found.text("").into(),
    }
}

fn resource(pod: &Value, container: &Value, reference: &Value) -> Result<String> {
    let named = |other: &&Value| other["name"] == reference["containerName"];
    let mut containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    let container = containers.find(named).unwrap_or(container);
    let path = reference.text("/resource");
    let (bound, name) = path.split_once('.').unwrap_or_default();
    let capacity = registration::capacity();
    let unset = capacity[name].as_str().filter(|_| bound == "limits").unwrap_or("0");
    let amount = container["resources"][bound][name].as_str().unwrap_or(unset);
    let divisor = thousandths(reference.text("/divisor")).filter(|divisor| *divisor > 0);
    let amount = thousandths(amount).context(format_args!("cannot read {path}: {amount:?}"))?;
    Ok(amount.div_ceil(divisor.unwrap_or(1000)).to_string())
}

/// Reads a quantity in the canonical form that the API server stores, which has no fraction.
fn thousandths(quantity: &str) -> Option<u128> {
    let digits = quantity.find(|c: char| !c.is_ascii_digit()).unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(digits);
    let power = |suffixes: &[&str]| suffixes.iter().position(|s| *s == suffix).map(|n| n as u32);
    let factor = match power(&["m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(power) => 1000u128.pow(power),
        None => match power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            Some(power) => 1000 * 1024u128.pow(power),
            None => {
                let exponent: i32 = suffix.strip_prefix('e')?.parse().ok()?;
                10u128.checked_pow(exponent.checked_add(3)?.try_into().ok()?)?
            }
        },
    };
    number.parse::<u128>().ok()?.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("metadata.name", "p")]
    #[case("metadata.labels['app.kubernetes.io/name']", "x")]
    #[case("metadata.labels['absent']", "")]
    #[case("metadata.annotations['absent']", "")]
    #[case("metadata.labels", "a=\"b\"\napp.kubernetes.io/name=\"x\"")]
    #[case("spec.nodeName", NODE_NAME)]
    #[case("status.podIP", "127.0.0.1")]
    fn fields(#[case] path: &str, #[case] expected: &str) {
        let pod = json!({
            "metadata": {"name": "p", "labels": {"a": "b", "app.kubernetes.io/name": "x"}},
            "status": {"podIP": "239.192.0.1"},
        });
        assert_eq!(field(&pod, path), expected);
    }

    #[rstest]
    #[case("limits.cpu", "0", "1")]
    #[case("limits.cpu", "1m", "250")]
    #[case("limits.memory", "1Mi", "32768")]
    #[case("requests.memory", "1", "129000000")]
    #[case("requests.memory", "1Mi", "124")]
    #[case("requests.cpu", "1", "0")]
    fn resources(#[case] name: &str, #[case] divisor: &str, #[case] expected: &str) {
        let container = json!({"resources": {"limits": {"cpu": "250m"}, "requests": {"memory": "129e6"}}});
        let reference = json!({"resource": name, "divisor": divisor});
        assert_eq!(resource(&Value::Null, &container, &reference).unwrap(), expected);
    }
}
