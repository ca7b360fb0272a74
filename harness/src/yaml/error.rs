//! Errors that have a position and quote no value, since a file may hold Secrets.

use std::fmt::Display;

use serde_saphyr::Error as Yaml;
use serde_saphyr::budget::BudgetBreach;

use super::{MAX_BYTES, MAX_DEPTH, MAX_VALUES, Position};
use crate::Error;
use crate::suggest::advice;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct TextError {
    pub(super) at: Position,
    pub(super) cause: String,
}

impl TextError {
    pub fn in_file(self, file: impl Display) -> Error {
        Error::Input(format!("{file}:{}:{}: {}", self.at.line, self.at.column, self.cause))
    }

    /// Adds the likely cause, if the line of the error or the one above it shows a usual mistake.
    pub(super) fn with_hint(self, text: &str) -> Self {
        let hint = |line: &str| match line.trim_start_matches(' ') {
            line if line.starts_with("```") => Some("remove the Markdown fence"),
            line if line.starts_with("//") => Some("a comment begins with `#`"),
            line if line.starts_with("<<<<<<<") || line.starts_with("=======") => Some("the file has a merge conflict"),
            line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
                Some("a no-break space stands here in place of a plain one")
            }
            line if line.contains("{{") => Some("if this is a template, render it first or install it with `helm:`"),
            line if line.contains(": *") && self.cause.starts_with("not valid") => {
                Some("put a value that begins with `*` in quotes, unless it is an alias")
            }
            _ => None,
        };
        match text.lines().take(self.at.line).skip(self.at.line.saturating_sub(2)).find_map(hint) {
            Some(hint) => self.at.error(format_args!("{self}; {hint}")),
            None => self,
        }
    }
}

impl From<Yaml> for TextError {
    fn from(error: Yaml) -> Self {
        error.location().map_or(Position::START, Position::from).error(cause(&error))
    }
}

/// The library's own messages speak of Rust's types, and some quote the value.
fn cause(error: &Yaml) -> String {
    let too_deep = || format!("this is nested deeper than the limit of {MAX_DEPTH} levels");
    match error {
        Yaml::AliasError { error, .. } => cause(error),
        Yaml::Message { msg, .. } => msg.clone(),
        Yaml::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Yaml::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep(),
        Yaml::Budget { .. } | Yaml::AliasReplayLimitExceeded { .. } => format!(
            "with its aliases written out, the file has more than the limit of {MAX_VALUES} values or {} MiB",
            MAX_BYTES >> 20
        ),
        // What follows this colon is a character of the text.
        Yaml::ExternalMessage { msg, .. } => format!("not valid YAML: {}", msg.split(": `").next().unwrap_or(msg)),
        Yaml::UnknownAnchor { .. } => "not valid YAML: this alias has no anchor".into(),
        Yaml::RecursiveReferencesRequireWeakTypes { .. } => "this alias is inside its own anchor".into(),
        Yaml::Unexpected { expected: "sequence start", .. } => "expected a list (each item after `- `)".into(),
        Yaml::Unexpected { expected: "mapping start", .. } => "expected a map of `key: value`".into(),
        Yaml::Unexpected { expected: "string scalar", .. } => "expected text".into(),
        Yaml::InvalidScalar { ty: "boolean", .. } => "expected `true` or `false`".into(),
        Yaml::InvalidScalar { .. } => "expected a number".into(),
        Yaml::InvalidBinaryBase64 { .. } | Yaml::BinaryNotUtf8 { .. } => "this `!!binary` is not text in base64".into(),
        Yaml::SerdeInvalidType { expected, .. } | Yaml::SerdeInvalidValue { expected, .. } => {
            format!("expected {expected}")
        }
        Yaml::SerdeMissingField { field, .. } => format!("`{field}` is missing"),
        Yaml::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown choice; {}", advice(variant, expected, "it can be"))
        }
        // In `{key:value}` a missing space makes the value a part of the key.
        Yaml::SerdeUnknownField { field, expected, .. } => match field.split_once([':', '=']) {
            Some((key, _)) => format!("unknown key; write `{}: ` with a colon and a space", key.escape_debug()),
            None => format!("unknown key `{}`; {}", field.escape_debug(), advice(field, expected, "the keys here are")),
        },
        _ => "a value of this type cannot stand here".into(),
    }
}
