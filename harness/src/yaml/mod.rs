//! Reads YAML and JSON into a tree that remembers where each value stood.
//!
//! The parser's own loader follows YAML 1.2 and quotes its input in errors. Manifests must be read
//! as kubectl reads them, and may hold Secrets, so the tree is built here from the parser's events.

mod de;
mod parse;
mod scalar;
mod text;

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

pub(crate) use de::deserialize;
pub(crate) use parse::{Dialect, each_document};
pub(crate) use text::{check_size, read_text};

use crate::Error;

/// Kubernetes stores no larger string in a ConfigMap or a Secret.
const MAX_EMBEDDED_BYTES: usize = 1 << 20;
const MAX_VALUES_BYTES: usize = 64 << 20;

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn error(self, cause: impl fmt::Display) -> TextError {
        TextError { at: Some(self), cause: cause.to_string() }
    }
}

/// What is wrong with a text. It never quotes a value.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct TextError {
    at: Option<Position>,
    cause: String,
}

impl TextError {
    pub fn in_file(self, file: impl fmt::Display) -> Error {
        let Position { line, column } = self.at.unwrap_or(Position::START);
        Error::Input(format!("{file}:{line}:{column}: {}", self.cause))
    }
}

/// A value and its position. Clones share their content, so an alias costs nothing.
#[derive(Clone)]
pub(crate) struct Node {
    pub at: Position,
    pub content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// A scalar's text as it was written, and its meaning if that is not the text itself.
    Scalar(Rc<str>, Option<Value>),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let entry = self.entries().iter().find(|entry| *entry.key == *key)?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    /// The value of `key`, or else this node: the nearest place that a message can point to.
    pub fn key(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(self)
    }

    /// Like [`Node::key`], for an item of a list.
    pub fn item(&self, index: usize) -> &Self {
        match &self.content {
            Content::List(items) => items.get(index).unwrap_or(self),
            _ => self,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(_, Some(Value::Null)))
    }

    /// The text, if the node is a string.
    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, None) => Some(text),
            _ => None,
        }
    }

    /// The node's type, in words for a message.
    pub fn sort(&self) -> &'static str {
        match &self.content {
            Content::Scalar(_, Some(Value::Null)) => "nothing",
            Content::Scalar(_, Some(Value::Bool(_))) => "a boolean",
            Content::Scalar(_, Some(Value::Number(_))) => "a number",
            Content::Scalar(..) => "text",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(text, meaning) => meaning.clone().unwrap_or_else(|| (**text).into()),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_value())).collect(),
        }
    }
}

/// Reads the JSON or YAML that a string holds, if that is one map or one list.
pub fn parse_embedded(text: &str) -> Option<Value> {
    let start = text.trim_start();
    // Most strings are names and addresses, in which no space follows a colon or a dash.
    let is_indicator = |(at, _)| text.as_bytes().get(at + 1).is_none_or(u8::is_ascii_whitespace);
    let may_be_collection = start.starts_with(['{', '['])
        || text.match_indices([':', '-']).any(is_indicator)
        || (text.contains(['{', '[']) && text.contains([':', '-']));
    if text.len() > MAX_EMBEDDED_BYTES || !may_be_collection {
        return None;
    }
    if start.starts_with(['{', '['])
        && let Ok(value) = serde_json::from_str(text)
    {
        return Some(value);
    }
    let mut documents = Vec::new();
    each_document(text, Dialect::Generated, |node| {
        documents.push(node);
        Ok(())
    })
    .ok()?;
    match documents.as_slice() {
        [node] if !matches!(node.content, Content::Scalar(..)) => Some(node.to_value()),
        _ => None,
    }
}

/// The documents of a file of Helm values. `None` if it cannot be read, or is a pipe, which only Helm may read.
pub(crate) fn read_values(path: &Path) -> Option<Vec<Value>> {
    let text = read_text(Some(path).filter(|path| path.is_file())?, MAX_VALUES_BYTES).ok()?.ok()?;
    let mut documents = Vec::new();
    let keep = |node: Node| {
        documents.push(node.to_value());
        Ok(())
    };
    each_document(&text, Dialect::Generated, keep).ok()?;
    Some(documents)
}

#[cfg(test)]
mod tests;
