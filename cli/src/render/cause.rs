//! A cause, or one of its findings, as lines of text. The terminal shows them, and other formats embed them.

use std::fmt::{Formatter, Result};

use console::style;
use orphanproof_suites::outcome::{Finding, Moment, MomentKind, Verdict};

use super::written;
use crate::report::{Cause, Report, ReportedFinding};
use crate::terminal::text::{colour, hanging};
use crate::words;

/// How much of a cause to show.
#[derive(Clone, Copy)]
pub struct Room {
    names: usize,
    moments: usize,
    retain_lines: usize,
}

impl Room {
    pub const ONE_SCREEN: Self = Self { names: 3, moments: 8, retain_lines: 4 };
    pub const AMPLE: Self = Self { names: 30, moments: usize::MAX, retain_lines: usize::MAX };
}

/// `error[rule]`, in the colour of its weight.
pub fn label(report: &Report, found: &ReportedFinding) -> String {
    let look = match found.waived {
        Some(_) => colour(Verdict::Waived),
        None if report.fails(found) => colour(Verdict::Fail),
        None => colour(Verdict::Inconclusive),
    };
    look.bold().apply_to(format!("{}[{}]", found.level(), found.finding.rule)).to_string()
}

pub fn write(f: &mut Formatter, report: &Report, cause: &Cause, room: Room) -> Result {
    let simplest = &cause.simplest;
    writeln!(f, "{} {}", label(report, simplest), style(&cause.title).bold())?;
    hanging(f, "  ", &simplest.finding.message)?;
    cause.facts(report, room.names).iter().try_for_each(|(label, text)| field(f, label, text))?;
    field(f, "timeline", &timeline(&simplest.finding, room.moments))?;
    field(f, "remedy", &cause.remedy)?;
    match &cause.retain {
        Some(lines) if lines.lines().count() <= room.retain_lines => field(f, "to keep it", lines)?,
        Some(_) => field(f, "to keep it", "--verbose prints the lines for `retain`")?,
        None => {}
    }
    field(f, "reproduce", &simplest.reproduce)?;
    field(f, "id", &cause.id)
}

/// A cause in full and without colour.
pub fn plain(report: &Report, cause: &Cause) -> String {
    console::strip_ansi_codes(&written(|f| write(f, report, cause, Room::AMPLE))).into_owned()
}

/// One finding in full and without colour, under the title of its cause.
pub fn plain_finding(report: &Report, found: &ReportedFinding) -> String {
    let (finding, cause) = (&found.finding, report.causes.iter().find(|cause| cause.id == found.cause));
    let text = written(|f| {
        writeln!(f, "{} {}", label(report, found), finding.object)?;
        hanging(f, "  ", &finding.message)?;
        field(f, "cause", cause.map_or("", |cause| &cause.title))?;
        field(f, "waived", &found.excuse().unwrap_or_default())?;
        field(f, "with it", &words::some_of(&finding.related, 4))?;
        field(f, "timeline", &timeline(finding, usize::MAX))?;
        field(f, "remedy", cause.map_or(&finding.remedy, |cause| &cause.remedy))?;
        field(f, "to keep it", finding.retain.as_deref().unwrap_or_default())?;
        field(f, "reproduce", &found.reproduce)
    });
    console::strip_ansi_codes(&text).into_owned()
}

fn field(f: &mut Formatter, label: &str, text: &str) -> Result {
    if text.is_empty() { Ok(()) } else { hanging(f, &format!("  {:<11}", style(label).cyan()), text) }
}

/// At most `most` moments. The decisive one is marked, and is never left out.
fn timeline(finding: &Finding, most: usize) -> String {
    let moments = &finding.timeline;
    let pivot = finding.decisive.unwrap_or(moments.len());
    let mut shown: Vec<_> = (0..moments.len()).collect();
    shown.sort_by_key(|at| {
        let Moment { kind, object, .. } = &moments[*at];
        let is_of_object = object.as_ref() == Some(&finding.object);
        let importance = match kind {
            _ if *at == pivot => 0,
            MomentKind::DeletionTimestamp | MomentKind::Gone | MomentKind::Created if is_of_object => 1,
            MomentKind::DeletionTimestamp | MomentKind::Gone | MomentKind::Fault | MomentKind::Refused => 2,
            MomentKind::ControllerDown | MomentKind::ControllerUp => 2,
            _ => 3,
        };
        (importance, at.abs_diff(pivot))
    });
    shown.truncate(most);
    shown.sort_unstable();
    let line = |at: &usize| {
        let moment = &moments[*at];
        let time = format!("{:>6}", words::duration(moment.at_ms));
        let object = moment.object.as_ref().map(|object| format!("{} {} ", object.kind, object.name));
        let text = format!("{}{}", object.unwrap_or_default(), moment.text);
        let text = if *at == pivot { style(format!("> {text}")).bold().to_string() } else { format!("  {text}") };
        format!("{} {text}", style(time).dim())
    };
    let mut lines: Vec<_> = shown.iter().map(line).collect();
    if let Some(last) = lines.last_mut().filter(|_| shown.len() < moments.len()) {
        *last += &style(format!("  ({} more with --verbose)", moments.len() - shown.len())).dim().to_string();
    }
    lines.join("\n")
}
