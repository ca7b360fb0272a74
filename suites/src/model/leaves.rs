//! Flattens an object into paths, so that an entry is the same wherever it stands in its list.

use std::collections::BTreeMap;

use orphanproof_harness::kube::object::is_timestamp;
use orphanproof_harness::yaml::parse_embedded;
use serde_json::{Map, Value};

/// The value at each path. An item of a list is a path of its own, with an empty value.
pub(crate) type Leaves = BTreeMap<String, String>;

/// The value of a map or a list that holds nothing.
pub(crate) const EMPTY: &str = "{}";

/// Annotations that tools rewrite as they please.
const BOOKKEEPING: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "control-plane.alpha.kubernetes.io/leader",
    "orphanproof.dev/replicas",
];

pub(crate) fn leaves(object: &Value) -> Leaves {
    let mut leaves = Leaves::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        match key.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => {
                for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
                    flatten(format!("metadata.{field}"), &value[field], 0, &mut leaves);
                }
            }
            _ => flatten(key.clone(), value, 0, &mut leaves),
        }
    }
    leaves
}

/// `nesting` counts the strings that were parsed on the way here.
fn flatten(path: String, value: &Value, nesting: u8, leaves: &mut Leaves) {
    match value {
        Value::Null => {}
        Value::Object(map) if !map.is_empty() => {
            for (key, child) in map.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str())) {
                flatten(child_path(&path, key), child, nesting, leaves);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| flatten_item(&path, item, nesting, leaves))
        }
        Value::Object(_) | Value::Array(_) => _ = leaves.insert(path, EMPTY.to_owned()),
        Value::String(text) => {
            match (nesting < 3 && text.contains([':', '[', '{', '-'])).then(|| parse_embedded(text)).flatten() {
                Some(parsed) => flatten(path, &parsed, nesting + 1, leaves),
                None => _ = leaves.insert(path, text.clone()),
            }
        }
        scalar => _ = leaves.insert(path, scalar.to_string()),
    }
}

fn flatten_item(list: &str, item: &Value, nesting: u8, leaves: &mut Leaves) {
    let Value::Object(fields) = item else {
        leaves.insert(format!("{list}[{}]", plain(item)), String::new());
        return;
    };
    let identity = identity(fields);
    let words: Vec<_> = identity.iter().map(|key| format!("{key}={}", plain(&fields[*key]))).collect();
    let path = format!("{list}[{}]", words.join(","));
    for (key, child) in fields.iter().filter(|(key, _)| !identity.contains(&key.as_str())) {
        flatten(child_path(&path, key), child, nesting, leaves);
    }
    if !identity.is_empty() {
        leaves.insert(path, String::new());
    }
}

/// The fields that tell an item from the others in its list.
fn identity(fields: &Map<String, Value>) -> Vec<&str> {
    let named = fields.get("name").is_some_and(Value::is_string);
    let is_condition = fields.contains_key("type") && fields.contains_key("status");
    let identifies = |key: &str, value: &Value| match value {
        Value::Object(_) | Value::Array(_) | Value::Null => false,
        _ if named => ["kind", "name", "namespace", "uid"].contains(&key),
        _ if is_condition => key == "type",
        _ => !value.as_str().is_some_and(is_timestamp),
    };
    fields.iter().filter(|(key, value)| identifies(key, value)).map(|(key, _)| key.as_str()).collect()
}

fn child_path(parent: &str, key: &str) -> String {
    if key.contains(['.', '[', ']']) { format!("{parent}[\"{key}\"]") } else { format!("{parent}.{key}") }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether `path` lies below `parent`.
pub(crate) fn is_below(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.starts_with(['.', '[']))
}

/// The path of the map or list that holds `path`, and the key or item in it.
pub(crate) fn split_last(path: &str) -> (&str, &str) {
    let at = path.rfind(if path.ends_with(']') { '[' } else { '.' }).unwrap_or(0);
    (&path[..at], path[at..].trim_start_matches('.'))
}

/// Whether `leaves` has `path`, or anything below it.
pub(crate) fn covers(leaves: &Leaves, path: &str) -> bool {
    let candidates = leaves.range(path.to_owned()..).map(|(other, _)| other);
    candidates.take_while(|other| other.starts_with(path)).any(|other| other == path || is_below(other, path))
}

/// `paths` less those that lie below another of them.
pub(crate) fn outermost<'a>(paths: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut paths: Vec<_> = paths.into_iter().collect();
    paths.sort_unstable();
    paths.dedup_by(|path, kept| path == kept || is_below(path, kept));
    paths
}

/// Every string outside the metadata: where an object names those that it uses.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(map) => map.iter().filter(|(key, _)| *key != "metadata").flat_map(|(_, v)| strings(v)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"subjects": [{"kind": "User", "name": "a"}]}), "subjects[kind=User,name=a]")]
    #[case(json!({"rules": [{"resourceNames": ["a"]}]}), "rules[].resourceNames[a]")]
    #[case(json!({"metadata": {"labels": {"a.b/c": ""}}}), "metadata.labels[\"a.b/c\"]")]
    #[case(json!({"data": {"ports": "{\"30001\": \"a\"}"}}), "data.ports.30001")]
    #[case(json!({"data": {"ports": "taken:\n- 30001\n"}}), "data.ports.taken[30001]")]
    #[case(json!({"data": {"url": "https://a:1/b"}}), "data.url")]
    fn each_entry_has_one_path(#[case] object: Value, #[case] path: &str) {
        assert_eq!(leaves(&object).keys().collect::<Vec<_>>(), [path]);
    }

    #[test]
    fn the_order_of_a_list_does_not_matter() {
        let (a, b) = (json!({"host": "a", "port": 1}), json!({"host": "b", "port": 1}));
        assert_eq!(leaves(&json!({"routes": [a, b]})), leaves(&json!({"routes": [b, a]})));
    }
}
