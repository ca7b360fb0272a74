//! Which findings a waiver covers.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use orphanproof_harness::config::{Config, Waiver};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::outcome::{Diagnosis, FootprintItem};
use wildmatch::WildMatch;

use crate::catalog;
use crate::report::{Case, ReportedFinding, ScenarioReport};

/// Refuses waivers that could never match.
pub fn check(config: &Config) -> Result<()> {
    for (waiver, origin) in config.waivers.iter().zip(&config.waiver_origins) {
        let scenario = waiver.scenario.as_deref();
        catalog::check_rule(rule_of(&waiver.rule))
            .and(scenario.map_or(Ok(()), catalog::check_scenario))
            .map_err(|cause| Error::Input(format!("{origin}: {cause}")))?;
        if ["orphaned/", "residue/"].iter().any(|leak| waiver.rule.starts_with(leak)) && waiver.name.is_none() {
            let cause = "the waiver for a leak's cause needs a `name`, or it would excuse the next leak too";
            return Err(Error::Input(format!("{origin}: {cause}")));
        }
    }
    Ok(())
}

/// A waiver whose last day cannot be read excuses nothing.
pub fn has_expired(waiver: &Waiver, at: Timestamp) -> bool {
    let day = at.to_zoned(TimeZone::UTC).date();
    !waiver.expires.parse::<Date>().is_ok_and(|last| day <= last)
}

/// The rule with which the id of a cause begins.
pub fn rule_of(id: &str) -> &str {
    id.split('/').next().unwrap_or_default()
}

/// The owners of a case, and the objects that come straight from them. Only those can the operator make again.
fn made_directly(case: &Case) -> impl Iterator<Item = &FootprintItem> {
    let owners: Vec<_> = case.footprint.iter().filter(|item| item.parent.is_none()).map(|item| &item.object).collect();
    let is_direct = move |item: &&FootprintItem| item.parent.as_ref().is_none_or(|parent| owners.contains(&parent));
    case.footprint.iter().filter(|item| item.entries.is_empty()).filter(is_direct)
}

/// A waiver, as it applies to the findings of one report.
pub(super) struct Cover<'w> {
    waiver: &'w Waiver,
    /// The racy causes of which it names a finding.
    races: HashSet<String>,
    /// By run and case, the causes of which it names a finding that follows from no other.
    roots: HashSet<(usize, String, String)>,
    /// The runs and cases in which a race could have picked an object that it names.
    pickable: HashSet<(usize, String)>,
}

impl<'w> Cover<'w> {
    pub fn new(waiver: &'w Waiver, scenarios: &[ScenarioReport]) -> Self {
        let mut cover = Self { waiver, races: HashSet::new(), roots: HashSet::new(), pickable: HashSet::new() };
        for scenario in scenarios {
            for found in &scenario.findings {
                let Diagnosis { id, consequence, racy, .. } = &found.finding.diagnosis;
                if !consequence && cover.is_for(&scenario.id) && cover.names(found) {
                    cover.roots.insert((found.run, found.case.clone(), id.clone()));
                    cover.races.extend(racy.then(|| id.clone()));
                }
            }
            for case in &scenario.cases {
                if made_directly(case).any(|item| cover.matches(&item.object)) {
                    cover.pickable.insert((case.run, case.id.clone()));
                }
            }
        }
        cover
    }

    pub fn is_for(&self, scenario: &str) -> bool {
        self.waiver.scenario.as_ref().is_none_or(|id| id == scenario)
    }

    pub fn covers(&self, scenario: &ScenarioReport, found: &ReportedFinding) -> bool {
        let Diagnosis { id, consequence, racy, .. } = &found.finding.diagnosis;
        // The race might as well have picked the object that the waiver names.
        let could_pick =
            [rule_of(id), id].contains(&&*self.waiver.rule) && self.pickable.contains(&(found.run, found.case.clone()));
        let is_same_race = *racy && (self.races.contains(id) || could_pick);
        // A waiver for a refused request also covers the hang that follows from it in the same case.
        let follows = *consequence && self.roots.contains(&(found.run, found.case.clone(), id.clone()));
        self.is_for(&scenario.id) && (self.names(found) || is_same_race || follows)
    }

    fn names(&self, found: &ReportedFinding) -> bool {
        let (rule, finding) = (&self.waiver.rule, &found.finding);
        let has_rule = *rule == finding.rule || *rule == found.cause || finding.diagnosis.falls_under(rule);
        has_rule && self.matches(&finding.object)
    }

    fn matches(&self, object: &ObjectRef) -> bool {
        self.waiver.kind.as_ref().is_none_or(|kind| *kind == object.kind)
            && self.waiver.name.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(&object.name))
    }
}
