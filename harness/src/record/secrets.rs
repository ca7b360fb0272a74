//! Keeps the values of Secrets out of everything that is written down.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{hmac, rand::SystemRandom};
use serde_json::Value;

use crate::object::Object;
use crate::{Context, Result};

/// Shorter values are words like `true` and `5432`, which occur everywhere by chance.
const SHORTEST: usize = 6;
/// Longer values are found by their lines.
const LONGEST: usize = 4096;
const SHORTEST_LINE: usize = 16;
/// `{"` in Base64, with which every JSON Web Token begins.
const TOKEN_START: &str = "eyJ";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Every Secret value seen in this run, and the key that their hashes are made with.
pub(super) struct Secrets {
    key: hmac::Key,
    values: BTreeSet<String>,
    /// The names and UIDs of the owners, which are no secret.
    owners: BTreeSet<String>,
}

impl Secrets {
    pub fn new() -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        Ok(Self { key: key.context("cannot make a random key")?, values: BTreeSet::new(), owners: BTreeSet::new() })
    }

    pub fn add_owner(&mut self, name_or_uid: &str) {
        self.owners.insert(name_or_uid.to_owned());
    }

    /// The owners that a Base64 value names, if it is a list or a document. Of a password, not even that is told.
    fn owners_in(&self, encoded: &str) -> Vec<&str> {
        let bytes = STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if !text.trim().contains(['\n', ' ', '"', ',']) {
            return Vec::new();
        }
        let is_edge = |next: Option<char>| next.is_none_or(|c| !c.is_ascii_alphanumeric());
        let stands_at =
            |at: usize, word: &str| text[at..].strip_prefix(word).is_some_and(|rest| is_edge(rest.chars().next()));
        // One owner's name may be the start of another's.
        let longest_at = |at| self.owners.iter().filter(|word| stands_at(at, word)).max_by_key(|word| word.len());
        let is_named = |word: &&String| {
            let mut places = text.match_indices(word.as_str()).map(|(at, _)| at);
            places.any(|at| is_edge(text[..at].chars().next_back()) && longest_at(at) == Some(*word))
        };
        self.owners.iter().filter(is_named).map(String::as_str).collect()
    }

    /// Remembers the values of `object`, if it is a Secret.
    pub fn learn(&mut self, object: &Value) {
        if !object.is("", "Secret") || object["type"] == "helm.sh/release.v1" {
            return;
        }
        let values = |field: &str| object[field].as_object().into_iter().flatten().filter_map(|(_, v)| v.as_str());
        let decoded = values("data").filter_map(|text| STANDARD.decode(text).ok());
        let plain = values("stringData").map(|text| text.as_bytes().to_vec());
        for bytes in decoded.chain(plain).filter(|bytes| bytes.len() >= SHORTEST) {
            let text = String::from_utf8_lossy(&bytes);
            let quoted = Value::from(text.trim()).to_string();
            let whole = [STANDARD.encode(&bytes), text.trim().to_owned(), quoted[1..quoted.len() - 1].to_owned()];
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
            let forms = whole.into_iter().chain(lines.map(str::to_owned));
            self.values.extend(forms.filter(|form| (SHORTEST..=LONGEST).contains(&form.len())));
        }
    }

    /// Replaces each value of a Secret with its keyed hash, so that a change still shows. The owners that it names
    /// follow the hash, so that an entry that is left for one of them shows too.
    pub fn hash(&self, object: &mut Value) {
        if !object.is("", "Secret") {
            return;
        }
        let hash = |value: &mut Value| {
            let text = value.as_str().unwrap_or_default();
            let (hash, owners) = (token(&self.key, text), self.owners_in(text));
            *value = if owners.is_empty() { hash } else { format!("{hash} ({})", owners.join(", ")) }.into();
        };
        for field in ["data", "stringData"] {
            let values = object.get_mut(field).and_then(Value::as_object_mut);
            values.into_iter().flat_map(|map| map.values_mut()).for_each(hash);
        }
        let annotations = object.pointer_mut("/metadata/annotations");
        annotations.and_then(|map| map.get_mut(LAST_APPLIED)).map(hash);
    }

    /// `public` holds the names in the cluster. A value that is part of one is no secret, and
    /// replacing it would cut the links between objects.
    pub fn redactor(&self, public: &str) -> Result<Redactor> {
        let step = "cannot index the values of Secrets";
        let all = AhoCorasick::new(&self.values).context(step)?;
        let named: HashSet<_> = all.find_overlapping_iter(public).map(|m| m.pattern().as_usize()).collect();
        let secret = self.values.iter().enumerate().filter(|(index, _)| !named.contains(index));
        let matcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(secret.map(|(_, value)| value))
            .context(step)?;
        Ok(Redactor { key: self.key.clone(), matcher })
    }
}

