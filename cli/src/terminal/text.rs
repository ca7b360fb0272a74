//! Colours, headings and tables for a terminal.

use std::fmt::{Display, Formatter, Result};

use console::{Alignment, Style, measure_text_width, pad_str, style};
use orphanproof_suites::outcome::Verdict;

use crate::report::Named;

pub fn colour(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => Style::new().green(),
        Verdict::Fail => Style::new().red().bold(),
        Verdict::Inconclusive => Style::new().yellow(),
        Verdict::Waived => Style::new().magenta(),
        Verdict::Skipped => Style::new().dim(),
    }
}

pub fn coloured(verdict: Option<Verdict>) -> String {
    verdict.map_or("-".to_owned(), |v| colour(v).apply_to(v.name()).to_string())
}

pub fn heading(f: &mut Formatter, title: impl Display) -> Result {
    writeln!(f, "\n{}", style(title).bold())
}

/// Writes `text` after `lead`, with its further lines below its first.
pub fn hanging(f: &mut Formatter, lead: &str, text: &str) -> Result {
    let indent = " ".repeat(measure_text_width(lead));
    let text = text.trim_end().replace('\n', &format!("\n{indent}"));
    writeln!(f, "{lead}{text}")
}

/// The lines of a table, with its columns aligned.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| measure_text_width(cell)).max()
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| pad_str(cell, width(column).unwrap_or(0), Alignment::Left, None).into_owned());
        let line = format!("  {}", cells.collect::<Vec<_>>().join("  "));
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn write_table(f: &mut Formatter, rows: &[Vec<String>]) -> Result {
    table(rows).iter().try_for_each(|line| writeln!(f, "{line}"))
}
