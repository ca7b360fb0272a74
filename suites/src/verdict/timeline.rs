//! The few moments that tell the story of a finding.

use std::collections::{BTreeSet, HashMap};

use orphanproof_harness::config::Release;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Op;

use crate::journal::{Step, What};
use crate::model::history::{Id, LONG_STALL_MS, ObjectHistory, Position};
use crate::model::leaves::{is_below, leaves, outermost};
use crate::model::{Model, list};
use crate::outcome::{Moment, MomentKind};
use crate::rules::{Cause, Violation};

/// The most objects that one timeline follows.
const LANES: usize = 4;

type Line = (Position, MomentKind, Option<ObjectRef>, String);

/// Tells the stories of one journal's findings, most of which share their owner's lines.
pub(super) struct Narrator<'e, 'a> {
    model: &'e Model<'a>,
    told: HashMap<Id, Vec<Line>>,
}

impl<'e, 'a> Narrator<'e, 'a> {
    pub fn new(model: &'e Model<'a>) -> Self {
        Self { model, told: HashMap::new() }
    }

    /// The moments, and the index of the decisive one.
    pub fn timeline(&mut self, violation: &Violation) -> (Vec<Moment>, Option<usize>) {
        let model = self.model;
        let owner_of_part =
            violation.objects.first().and_then(|id| model.attribution.parts.get(id)).map(|part| part.owner);
        let owner = owner_of_part.or_else(|| model.current_owner(violation.at).map(|owner| owner.id));
        let mut lines = Vec::new();
        for id in violation.objects.iter().copied().take(LANES - 1).chain(owner).collect::<BTreeSet<_>>() {
            lines.extend_from_slice(self.told.entry(id).or_insert_with(|| object_lines(model, &model.objects[id])));
        }
        lines.extend(
            model.steps.iter().filter_map(|(at, step)| {
                step_line(step, *at == violation.at).map(|(kind, text)| (*at, kind, None, text))
            }),
        );
        if violation.cause == Cause::ControllerExited {
            lines.push((violation.at, MomentKind::ControllerDown, None, "controller exited by itself".to_owned()));
        }
        let refusal = model.refusals.last(Some(&violation.object.kind), violation.at).map(|(at, _)| at);
        let decisive = violation.decisive.unwrap_or(violation.happened);
        for at in refusal.into_iter().chain([decisive]) {
            if lines.iter().all(|(other, ..)| *other != at) {
                lines.extend(entry_line(model, at));
            }
        }
        lines.retain(|(at, ..)| *at <= violation.at);
        lines.sort_by_key(|(at, ..)| *at);
        let at_ms = |at: Position| model.journal.entries[at].at_ms;
        let decisive = lines.iter().position(|(at, kind, ..)| *at == decisive && *kind != MomentKind::Judged);
        let moments = lines.into_iter().map(|(at, kind, object, text)| Moment { at_ms: at_ms(at), kind, object, text });
        (moments.collect(), decisive)
    }
}

/// The line for a write or a request that the history of an object would not mention.
fn entry_line(model: &Model, at: Position) -> Option<Line> {
    match &model.journal.entries.get(at)?.what {
        What::Request(request) => {
            let kind = if request.kind.is_empty() { &request.resource } else { &request.kind };
            let name = request.name.as_deref().unwrap_or("*");
            let object = ObjectRef::new(&request.api_version, kind, request.namespace.as_deref(), name);
            Some((at, MomentKind::Refused, Some(object), format!("{} refused ({})", request.verb, request.code)))
        }
        What::Change(change) => {
            let history = model.by_uid(change.object.uid())?;
            let (before, after) = history.writes().find(|(_, after)| after.at == at)?;
            let (had, has) = (leaves(before.object), leaves(after.object));
            let differing = had.keys().chain(has.keys()).filter(|path| had.get(*path) != has.get(*path));
            let text = format!("{} changed by {}", list(outermost(differing.map(String::as_str))), after.author());
            Some((at, MomentKind::Changed, Some(history.name.clone()), text))
        }
        _ => None,
    }
}

