//! Writes YAML in which text from a repository stays text.

use std::fmt::Display;

use textwrap::{Options, WordSplitter};

use crate::{inert, words};

const WIDTH: usize = 120;

/// A string, quoted unless it is sure to be read as itself.
pub fn scalar(text: &str) -> String {
    let start = text.strip_prefix("./").unwrap_or(text).trim_start_matches('-');
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c))
        && start.starts_with(char::is_alphabetic)
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c.to_string() {
        own if c == '"' || c == '\\' => format!("\\{own}"),
        own if inert::line(&own) == own => own,
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", words::all_of(items.into_iter().map(|item| scalar(item.as_ref()))))
}

#[derive(Default)]
pub struct Lines(pub String);

impl Lines {
    /// `text` must be YAML already.
    pub fn line(&mut self, indent: usize, text: impl Display) {
        self.0 += &format!("{:indent$}{text}\n", "");
    }

    /// YAML that the user may turn on.
    pub fn disabled(&mut self, indent: usize, text: impl Display) {
        self.line(indent, format_args!("# {}", inert::line(&text.to_string())));
    }

    /// Prose, wrapped.
    pub fn comment(&mut self, indent: usize, text: impl Display) {
        let words = Vec::from_iter(text.to_string().split_whitespace().map(inert::line)).join(" ");
        // A path or a URL must stay in one piece.
        let options = Options::new(WIDTH - indent - 2).break_words(false).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&words, options).iter().for_each(|line| self.line(indent, format_args!("# {line}")));
    }
}
