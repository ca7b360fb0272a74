//! Suggests the lines for `retain` that declare a survivor to stay, and match nothing else.

use std::collections::BTreeSet;

use orphanproof_harness::kube::object::ObjectRef;
use serde_json::Value;

use crate::model::Model;
use crate::model::history::key_of;
use crate::model::leaves::outermost;
use crate::model::names::has_made_up_namespace;

/// The lines that declare these entries of an object to stay or, with none, the object.
///
/// `None` if all of the name is random, since the line would then match other objects too.
pub(super) fn retain_lines(model: &Model, object: &ObjectRef, entries: &[&str]) -> Option<String> {
    let field = |key: &str, value: String| format!(" {key}: {},", Value::from(value));
    let is_new = model.with_key(key_of(object)).any(|history| history.creation().is_some());
    let name = if is_new || entries.is_empty() { model.with_placeholders(&object.name) } else { object.name.clone() };
    name.replace("{random}", "").contains(char::is_alphanumeric).then_some(())?;
    let namespace = object.namespace.iter().map(|name| {
        let is_new = model.with_key(("", "Namespace", None, name)).any(|history| history.creation().is_some());
        field(
            "namespace",
            if is_new || has_made_up_namespace(name) { model.with_placeholders(name) } else { name.clone() },
        )
    });
    let place = field("name", name) + &namespace.collect::<String>();
    // All that lies below an entry is part of it, whatever a later owner has there.
    let tops = outermost(entries.iter().copied());
    let glob = |path: &str| {
        let (top, below) = tops.iter().find_map(|top| {
            let below = path.strip_prefix(top).filter(|below| below.is_empty() || below.starts_with(['.', '[']))?;
            Some((top, below))
        })?;
        Some(model.with_placeholders(top) + &below.chars().next().map(|first| format!("{first}*")).unwrap_or_default())
    };
    let mut entries: BTreeSet<_> = entries.iter().filter_map(|path| Some(field("entry", glob(path)?))).collect();
    // Without this the line is a promise, and every case in which the object does go would fail.
    entries.extend(entries.is_empty().then(|| " mayGo: true,".to_owned()));
    let line = |entry| format!("\n  - {{kind: {},{place}{entry} reason: \"Say why it stays.\"}}", object.kind);
    Some(format!("retain:{}", entries.iter().map(line).collect::<String>()))
}
