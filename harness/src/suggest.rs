//! "Did you mean" for a misspelt word.

/// The candidate that `word` most likely misspells, if one is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let word = plain(&word.chars().take(256).collect::<String>());
    candidates
        .into_iter()
        .filter_map(|candidate| {
            let other = plain(candidate);
            let distance = strsim::damerau_levenshtein(&word, &other);
            let shortened = word.len().min(other.len()) >= 3 && (word.starts_with(&other) || other.starts_with(&word));
            (shortened || distance <= (word.len().max(other.len()) / 3).max(1)).then_some((distance, candidate))
        })
        .min()
        .map(|(_, candidate)| candidate)
}

/// The end of a message: the nearest candidate, or else all of them after `listing`.
pub fn advice(word: &str, candidates: &[impl AsRef<str>], listing: &str) -> String {
    let names = || candidates.iter().map(AsRef::as_ref);
    match nearest(word, names()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("{listing} `{}`", names().collect::<Vec<_>>().join("`, `")),
    }
}
