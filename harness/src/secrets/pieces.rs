//! Takes a value apart into the pieces that an operator may cut out of it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::encodings::{MOST_LAYERS, Unescaped, encoded_runs, readable, without_plus};
use crate::kube::object::is_timestamp;
use crate::yaml::parse_embedded;

/// Longer values are found by their start, their lines and their words.
pub(super) const LONGEST: usize = 4096;
const START: usize = 64;
const SHORTEST_LINE: usize = 16;
/// Shorter words with a digit in them are terms such as `sha256` and `oauth2`.
const SHORTEST_RANDOM_WORD: usize = 8;

/// The endings of keys whose value is a credential, whatever it looks like.
pub(super) const CREDENTIALS: [&str; 7] = ["password", "passwd", "passphrase", "pass", "pwd", "token", "apikey"];
/// The endings of keys whose value is as often the name of a Secret, or of a key in one.
pub(super) const CREDENTIALS_OR_NAMES: [&str; 5] = ["secret", "key", "auth", "credential", "credentials"];
/// Words of keys whose values may look random, and are what an error about an image must show.
const IMAGE_KEYS: [&str; 6] = ["image", "repository", "registry", "tag", "digest", "version"];

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// A key and its separator, as in `key=`, `"key": ` and `<key>`.
static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r#"([A-Za-z][A-Za-z0-9_.-]*)["']?[ \t]*[=:>][ \t]*"#));
/// A line that holds one setting, whose value may hold any character.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z][A-Za-z0-9_.-]*)(?:[ \t]*[=:][ \t]*|[ \t]+)([^\r\n]+)")
});
/// The password of a URI, and of an address with no scheme.
static PASSWORDS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [r#"://[^ \t\n:/@"']*:([^ \t\n"']+)@"#, r#":([^ \t\n:/@"']+)@"#].map(regex));

/// How sure it is that a piece is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// It stands in a Secret, and may be a host or a setting. Only logs and messages lose it, since a finding's path
    /// must stay what `retain` and baselines say.
    Possible,
    Certain,
}

/// Where a text is from, which decides how much of it is secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// Only what its key or its place in a URI calls a credential.
    Manifest,
    /// Helm values and variables: words that look random, too.
    Settings,
    /// Every value.
    Secret,
}

pub(super) struct Pieces {
    pub shortest: usize,
    found: BTreeMap<Vec<u8>, Certainty>,
}

