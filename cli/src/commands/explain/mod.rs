//! `list` and `explain`.

use console::style;
use orphanproof_harness::{Context, Result};
use orphanproof_suites::{rules, scenarios};

use crate::catalog;
use crate::exit::Exit;
use crate::terminal::print;
use crate::terminal::text::table;

/// Each rule's text follows a line `# id`, and each of its parts a line `## title`.
const EXPLANATIONS: &str = include_str!("rules.txt");

pub fn list() -> Exit {
    let scenarios = scenarios::ALL.iter().map(|it| [it.id, it.profile.id(), it.description].map(String::from).to_vec());
    let rules = rules::ALL.iter().map(|rule| vec![rule.id.to_owned(), rule.summary.to_owned()]);
    for (title, rows) in [("Scenarios", Vec::from_iter(scenarios)), ("Rules", rules.collect())] {
        print::out(format!("{}\n{}\n", style(title).bold(), table(&rows).join("\n")));
    }
    print::out("`orphanproof explain RULE` says more about a rule.");
    Exit::Success
}

pub fn explain(id: &str) -> Result<Exit> {
    catalog::check_rule(id)?;
    let text = explanation(id).context(format_args!("`{id}` has no explanation"))?;
    print::out(style(id).bold().underlined().to_string());
    for line in text.lines() {
        print::out(match line.strip_prefix("## ") {
            Some(title) => format!("\n{}", style(title).bold()),
            None => format!("  {line}").trim_end().to_owned(),
        });
    }
    Ok(Exit::Success)
}

fn explanation(id: &str) -> Option<&'static str> {
    let mut sections = EXPLANATIONS.strip_prefix("# ")?.split("\n# ");
    sections.find_map(|section| section.strip_prefix(id)?.strip_prefix('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_explained_for_every_framework() {
        for id in rules::ALL.iter().map(|rule| rule.id) {
            let text = explanation(id).unwrap_or_else(|| panic!("{id} is not explained"));
            let titles: Vec<_> = text.lines().filter_map(|l| l.strip_prefix("## ")).collect();
            let expected = ["What it means", "Why it matters", "In controller-runtime", "In kube-rs", "In kopf"];
            assert_eq!(titles, expected, "{id}");
        }
    }
}
