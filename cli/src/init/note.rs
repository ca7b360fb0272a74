//! The comments of a written configuration that tell how sure `init` is.

use std::fmt;

#[derive(Clone)]
pub enum Note {
    /// What a trial has shown.
    Seen(String),
    /// A choice that should work, and that the user should check.
    Guess(String),
    /// Something that the user must do before a run can give a verdict.
    Todo(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seen(text) => f.write_str(text),
            Self::Guess(text) => write!(f, "GUESS: {text}"),
            Self::Todo(text) => write!(f, "TODO: {text}"),
        }
    }
}
