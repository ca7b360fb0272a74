//! The formats of a report. Each is a pure function of a [`Report`], whose strings are inert.

mod badge;
mod cause;
pub mod github;
mod html;
mod junit;
mod markdown;
mod sections;
pub mod terminal;
#[cfg(test)]
mod tests;

use std::fmt;

use orphanproof_harness::{Context, Result};

use crate::inert;
use crate::report::Report;

/// Said wherever a report may be shown to third parties.
const DISCLAIMER: &str = "This is the result of a self-run test with orphanproof, \
    an independent tool. It is not a certification by anyone.";

/// A file that a run leaves in its output folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Junit,
    Markdown,
    Html,
    Badge,
    Json,
}

impl Format {
    /// `report.json` is last, so whoever sees it finds the others too.
    pub const ALL: [Self; 5] = [Self::Junit, Self::Markdown, Self::Html, Self::Badge, Self::Json];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Junit => "junit.xml",
            Self::Markdown => "report.md",
            Self::Html => "report.html",
            Self::Badge => "badge.svg",
            Self::Json => "report.json",
        }
    }

    /// No line of the result is a command to a CI server, since a job may print any of these.
    pub fn render(self, report: &Report) -> Result<String> {
        let markup = |text: String| inert::escape_commands(&text, |c| format!("&#{};", u32::from(c)));
        Ok(match self {
            Self::Junit => markup(junit::render(report)?),
            Self::Markdown => inert::for_ci_log(&markdown::render(report)),
            Self::Html => markup(html::render(report)),
            Self::Badge => markup(badge::render(report)),
            Self::Json => {
                let json = serde_json::to_string_pretty(report).context("cannot encode the report")?;
                inert::escape_commands(&json, |c| format!("\\u{:04x}", u32::from(c))) + "\n"
            }
        })
    }
}

/// Splits text at its backticks, so that every second piece is code. If they do not pair up, it is one piece.
fn split_at_code(text: &str) -> Vec<&str> {
    let pieces: Vec<&str> = text.split('`').collect();
    let is_broken = pieces.len().is_multiple_of(2) || pieces.iter().skip(1).step_by(2).any(|code| code.is_empty());
    if is_broken { vec![text] } else { pieces }
}

/// The text that `write` gives.
fn written(write: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> String {
    fmt::from_fn(write).to_string()
}
