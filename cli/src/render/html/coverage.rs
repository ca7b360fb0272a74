//! How much of the operator was tried: its kinds, its version pairs and its fault points.

use std::fmt::{Formatter, Result};

use super::cell;
use crate::render::Text;
use crate::report::Coverage;

pub fn section(f: &mut Formatter, coverage: &Coverage) -> Result {
    if coverage.is_empty() {
        return Ok(());
    }
    writeln!(f, r#"<section><h2>Coverage</h2><div class="tables">"#)?;
    kinds(f, coverage)?;
    versions(f, coverage)?;
    fault_points(f, coverage)?;
    writeln!(f, "</div></section>")
}

fn kinds(f: &mut Formatter, coverage: &Coverage) -> Result {
    if coverage.kinds_installed.is_empty() {
        return Ok(());
    }
    write!(f, r#"<ul class="card kinds">"#)?;
    for kind in &coverage.kinds_installed {
        let (class, word) =
            if coverage.kinds_exercised.contains(kind) { ("pass", "exercised") } else { ("skipped", "not exercised") };
        writeln!(f, r#"<li><code>{}</code> <span class="pill {class}">{word}</span></li>"#, Text(kind))?;
    }
    writeln!(f, "</ul>")
}

fn versions(f: &mut Formatter, coverage: &Coverage) -> Result {
    let versions = coverage.versions();
    if versions.is_empty() {
        return Ok(());
    }
    write!(f, r#"<div class="card scroll"><table><tr><th>From version</th>"#)?;
    versions.iter().try_for_each(|to| write!(f, "<th>to {}</th>", Text(to)))?;
    for from in &versions {
        write!(f, "</tr>\n<tr><td><b>{}</b></td>", Text(from))?;
        versions.iter().try_for_each(|to| write!(f, "{}", cell(coverage.switch(from, to))))?;
    }
    writeln!(f, "</tr></table></div>")
}

fn fault_points(f: &mut Formatter, coverage: &Coverage) -> Result {
    if coverage.fault_points.is_empty() {
        return Ok(());
    }
    write!(f, r#"<div class="card scroll"><table><tr>"#)?;
    let head = ["Fault points", "Existing", "Run", "Unreached", "Capped"];
    head.iter().try_for_each(|name| write!(f, "<th>{name}</th>"))?;
    for points in &coverage.fault_points {
        write!(f, "</tr>\n<tr><td><b>{}</b></td>", Text(&points.scenario))?;
        points.counts().iter().try_for_each(|count| write!(f, "<td>{count}</td>"))?;
    }
    writeln!(f, "</tr></table></div>")
}
