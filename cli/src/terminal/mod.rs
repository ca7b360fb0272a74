//! What the command has to do with its terminal: printing, colours, progress and Ctrl-C.

pub mod print;
pub mod progress;
pub mod signals;
pub mod text;
