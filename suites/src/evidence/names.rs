//! Finds owners in text, and the steady part of a name.

use std::collections::{BTreeSet, HashSet};

use orphanproof_harness::object::ObjectRef;

use super::history::{History, Life, Place, place_of};

/// The weakest [`History::mention`].
pub(crate) const BY_NAMESPACE: u8 = 1;

/// Whether `word` stands in `text` on its own, other than as the start of one of `longer`.
pub(super) fn has_word(text: &str, word: &str, longer: &[&str]) -> bool {
    let is_edge = |next: Option<char>| next.is_none_or(|c| !c.is_ascii_alphanumeric());
    let stands_at =
        |at: usize, word: &str| text[at..].starts_with(word) && is_edge(text[at + word.len()..].chars().next());
    !word.is_empty()
        && text.match_indices(word).any(|(at, _)| {
            is_edge(text[..at].chars().next_back())
                && stands_at(at, word)
                && !longer.iter().any(|other| other.len() > word.len() && stands_at(at, other))
        })
}

/// The name of a namespace that the harness makes for a case.
pub(crate) fn made_up_namespace(run: &str, number: usize) -> String {
    format!("op-{run}-{number}")
}

/// Whether `text` holds such a name, of any run.
pub(super) fn has_made_up_namespace(text: &str) -> bool {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    words.windows(3).any(|words| {
        words[0] == "op" && words[1].len() == 6 && is_random(words[1]) && words[2].parse::<usize>().is_ok()
    })
}

impl History<'_> {
    /// How surely `text` speaks of `owner`: a bit each for its UID, its name and its namespace.
    pub fn mention(&self, text: &str, owner: &Life) -> u8 {
        let namespaces: Vec<_> = self.owners().filter_map(|owner| owner.name.namespace.as_deref()).collect();
        let by_namespace =
            owner.name.namespace.as_ref().is_some_and(|namespace| has_word(text, namespace, &namespaces));
        4 * u8::from(text.contains(owner.uid())) + 2 * u8::from(self.names(text, owner)) + u8::from(by_namespace)
    }

    /// Whether `text` speaks of any owner by more than its namespace.
    pub fn names_an_owner(&self, text: &str) -> bool {
        self.owners().any(|owner| self.mention(text, owner) > BY_NAMESPACE)
    }

    /// Whether `text` holds the name of `owner`.
    pub fn names(&self, text: &str, owner: &Life) -> bool {
        let names: Vec<_> = self.owners().map(|owner| owner.name.name.as_str()).collect();
        has_word(text, &owner.name.name, &names)
    }

    /// A name as it would be in any run, for any owner.
    pub fn steady(&self, name: &str) -> String {
        let namespaces = self.namespaces().map(|namespace| (namespace.name.name.as_str(), "namespace"));
        steady(name, namespaces.chain(self.owners().map(|owner| (owner.name.name.as_str(), "owner"))))
    }
}

/// `name` with each of `known` replaced by its placeholder, and each random part by `*`.
pub(crate) fn steady<'a>(name: &str, known: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut known: Vec<_> = known.into_iter().filter(|(word, _)| !word.is_empty()).collect();
    known.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
    let mut steady = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let ends_word = |tail: &str| !tail.starts_with(|c: char| c.is_ascii_alphanumeric());
        let found = known.iter().find(|(word, _)| rest.strip_prefix(word).is_some_and(ends_word));
        let word = rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let length = match found {
            Some((word, placeholder)) => {
                steady.extend(["{", placeholder, "}"]);
                word.len()
            }
            None if word.is_empty() => {
                steady.push(first);
                first.len_utf8()
            }
            None => {
                steady.push_str(if is_random(word) { "*" } else { word });
                word.len()
            }
        };
        rest = &rest[length..];
    }
    // The five parts of a UUID are one random thing, though its short parts may not look it.
    let mut parts: Vec<_> = steady.split('-').collect();
    let is_short_hex = |part: &&str| *part == "*" || (part.len() == 4 && part.bytes().all(|b| b.is_ascii_hexdigit()));
    while let Some(at) = parts.windows(5).position(|w| {
        w[0].ends_with('*') && w[4].starts_with('*') && w[1..4].iter().all(is_short_hex) && w[1..4] != ["*"; 3]
    }) {
        parts[at + 1..at + 4].fill("*");
    }
    parts.join("-")
}

/// Hashes, numbers, and the suffixes of `generateName`, whose alphabet has no vowel.
fn is_random(word: &str) -> bool {
    word.len() >= 5
        && (word.bytes().any(|byte| byte.is_ascii_digit())
            || word.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !word.contains(['a', 'e', 'i', 'o', 'u', 'y']))
}

/// A set of names, which also finds those that are the same but for their random parts.
pub(crate) struct Names<'a> {
    exact: HashSet<Place<'a>>,
    steady: HashSet<(Place<'a>, String)>,
}

impl<'a> Names<'a> {
    pub fn of(names: &'a BTreeSet<ObjectRef>) -> Self {
        Self { exact: names.iter().map(place_of).collect(), steady: names.iter().map(Self::shape).collect() }
    }

    pub fn has(&self, name: &ObjectRef) -> bool {
        self.exact.contains(&place_of(name))
    }

    pub fn has_alike(&self, name: &ObjectRef) -> bool {
        self.steady.contains(&Self::shape(name))
    }

    fn shape(name: &ObjectRef) -> (Place<'_>, String) {
        let (group, kind, namespace, name) = place_of(name);
        ((group, kind, namespace, ""), steady(name, []))
    }
}

/// `text` as part of a case's id: lower-case words joined by `-`.
pub(crate) fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("ns/web", true)]
    #[case("web-config", true)]
    #[case("webhook", false)]
    #[case("cobweb", false)]
    #[case("web-b2-config", false)]
    #[case("web-b2,web", true)]
    fn a_name_is_found_only_as_a_word_of_its_own(#[case] text: &str, #[case] found: bool) {
        assert_eq!(has_word(text, "web", &["web", "web-b2"]), found);
    }

    #[test]
    fn a_made_up_namespace_is_told_from_a_users() {
        assert!(has_made_up_namespace(&format!("db_{}_web", made_up_namespace("abcdef", 12))));
        for text in ["op-system-1", "shop-1a2b3c-4", "op-1a2b3c-web"] {
            assert!(!has_made_up_namespace(text), "{text}");
        }
    }

    #[rstest]
    #[case("web-config", "{owner}-config")]
    #[case("webhook-9f8e7d6c", "webhook-*")]
    #[case("op-x1-2-web-xk2lp", "{namespace}-{owner}-*")]
    #[case("role-abcdefab", "role-*")]
    #[case("r-0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab", "r-*-*-*-*-*")]
    #[case("système:v1", "système:v1")]
    fn random_parts_of_a_name_are_masked(#[case] name: &str, #[case] masked: &str) {
        assert_eq!(steady(name, [("web", "owner"), ("op-x1-2", "namespace")]), masked);
    }
}
