//! Checks `standIns`: the kinds that get a stub CRD, and the updates that the harness makes.

use serde_json::Value;

use super::source::{Source, is_label};
use super::{Pattern, StandInKind, StandInUpdate, StandIns, file};
use crate::Result;
use crate::kube::object::{Object, group_of};
use crate::yaml::Node;

impl Source<'_> {
    pub(super) fn stand_ins(&self, written: file::StandIns, node: &Node) -> Result<StandIns> {
        let kinds = self.each(written.kinds, node, "kinds", Self::stand_in_kind)?;
        for (index, new) in kinds.iter().enumerate() {
            let is_same =
                |old: &&StandInKind| old.kind == new.kind && group_of(&old.api_version) == group_of(&new.api_version);
            for old in kinds[..index].iter().filter(is_same) {
                let cause = if old.api_version == new.api_version {
                    "is listed twice"
                } else if (old.scope, &old.plural) != (new.scope, &new.plural) {
                    "must have the same `scope` and `plural` in each version"
                } else {
                    continue;
                };
                return Err(self.error(node.key("kinds").item(index), format_args!("{} {cause}", new.kind)));
            }
        }
        Ok(StandIns { kinds, updates: self.each(written.updates, node, "updates", Self::stand_in_update)? })
    }

    fn stand_in_kind(&self, written: StandInKind, node: &Node) -> Result<StandInKind> {
        let is_custom = written.api_version.split_once('/').is_some_and(|(group, version)| {
            group.contains('.') && group.split('.').all(is_label) && is_resource_name(version)
        });
        if !is_custom {
            let cause = "`apiVersion` must be `group/version` with a dot in the group, such as \
                         `monitoring.coreos.com/v1`; a CRD can define no other";
            return Err(self.error(node.key("apiVersion"), cause));
        }
        let kind = self.kind(written.kind, node)?;
        let plural = if node.get("plural").is_some() { written.plural } else { plural_of(&kind) };
        if !is_resource_name(&plural) {
            let cause = "`plural` must be at most 63 of `a-z`, `0-9` and `-`, and begin with a letter";
            return Err(self.error(node.key("plural"), cause));
        }
        Ok(StandInKind { origin: self.origin(node), kind, plural, ..written })
    }

    fn stand_in_update(&self, written: file::StandInUpdate, node: &Node) -> Result<StandInUpdate> {
        if written.status.is_empty() && written.set_labels.is_empty() {
            return Err(self.error(node, "an update needs `status` or `setLabels`; `labels` only selects objects"));
        }
        for key in ["labels", "setLabels"] {
            let mut labels = node.get(key).into_iter().flat_map(Node::entries);
            let values = if key == "labels" { &written.labels } else { &written.set_labels };
            let is_valid = |name: &str| is_label_key(name) && values.get(name).is_none_or(|it| is_label_value(it));
            if let Some(bad) = labels.find(|label| !is_valid(&label.key)) {
                let cause = "write each label as `name: value`, both of at most 63 letters, digits, `-`, `_` and `.`";
                return Err(bad.at.error(cause).in_file(self.file.display()));
            }
        }
        let mut status = (!written.status.is_empty()).then(|| node.key("status").to_value());
        if let Some(status) = &mut status {
            self.check_conditions(status, node.key("status"))?;
        }
        Ok(StandInUpdate {
            origin: self.origin(node),
            objects: Pattern { kind: self.kind(written.kind, node)?, name: written.name, namespace: written.namespace },
            labels: written.labels,
            status,
            set_labels: written.set_labels,
        })
    }

    /// Checks the conditions at any depth of a status, since a route has some for each of its parents.
    fn check_conditions(&self, value: &mut Value, node: &Node) -> Result<()> {
        match value {
            Value::Object(fields) => fields.iter_mut().try_for_each(|(key, value)| match value {
                Value::Array(conditions) if key == "conditions" => (conditions.iter_mut().enumerate())
                    .try_for_each(|(index, condition)| self.check_condition(condition, node.key(key).item(index))),
                Value::Object(condition) if key == "conditions" && condition.contains_key("type") => {
                    Err(self.error(node.key(key), "`conditions` is a list; begin each condition with `- `"))
                }
                _ => self.check_conditions(value, node.key(key)),
            }),
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| self.check_conditions(item, node.item(index)))
            }
            _ => Ok(()),
        }
    }

    fn check_condition(&self, condition: &mut Value, node: &Node) -> Result<()> {
        if condition.text("/type").is_empty() {
            return Err(self.error(node, "a condition needs a `type`, as in `{type: Ready}`"));
        }
        // Without quotes, YAML reads `True` as a boolean, which the API server would refuse.
        let written = match &condition["status"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        condition["status"] = self.condition_status(written, node)?.into();
        Ok(())
    }
}

/// The plural that the usual generators of CRDs give a regular noun.
pub fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
        _ => singular + "s",
    }
}

fn is_resource_name(text: &str) -> bool {
    is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.split('.').all(is_label)) && !name.is_empty() && is_label_value(name)
}

fn is_label_value(text: &str) -> bool {
    const MARKS: [char; 3] = ['-', '_', '.'];
    let allowed = |c: char| c.is_ascii_alphanumeric() || MARKS.contains(&c);
    text.len() <= 63 && text.chars().all(allowed) && !text.starts_with(MARKS) && !text.ends_with(MARKS)
}
