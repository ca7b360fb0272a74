//! Suggests the lines for `retain` that declare a survivor to stay.

use std::collections::BTreeSet;

use orphanproof_harness::object::ObjectRef;
use serde_json::Value;

use crate::model::Model;
use crate::model::history::key_of;

/// The lines that declare these entries of an object to stay or, with none, the object.
pub(super) fn retain_lines(model: &Model, object: &ObjectRef, entries: &[&str]) -> String {
    let glob = |text: &str| {
        let mut glob =
            Vec::from_iter(model.normalize_name(text).replace("{namespace}", "*").replace("{owner}", "*").chars());
        glob.dedup_by(|a, b| *a == '*' && *b == '*');
        Value::from(String::from_iter(glob))
    };
    let mut histories = model.with_key(key_of(object));
    let is_new = histories.any(|history| model.attribution.parts.contains_key(&history.id) || history.role.is_some());
    let name: Value = if is_new || entries.is_empty() {
        // A glob with no word left in it would excuse every leak of this kind.
        let normalized = model.normalize_name(&object.name).replace("{namespace}", "*");
        let has_word = normalized.replace("{owner}", "").contains(char::is_alphanumeric);
        let owner = model.owners().next().filter(|_| !has_word).map_or("", |owner| &owner.name.name);
        let glob = normalized.replace("{owner}", &format!("{owner}*"));
        if glob.contains(char::is_alphanumeric) { glob.into() } else { object.name.as_str().into() }
    } else {
        object.name.as_str().into()
    };
    let namespace = object.namespace.as_deref().filter(|namespace| model.normalize_name(namespace) == *namespace);
    let namespace = namespace.map(|namespace| format!(" namespace: {},", glob(namespace))).unwrap_or_default();
    let mut entries: BTreeSet<_> =
        entries.iter().map(|path| format!(" entry: {},", glob(&format!("{path}*")))).collect();
    entries.extend(entries.is_empty().then(String::new));
    let line = |entry| {
        format!("\n  - {{kind: {}, name: {name},{namespace}{entry} reason: \"Say why it stays.\"}}", object.kind)
    };
    format!("retain:{}", entries.iter().map(line).collect::<String>())
}
