//! Tells which of the user's variables may be credentials. `build`, `probe` and `command` inherit them all.

use std::path::Path;

use super::SHORTEST;
use super::pieces::{CREDENTIALS, CREDENTIALS_OR_NAMES, Pieces, Source, is_random, words};

/// A shorter value with a digit in it is a setting, such as `xterm-256color`, unless its name says otherwise.
const SHORTEST_UNNAMED: usize = 16;
/// A name such as `route53operator` goes between letters and digits, or to capitals, less often than this.
const FEWEST_CHANGES: usize = 4;

pub(super) fn learn(pieces: &mut Pieces, name: &str, value: &str) {
    // A key in Base64 may begin with a slash too, but not with a folder of this machine.
    let is_path = value.starts_with('/') && Path::new(value).ancestors().any(|it| it != "/" && it.exists());
    if is_path || value.len() < SHORTEST {
        return;
    }
    let name = name.to_ascii_lowercase();
    let names_credential = |word: &str| CREDENTIALS.iter().chain(&CREDENTIALS_OR_NAMES).any(|end| word.ends_with(end));
    let is_long_word = value.len() >= SHORTEST_UNNAMED && !value.contains(char::is_whitespace);
    if names_credential(&name)
        || (words(&name).any(names_credential) && words(value).any(is_random))
        || (is_long_word && words(value).any(is_scrambled))
    {
        pieces.add_lines(value.as_bytes());
        pieces.add_document(&value.into(), Source::Settings);
    } else {
        pieces.add_document(&value.into(), Source::Manifest);
    }
}

/// Stricter than [`is_random`], since CI has the names of the project in variables, and findings must show those.
fn is_scrambled(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|pair| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    });
    is_random(word) && changes.count() >= FEWEST_CHANGES
}
