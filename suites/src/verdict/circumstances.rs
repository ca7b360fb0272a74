//! How the deletion behind a finding differed from a plain one.

use orphanproof_harness::kube::api::Propagation;

use crate::journal::{Role, Step};
use crate::model::Model;
use crate::model::history::{ObjectHistory, Position};
use crate::rules::Violation;

/// What separates the id of a case from the number of a further attempt.
pub(crate) const AGAIN: &str = "#again-";

pub(super) const EARLY: &str = "deleted-early";
pub(super) const LIVE_UNINSTALL: &str = "live-uninstall";
const LONG_LIVED: &str = "long-lived";

pub(super) struct Circumstance {
    pub id: String,
    /// A narrower id, which does not split a cause, and which a baseline must have too.
    pub detail: Option<String>,
    /// Reads after "when".
    pub clause: String,
    /// The advice for a leak, and for a hang, that takes this circumstance.
    pub for_a_leak: Option<&'static str>,
    pub for_a_hang: Option<&'static str>,
}

impl Circumstance {
    fn new(id: &str, clause: impl Into<String>) -> Self {
        Self { id: word(id), detail: None, clause: clause.into(), for_a_leak: None, for_a_hang: None }
    }

    fn leak(self, advice: &'static str) -> Self {
        Self { for_a_leak: Some(advice), ..self }
    }

    fn hang(self, advice: &'static str) -> Self {
        Self { for_a_hang: Some(advice), ..self }
    }
}

/// `text` as part of a cause's id, which a shell, YAML and a page all take as it is.
pub(super) fn word(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// Most of these are read from the journal and not from the scenario's id, since many scenarios share them: a bug that
/// takes only an outage also shows in `crash`, `namespace` and `upgrade`. The most particular comes first.
pub(super) fn of(model: &Model, violation: &Violation, owner: Option<&ObjectHistory>) -> Vec<Circumstance> {
    let deletion = owner.and_then(|owner| owner.delete_requested).filter(|(when, _)| *when < violation.at);
    let deleted = deletion.map_or(violation.at, |(when, _)| when);
    let is_early = deletion.is_some()
        && owner.is_some_and(|owner| owner.role != Some(Role::Instance) && owner.settled.is_none_or(|at| at > deleted));
    let mut found = missing(model, violation);
    found.extend(model.has_step(0..violation.at, |step| matches!(step, Step::Pruning { .. })).then(|| {
        Circumstance::new("with-needs", "its needs are deleted together with it").hang(
            "Let an owner's cleanup go on while a need is terminating, and have only the need wait for its users.",
        )
    }));
    found.extend(is_early.then(|| {
        Circumstance::new(EARLY, "the owner is deleted before it is ready")
            .leak(
                "Save the finalizer before making anything, and make a dependent with its owner reference in one \
                 request. In cleanup, find dependents by name or label, not from a status that may not be written yet.",
            )
            .hang("Handle deletion before any check for readiness, and skip the cleanup of what was never made.")
    }));
    found.extend((deletion.is_some() && is_down(model, deleted)).then(|| {
        Circumstance::new("controller-down", "the controller is down at the deletion")
            .leak("Do not rely on seeing the delete event. Hold the owner with a finalizer, or sweep at start-up.")
            .hang("Reconcile terminating owners that the controller finds at start-up, with nothing kept in memory.")
    }));
    found.extend(deletion.and_then(|(_, propagation)| match propagation {
        Propagation::Foreground => Some(Circumstance::new("foreground", "the owner is deleted in the foreground")),
        Propagation::Orphan => Some(Circumstance::new("orphan", "the owner is deleted with orphan propagation")),
        _ => None,
    }));
    let uninstall = model.steps.iter().find(|(at, step)| *at < violation.at && matches!(step, Step::Uninstalling));
    if uninstall.is_some_and(|(at, _)| model.live_owners(*at).next().is_some()) {
        found.insert(0, Circumstance::new(LIVE_UNINSTALL, "the operator is uninstalled while owners exist"));
    }
    let is_described = match model.header().scenario.as_str() {
        "delete" => variant(model) != LONG_LIVED,
        "uninstall" => true,
        "controller-down" | "foreground" | "orphan" | "early-delete" | "already-gone" | "dependency-first" => {
            !found.is_empty()
        }
        "crash" | "api-errors" => is_early,
        _ => false,
    };
    if !is_described {
        found.insert(0, of_scenario(model, deleted));
    }
    found
}

fn is_down(model: &Model, at: Position) -> bool {
    let is_down = |(_, step): &(Position, &Step)| match step {
        Step::ControllersDown { .. } => Some(true),
        Step::ControllersUp | Step::Switching { .. } => Some(false),
        _ => None,
    };
    model.steps.iter().rev().filter(|(when, _)| *when < at).find_map(is_down).unwrap_or(false)
}

/// What the harness removed ahead of the operator. Each need and shared object takes code of its own.
fn missing(model: &Model, violation: &Violation) -> Vec<Circumstance> {
    let at = violation.at;
    let is_removed = |history: &&ObjectHistory| match history.role {
        None => history.is_delete_requested(at) && history.name != violation.object,
        Some(Role::Need) if model.has_step(0..at, |step| matches!(step, Step::Pruning { .. })) => false,
        Some(Role::Need) => {
            !history.is_cleared(at) && history.at(at).is_none() && model.removed_by_harness(history, at)
        }
        Some(_) => false,
    };
    let removed = model.steps.iter().filter_map(|(_, step)| match step {
        Step::Deleting { uid, .. } => model.by_uid(uid).filter(|history| history.role.is_none()),
        _ => None,
    });
    let circumstance = |history: &ObjectHistory| {
        let (kind, name) = (&history.name.kind, model.with_placeholders(&history.name.name));
        if model.attribution.parts.contains_key(&history.id) {
            const ADVICE: &str = "Take NotFound for success at each step of cleanup, and go on to the next.";
            let gone = Circumstance::new("dependent-gone", "a dependent is already gone").leak(ADVICE).hang(ADVICE);
            return Circumstance { detail: Some(word(&format!("without {kind} {name}"))), ..gone };
        }
        const ADVICE: &str = "Let cleanup finish without that object: keep what it needs in the owner's status, or \
                              protect the object with a finalizer while owners use it.";
        // What went with its namespace needs no clause of its own.
        let clause = history
            .delete_requested
            .map_or(String::new(), |_| format!("{kind} {} is deleted first", history.name.name));
        Circumstance::new(&format!("without {kind} {name}"), clause).leak(ADVICE).hang(ADVICE)
    };
    let mut found: Vec<_> = removed.chain(model.created_needs()).filter(is_removed).map(circumstance).collect();
    found.dedup_by(|one, other| one.id == other.id);
    found
}

/// What follows the scenario and the sample in the id of the case.
fn variant<'a>(model: &Model<'a>) -> &'a str {
    let case = model.header().case.split(AGAIN).next().unwrap_or_default();
    case.splitn(3, '/').nth(2).unwrap_or_default()
}

