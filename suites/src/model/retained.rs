//! Matches objects and entries against the lines of `retain`.

use orphanproof_harness::config::Retain;
use orphanproof_harness::kube::object::ObjectRef;
use wildmatch::WildMatch;

use super::history::{Histories, ObjectHistory};

impl Histories<'_> {
    /// `text` with `{owner}`, `{namespace}` and `{random}` in place of what differs from case to case.
    pub fn with_placeholders(&self, text: &str) -> String {
        self.normalize_name(text).replace('*', "{random}")
    }

    /// Whether a glob of `retain` matches a name or a path, as it is or with placeholders.
    fn fits(&self, glob: &str, text: &str) -> bool {
        let pattern = WildMatch::new(glob);
        pattern.matches(text) || (glob.contains('{') && pattern.matches(&self.with_placeholders(text)))
    }

    /// Whether a line is about this object, or about entries in it.
    pub fn is_about(&self, retain: &Retain, object: &ObjectRef) -> bool {
        let fits = |glob: &Option<String>, text: &str| glob.as_ref().is_none_or(|glob| self.fits(glob, text));
        retain.objects.kind == object.kind
            && fits(&retain.objects.name, &object.name)
            && fits(&retain.objects.namespace, object.namespace.as_deref().unwrap_or_default())
    }

    /// Whether the user has declared that this object stays.
    pub fn is_retained(&self, history: &ObjectHistory) -> bool {
        self.header().retain.iter().any(|retain| retain.entry.is_none() && self.is_about(retain, &history.name))
    }

    /// Whether the user has declared that this entry stays.
    pub fn is_entry_retained(&self, object: &ObjectRef, path: &str) -> bool {
        let has_path = |retain: &&Retain| retain.entry.as_ref().is_some_and(|glob| self.fits(glob, path));
        self.header().retain.iter().filter(has_path).any(|retain| self.is_about(retain, object))
    }
}
