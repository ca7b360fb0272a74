//! The reasons for which a journal proves less than a pass.

use std::collections::HashSet;
use std::fmt::Display;

use orphanproof_harness::object::Object;
use orphanproof_harness::record::Party;

use crate::evidence::Evidence;
use crate::evidence::history::Life;
use crate::journal::{Look, Step, What};

/// How Go, Python, Java, Node and Rust say that a dial failed, in lower case.
const FAILED_DIALS: [&str; 13] = [
    "dial tcp",
    "connection refused",
    "econnrefused",
    "network is unreachable",
    "no route to host",
    "no such host",
    "name or service not known",
    "name resolution",
    "failed to lookup address",
    "cannot connect to host",
    "unknownhostexception",
    "enotfound",
    "connection timed out",
];

pub(super) struct Doubt {
    pub cause: String,
    /// Whether what was left or stuck may be the harness's fault.
    pub undermines: bool,
}

pub(super) fn find(evidence: &Evidence, hangs: bool) -> Vec<Doubt> {
    let mut doubts: Vec<_> = evidence
        .journal
        .entries
        .iter()
        .filter_map(|entry| match &entry.what {
            What::Gap(cause) => {
                Some(Doubt { cause: format!("{cause}, so a leak may have been missed"), undermines: false })
            }
            What::Step(Step::Doubt { cause, undermines }) => {
                Some(Doubt { cause: cause.clone(), undermines: *undermines })
            }
            _ => None,
        })
        .collect();
    if evidence.header().simulated_node {
        doubts.extend(simulated_job(evidence).or_else(|| missing_pod(evidence).filter(|_| hangs)));
    }
    doubts.extend(unattributed(evidence));
    doubts.extend(unclaimed(evidence));
    doubts.extend(for_a_need(evidence));
    doubts
}

/// Why a case has shown nothing, as a scenario of the user's own may.
pub(super) fn emptiness(evidence: &Evidence) -> Option<&'static str> {
    let since = |at, wanted: fn(&Step) -> bool| evidence.has_step(at..evidence.end(), wanted);
    let Some((judged, _)) = evidence.looks().filter(|(_, look)| look.ends_deletion()).last() else {
        return Some("the case ended before any deletion was judged");
    };
    let uninstalled = since(0, |step| matches!(step, Step::Uninstalling));
    if since(judged, |step| matches!(step, Step::Deleting { .. })) {
        Some("the case ended before its last deletion was judged")
    } else if !evidence.owners().any(|owner| uninstalled || owner.is_doomed(judged)) {
        Some("the case deleted no owner")
    } else {
        None
    }
}

/// A missed deadline ends a case, so it proves nothing if the last look then finds nothing left.
pub(super) fn late_finish(evidence: &Evidence, is_reported: bool) -> Option<Doubt> {
    // What the operator has said is recorded only at a missed deadline.
    let (overdue, _) = evidence.steps.iter().find(|(_, step)| matches!(step, Step::Said { .. }))?;
    let mut looks = evidence.looks().filter(|(at, _)| at > overdue);
    let is_left = looks.any(|(at, look)| !evidence.leftovers(at, look).is_empty() || evidence.has_traces(at, look));
    let cause = "the cleanup ended just after its deadline; raise timeouts.cleanup".to_owned();
    (!(is_left && is_reported)).then_some(Doubt { cause, undermines: false })
}

/// A Job that only seemed to run may have hidden a leak, or caused one.
fn simulated_job(evidence: &Evidence) -> Option<Doubt> {
    let job = evidence.lives.iter().find(|life| {
        let runs_once = life.is("batch", "Job")
            || (life.is("", "Pod") && matches!(life.first().object.text("/spec/restartPolicy"), "Never" | "OnFailure"));
        let for_cleanup = |creation: &crate::evidence::history::Version| {
            matches!(creation.party(), Some(Party::Operator | Party::Installer)) && evidence.in_cleanup(creation.at)
        };
        // A successor is set up while its predecessor's cleanup has yet to be judged.
        let owner = evidence.footprint.parts.get(&life.id).map(|part| &evidence.lives[part.owner]);
        let for_successor = |owner: &Life| evidence.in_cleanup(owner.first().at) && !owner.is_doomed(life.first().at);
        runs_once && life.creation().is_some_and(for_cleanup) && !owner.is_some_and(for_successor)
    })?;
    let cause =
        format!("the cleanup relies on {}, which the simulated node did not really run; use --cluster kind", job.name);
    Some(Doubt { cause, undermines: true })
}

