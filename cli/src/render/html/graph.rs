//! Footprints as graphs. The style sheet draws the edges, so a narrow screen can fold them.

use std::fmt::{Formatter, Result};

use orphanproof_harness::object::ObjectRef;
use orphanproof_suites::outcome::Fate;

use crate::render::Text;
use crate::report::footprint::{self, Node};
use crate::report::{Named, Report};
use crate::words;

pub fn section(f: &mut Formatter, report: &Report) -> Result {
    for footprint in footprint::of(report) {
        let items = &footprint.case.footprint;
        let having = |fate| items.iter().filter(|item| item.fate == fate).count();
        writeln!(
            f,
            r#"<section><h2>Footprint of {}</h2>
<p class="soft lead">What existed because of it in <code>{}</code>: {} removed, {} retained, {} left behind.</p>
<div class="card scroll graph">"#,
            Text(footprint.sample),
            Text(report.runs[footprint.case.run].key.qualify(&footprint.case.id)),
            having(Fate::Removed),
            having(Fate::Retained),
            having(Fate::Left)
        )?;
        branches(f, &footprint.roots, None)?;
        writeln!(f, "</div></section>")?;
    }
    Ok(())
}

fn branches(f: &mut Formatter, nodes: &[Node], parent: Option<&ObjectRef>) -> Result {
    if nodes.is_empty() {
        return Ok(());
    }
    write!(f, "<ul>")?;
    for Node { item, children } in nodes {
        let shared = if item.entries.is_empty() { "" } else { " shared" };
        let object = &item.object;
        write!(
            f,
            r#"<li><div class="node {}{shared}" title="{}"><b>{}</b> <code>{}</code>"#,
            item.fate.name(),
            Text(object),
            Text(&object.kind),
            Text(&object.name)
        )?;
        // The garbage collector cannot follow an edge that leaves a namespace.
        if parent.is_some_and(|parent| parent.namespace != object.namespace) {
            match &object.namespace {
                Some(namespace) => write!(f, " <span>in {}</span>", Text(namespace))?,
                None => write!(f, " <span>cluster-scoped</span>")?,
            }
        }
        match item.fate {
            Fate::Left if !item.entries.is_empty() => write!(f, " <em>entry left behind</em>")?,
            Fate::Left => write!(f, " <em>left behind</em>")?,
            Fate::Retained => write!(f, " <em>retained</em>")?,
            Fate::Removed => {}
        }
        if !item.entries.is_empty() {
            write!(f, " <small>shared: {}</small>", Text(words::some_of(&item.entries, 3)))?;
        }
        write!(f, "</div>")?;
        branches(f, children, Some(object))?;
        writeln!(f, "</li>")?;
    }
    write!(f, "</ul>")
}
