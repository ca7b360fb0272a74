//! Hashes each word of a journal's objects that no rule reads and no finding shows.
//!
//! Of most values, the rules ask only whether they have changed, which words they have lost, and which objects they
//! name. Replacing a word by its hash throughout a journal changes none of those answers. So a credential stays out of
//! the journal even if it was never in a Secret, or was encoded in a way that the redactor cannot undo.
//!
//! A rule that compares a value with a constant needs that field in [`READ`]. The tests judge every story and every
//! stored journal both ways, and fail if it is missing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use orphanproof_harness::kube::object::Object;
use orphanproof_harness::record::{Change, Party};
use orphanproof_harness::yaml::parse_embedded;
use serde_json::Value;

use super::history::{Histories, ObjectHistory, Version};
use super::leaves::{leaves, strings};
use super::names::SHORTEST_QUOTE;
use super::residues::is_stamp;
use crate::journal::{Journal, What};

/// The fields that rules read, or that messages quote, in an object of any kind. Metadata counts too, less its
/// annotations, and so do the specs of owners and CRDs.
const READ: [&str; 5] =
    ["/apiVersion", "/kind", "/status", "/spec/restartPolicy", "/spec/persistentVolumeReclaimPolicy"];
/// What a document in a string needs to be read as before, and what marks a redacted value.
const KEYWORDS: [&str; 12] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n", "str", "binary", "redacted"];
/// Ports and counts.
const LONGEST_NUMBER: usize = 5;

/// Replaces each word that is not needed with `hash` of it, which must be one word.
pub(crate) fn hash_unneeded_words(journal: &mut Journal, hash: impl Fn(&str) -> String) {
    let vocabulary = Vocabulary::of(&Histories::of(journal));
    let mut done = HashMap::new();
    for entry in &mut journal.entries {
        let (What::Existing(object) | What::Change(Change { object, .. })) = &mut entry.what else { continue };
        each_string(Arc::make_mut(object), &mut |text| {
            let hashed =
                done.entry(std::mem::take(text)).or_insert_with_key(|text| vocabulary.hash_others(text, &hash));
            text.clone_from(hashed);
        });
    }
}

fn each_string(value: &mut Value, edit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, edit)),
        Value::Object(map) => map.values_mut().for_each(|child| each_string(child, edit)),
        _ => {}
    }
}

/// The words that a journal keeps.
#[derive(Default)]
struct Vocabulary(HashSet<String>);

impl Vocabulary {
    fn of(histories: &Histories) -> Self {
        let mut vocabulary = Self::default();
        // Rules find these even where other letters stand directly beside them.
        let quotes = histories.owners().flat_map(|owner| {
            let spec = strings(&owner.first().object["spec"]);
            spec.into_iter().filter(|text| text.len() >= SHORTEST_QUOTE).chain([owner.uid()])
        });
        let quotes = AhoCorasick::new(quotes).expect("an owner is far smaller than the matcher's limit");
        for history in &histories.objects {
            let has_entries = has_entries(history);
            let objects = || history.versions.iter().map(|version| version.object);
            let read: HashSet<_> =
                objects().flat_map(|object| read_fields(history, object)).flat_map(strings).collect();
            read.into_iter().for_each(|text| vocabulary.add(text));
            let all: HashSet<_> = objects().flat_map(strings).collect();
            all.into_iter().for_each(|text| vocabulary.add_around(&quotes, text));
            for object in objects() {
                for (path, value) in has_entries.then(|| leaves(object)).into_iter().flatten() {
                    vocabulary.add(&path);
                    if is_stamp(&value) { vocabulary.add(&value) } else { vocabulary.add_around(&quotes, &value) }
                }
            }
        }
        vocabulary
    }

    fn add(&mut self, text: &str) {
        for word in text.split(|c: char| !c.is_ascii_alphanumeric()).chain(tokens(text)) {
            if !self.0.contains(word) {
                self.0.insert(word.to_owned());
            }
        }
    }

    /// Adds the words of `text` that a match touches.
    fn add_around(&mut self, matcher: &AhoCorasick, text: &str) {
        let is_letter = |c: char| c.is_ascii_alphanumeric();
        for found in matcher.find_overlapping_iter(text) {
            let start = text[..found.start()].trim_end_matches(is_letter).len();
            let end = text.len() - text[found.end()..].trim_start_matches(is_letter).len();
            self.add(&text[start..end]);
        }
    }

    fn has(&self, word: &str) -> bool {
        self.0.contains(word)
            || (word.len() <= LONGEST_NUMBER && word.bytes().all(|byte| byte.is_ascii_digit()))
            || KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
    }

    fn hash_others(&self, text: &str, hash: impl Fn(&str) -> String) -> String {
        let mut hashed = String::new();
        for token in tokens(text) {
            // In a document that a string holds, the start of a word may be the end of an escape such as `\n`.
            let (escape, word) = token.split_at(if hashed.ends_with('\\') { escape_length(token) } else { 0 });
            if word.is_empty() || class(word) == Class::Punctuation || self.has(token) || self.has(word) {
                hashed.push_str(token);
            } else if class(word) == Class::Letters {
                hashed.extend([escape, &hash(word)]);
            } else {
                hashed.extend(["_", &hash(word), "_"]);
            }
        }
        // A hash is longer than most words, and a table that grew too large to be read would lose its entries.
        let is_spoilt = hashed != text && parse_embedded(&hashed).is_none() && parse_embedded(text).is_some();
        if is_spoilt { text.to_owned() } else { hashed }
    }
}

fn read_fields<'v>(history: &ObjectHistory, object: &'v Value) -> impl Iterator<Item = &'v Value> + use<'v> {
    let metadata = object["metadata"].as_object().into_iter().flatten();
    let metadata = metadata.filter(|(key, _)| *key != "annotations").map(|(_, field)| field);
    let spec = (history.is_owner() || object.is_crd()).then(|| &object["spec"]);
    // The recorder has hashed these already.
    let hashes = object.is("", "Secret").then(|| &object["data"]);
    READ.iter().filter_map(|pointer| object.pointer(pointer)).chain(metadata).chain(spec).chain(hashes)
}

/// Whether a finding may show paths in this object, which hold its keys and the items of its lists.
fn has_entries(history: &ObjectHistory) -> bool {
    let may_be_the_operators = |version: &Version| {
        version.op.is_some() && matches!(version.party(), Some(Party::Operator | Party::Other) | None)
    };
    history.role.is_some() || history.versions.iter().any(may_be_the_operators)
}

#[derive(PartialEq)]
enum Class {
    Letters,
    /// The rules take such a character for the edge of a word, so its hash must not join the words beside it.
    NotAscii,
    Punctuation,
}

fn class(text: &str) -> Class {
    match text.as_bytes().first() {
        Some(byte) if byte.is_ascii_alphanumeric() => Class::Letters,
        Some(byte) if !byte.is_ascii() => Class::NotAscii,
        _ => Class::Punctuation,
    }
}

/// The runs of characters of one class.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let other = text.char_indices().find(|(at, _)| class(&text[*at..]) != class(text));
        let (token, rest) = text.split_at(other.map_or(text.len(), |(at, _)| at));
        text = rest;
        (!token.is_empty()).then_some(token)
    })
}

/// How much of a word that follows a backslash belongs to the escape.
fn escape_length(word: &str) -> usize {
    let length = match word.as_bytes()[0] {
        b'x' => 3,
        b'u' => 5,
        b'U' => 9,
        first => usize::from(first.is_ascii()),
    };
    length.min(word.len())
}

#[cfg(test)]
pub(crate) mod tests;
