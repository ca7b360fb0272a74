//! Finds owners in text, and the parts of a name that are the same in every lifecycle.

use std::collections::{BTreeSet, HashSet};

use orphanproof_harness::kube::object::ObjectRef;

use super::history::{Histories, ObjectHistory, ObjectKey, key_of};
use super::leaves::strings;
use crate::journal::LearnedNames;

/// Shorter strings of an owner, such as `true` and `http`, occur anywhere by chance.
pub(crate) const SHORTEST_QUOTE: usize = 6;

/// The bits of a [`Histories::mention`], weakest first.
pub(crate) const BY_NAMESPACE: u8 = 1;
pub(crate) const BY_NAME: u8 = 2;
pub(crate) const BY_UID: u8 = 4;

/// Whether `word` stands in `text` on its own, other than as the start of one of `longer`.
pub(crate) fn has_word(text: &str, word: &str, longer: &[&str]) -> bool {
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

/// Whether `text` holds a string that the owner has had in its spec or status, such as the address that it was given.
pub(crate) fn quotes(text: &str, owner: &ObjectHistory) -> bool {
    let own = owner.versions.iter().flat_map(|version| ["spec", "status"].map(|field| strings(&version.object[field])));
    own.flatten().any(|word| word.len() >= SHORTEST_QUOTE && has_word(text, word, &[]))
}

/// `text` as a Kubernetes name would spell it, and just as long. A key may spell a name in capitals and underscores.
pub(crate) fn respelled(text: &str) -> String {
    text.to_ascii_lowercase().replace('_', "-")
}

/// The name of a namespace that the harness makes for a case.
pub(crate) fn made_up_namespace(run: &str, number: usize) -> String {
    format!("op-{run}-{number}")
}

/// Whether `text` holds such a name, of any run.
pub(crate) fn has_made_up_namespace(text: &str) -> bool {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    words.windows(3).any(|words| {
        words[0] == "op" && words[1].len() == 6 && looks_random(words[1]) && words[2].parse::<usize>().is_ok()
    })
}

impl Histories<'_> {
    /// How surely `text` speaks of `owner`: a bit each for its UID, its name and its namespace.
    pub fn mention(&self, text: &str, owner: &ObjectHistory) -> u8 {
        let namespaces: Vec<_> = self.owners().filter_map(|owner| owner.name.namespace.as_deref()).collect();
        let by_namespace = owner.name.namespace.as_ref().is_some_and(|namespace| {
            // Any other name may occur by chance in another spelling, as `default` does in `dnsPolicy: Default`.
            has_word(text, namespace, &namespaces)
                || (has_made_up_namespace(namespace) && has_word(&respelled(text), namespace, &namespaces))
        });
        BY_UID * u8::from(text.contains(owner.uid()))
            + BY_NAME * u8::from(self.names(text, owner))
            + u8::from(by_namespace)
    }

    /// Whether `text` speaks of any owner by more than its namespace.
    pub fn names_an_owner(&self, text: &str) -> bool {
        self.owners().any(|owner| self.mention(text, owner) > BY_NAMESPACE)
    }

    /// Whether `text` holds the name of `owner`.
    pub fn names(&self, text: &str, owner: &ObjectHistory) -> bool {
        let names: Vec<_> = self.owners().map(|owner| owner.name.name.as_str()).collect();
        has_word(text, &owner.name.name, &names)
    }

    /// A name or a path as it would be in any run, for any owner.
    pub fn normalize_name(&self, name: &str) -> String {
        self.mask_random(&self.mask_owners(name))
    }

    /// An object's kind, namespace and name as they would be in any run, for any owner.
    pub fn signature(&self, object: &ObjectRef) -> String {
        let namespace = object.namespace.as_ref().map(|namespace| self.normalize_name(namespace) + "/");
        format!("{} {}{}", object.kind, namespace.unwrap_or_default(), self.normalize_name(&object.name))
    }

    /// `text` with the names of this case's owners and namespaces replaced by placeholders.
    pub fn mask_owners(&self, text: &str) -> String {
        let owners = self.owners().map(|owner| (owner.name.name.as_str(), "owner"));
        mask_known(text, self.namespace_placeholders().chain(owners))
    }

    pub(super) fn mask_namespaces(&self, text: &str) -> String {
        mask_known(text, self.namespace_placeholders())
    }

    fn namespace_placeholders(&self) -> impl Iterator<Item = (&str, &str)> {
        self.namespaces().map(|namespace| (namespace.name.name.as_str(), "namespace"))
    }

    pub(super) fn mask_random(&self, text: &str) -> String {
        self.header().names.mask(text)
    }
}

