//! Takes the operator's edits out of a shared object, and keeps what others have written to it meanwhile.

use serde_json::{Map, Value};

use crate::kube::api::Api;
use crate::kube::object::Object;
use crate::record::Recorder;
use crate::teardown::force::{HOLD, put_back};
use crate::{Context, Result};

/// The parts of the metadata that are not the API server's.
const EDITABLE_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// Takes back what the operator has written to an object since it was `initial`, and releases the harness's hold.
///
/// An object that has gone is made again, unless another has its name by now.
pub async fn revert(api: &Api, recorder: &Recorder, initial: &Value) -> Result<()> {
    let (name, uid, since) = (initial.reference(), initial.uid(), initial.resource_version());
    let edits = recorder.operator_edits(uid, since);
    let take_back = |live: &mut Value| {
        if live.uid() != uid {
            return;
        }
        for (before, after) in edits.iter().rev() {
            undo(live, &editable(before), &editable(after));
        }
        if let Some(Value::Array(finalizers)) = live.pointer_mut("/metadata/finalizers") {
            finalizers.retain(|finalizer| finalizer != HOLD);
        }
    };
    if !api.update(&name, take_back).await.context(format_args!("cannot restore {name}"))? {
        put_back(api, initial).await?;
    }
    recorder.forget_edits(uid, since);
    Ok(())
}

fn editable(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| EDITABLE_METADATA.contains(&key.as_str()));
    }
    object
}

/// Takes the change from `before` to `after` out of `live`. Null stands for what is absent.
///
/// A value that somebody else has replaced since is theirs, and stays.
fn undo(live: &mut Value, before: &Value, after: &Value) {
    match live {
        _ if before == after => {}
        _ if live == after => *live = before.clone(),
        Value::Object(fields) => undo_fields(fields, before, after),
        Value::Array(items) => undo_items(items, before.items(""), after.items("")),
        Value::String(text) if after.is_string() => undo_text(text, before.text(""), after.text("")),
        _ => {}
    }
}

fn undo_fields(live: &mut Map<String, Value>, before: &Value, after: &Value) {
    let old = before.as_object().into_iter().flat_map(Map::keys);
    let new = after.as_object().into_iter().flat_map(Map::keys).filter(|key| before.get(key).is_none());
    for key in old.chain(new).filter(|key| before[key] != after[key]) {
        let field = live.entry(key).or_insert(Value::Null);
        undo(field, &before[key], &after[key]);
        if field.is_null() {
            live.remove(key);
        }
    }
}

fn undo_items(live: &mut Vec<Value>, before: &[Value], after: &[Value]) {
    let mut removed = missing_from(after, before);
    for (place, added) in missing_from(before, after) {
        let equal = live.iter().rposition(|item| item == added);
        // An item that was edited in place may since have been edited by somebody else too.
        let Some(edited) = removed.iter().position(|(_, old)| is_same_item(old, added)) else {
            equal.into_iter().for_each(|index| _ = live.remove(index));
            continue;
        };
        let (_, old) = removed.remove(edited);
        let alike = (0..live.len()).filter(|&index| is_same_item(&live[index], added) && !after.contains(&live[index]));
        if let Some(index) = equal.or_else(|| alike.min_by_key(|index| index.abs_diff(place))) {
            undo(&mut live[index], old, added);
        }
    }
    for (place, old) in removed {
        if !live.contains(old) {
            live.insert(place.min(live.len()), old.clone());
        }
    }
}

/// The items of `items` that `other` lacks, or has fewer of, each with its index.
fn missing_from<'a>(other: &[Value], items: &'a [Value]) -> Vec<(usize, &'a Value)> {
    let mut unmatched = Vec::from_iter(other);
    let mut is_missing = |item| unmatched.iter().position(|it| *it == item).map(|at| unmatched.remove(at)).is_none();
    items.iter().enumerate().filter(|(_, item)| is_missing(*item)).collect()
}

