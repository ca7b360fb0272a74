//! Which findings a waiver covers.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use orphanproof_harness::config::{Config, Waiver};
use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::{Error, Result};
use orphanproof_suites::outcome::FootprintItem;
use wildmatch::WildMatch;

use super::{Case, ReportedFinding, ScenarioReport};
use crate::catalog;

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

/// "the waiver for orphaned ClusterRole widget-* in delete".
pub fn describe(waiver: &Waiver) -> String {
    let scenario = waiver.scenario.as_ref().map(|id| format!("in {id}"));
    let parts = [&waiver.kind, &waiver.name, &scenario].into_iter().flatten();
    let start = format!("the waiver for {}", waiver.rule);
    parts.fold(start, |text, part| format!("{text} {part}"))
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
    let is_owner = |object: &ObjectRef| case.footprint.iter().any(|it| it.parent.is_none() && it.object == *object);
    case.footprint.iter().filter(move |item| item.entries.is_empty() && item.parent.as_ref().is_none_or(is_owner))
}

/// A waiver, as it applies to the findings of one report.
pub(super) struct Cover<'w> {
    waiver: &'w Waiver,
    /// The racy causes of which it names a finding.
    races: Vec<String>,
}

impl<'w> Cover<'w> {
    pub fn new(waiver: &'w Waiver, scenarios: &[ScenarioReport]) -> Self {
        let mut cover = Self { waiver, races: Vec::new() };
        let findings = scenarios.iter().filter(|scenario| cover.is_for(&scenario.id)).flat_map(|it| &it.findings);
        let named = findings.filter(|found| cover.names(found)).filter_map(|found| found.finding.diagnosis.as_ref());
        cover.races = named.filter(|it| it.racy && !it.consequence).map(|it| it.id.clone()).collect();
        cover
    }

    pub fn is_for(&self, scenario: &str) -> bool {
        self.waiver.scenario.as_ref().is_none_or(|id| id == scenario)
    }

    pub fn covers(&self, scenario: &ScenarioReport, found: &ReportedFinding) -> bool {
        // The race might as well have picked the object that the waiver names.
        let race = found.finding.diagnosis.as_ref().filter(|diagnosis| diagnosis.racy);
        let is_same_race = race.is_some_and(|race| {
            let cases = scenario.cases.iter().filter(|case| case.run == found.run && case.id == found.case);
            self.races.contains(&race.id)
                || ([rule_of(&race.id), &race.id].contains(&&*self.waiver.rule)
                    && cases.flat_map(made_directly).any(|item| self.matches(&item.object)))
        });
        self.is_for(&scenario.id) && (self.names(found) || is_same_race || self.names_the_root_of(scenario, found))
    }

    /// A waiver for a refused request also covers the hang that follows from it in the same case.
    fn names_the_root_of(&self, scenario: &ScenarioReport, found: &ReportedFinding) -> bool {
        let Some(own) = found.finding.diagnosis.as_ref().filter(|diagnosis| diagnosis.consequence) else {
            return false;
        };
        let is_root = |other: &&ReportedFinding| {
            (other.run, &other.case) == (found.run, &found.case)
                && other.finding.diagnosis.as_ref().is_some_and(|root| root.id == own.id && !root.consequence)
        };
        scenario.findings.iter().filter(is_root).any(|root| self.names(root))
    }

    fn names(&self, found: &ReportedFinding) -> bool {
        let (rule, finding) = (&self.waiver.rule, &found.finding);
        let has_rule = *rule == finding.rule
            // Release 0.1.0 reported a resurrected owner as a leak.
            || (rule == "orphaned" && finding.rule == "resurrected")
            || *rule == found.cause
            || finding.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.falls_under(rule));
        has_rule && self.matches(&finding.object)
    }

    fn matches(&self, object: &ObjectRef) -> bool {
        self.waiver.kind.as_ref().is_none_or(|kind| *kind == object.kind)
            && self.waiver.name.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(&object.name))
    }
}