/// Like [`Histories::normalize_name`], where no lifecycles have been compared.
pub(crate) fn normalize_name<'a>(name: &str, known: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    LearnedNames::default().mask(&mask_known(name, known))
}

/// The runs of letters and digits in a text, and each other character on its own.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let word = text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len());
        let (token, rest) = text.split_at(word.max(text.chars().next()?.len_utf8()));
        text = rest;
        Some(token)
    })
}

/// `text` with each of `known` replaced by its placeholder.
fn mask_known<'a>(text: &str, known: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut known: Vec<_> = known.into_iter().filter(|(word, _)| !word.is_empty()).collect();
    known.sort_by_key(|(word, _)| std::cmp::Reverse(word.len()));
    let (mut masked, mut rest, respelled) = (String::new(), text, respelled(text));
    while let Some(token) = tokens(rest).next() {
        let ends_word = |tail: &str| !tail.starts_with(|c: char| c.is_ascii_alphanumeric());
        let starts = |text: &str, word: &str| text.strip_prefix(word).is_some_and(ends_word);
        let found = known.iter().find(|(word, _)| {
            starts(rest, word) || (starts(&respelled[text.len() - rest.len()..], word) && has_made_up_namespace(word))
        });
        masked.extend(found.map_or(["", token, ""], |(_, placeholder)| ["{", placeholder, "}"]));
        rest = &rest[found.map_or(token.len(), |(word, _)| word.len())..];
    }
    masked
}

impl LearnedNames {
    /// Compares the kinds and names of two footprints of one sample, with owners and namespaces masked.
    pub fn of(one: &BTreeSet<(String, String)>, other: &BTreeSet<(String, String)>) -> Self {
        let words = |names: &BTreeSet<(String, String)>| -> BTreeSet<String> {
            names.iter().flat_map(|(_, name)| tokens(name)).map(str::to_owned).collect()
        };
        let common = &words(one) & &words(other);
        let forms = |names: &BTreeSet<(String, String)>| -> BTreeSet<(String, String)> {
            let blank = |word: &str| if common.contains(word) { word.to_owned() } else { "?".repeat(word.len()) };
            let unmasked =
                names.iter().filter(|(_, name)| tokens(name).any(|w| !common.contains(w) && !looks_random(w)));
            unmasked.map(|(kind, name)| (kind.clone(), tokens(name).map(blank).collect())).collect()
        };
        let random = forms(one).intersection(&forms(other)).map(|(_, form)| form.clone()).collect();
        Self { stable: common.into_iter().filter(|word| looks_random(word)).collect(), random }
    }

    /// `name` with each random word replaced by `*`. Of a word that was not compared, its looks decide.
    pub fn mask(&self, name: &str) -> String {
        let fits = |form: &&String| {
            let is_same = |(a, b): (u8, u8)| a == b || (a == b'?' && b.is_ascii_alphanumeric());
            form.len() == name.len() && form.bytes().zip(name.bytes()).all(is_same)
        };
        let (form, mut offset) = (self.random.iter().find(fits), 0);
        let mask = |word| {
            let was_seen_to_change = form.is_some_and(|form| form.as_bytes()[offset] == b'?');
            // The hash of a secret is the same in two lifecycles, and has another key in the next run.
            let is_hash = name[..offset].ends_with("redacted-") && looks_random(word);
            offset += str::len(word);
            if was_seen_to_change || is_hash || (looks_random(word) && !self.stable.contains(word)) {
                "*"
            } else {
                word
            }
        };
        let masked: String = tokens(name).map(mask).collect();
        // The five parts of a UUID are one random thing, though its short parts may not look it.
        let mut parts: Vec<_> = masked.split('-').collect();
        let is_short_hex =
            |part: &&str| *part == "*" || (part.len() == 4 && part.bytes().all(|b| b.is_ascii_hexdigit()));
        while let Some(at) = parts.windows(5).position(|w| {
            w[0].ends_with('*') && w[4].starts_with('*') && w[1..4].iter().all(is_short_hex) && w[1..4] != ["*"; 3]
        }) {
            parts[at + 1..at + 4].fill("*");
        }
        parts.join("-")
    }
}

