//! Keeps the manual's page in step with the code.

use super::ALL;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The cells of the first table below a heading, less its head.
fn rows<'p>(page: &'p str, heading: &str) -> Vec<Vec<&'p str>> {
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap_or_else(|| panic!("no heading {heading}"));
    let table = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    table.skip(2).map(|row| row.split('|').skip(1).map(|cell| cell.trim_matches([' ', '`'])).collect()).collect()
}

#[test]
fn the_manual_lists_every_scenario_under_its_profile_and_every_rule() {
    let page = page("scenarios.md");
    let ids = |heading| rows(&page, heading).into_iter().map(|row| row[0]);
    let listed = ["Core", "Lifecycle", "Resilience"].into_iter().flat_map(|p| ids(p).map(|id| (p.to_lowercase(), id)));
    let scenarios = ALL.iter().map(|scenario| (scenario.profile.id().to_owned(), scenario.id));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(scenarios));
    assert_eq!(Vec::from_iter(ids("Rules")), Vec::from_iter(crate::rules::ALL.iter().map(|rule| rule.id)));
}