/// Two maps are versions of one item if they agree in their name or, with none, in all but their lists and maps.
fn is_same_item(one: &Value, other: &Value) -> bool {
    let identifies = |key: &str, value: &Value| match one.get("name") {
        Some(_) => ["kind", "name", "namespace"].contains(&key),
        None => !value.is_array() && !value.is_object(),
    };
    let (Some(ones), Some(others)) = (one.as_object(), other.as_object()) else { return false };
    ones.iter().chain(others).all(|(key, value)| !identifies(key, value) || one[key] == other[key])
}

/// Several writers may keep their entries in one string, as in the `mapRoles` of EKS.
fn undo_text(live: &mut String, before: &str, after: &str) {
    let json = |text: &str| serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array());
    if let (Some(mut document), Some(after)) = (json(live), json(after)) {
        let found = document.clone();
        undo(&mut document, &json(before).unwrap_or_default(), &after);
        if document != found {
            *live = document.to_string();
        }
        return;
    }
    // Other text goes by lines or, within one line, by items, so that its comments and its layout stay.
    let separator = ['\n', ',', ' '].into_iter().find(|it| live.trim_end().contains(*it)).unwrap_or('\n');
    let [mut parts, old, new] =
        [live.as_str(), before, after].map(|text| Vec::from_iter(text.split_terminator(separator)));
    let same_start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[same_start..], &new[same_start..]);
    let same_end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    let places = Vec::from_iter((0..parts.len()).filter(|&at| !new.is_empty() && parts[at..].starts_with(new)));
    if let [at] = places[..] {
        parts.splice(at..at + new.len(), old.iter().copied());
        parts.extend(live.ends_with(separator).then_some(""));
        *live = parts.join(&separator.to_string());
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// Each case is the value before the operator's write, after it, after another's write, and with the first undone.
    #[rstest]
    #[case::a_key(json!([{"a": 1}, {"a": 1, "op": 1}, {"a": 1, "op": 1, "b": 1}, {"a": 1, "b": 1}]))]
    #[case::a_new_map(json!([{}, {"m": {"op": 1}}, {"m": {"op": 1, "b": 1}}, {"m": {"b": 1}}]))]
    #[case::a_removed_key(json!([{"a": 1}, {}, {"b": 1}, {"a": 1, "b": 1}]))]
    #[case::a_key_that_another_removed(json!([{"a": 1}, {"a": 1, "op": 1}, {"op": 1}, {}]))]
    #[case::a_value_that_another_replaced(json!([{"a": 1}, {"a": 2}, {"a": 3}, {"a": 3}]))]
    #[case::an_item(json!([["a"], ["a", "op"], ["b", "a", "op"], ["b", "a"]]))]
    #[case::a_repeated_item(json!([["a"], ["a", "a"], ["a", "a", "b"], ["a", "b"]]))]
    #[case::a_removed_item(json!([["a", "c"], ["c"], ["c", "b"], ["a", "c", "b"]]))]
    #[case::within_an_item(json!([
        [{"names": ["x"]}, {"names": ["a"]}],
        [{"names": ["x"]}, {"names": ["a", "op"]}],
        [{"names": ["x"]}, {"names": ["a", "op", "b"]}],
        [{"names": ["x"]}, {"names": ["a", "b"]}],
    ]))]
    #[case::json_text(json!(["{}", r#"{"op":1}"#, r#"{"b":1,"op":1}"#, r#"{"b":1}"#]))]
    #[case::yaml_text(json!([
        "# ours\n- role: a\n  groups: [x]\n",
        "# ours\n- role: a\n  groups: [x]\n- role: op\n  groups: [x]\n",
        "# ours\n- role: a\n  groups: [x]\n- role: op\n  groups: [x]\n- role: b\n  groups: [x]\n",
        "# ours\n- role: a\n  groups: [x]\n- role: b\n  groups: [x]\n",
    ]))]
    #[case::a_list_in_a_line(json!(["a", "a,op", "a,op,op2", "a,op2"]))]
    #[case::text_that_another_replaced(json!(["a", "op", "operator", "operator"]))]
    fn only_the_operators_change_is_taken_back(#[case] versions: Value) {
        let mut live = versions[2].clone();
        undo(&mut live, &versions[0], &versions[1]);
        assert_eq!(live, versions[3]);
    }
}
