//! The names and the fields of a sample at which a case can disturb the operator.

use orphanproof_harness::kube::object::ObjectRef;
use serde_json::Value;

/// A name that the operator used for the owner in a plain lifecycle.
#[derive(Clone, Debug)]
pub(crate) struct UsedName {
    /// The same in every lifecycle.
    pub label: String,
    /// What the names of one object's replicas have in common.
    pub form: String,
    pub name: ObjectRef,
    /// What the operator created under it. `None` if it only asked to get or delete it.
    pub made: Option<Value>,
    /// How many objects of this kind it made for the owner.
    pub of_its_kind: usize,
    /// The sample's namespace in that lifecycle. The name may be a hash of it, so a case must use it again.
    pub home: String,
}

/// An edit of the owner that follows from the sample and its CRD, and that the API server accepts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DerivedChange {
    pub name: String,
    /// A JSON merge patch.
    pub patch: Value,
}

/// Whether a text speaks of making the operator rest. An owner that is created so gets less than one that was put so.
pub(crate) fn speaks_of_pausing(text: &str) -> bool {
    let text = text.to_lowercase();
    ["pause", "suspend", "hibernat", "unmanaged"].iter().any(|word| text.contains(word))
}

/// Whether a patch makes the operator rest: by a key, as `paused: true` does, or by one word, as `state: Unmanaged`.
pub(crate) fn pauses(patch: &Value) -> bool {
    let is_off = |value: &Value| value.is_null() || *value == false || *value == "false";
    match patch {
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| (speaks_of_pausing(key) && !is_off(value)) || pauses(value))
        }
        Value::Array(items) => items.iter().any(pauses),
        Value::String(word) => word.chars().all(char::is_alphabetic) && speaks_of_pausing(word),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"spec": {"paused": true}}), true)]
    #[case(json!({"spec": {"managementState": "Unmanaged"}}), true)]
    #[case(json!({"metadata": {"annotations": {"example.com/hibernation": "on"}}}), true)]
    #[case(json!({"spec": {"suspend": false, "replicas": 1}}), false)]
    #[case(json!({"spec": {"image": "example.com/pause:3.10"}}), false)]
    fn only_a_key_that_is_set_or_a_single_word_pauses(#[case] patch: Value, #[case] expected: bool) {
        assert_eq!(pauses(&patch), expected);
    }
}
