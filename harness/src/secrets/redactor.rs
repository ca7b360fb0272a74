//! Replaces the secrets in a text or an object with keyed hashes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, BuildError};
use regex::Regex;
use ring::hmac;
use serde_json::Value;

use super::encodings::{MOST_LAYERS, Unescaped, encoded_runs, readable, without_plus};
use super::parts::Parts;
use super::pieces::{Certainty, LONGEST, regex};

/// Stands before a line of a log whose start was dropped. The rest of a secret that was cut in two cannot be
/// recognised, so the redactor drops as much of that line as the longest secret can fill.
pub(crate) const CUT_LINE: &str = "[orphanproof: the start of this line was dropped] ";
const LONGEST_ENCODED: usize = 6 * LONGEST;

const TOKEN_START: &str = "redacted-";
/// A secret of up to this many letters, such as `replica`, may be a part of another word by chance.
const LONGEST_COMMON_WORD: usize = 10;

/// Credentials that may be in no Secret, as a ServiceAccount's token is, and that are known by their form.
/// Each has a text without which it cannot match, since a search for that is much faster.
static FORMS: LazyLock<[(&str, Regex); 4]> = LazyLock::new(|| {
    [
        ("eyJ", r"(eyJ[A-Za-z0-9_-]*\.[A-Za-z0-9_-]*\.[A-Za-z0-9_.-]*)"),
        ("://", r#"://[^ \t\n:/@"']*:([^ \t\n/,"']+)@"#),
        ("Basic ", r"Authorization[^A-Za-z0-9\n]{1,8}Basic ([A-Za-z0-9+/]+=*)"),
        ("Bearer ", r"Bearer ([A-Za-z0-9._~+/-]{16,}=*)"),
    ]
    .map(|(sign, pattern)| (sign, regex(pattern)))
});

/// Finds secrets where an operator has copied or logged them, whole or in part, in any of the usual encodings.
pub struct Redactor {
    key: hmac::Key,
    matcher: AhoCorasick,
    /// For each of the matcher's patterns.
    certainties: Vec<Certainty>,
    parts: Parts,
    /// The names, namespaces and UIDs of the owners.
    owners: BTreeSet<String>,
}

impl Redactor {
    pub(super) fn new(
        key: hmac::Key,
        pieces: Vec<(&[u8], Certainty)>,
        public: &str,
        owners: BTreeSet<String>,
    ) -> Result<Self, BuildError> {
        let parts = Parts::new(&pieces, public)?;
        let (pieces, certainties): (Vec<_>, _) = pieces.into_iter().unzip();
        Ok(Self { key, matcher: AhoCorasick::new(pieces)?, certainties, parts, owners })
    }

    /// A log or a message, with everything that may be a secret replaced by its keyed hash.
    pub fn text(&self, text: &str) -> String {
        self.replace(text, Certainty::Possible)
    }

    /// The path of an entry, as it is in an object that has been through [`Redactor::value`].
    pub fn path(&self, path: &str) -> String {
        self.replace(path, Certainty::Certain)
    }

    /// Redacts every string in an object, and every key below its top level.
    pub fn value(&self, object: &mut Value) {
        match object {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| self.field(key, field)),
            other => self.field("", other),
        }
    }

    /// A short keyed hash of a word, which is itself one word and never a number.
    pub fn hash_word(&self, word: &str) -> String {
        format!("H{}", &digest(&self.key, word)[..10])
    }

    fn field(&self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = if key == "message" { self.text(text) } else { self.path(text) },
            Value::Array(items) => items.iter_mut().for_each(|item| self.field(key, item)),
            Value::Object(map) => {
                map.iter_mut().for_each(|(key, child)| self.field(key, child));
                if key != "metadata" {
                    *map = std::mem::take(map).into_iter().map(|(key, child)| (self.path(&key), child)).collect();
                }
            }
            _ => {}
        }
    }

    fn replace(&self, text: &str, least: Certainty) -> String {
        let cut = text.match_indices(CUT_LINE).map(|(at, _)| {
            let start = at + CUT_LINE.len();
            start..start + text[start..].bytes().take(LONGEST_ENCODED).take_while(|byte| *byte != b'\n').count()
        });
        let mut places: Vec<_> = self.find(text.as_bytes(), least, 0).into_iter().chain(cut).collect();
        places.sort_by_key(|place| place.start);
        places.dedup_by(|place, before| {
            let overlaps = place.start < before.end;
            before.end = if overlaps { before.end.max(place.end) } else { before.end };
            overlaps
        });
        let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
        for place in places {
            let (start, end) = (text.floor_char_boundary(place.start).max(done), text.ceil_char_boundary(place.end));
            let secret = &text[start..end];
            clean.extend([&text[done..start], &token(&self.key, secret)]);
            // A Secret often holds an owner's address. An entry with that address must go on naming its owner.
            clean.extend(named_in(secret, &self.owners).into_iter().flat_map(|name| ["_", name]));
            done = end;
        }
        clean + &text[done..]
    }

    /// The places of the secrets in `text`, and of the encoded parts that hold one.
    fn find(&self, text: &[u8], least: Certainty, layers: usize) -> Vec<Range<usize>> {
        let mut places = self.find_plain(text, least);
        if layers == MOST_LAYERS {
            return places;
        }
        let readable_text = if layers == 0 { str::from_utf8(text).ok() } else { readable(text) };
        places.extend(readable_text.into_iter().flat_map(find_forms));
        if let Some(unescaped) = Unescaped::of(text) {
            places.extend(self.find(&unescaped.bytes, least, layers + 1).into_iter().map(|at| unescaped.origin(at)));
        }
        let holds_one = |bytes: &Vec<u8>| !self.find(bytes, least, layers + 1).is_empty();
        places.extend(encoded_runs(text).filter(|(_, meanings)| meanings.iter().any(holds_one)).map(|(run, _)| run));
        places
    }

    fn find_plain(&self, text: &[u8], least: Certainty) -> Vec<Range<usize>> {
        let is_inside_a_word = |place: &Range<usize>| {
            let neighbours = [text[..place.start].last(), text.get(place.end)];
            place.len() <= LONGEST_COMMON_WORD
                && text[place.clone()].iter().all(u8::is_ascii_lowercase)
                && neighbours.into_iter().flatten().any(u8::is_ascii_alphabetic)
        };
        let haystack = without_plus(text);
        let found = self.matcher.find_overlapping_iter(&haystack);
        let found = found.filter(|found| self.certainties[found.pattern()] >= least);
        let whole = found.map(|found| found.range()).filter(|place| !is_inside_a_word(place));
        whole.chain(self.parts.find(&haystack, least)).collect()
    }
}