fn step_line(step: &Step, is_verdict: bool) -> Option<(MomentKind, String)> {
    Some(match step {
        Step::ControllersDown { killed: true } => (MomentKind::ControllerDown, "controller killed".to_owned()),
        Step::ControllersDown { .. } => (MomentKind::ControllerDown, "controller scaled to zero".to_owned()),
        Step::ControllersUp => (MomentKind::ControllerUp, "controller scaled up".to_owned()),
        Step::Switching { version } if version == Release::UNNAMED => {
            (MomentKind::ControllerUp, "release under test installed".to_owned())
        }
        Step::Switching { version } => (MomentKind::ControllerUp, format!("version {version} installed")),
        Step::Uninstalling => (MomentKind::ControllerDown, "operator uninstalled".to_owned()),
        Step::Replacing => (MomentKind::ControllerUp, "a new Pod of the controller is asked for".to_owned()),
        Step::CaughtUp => (MomentKind::Fault, "held events released".to_owned()),
        Step::Fault { what } => (MomentKind::Fault, what.clone()),
        // A busy machine has many short ones, which would crowd out the writes.
        Step::Stalled { length_ms: length_ms @ LONG_STALL_MS.. } => {
            (MomentKind::Fault, format!("control plane stalled for {length_ms} ms"))
        }
        Step::Checkpoint { .. } if is_verdict => (MomentKind::Judged, "judged".to_owned()),
        _ => return None,
    })
}

fn object_lines(model: &Model, history: &ObjectHistory) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut add = |at, kind, text| lines.push((at, kind, Some(history.name.clone()), text));
    if let Some(creation) = history.creation() {
        add(creation.at, MomentKind::Created, format!("created by {}", creation.author()));
    }
    for (before, after) in history.writes() {
        let by = after.by.map_or(String::new(), |_| format!(" by {}", after.author()));
        let (had, has) = (before.finalizers(), after.finalizers());
        let additions = model.attribution.additions_to(history.id);
        let later = &additions[additions.partition_point(|addition| addition.at < after.at)..];
        let added = later.iter().take_while(|addition| addition.at == after.at);
        let paths = added.map(|addition| addition.path.as_str());
        let entries = outermost(paths.filter(|path| !is_below(path, "metadata.ownerReferences")));
        if !entries.is_empty() {
            add(after.at, MomentKind::Changed, format!("{} added{by}", list(entries)));
        }
        for (from, to, verb) in [(after, before, "added"), (before, after, "removed")] {
            let has_it = |uid: &str| to.object.owner_references().iter().any(|other| other["uid"] == uid);
            for reference in from.object.owner_references().iter().filter(|it| !has_it(it.text("/uid"))) {
                let (kind, name) = (reference.text("/kind"), reference.text("/name"));
                add(after.at, MomentKind::Changed, format!("owner reference to {kind} {name} {verb}{by}"));
            }
        }
        let begins_deletion = !before.object.is_terminating() && after.object.is_terminating();
        if begins_deletion {
            add(after.at, MomentKind::DeletionTimestamp, format!("deletion timestamp set{by}"));
        }
        for finalizer in has.iter().filter(|finalizer| !had.contains(finalizer)) {
            let by = if begins_deletion { " by the API server" } else { &by };
            add(after.at, MomentKind::FinalizerAdded, format!("finalizer {finalizer} added{by}"));
        }
        for finalizer in had.iter().filter(|finalizer| !has.contains(finalizer)) {
            add(after.at, MomentKind::FinalizerRemoved, format!("finalizer {finalizer} removed{by}"));
        }
        if after.op == Some(Op::Deleted) {
            add(after.at, MomentKind::Gone, if had.is_empty() { format!("deleted{by}") } else { "gone".to_owned() });
        }
    }
    lines
}
