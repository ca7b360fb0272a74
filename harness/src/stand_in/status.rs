//! Merges a status as a controller would write it: maps by key, conditions by type, and other lists whole.

use serde_json::{Value, json};

use crate::kube::object::Object;

const CONDITIONS: &str = "conditions";

/// What a condition gets at the moment of its write.
pub(super) struct Stamp {
    pub generation: Option<u64>,
    pub time: String,
}

/// `current` with `wanted` merged in. A null stays in the result, where a merge patch reads it as a removal.
pub(super) fn merged(current: &Value, wanted: &Value, stamp: Option<&Stamp>) -> Value {
    match wanted {
        Value::Object(fields) => {
            let mut result = current.as_object().cloned().unwrap_or_default();
            for (key, value) in fields {
                let value = match value {
                    Value::Array(conditions) if key == CONDITIONS => by_type(current[key].items(""), conditions, stamp),
                    _ => merged(&current[key], value, stamp),
                };
                result.insert(key.clone(), value);
            }
            result.into()
        }
        Value::Array(items) => items.iter().map(|item| merged(&Value::Null, item, stamp)).collect(),
        scalar => scalar.clone(),
    }
}

fn by_type(current: &[Value], wanted: &[Value], stamp: Option<&Stamp>) -> Value {
    let mut conditions = current.to_vec();
    for wanted in wanted {
        let old = conditions.iter_mut().find(|old| old["type"] == wanted["type"]);
        let new = stamp.map_or_else(|| wanted.clone(), |stamp| stamped(wanted, old.as_deref(), stamp));
        match old {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
    conditions.into()
}

/// Adds what the schema of a standard condition requires, unless the user gave it.
fn stamped(wanted: &Value, old: Option<&Value>, stamp: &Stamp) -> Value {
    let unchanged = old.filter(|old| old["status"] == wanted["status"]);
    let since = unchanged.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(&stamp.time);
    let mut condition = json!({"lastTransitionTime": since, "reason": "StandIn", "message": "Set by orphanproof."});
    if let Some(generation) = stamp.generation {
        condition["observedGeneration"] = generation.into();
    }
    json_patch::merge(&mut condition, wanted);
    condition
}

/// Whether `current` has all of `wanted`, in conditions that have observed this generation.
pub(super) fn holds(current: &Value, wanted: &Value, generation: Option<u64>) -> bool {
    let is_equal = |current: &Value, wanted: &Value| current == wanted;
    difference(current, wanted, generation, &is_equal).is_none()
}

/// The path of a field of `wanted` that the API server has not stored. Built-in kinds leave out empty values.
pub(super) fn dropped(stored: &Value, wanted: &Value) -> Option<String> {
    let is_empty = |value: &Value| *value == false || *value == 0 || *value == "" || value.is_null();
    difference(stored, wanted, None, &|stored, wanted| !stored.is_null() || is_empty(wanted))
}

/// The path of the first part of `wanted` that `current` lacks. `agree` compares two scalars.
fn difference(
    current: &Value,
    wanted: &Value,
    generation: Option<u64>,
    agree: &dyn Fn(&Value, &Value) -> bool,
) -> Option<String> {
    let of_condition = |list: &Value, wanted: &Value| {
        let found = list.items("").iter().find(|it| it["type"] == wanted["type"]).unwrap_or(&Value::Null);
        // Some kinds have no such field in their conditions.
        let observed = found["observedGeneration"].as_u64().filter(|_| wanted["observedGeneration"].is_null());
        let is_stale = observed.zip(generation).is_some_and(|(observed, generation)| observed != generation);
        let rest = difference(found, wanted, generation, agree).or_else(|| is_stale.then(String::new))?;
        Some(format!("[{}]{rest}", wanted.text("/type")))
    };
    match wanted {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let rest = match value {
                Value::Array(all) if key == CONDITIONS => all.iter().find_map(|one| of_condition(&current[key], one)),
                _ => difference(&current[key], value, generation, agree),
            };
            Some(format!(".{key}{}", rest?))
        }),
        Value::Array(items) if items.len() != current.items("").len() => Some(String::new()),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("[{index}]{}", difference(&current[index], item, generation, agree)?))
        }),
        scalar => (!agree(current, scalar)).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(generation: u64, time: &str) -> Stamp {
        Stamp { generation: Some(generation), time: time.to_owned() }
    }

    #[test]
    fn conditions_merge_by_type_and_keep_their_time_until_their_status_changes() {
        let other = json!({"type": "Accepted", "status": "True"});
        let current = json!({"a": 1, "conditions": [{"type": "Ready", "status": "Unknown", "reason": "Wait"}, other]});
        let wanted = json!({"conditions": [{"type": "Ready", "status": "True", "message": "mine"}]});
        assert!(!holds(&current, &wanted, Some(1)));

        let first = merged(&current, &wanted, Some(&at(1, "early")));
        let ready = json!({"type": "Ready", "status": "True", "reason": "StandIn", "message": "mine",
            "observedGeneration": 1, "lastTransitionTime": "early"});
        assert_eq!(first, json!({"a": 1, "conditions": [ready, other]}));
        assert!(holds(&first, &wanted, Some(1)) && !holds(&first, &wanted, Some(2)));

        let second = merged(&first, &wanted, Some(&at(2, "late")));
        assert!(holds(&second, &wanted, Some(2)));
        assert_eq!(second.text("/conditions/0/lastTransitionTime"), "early");
    }

    #[test]
    fn other_lists_are_replaced_and_the_conditions_in_them_are_stamped() {
        let wanted = json!({"parents": [{"conditions": [{"type": "Accepted", "status": "True"}]}]});
        let result = merged(&json!({"parents": [{"old": 1}, {"old": 2}]}), &wanted, Some(&at(3, "now")));
        assert_eq!(result.items("/parents").len(), 1);
        assert_eq!(result["parents"][0]["conditions"][0]["observedGeneration"], 3);
        assert!(holds(&result, &wanted, Some(3)) && !holds(&result, &wanted, Some(4)));
    }

    #[test]
    fn a_pruned_field_is_named_unless_it_is_empty() {
        let stored = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
        let wanted = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1", "host": "a"}]}});
        assert_eq!(dropped(&stored, &wanted).as_deref(), Some(".loadBalancer.ingress[0].host"));
        assert_eq!(dropped(&stored, &json!({"replicas": 0})), None);
    }
}