fn of_scenario(model: &Model, deleted: Position) -> Circumstance {
    let scenario = model.header().scenario.as_str();
    let plain = |clause: &str| Circumstance::new(scenario, clause);
    match scenario {
        "delete" => Circumstance::new(LONG_LIVED, "the owner has lived for a while, and the controller has restarted")
            .leak("Have cleanup also find what a later reconcile makes, by name or label and not from memory."),
        "crash" | "api-errors" if model.has_step(0..deleted, |step| matches!(step, Step::Fault { .. })) => {
            const ADVICE: &str = "Make each step of creation safe to repeat, and have cleanup find what an \
                                  interrupted step has made.";
            Circumstance::new("creation-interrupted", "a crash or a failed request interrupts its creation")
                .leak(ADVICE)
                .hang(ADVICE)
        }
        "crash" | "api-errors" => {
            const ADVICE: &str = "Make cleanup safe to repeat from any step: check each object by itself, return every \
                                  error but NotFound, and remove the finalizer last.";
            Circumstance::new("cleanup-interrupted", "a crash or a failed request interrupts it")
                .leak(ADVICE)
                .hang(ADVICE)
        }
        "change-then-delete" => {
            let change = variant(model);
            Circumstance::new(&format!("change {change}"), format!("the owner has had the change `{change}`"))
                .leak("Find dependents by a label with the owner's UID, not from the owner's present spec.")
                .hang("Handle deletion before any check of the spec, such as for a pause, and before any event filter.")
        }
        "namespace" => plain("the owner's namespace is deleted").hang(
            "A terminating namespace refuses new objects, and loses its Pods and RoleBindings. Have cleanup create \
             nothing there, and rely on nothing there.",
        ),
        "delete-dependent" => plain("a dependent is deleted directly").hang(
            "Reconcile the dependent's own deletion, also while its owner lives, and do not filter out that event.",
        ),
        "siblings" => plain("there are several owners"),
        "slow-dependent" | "foreign-finalizer" => Circumstance::new("held", "another finalizer delays the deletion"),
        "recreate" => plain("an owner is created again under the same name"),
        "stale-cache" => {
            const ADVICE: &str = "A cache may lack what you have just written. Give dependents fixed names, and before \
                                  you release the owner, delete them without asking the cache, or ask the API server.";
            plain("the operator's cache is behind").leak(ADVICE).hang(ADVICE)
        }
        "rollout" => {
            const ADVICE: &str = "When the process is told to stop, leave finalizers in place. A new leader must \
                                  reconcile the terminating owners that it finds, with nothing kept in memory.";
            plain("the controller's Pods are replaced").leak(ADVICE).hang(ADVICE)
        }
        "outside-down" => plain("what lies outside the cluster cannot be reached").leak(
            "Keep the finalizer until the outside has confirmed the deletion. Only its own NotFound means that a \
             resource is gone: return any other error, and try again.",
        ),
        "bystanders" => plain("similar objects exist"),
        "name-collision" => plain("a user's object has a name that the operator uses")
            .hang("Skip the cleanup of an object that is not yours, and do not wait for it to go."),
        "restore" => plain("the owner has come back from a backup")
            .leak("A restore changes every UID and drops the status. Find dependents by name or label.")
            .hang("A restore changes every UID and drops the status. Let cleanup finish without either."),
        "upgrade" if ["-alone", "-alone-second"].iter().any(|end| variant(model).ends_with(end)) => {
            Circumstance::new("previous-release", "only the previous release has run")
        }
        "upgrade" => plain("the operator has been upgraded"),
        "downgrade" => plain("the operator has been downgraded"),
        _ => plain(&format!("the scenario `{scenario}` runs")),
    }
}
