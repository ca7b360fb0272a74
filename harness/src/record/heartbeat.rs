//! Tells writes that only say "still here" from writes that do something.

use serde_json::Value;

use crate::object::{Object, is_timestamp};

/// How often the same fields change in a row before they count as a counter or a clock.
const REPEATS: u32 = 5;

/// What a modification amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pulse {
    Work,
    /// It repeats, so it must not keep the cluster from settling, but it may hold an entry.
    Ticking,
    /// It is not worth recording.
    Heartbeat,
}

/// The recent modifications of one object.
#[derive(Default)]
pub(super) struct Rhythm {
    fields: Vec<String>,
    repeats: u32,
}

impl Rhythm {
    pub fn classify(&mut self, old: &Value, new: &Value) -> Pulse {
        if old.is_terminating() != new.is_terminating() {
            return Pulse::Work;
        }
        let mut difference = Difference::default();
        difference.walk(&mut String::new(), old, new);
        if difference.reshaped {
            *self = Self::default();
            return Pulse::Work;
        }
        if difference.fields.is_empty() {
            return Pulse::Heartbeat;
        }
        if difference.fields != self.fields {
            *self = Self { fields: difference.fields, repeats: 0 };
        }
        self.repeats += 1;
        match (self.repeats >= REPEATS, self.fields.iter().all(|f| f.starts_with("/status/"))) {
            (false, _) => Pulse::Work,
            (true, false) => Pulse::Ticking,
            (true, true) => Pulse::Heartbeat,
        }
    }
}

#[derive(Default)]
struct Difference {
    /// The scalars that changed, timestamps aside.
    fields: Vec<String>,
    /// Whether a key or an item came or went.
    reshaped: bool,
}

impl Difference {
    fn walk(&mut self, path: &mut String, old: &Value, new: &Value) {
        if old == new || path == "/metadata/resourceVersion" || path == "/metadata/generation" {
            return;
        }
        let length = path.len();
        let mut descend = |this: &mut Self, key: &str, old: &Value, new: &Value| {
            path.push('/');
            path.push_str(key);
            this.walk(path, old, new);
            path.truncate(length);
        };
        match (old, new) {
            (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => {
                old.iter().zip(new.values()).for_each(|((key, old), new)| descend(self, key, old, new));
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                old.iter().zip(new).for_each(|(old, new)| descend(self, "", old, new));
            }
            (Value::Object(_) | Value::Array(_), _) => self.reshaped = true,
            (Value::String(old), Value::String(new)) if is_timestamp(old) && is_timestamp(new) => {}
            _ => self.fields.push(path.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pulses(versions: impl Fn(u32) -> Value) -> Vec<Pulse> {
        let mut rhythm = Rhythm::default();
        (0..6).map(|n| rhythm.classify(&versions(n), &versions(n + 1))).collect()
    }

    #[test]
    fn a_new_timestamp_is_a_heartbeat() {
        let seen = pulses(|n| json!({"spec": {"renewTime": format!("2026-01-01T00:00:0{n}Z")}}));
        assert_eq!(seen, [Pulse::Heartbeat; 6]);
    }

    #[test]
    fn a_counter_is_work_until_it_repeats() {
        assert_eq!(pulses(|n| json!({"status": {"beats": n}}))[3..5], [Pulse::Work, Pulse::Heartbeat]);
        assert_eq!(pulses(|n| json!({"data": {"beats": n}}))[3..5], [Pulse::Work, Pulse::Ticking]);
    }

    #[test]
    fn a_growing_list_is_always_work() {
        assert_eq!(pulses(|n| json!({"subjects": (0..n).collect::<Vec<_>>()})), [Pulse::Work; 6]);
    }
}
