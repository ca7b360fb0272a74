//! Reads YAML and JSON with `serde-saphyr`, as kubectl reads them and within fixed limits.

mod error;
mod scalar;
mod text;
mod tree;

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DuplicateKeyPolicy, Location, MergeKeyPolicy, NonFiniteFloatPolicy, Options};

pub(crate) use error::TextError;
pub(crate) use text::{check_size, read_text};
pub(crate) use tree::{Content, Node};

/// Kubernetes stores no larger string in a ConfigMap or a Secret.
const MAX_EMBEDDED_BYTES: usize = 1 << 20;
pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_VALUES: usize = 1_000_000;
/// The deepest CRDs in use have about half as many levels.
const MAX_DEPTH: usize = 100;
/// The library recurses, and at that depth needs more than a thread has.
const STACK_BYTES: usize = 16 << 20;

/// A line and a column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn error(self, cause: impl Display) -> TextError {
        TextError { at: self, cause: cause.to_string() }
    }
}

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        Self { line: location.line() as usize, column: location.column() as usize }
    }
}

/// Who wrote a text, which decides what a repeated key means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// A repeated key is an error, and a map's own keys win over merged ones.
    Config,
    /// A key repeated with another value is an error. As in kubectl, `<<` overrides earlier keys.
    Manifest,
    /// The output of a program, in which the last of repeated keys wins.
    Generated,
}

/// Hands each document that is not empty to `take`.
pub(crate) fn each_document(
    text: &str,
    dialect: Dialect,
    mut take: impl FnMut(Node) -> Result<(), TextError>,
) -> Result<(), TextError> {
    let mut options = options();
    (options.duplicate_keys, options.merge_keys) = (DuplicateKeyPolicy::PassThrough, MergeKeyPolicy::AsOrdinary);
    let read = parse(text, |text| serde_saphyr::from_str_multiple_with_options(text, options.clone()));
    let built = read.and_then(|(text, documents): (String, Vec<tree::Placed>)| {
        let mut builder = tree::Builder { text: &text, dialect, maps: 0 };
        documents.into_iter().try_for_each(|document| take(builder.node(document)?))
    });
    built.map_err(|error| error.with_hint(text))
}

/// Reads the first document. Where a string is wanted, any scalar gives its text as it was written: `1.10` stays `1.10`.
/// What is meant for a cluster must come from [`Node::to_value`], which has kubectl's rules.
pub(crate) fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, TextError> {
    let (_, documents) = parse(text, |text| serde_saphyr::from_str_multiple_with_options(text, options()))?;
    Vec::into_iter(documents).next().ok_or_else(|| Position::START.error("the file is empty"))
}

fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH, max_nodes: MAX_VALUES, max_total_scalar_bytes: MAX_BYTES,
            // The limits above bound all of these.
            max_events: usize::MAX, max_documents: usize::MAX, max_merge_keys: usize::MAX,
            max_aliases: usize::MAX, max_anchors: usize::MAX, enforce_alias_anchor_ratio: false,
        },
        legacy_octal_numbers: true, null_as_string: true, non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false, with_snippet: false,
    }
}

/// Returns the text as it was parsed in the end, and what `read` made of it.
///
/// kubectl takes two things that YAML 1.2 forbids: a comment right after a quote or a bracket, and a lone dash as in
/// `[-f, -]`. Only the parser can tell them from the inside of a string, so each is rewritten where it has stopped.
fn parse<T>(text: &str, read: impl Fn(&str) -> Result<T, serde_saphyr::Error>) -> Result<(String, T), TextError> {
    // Joining files leaves a byte order mark at the start of any line.
    let (mut text, mut reread) = (text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"), 0);
    loop {
        let error = match stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || read(&text)) {
            Ok(value) => return Ok((text, value)),
            Err(error) => error,
        };
        let at = error.location().and_then(|at| text.char_indices().nth(at.span().offset() as usize));
        let error = TextError::from(error);
        let is = |kind: ErrorKind| reread < MAX_BYTES && error.cause.ends_with(&kind.to_string());
        match at {
            Some((at, '#')) if is(ErrorKind::CommentNotSeparated) => text.insert(at, ' '),
            Some((at, '-')) if is(ErrorKind::PlainScalarStartsWithDashFlowIndicator) => {
                text.replace_range(at..=at, "'-'")
            }
            _ => return Err(error),
        }
        reread += text.len();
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
    let [value] = values(text).ok()?.try_into().ok()?;
    Some(value).filter(|value| value.is_object() || value.is_array())
}

/// The documents of a file of Helm values. `None` if it cannot be read, or is a pipe, which only Helm may read.
pub(crate) fn read_values(path: &Path) -> Option<Vec<Value>> {
    values(&read_text(Some(path).filter(|path| path.is_file())?, MAX_BYTES).ok()?.ok()?).ok()
}

/// The documents of a text in which the last of repeated keys counts.
pub(crate) fn values(text: &str) -> Result<Vec<Value>, TextError> {
    let mut documents = Vec::new();
    let keep = |node: Node| {
        documents.push(node.to_value());
        Ok(())
    };
    each_document(text, Dialect::Generated, keep).map(|()| documents)
}

#[cfg(test)]
mod tests;
