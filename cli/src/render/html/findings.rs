//! A card for each finding.

use std::fmt::{Formatter, Result};

use super::{pill, timeline, with_code};
use crate::render::Text;
use crate::report::Report;
use crate::words;

pub fn section(f: &mut Formatter, report: &Report) -> Result {
    let groups = report.distinct_findings();
    if groups.is_empty() {
        return Ok(());
    }
    writeln!(f, "<section><h2>Findings</h2>")?;
    for (index, group) in groups.iter().enumerate() {
        let (found, finding) = (group.first, &group.first.finding);
        writeln!(
            f,
            r#"<article class="card finding {}" id="finding-{index}">
<h3>{} <b>{}</b> <code>{}</code></h3>
<p class="prose">{}</p>"#,
            found.level(),
            pill(found.level()),
            Text(&finding.rule),
            Text(&finding.object),
            Text(&finding.message)
        )?;
        timeline::lanes(f, finding)?;
        writeln!(f, "<dl>")?;
        let fields = [
            ("Waived", "p", found.excuse().unwrap_or_default()),
            ("Remedy", "p", finding.remedy.clone()),
            ("With it", "p", words::some_of(&finding.related, 20)),
            ("Found in", "p", words::some_of(group.cases(report), 20)),
            ("If on purpose", "pre", finding.retain.clone().unwrap_or_default()),
            ("Reproduce", "pre", found.reproduce.clone()),
        ];
        for (label, tag, text) in fields.iter().filter(|(.., text)| !text.is_empty()) {
            let text = if *label == "Remedy" { with_code(text) } else { Text(text.trim_end()).to_string() };
            writeln!(f, r#"<dt>{label}</dt><dd><{tag} class="prose">{text}</{tag}></dd>"#)?;
        }
        writeln!(f, "</dl></article>")?;
    }
    writeln!(f, "</section>")
}
