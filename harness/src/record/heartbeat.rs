//! Tells writes that make progress from writes that only keep something current.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::kube::object::{Object, is_timestamp};

/// How often a field of one object changes before it counts as a gauge, a counter or a flapping condition.
const REPEATS: u32 = 5;

/// What a modification amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Modification {
    /// It is recorded, and the cluster has not settled.
    Work,
    /// It is recorded, since a real value changed, but it does not keep the cluster from settling.
    Churn,
    /// Only timestamps changed, which is not worth recording.
    Heartbeat,
}

/// How often each field of one object has changed.
#[derive(Default)]
pub(super) struct FieldChanges(HashMap<String, u32>);

impl FieldChanges {
    pub fn classify(&mut self, old: &Value, new: &Value) -> Modification {
        let mut difference = Difference::default();
        difference.walk("", old, new);
        let Difference { fields, numbers, has_new_entry } = difference;
        if fields.is_empty() && !numbers {
            return Modification::Heartbeat;
        }
        let mut is_work = has_new_entry || old.is_terminating() != new.is_terminating();
        for field in fields {
            let changes = self.0.entry(field).or_default();
            *changes += 1;
            is_work |= *changes < REPEATS;
        }
        if is_work { Modification::Work } else { Modification::Churn }
    }
}

#[derive(Default)]
struct Difference {
    /// The fields that changed, came or went, apart from timestamps and the numbers of the status.
    fields: BTreeSet<String>,
    /// Whether a number of the status changed. Whether it shows progress is for the caller to find out.
    numbers: bool,
    /// Whether a key or an item came or went outside the status.
    has_new_entry: bool,
}

impl Difference {
    fn walk(&mut self, path: &str, old: &Value, new: &Value) {
        if old == new || path == "/metadata/resourceVersion" || path == "/metadata/generation" {
            return;
        }
        let in_status = path == "/status" || path.starts_with("/status/");
        match (old, new) {
            (Value::Object(before), Value::Object(after)) => {
                let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
                keys.into_iter().for_each(|key| self.walk(&format!("{path}/{key}"), &old[key], &new[key]));
            }
            (Value::Array(old), Value::Array(new)) => match (by_type(old), by_type(new)) {
                (Some(old), Some(new)) => {
                    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                        let [old, new] = [&old, &new].map(|items| items.get(key).copied().unwrap_or(&Value::Null));
                        self.walk(&format!("{path}/{key}"), old, new);
                    }
                }
                _ if old.len() == new.len() => old.iter().zip(new).for_each(|(old, new)| self.walk(path, old, new)),
                _ => self.add(path, !in_status),
            },
            (Value::String(old), Value::String(new)) if is_timestamp(old) && is_timestamp(new) => {}
            (Value::Number(_), Value::Number(_)) if in_status => self.numbers = true,
            _ => self.add(path, !in_status && (old.is_null() || new.is_null())),
        }
    }

    fn add(&mut self, path: &str, is_new_entry: bool) {
        self.fields.insert(path.to_owned());
        self.has_new_entry |= is_new_entry;
    }
}

/// Conditions by their type, so that one that comes and goes is not taken for a change of all the others.
fn by_type(items: &[Value]) -> Option<BTreeMap<&str, &Value>> {
    let typed = items.iter().map(|item| Some((item["type"].as_str()?, item)));
    typed.collect::<Option<BTreeMap<_, _>>>().filter(|typed| typed.len() == items.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Modification::{Churn, Heartbeat, Work};
    use super::*;

    fn classified(count: u32, versions: impl Fn(u32) -> Value) -> Vec<Modification> {
        let mut changes = FieldChanges::default();
        (0..count).map(|n| changes.classify(&versions(n), &versions(n + 1))).collect()
    }

    #[test]
    fn a_new_timestamp_is_a_heartbeat() {
        let seen = classified(6, |n| json!({"spec": {"renewTime": format!("2026-01-01T00:00:0{n}Z")}}));
        assert_eq!(seen, [Heartbeat; 6]);
    }

    #[test]
    fn a_field_that_keeps_changing_stops_being_work_and_is_still_recorded() {
        let expected = [Work, Work, Work, Work, Churn, Churn];
        assert_eq!(classified(6, |n| json!({"status": {"phase": format!("Step{n}")}})), expected);
        assert_eq!(classified(6, |n| json!({"data": {"beats": n.to_string()}})), expected);
    }

    #[test]
    fn gauges_at_different_rates_are_no_work() {
        assert_eq!(classified(9, |n| json!({"status": {"latency": n * 7919 % 1000, "peers": n / 3}})), [Churn; 9]);
    }

    #[test]
    fn a_condition_that_comes_and_goes_stops_being_work_and_hides_no_other() {
        let status = |n: u32| {
            let ready = json!({"type": "Ready", "status": (n > 7).to_string()});
            let conditions = n.is_multiple_of(2).then(|| json!({"type": "Reconciling", "status": "True"}));
            json!({"status": {"conditions": Vec::from_iter(conditions.into_iter().chain([ready]))}})
        };
        assert_eq!(classified(9, status)[4..], [Churn, Churn, Churn, Work, Churn]);
    }

    #[test]
    fn a_growing_list_is_always_work_outside_the_status() {
        assert_eq!(classified(6, |n| json!({"subjects": (0..n).collect::<Vec<_>>()})), [Work; 6]);
        assert_eq!(classified(6, |n| json!({"status": {"syncs": (0..n).collect::<Vec<_>>()}}))[5], Churn);
    }
}
