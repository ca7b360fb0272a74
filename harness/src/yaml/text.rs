//! Turns a file into text, in the encodings that editors and shells write.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::{Position, TextError};
use crate::os::file;

/// Reads a file of at most `limit` bytes. The inner error means that the content is not valid text.
pub(crate) fn read_text(path: &Path, limit: usize) -> io::Result<Result<String, TextError>> {
    let mut bytes = Vec::new();
    // The size is not asked for, since a pipe has none.
    file::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(check_size(bytes.len(), limit).and_then(|()| decode(&bytes)))
}

pub(crate) fn check_size(size: usize, limit: usize) -> Result<(), TextError> {
    if size > limit {
        let cause = format!("the file is larger than the limit of {} MiB", limit >> 20);
        return Err(Position::START.error(cause));
    }
    Ok(())
}

/// A byte order mark decides. With none, YAML's specification tells UTF-16 by a zero in the first character.
fn decode(bytes: &[u8]) -> Result<String, TextError> {
    let unmarked = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, ..] => UTF_16BE,
        _ => UTF_8,
    };
    match unmarked.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let valid = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            Err(after(valid).error("this is neither UTF-8 nor UTF-16 text; save the file as UTF-8"))
        }
    }
}

/// The position that follows `text`.
fn after(text: &str) -> Position {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Position { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
}
