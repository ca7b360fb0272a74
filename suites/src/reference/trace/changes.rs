//! Derives edits of the owner that may take something out of its footprint.
//!
//! The API server applies the CRD's schema: it fills in the defaults, and a dry run shows what it accepts.

use std::collections::BTreeMap;

use orphanproof_harness::kube::object::merge_patch;
use serde_json::{Map, Value};

use crate::plan::{DerivedChange, slug, speaks_of_pausing};

/// Each costs two lifecycles.
pub(crate) const MOST_CHANGES: usize = 8;
/// A larger number is more likely a port, an id or a time than a count of objects.
const LARGEST_COUNT: u64 = 20;
/// Fields with such a word in their name decide what a deletion does, so what follows from them is the user's wish.
const ABOUT_DELETION: [&str; 9] =
    ["delet", "protect", "prevent", "retain", " keep ", "preserve", "orphan", "prune", "clean"];

/// Kubernetes' API conventions prefer such words to a boolean.
const SWITCHES: [(&str, &str); 4] =
    [("Enabled", "Disabled"), ("enabled", "disabled"), ("Managed", "Removed"), ("true", "false")];

/// In the order in which the cap keeps them: the likeliest to remove an object comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    Lower,
    SwitchOff,
    Remove,
    Shorten,
    LowerToZero,
    SwitchOn,
    Unmark,
}

impl Edit {
    fn verb(self) -> &'static str {
        match self {
            Self::Lower | Self::LowerToZero => "lower",
            Self::SwitchOff | Self::SwitchOn => "flip",
            Self::Remove | Self::Unmark => "remove",
            Self::Shorten => "shorten",
        }
    }
}

/// Every edit of `spec`, and of the labels and annotations of `sample`.
pub(crate) fn candidates(sample: &Value, spec: &Value) -> Vec<DerivedChange> {
    let mut found = Vec::new();
    for (edit, path, edited) in edits(spec) {
        found.push((edit, path, serde_json::json!({"spec": merge_patch(spec, &edited)})));
    }
    for field in ["labels", "annotations"] {
        for key in sample["metadata"][field].as_object().into_iter().flat_map(Map::keys) {
            let path = vec![field.trim_end_matches('s').to_owned(), key.clone()];
            found.push((Edit::Unmark, path, serde_json::json!({"metadata": {field: {key: null}}})));
        }
    }
    found.retain(|(_, path, _)| {
        let path = words(&path.join(" "));
        !speaks_of_pausing(&path) && !ABOUT_DELETION.iter().any(|word| path.contains(word))
    });
    found.sort_by_key(|(edit, path, _)| (*edit, path.len()));
    // The likelier edits take turns, so that many small numbers cannot crowd out every switch.
    let mut turns: BTreeMap<Edit, usize> = BTreeMap::new();
    let mut turn = |edit| *turns.entry(edit).and_modify(|turn| *turn += 1).or_default();
    let mut found = Vec::from_iter(found.into_iter().map(|found| (turn(found.0), found)));
    found.sort_by_key(|(turn, (edit, ..))| (*edit > Edit::Shorten, *turn));
    let mut changes: Vec<DerivedChange> = Vec::new();
    for (_, (edit, path, patch)) in found {
        let name = slug(&format!("{} {}", edit.verb(), path.join(" ")));
        if changes.iter().all(|other| other.name != name) {
            changes.push(DerivedChange { name, patch });
        }
    }
    changes
}

pub(crate) fn is_flip(change: &DerivedChange) -> bool {
    change.name.starts_with(Edit::SwitchOn.verb())
}

/// In lower case, with a space around each word: `keepData` has the word `keep`, and `zookeeper` does not.
fn words(name: &str) -> String {
    let begins_word = |(before, c): (char, char)| before.is_lowercase() && c.is_uppercase();
    let pairs = std::iter::once(' ').chain(name.chars()).zip(name.chars());
    let spaced = String::from_iter(pairs.flat_map(|pair| begins_word(pair).then_some(' ').into_iter().chain([pair.1])));
    format!(" {} ", slug(&spaced).replace('-', " "))
}

