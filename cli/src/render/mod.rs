//! The formats of a report. Each is a pure function of a [`Report`], whose strings are inert.

mod badge;
pub mod github;
mod html;
mod junit;
mod markdown;
pub mod terminal;
#[cfg(test)]
mod tests;

use std::fmt;

use orphanproof_harness::{Context, Result};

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

    pub fn render(self, report: &Report) -> Result<String> {
        match self {
            Self::Junit => junit::render(report),
            Self::Markdown => Ok(markdown::render(report)),
            Self::Html => Ok(html::render(report)),
            Self::Badge => Ok(badge::render(report)),
            Self::Json => {
                serde_json::to_string_pretty(report).map(|json| json + "\n").context("cannot encode the report")
            }
        }
    }
}

/// Shows a value as text in HTML or SVG, in an element or a quoted attribute.
struct Text<T>(T);

impl<T: fmt::Display> fmt::Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => fmt::Write::write_char(f, c),
        })
    }
}

/// The text that `write` gives.
fn written(write: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> String {
    fmt::from_fn(write).to_string()
}
