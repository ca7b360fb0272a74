//! A finding's timeline, with a lane for each object.
//!
//! Each moment gets a column of its own: on a scale of time, all but the deadline would overlap.

use std::fmt::{Formatter, Result};

use orphanproof_harness::object::ObjectRef;
use orphanproof_suites::outcome::{Finding, Moment, MomentKind};

use crate::render::Text;
use crate::report::Named;
use crate::words;

pub fn lanes(f: &mut Formatter, finding: &Finding) -> Result {
    let moments = &finding.timeline;
    if moments.is_empty() {
        return Ok(());
    }
    write!(f, r#"<div class="scroll"><table class="lanes"><tr><td></td>"#)?;
    for moment in moments {
        write!(f, r#"<th scope="col">{}</th>"#, words::duration(moment.at_ms))?;
    }
    writeln!(f, "</tr>")?;
    let mut objects = words::distinct(moments.iter().map(|moment| moment.object.as_ref()));
    objects.sort_by_key(Option::is_none);
    for object in objects {
        lane(f, moments, object, object == Some(&finding.object))?;
    }
    writeln!(f, "</table></div>")?;
    write!(f, r#"<details class="story"><summary>The timeline in words</summary><ul>"#)?;
    for moment in moments {
        write!(f, "<li><small>{}</small> ", words::duration(moment.at_ms))?;
        if let Some(object) = &moment.object {
            write!(f, "<code>{}</code> ", Text(object))?;
        }
        write!(f, "{}</li>", Text(&moment.text))?;
    }
    writeln!(f, "</ul></details>")
}

fn lane(f: &mut Formatter, moments: &[Moment], object: Option<&ObjectRef>, blamed: bool) -> Result {
    let class = if blamed { r#" class="blamed""# } else { "" };
    write!(f, r#"<tr{class}><th scope="row">"#)?;
    match object {
        Some(object) => write!(f, "<b>{}</b> <code>{}</code>", Text(&object.kind), Text(&object.name))?,
        None => write!(f, "<b>Controller and harness</b>")?,
    }
    write!(f, "</th>")?;
    let is_own = |moment: &&Moment| moment.object.as_ref() == object;
    let mut state = match moments.iter().find(is_own).map(|first| first.kind) {
        _ if object.is_none() => "up",
        Some(MomentKind::Created) => "absent",
        _ => "alive",
    };
    for moment in moments {
        let before = state;
        let own = Some(moment).filter(is_own);
        state = match own.map(|moment| moment.kind) {
            Some(MomentKind::Created) => "alive",
            Some(MomentKind::DeletionTimestamp) => "terminating",
            Some(MomentKind::Gone) => "absent",
            Some(MomentKind::ControllerDown) => "down",
            Some(MomentKind::ControllerUp) => "up",
            _ => state,
        };
        let line = if moment.kind == MomentKind::Judged { " finish" } else { "" };
        write!(f, r#"<td class="from-{before} to-{state}{line}">"#)?;
        if let Some(moment) = own {
            let (kind, text) = (moment.kind.name(), Text(&moment.text));
            let label = kind.replace('-', " ");
            write!(f, r#"<span class="{kind}" title="{text}">{label}</span>"#)?;
        }
        write!(f, "</td>")?;
    }
    writeln!(f, "</tr>")
}