fn find_forms(text: &str) -> impl Iterator<Item = Range<usize>> {
    let forms = FORMS.iter().filter(|(sign, _)| text.contains(sign));
    let found = forms.flat_map(|(_, form)| form.captures_iter(text)).filter_map(|found| found.get(1));
    found.filter(|found| !found.as_str().starts_with(TOKEN_START)).map(|found| found.range())
}

fn digest(key: &hmac::Key, value: &str) -> String {
    hex::encode(&hmac::sign(key, value.as_bytes()).as_ref()[..8])
}

/// What stands in place of a secret.
pub(super) fn token(key: &hmac::Key, value: &str) -> String {
    format!("{TOKEN_START}{}", digest(key, value))
}

/// Those of `names` that stand in `text` as words of their own.
pub(super) fn named_in<'n>(text: &str, names: &'n BTreeSet<String>) -> Vec<&'n str> {
    let is_edge = |next: Option<char>| next.is_none_or(|c| !c.is_ascii_alphanumeric());
    let stands_at =
        |at: usize, word: &str| text[at..].strip_prefix(word).is_some_and(|rest| is_edge(rest.chars().next()));
    // One owner's name may be the start of another's.
    let longest_at = |at| names.iter().filter(|word| stands_at(at, word)).max_by_key(|word| word.len());
    let is_named = |word: &&String| {
        let mut places = text.match_indices(word.as_str()).map(|(at, _)| at);
        places.any(|at| is_edge(text[..at].chars().next_back()) && longest_at(at) == Some(*word))
    };
    names.iter().filter(is_named).map(String::as_str).collect()
}