impl Pieces {
    pub fn new(shortest: usize) -> Self {
        Self { shortest, found: BTreeMap::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Certainty)> {
        self.found.iter().map(|(piece, certainty)| (piece.as_slice(), *certainty))
    }

    /// Adds one value of a Secret.
    pub fn add_secret(&mut self, bytes: &[u8]) {
        self.add_lines(bytes);
        let Ok(text) = str::from_utf8(bytes.trim_ascii()) else { return };
        self.add_login(text, Source::Secret);
        self.add_text(text, Source::Secret, 0);
    }

    /// Adds a value as a whole, and each of its long lines.
    pub fn add_lines(&mut self, bytes: &[u8]) {
        let bytes = bytes.trim_ascii();
        self.add(if bytes.len() > LONGEST { &bytes[..START] } else { bytes }, Certainty::Certain);
        let lines = str::from_utf8(bytes).unwrap_or_default().lines().map(str::trim);
        lines.filter(|line| line.len() >= SHORTEST_LINE).for_each(|line| self.add(line.as_bytes(), Certainty::Certain));
    }

    /// Adds the password, if all of `text` is `user:password`.
    fn add_login(&mut self, text: &str, source: Source) {
        let is_one_word = !text.contains(char::is_whitespace) && !text.contains("://") && !is_timestamp(text);
        if let Some((_, password)) = text.split_once(':').filter(|_| is_one_word) {
            self.add_value("password", password, source);
        }
    }

    pub fn add_document(&mut self, document: &Value, source: Source) {
        self.add_node("", document, source, 0);
    }

    fn add_node(&mut self, key: &str, node: &Value, source: Source, layers: usize) {
        match node {
            Value::Object(map) => {
                for (own, child) in map {
                    // As in a container's `env`.
                    let name = map.get("name").and_then(Value::as_str).filter(|_| own == "value");
                    self.add_node(name.unwrap_or(own), child, source, layers);
                }
            }
            Value::Array(items) => {
                let mut flag = None;
                for item in items {
                    self.add_node(flag.unwrap_or(key), item, source, layers);
                    flag = item.as_str().filter(|word| word.starts_with("--") && !word.contains('='));
                }
            }
            Value::String(text) if text.starts_with("--") && !text.contains('=') => {}
            Value::String(text) => {
                let lower = key.to_ascii_lowercase();
                let is_image = source == Source::Settings && IMAGE_KEYS.iter().any(|word| lower.contains(word));
                self.add_value(key, text, source);
                if !is_image {
                    self.add_text(text, source, layers + 1);
                }
            }
            Value::Number(number) => self.add_value(key, &number.to_string(), source),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Looks into a text in every way, since its format is not known.
    fn add_text(&mut self, text: &str, source: Source, layers: usize) {
        if layers > MOST_LAYERS || text.len() < self.shortest {
            return;
        }
        if source >= Source::Settings {
            words(text).filter(|word| is_random(word)).for_each(|word| self.add(word.as_bytes(), Certainty::Certain));
            for (_, meanings) in encoded_runs(text.as_bytes()) {
                let Some(inner) = meanings.first().and_then(|bytes| readable(bytes)) else { continue };
                self.add_value("", inner.trim(), source);
                self.add_login(inner.trim(), source);
                self.add_text(inner.trim(), source, layers + 1);
            }
        }
        if !text.contains([':', '=', '>', ' ', '\t', '[']) {
            return;
        }
        if let Some(document) = parse_embedded(text) {
            self.add_node("", &document, source, layers + 1);
        }
        let is_hour = |key: &str| key.strip_prefix('T').is_some_and(|hour| hour.parse::<u8>().is_ok());
        for pair in KEY.captures_iter(text).filter(|pair| !is_hour(&pair[1])) {
            self.add_value(&pair[1], first_value(&text[pair.get_match().end()..]), source);
        }
        for line in SETTING.captures_iter(text) {
            self.add_value(&line[1], line[2].trim().trim_matches(['"', '\'']), source);
        }
        // Outside a Secret, the second form is more likely an image with a digest.
        let forms = if source == Source::Secret { &PASSWORDS[..] } else { &PASSWORDS[..1] };
        for found in forms.iter().flat_map(|form| form.captures_iter(text)) {
            self.add_value("password", &found[1], source);
        }
    }

    fn add_value(&mut self, key: &str, value: &str, source: Source) {
        let key = key.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
        let is_name = words(value).all(is_ordinary) && !value.contains(|c: char| "!#%&*+?@^~".contains(c));
        let is_reference = is_name && ["$(", "${", "{{", "/"].iter().any(|start| value.starts_with(start));
        if (ends_with(&CREDENTIALS) && !is_reference) || (ends_with(&CREDENTIALS_OR_NAMES) && !is_name) {
            self.add(value.as_bytes(), Certainty::Certain);
        } else if source == Source::Secret && !(is_name && value.bytes().all(|byte| byte.is_ascii_alphabetic())) {
            self.add(value.as_bytes(), Certainty::Possible);
        }
    }

    /// Also adds the piece with its escapes read, since it was escaped where it stood if that was a URI or JSON.
    fn add(&mut self, piece: &[u8], certainty: Certainty) {
        if !(self.shortest..=LONGEST).contains(&piece.len()) || str::from_utf8(piece).is_ok_and(is_timestamp) {
            return;
        }
        let known = self.found.entry(without_plus(piece)).or_insert(certainty);
        *known = certainty.max(*known);
        if let Some(unescaped) = Unescaped::of(piece) {
            self.add(&unescaped.bytes, certainty);
        }
    }
}

/// The value with which `text` begins: what is in quotes, or what comes before the next separator.
fn first_value(text: &str) -> &str {
    let (text, ends): (_, &[char]) = match text.as_bytes().first() {
        Some(b'"') => (&text[1..], &['"', '\n']),
        Some(b'\'') => (&text[1..], &['\'', '\n']),
        _ => (text, &[' ', '\t', '\r', '\n', ';', '&', ',', '<', '"', '\'', '{', '[']),
    };
    let mut within_reach = text.char_indices().take(LONGEST + 1);
    &text[..within_reach.find(|(_, c)| ends.contains(c)).map_or(text.len(), |(at, _)| at)]
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

pub(super) fn is_random(word: &str) -> bool {
    word.len() >= SHORTEST_RANDOM_WORD && !is_ordinary(word)
}

/// Whether a word is a number, or is spelt as words and identifiers are: `host`, `HOST`, `hostName`, `HostName`.
fn is_ordinary(word: &str) -> bool {
    let word = word.as_bytes();
    let is_camel_case = word.iter().all(u8::is_ascii_alphabetic)
        && !word.windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase));
    is_camel_case || word.iter().all(u8::is_ascii_uppercase) || word.iter().all(u8::is_ascii_digit)
}