/// A hang may come from a Pod that is not really there, if the operator tried to reach one.
fn missing_pod(evidence: &Evidence) -> Option<Doubt> {
    let mut parts = evidence.footprint.parts.keys().map(|id| &evidence.lives[*id]);
    parts.find(|life| life.is("", "Pod") || life.is("", "Service"))?;
    let said = evidence.steps.iter().filter_map(|(_, step)| match step {
        Step::Said { text } => Some(text.clone()),
        _ => None,
    });
    let statuses =
        evidence.owners().filter_map(|owner| owner.at(evidence.end())).map(|owner| owner["status"].to_string());
    let dialled = said
        .chain(statuses)
        .map(|text| text.to_lowercase())
        .any(|text| FAILED_DIALS.iter().any(|words| text.contains(words)));
    let reached = evidence.requests().any(|(at, request)| {
        evidence.in_cleanup(at)
            && ["/exec", "/attach", "/portforward", "/proxy", "/log"].iter().any(|end| request.resource.ends_with(end))
    });
    let cause = "the operator failed to reach a Pod or a Service, and the simulated node runs none; use --cluster kind";
    (dialled || reached).then(|| Doubt { cause: cause.to_owned(), undermines: true })
}

/// A survivor that the operator made while it also worked for somebody else, and that names neither.
fn unclaimed(evidence: &Evidence) -> Option<Doubt> {
    let survivor = evidence.strangers.unclear.iter().find(|life| life.at(evidence.end()).is_some())?;
    let cause = format!(
        "the operator made {} either for an owner or for somebody else's resource that changed meanwhile; \
         run again while nobody else uses the operator",
        survivor.name
    );
    Some(Doubt { cause, undermines: false })
}

/// Says that something is either an owner's or a need's, and how to settle that.
fn either(made: impl Display, has_switched: bool) -> String {
    if has_switched {
        format!(
            "after the change of version, the operator made {made} either for an owner or for a need; \
             if for a need, list it under `retain`"
        )
    } else {
        format!("the operator made {made} either for an owner or, late, for a need; raise timeouts.quiet")
    }
}

/// What is left that concerns a need, and names no owner.
fn for_a_need(evidence: &Evidence) -> Option<Doubt> {
    evidence.all_needs().next()?;
    let (at, look) = evidence.looks().filter(|(_, look)| *look == Look::Cleanup).last()?;
    let names: HashSet<_> = evidence.made_for_needs().map(|life| &life.name.name).collect();
    let roots = evidence.leftovers(at, look).into_iter().map(|tree| &evidence.lives[tree.root]);
    for life in roots.filter(|life| life.is_whole(at)) {
        let is_late = names.contains(&life.name.name) && !evidence.names_an_owner(&life.first().object.to_string());
        if is_late || evidence.may_serve_a_need(life) {
            return Some(Doubt { cause: either(&life.name, !is_late), undermines: true });
        }
    }
    let mut entries = evidence.residues(at, false).into_values().flatten();
    let entry = entries.find(|entry| evidence.may_be_for_a_need(entry, at))?;
    let made = format!("an entry in {}", evidence.lives[entry.object].name);
    Some(Doubt { cause: either(made, evidence.has_switched(entry.owner?, entry.at)), undermines: false })
}

/// On a shared cluster, a survivor that names an owner may be the operator's under another manager.
fn unattributed(evidence: &Evidence) -> Option<Doubt> {
    let (at, _) = evidence.looks().filter(|(at, look)| look.ends_deletion() && evidence.all_gone(*at)).last()?;
    let stray = evidence
        .strays(at)
        .filter(|_| !evidence.header().exclusive)
        .find(|life| evidence.names_an_owner(&life.first().object.to_string()))?;
    let cause = format!(
        "{} names an owner and outlived it, but was created by {}; if that is the operator, list it under `fieldManagers`",
        stray.name,
        stray.first().author()
    );
    Some(Doubt { cause, undermines: false })
}