/// Hashes, numbers, and what ends in a suffix of `generateName`. That has five characters and no vowel, and need not
/// follow a hyphen.
fn looks_random(word: &str) -> bool {
    word.len() >= 5
        && (word.bytes().any(|byte| byte.is_ascii_digit())
            || word.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !word.bytes().rev().take(5).any(|byte| b"aeiouy".contains(&byte)))
}

/// The words of a message, less its times, numbers and random names. Two that say the same have the same gist.
pub fn gist(text: &str) -> String {
    let varies = |word: &str| {
        looks_random(word)
            || word.bytes().any(|byte| byte.is_ascii_digit())
            || word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !varies(word)).collect()
}

/// A set of names, which also finds those that are the same but for their random parts.
pub(crate) struct Names<'a> {
    exact: HashSet<ObjectKey<'a>>,
    alike: HashSet<(ObjectKey<'a>, String)>,
}

impl<'a> Names<'a> {
    pub fn of(names: &'a BTreeSet<ObjectRef>) -> Self {
        Self { exact: names.iter().map(key_of).collect(), alike: names.iter().map(Self::shape).collect() }
    }

    pub fn has(&self, name: &ObjectRef) -> bool {
        self.exact.contains(&key_of(name))
    }

    pub fn has_alike(&self, name: &ObjectRef) -> bool {
        self.alike.contains(&Self::shape(name))
    }

    fn shape(name: &ObjectRef) -> (ObjectKey<'_>, String) {
        let (group, kind, namespace, name) = key_of(name);
        ((group, kind, namespace, ""), normalize_name(name, []))
    }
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
    #[case::came_again("{owner}-oauth2", "{owner}-oauth2")]
    #[case::came_again_with_no_vowel("{owner}-https", "{owner}-https")]
    #[case::changed("{owner}-5f6a7b8c", "{owner}-*")]
    #[case::changed_and_looks_like_a_word("lease-wide", "lease-*")]
    #[case::of_another_form("lease-wider", "lease-wider")]
    #[case::not_compared("{owner}-route53", "{owner}-*")]
    fn two_lifecycles_show_which_words_are_random(#[case] name: &str, #[case] masked: &str) {
        let footprint = |hash: &str, word: &str| {
            let names =
                ["{owner}-oauth2".into(), "{owner}-https".into(), format!("{{owner}}-{hash}"), format!("lease-{word}")];
            names.map(|name| ("ClusterRole".to_owned(), name)).into()
        };
        assert_eq!(LearnedNames::of(&footprint("1a2b3c4d", "tofu"), &footprint("9f8e7d6c", "aeon")).mask(name), masked);
    }

    #[test]
    fn the_hash_of_a_secret_is_random_although_it_came_again() {
        let path = "backends[db://app:redacted-0123456789abcdef@db]";
        let footprint = [("Pool".to_owned(), path.to_owned())].into();
        assert_eq!(LearnedNames::of(&footprint, &footprint).mask(path), "backends[db://app:redacted-*@db]");
    }

    #[rstest]
    #[case("web-config", "{owner}-config")]
    #[case("webhook-9f8e7d6c", "webhook-*")]
    #[case("op-x1-2-web-xk2lp", "{namespace}-{owner}-*")]
    #[case("sealing-keyjllqr", "sealing-*")]
    #[case("role-abcdefab", "role-*")]
    #[case("OP_1A2B3C_4_SEEN_AT", "{namespace}_SEEN_AT")]
    #[case("WEB_SEEN_AT", "WEB_SEEN_AT")]
    #[case("r-0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab", "r-*-*-*-*-*")]
    #[case("système:v1", "système:v1")]
    fn random_parts_of_a_name_are_masked(#[case] name: &str, #[case] masked: &str) {
        assert_eq!(
            normalize_name(name, [("web", "owner"), ("op-x1-2", "namespace"), ("op-1a2b3c-4", "namespace")]),
            masked
        );
    }
}