/// Each way to edit a value in one place: the edit, the path of that place, and the value afterwards.
fn edits(value: &Value) -> Vec<(Edit, Vec<String>, Value)> {
    let below = |key: String, child: &Value, put: &dyn Fn(Value) -> Value| -> Vec<_> {
        let lift = |(edit, path, edited): (_, Vec<_>, _)| (edit, [vec![key.clone()], path].concat(), put(edited));
        edits(child).into_iter().map(lift).collect()
    };
    let mut found = Vec::new();
    match value {
        Value::Bool(is_on) => {
            found.push((if *is_on { Edit::SwitchOff } else { Edit::SwitchOn }, Vec::new(), Value::Bool(!is_on)))
        }
        Value::Number(number) => match number.as_u64() {
            Some(1) => found.push((Edit::LowerToZero, Vec::new(), 0.into())),
            Some(count @ 2..=LARGEST_COUNT) => found.push((Edit::Lower, Vec::new(), (count - 1).into())),
            _ => {}
        },
        Value::Array(items) => {
            if let Some((_, rest)) = items.split_last() {
                found.push((Edit::Shorten, Vec::new(), rest.into()));
            }
            for (index, item) in items.iter().enumerate() {
                let put = |edited| [&items[..index], &[edited], &items[index + 1..]].concat().into();
                found.extend(below(index.to_string(), item, &put));
            }
        }
        Value::Object(fields) => {
            for (key, child) in fields {
                let without = || Map::from_iter(fields.clone().into_iter().filter(|(other, _)| other != key));
                if child.is_object() {
                    found.push((Edit::Remove, vec![key.clone()], without().into()));
                }
                let put = |edited| Map::from_iter(without().into_iter().chain([(key.clone(), edited)])).into();
                found.extend(below(key.clone(), child, &put));
            }
        }
        Value::String(text) => found.extend(SWITCHES.iter().find_map(|(on, off)| {
            let (edit, other) = if text == on { (Edit::SwitchOff, off) } else { (Edit::SwitchOn, on) };
            (text == on || text == off).then(|| (edit, Vec::new(), Value::from(*other)))
        })),
        Value::Null => {}
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_sort_of_field_gives_its_edit_and_the_likeliest_come_first() {
        let sample = json!({"metadata": {"labels": {"example.com/tier": "gold"}}});
        let spec = json!({
            "debug": false,
            "image": "db:1",
            "metrics": {"enabled": true, "port": 9090},
            "pools": [{"name": "a", "size": 3}, {"name": "b"}],
            "replicas": 1,
        });
        let found: Vec<_> = candidates(&sample, &spec).into_iter().map(|it| (it.name, it.patch)).collect();
        let expected = [
            ("lower-pools-0-size", json!({"spec": {"pools": [{"name": "a", "size": 2}, {"name": "b"}]}})),
            ("flip-metrics-enabled", json!({"spec": {"metrics": {"enabled": false}}})),
            ("remove-metrics", json!({"spec": {"metrics": null}})),
            ("shorten-pools", json!({"spec": {"pools": [{"name": "a", "size": 3}]}})),
            ("lower-replicas", json!({"spec": {"replicas": 0}})),
            ("flip-debug", json!({"spec": {"debug": true}})),
            ("remove-label-example-com-tier", json!({"metadata": {"labels": {"example.com/tier": null}}})),
        ];
        assert_eq!(found, expected.map(|(name, patch)| (name.to_owned(), patch)));
    }

    #[test]
    fn fields_that_pause_or_steer_a_deletion_are_left_alone() {
        let spec = json!({"suspend": false, "deletionProtection": false, "prune": true, "retainPolicy": {"a": true}, "keepData": true});
        assert_eq!(candidates(&json!({}), &spec), []);
    }

    #[test]
    fn counts_take_turns_with_switches_whatever_their_names_hold() {
        let spec = json!({"gatekeeper": true, "keepalived": 3, "zookeeper": 3});
        let names = Vec::from_iter(candidates(&json!({}), &spec).into_iter().map(|change| change.name));
        assert_eq!(names, ["lower-keepalived", "flip-gatekeeper", "lower-zookeeper"]);
    }
}