fn token(key: &hmac::Key, value: &str) -> String {
    let tag = hmac::sign(key, value.as_bytes());
    tag.as_ref()[..8].iter().fold("redacted-".to_owned(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// Finds the values of Secrets where an operator has copied or logged them.
pub struct Redactor {
    key: hmac::Key,
    matcher: AhoCorasick,
}

impl Redactor {
    /// `text` with each value, and each JSON Web Token, replaced by its keyed hash.
    pub fn text(&self, text: &str) -> String {
        let mut clean = String::with_capacity(text.len());
        self.matcher.replace_all_with(text, &mut clean, |_, value, clean| {
            clean.push_str(&token(&self.key, value));
            true
        });
        if clean.contains(TOKEN_START) { self.without_tokens(&clean) } else { clean }
    }

    /// A ServiceAccount's token is in no Secret, so it is known by its form.
    fn without_tokens(&self, mut text: &str) -> String {
        let mut clean = String::with_capacity(text.len());
        while let Some(start) = text.find(TOKEN_START) {
            let (before, rest) = text.split_at(start);
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(rest.len());
            let word = &rest[..end];
            let is_token = word.matches('.').count() >= 2;
            clean.extend([before, &if is_token { token(&self.key, word) } else { word.to_owned() }]);
            text = &rest[end..];
        }
        clean + text
    }

    /// Redacts every string in `value`, and the keys that users choose.
    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.matcher.is_match(text.as_str()) || text.contains(TOKEN_START) => {
                *text = self.text(text)
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => {
                for (key, child) in map {
                    if let ("data" | "labels" | "annotations", Value::Object(entries)) = (key.as_str(), &mut *child) {
                        *entries = std::mem::take(entries).into_iter().map(|(k, v)| (self.text(&k), v)).collect();
                    }
                    self.value(child);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(value: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": STANDARD.encode(value)},
            "metadata": {"annotations": {LAST_APPLIED: format!("{{\"stringData\":\"{value}\"}}")}}})
    }

    #[test]
    fn hashes_hide_values_and_still_tell_them_apart() {
        let secrets = Secrets::new().unwrap();
        let hashed = |value| {
            let mut object = secret(value);
            secrets.hash(&mut object);
            object.to_string()
        };
        assert!(!hashed("hunter2!").contains("hunter2") && !hashed("hunter2!").contains("aHVudGVy"));
        assert_eq!(hashed("a"), hashed("a"));
        assert_ne!(hashed("a"), hashed("b"));
    }

    #[test]
    fn a_hash_tells_which_owners_a_document_names_and_nothing_of_a_password() {
        let mut secrets = Secrets::new().unwrap();
        ["web", "web-b2"].into_iter().for_each(|name| secrets.add_owner(name));
        let told = |value| {
            let mut object = secret(value);
            secrets.hash(&mut object);
            object.text("/data/key")["redacted-0123456789abcdef".len()..].to_owned()
        };
        assert_eq!(told(r#"{"web": "hunter2", "web-b2": "x"}"#), " (web, web-b2)");
        assert_eq!(told("admin:x\nweb-b2:y\n"), " (web-b2)");
        assert_eq!(told("a webhook, a cobweb"), "");
        assert_eq!(told("web-2030\n"), "");
    }

    #[test]
    fn copies_are_redacted_in_plain_quoted_and_encoded_form() {
        let mut secrets = Secrets::new().unwrap();
        secrets.learn(&secret("pass\"word-1\n"));
        let redactor = secrets.redactor("").unwrap();
        let encoded = STANDARD.encode("pass\"word-1\n");
        let clean = redactor.text(&format!(r#"a pass"word-1 b pass\"word-1 c {encoded}"#));
        assert_eq!(clean.matches("redacted-").count(), 3, "{clean}");
        assert!(!clean.contains("word-1"));
    }

    #[test]
    fn a_token_is_redacted_and_other_encoded_json_is_not() {
        let redactor = Secrets::new().unwrap().redactor("").unwrap();
        let clean = redactor.text("Bearer eyJhbGci.eyJzdWIi.c2ln-_, é eyJrZXki");
        assert!(clean.starts_with("Bearer redacted-") && clean.ends_with(", é eyJrZXki"), "{clean}");
    }

    #[test]
    fn a_value_that_names_an_object_is_left_alone() {
        let mut secrets = Secrets::new().unwrap();
        secrets.learn(&secret("postgres"));
        assert_eq!(secrets.redactor("postgres-operator").unwrap().text("postgres"), "postgres");
        assert_ne!(secrets.redactor("other").unwrap().text("postgres"), "postgres");
    }
}
