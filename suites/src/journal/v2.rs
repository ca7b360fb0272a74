//! Reads format 2, in which a case's journal could hold the late work for an earlier case's owner.
//!
//! The earlier case then got a `came-back` step, and the later one listed that work in its header.

use std::collections::BTreeSet;
use std::sync::Arc;

use orphanproof_harness::cluster::Dial;
use orphanproof_harness::config::{Pattern, Retain};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::{Actor, Change, Evidence, Op, Party};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::file::damaged;
use super::{Checkpoint, Entry, Header, Journal, Step, What};

type Fields = Map<String, Value>;

const NO_ROUTE: [&str; 4] = ["unreachable", "name resolution", "lookup", "no such host"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CameBack {
    owner: String,
    object: ObjectRef,
    entry: Option<String>,
    /// Since the owner went.
    after_ms: u64,
}

pub(super) fn migrate(mut header: Fields, entries: Vec<Fields>) -> Result<Journal, String> {
    let earlier = header.remove("ofEarlierOwners").map(serde_json::from_value).transpose().map_err(damaged(1))?;
    let is_isolated = header.get("isolatedNetwork") == Some(&true.into());
    let mut journal = Journal { header: read_header(header).map_err(damaged(1))?, entries: Vec::new() };
    let mut came_back = Vec::new();
    for (mut entry, line) in entries.into_iter().zip(2..) {
        match entry.get_mut("step") {
            Some(step) if step["type"] == "came-back" => {
                came_back.push(CameBack::deserialize(&*step).map_err(damaged(line))?);
                continue;
            }
            // The log was then the only record of a dial.
            Some(step) if is_isolated && NO_ROUTE.iter().any(|words| step.text("/logs").contains(words)) => {
                let at_ms = journal.entries.last().map_or(0, |entry| entry.at_ms);
                journal.entries.push(Entry { at_ms, what: What::Dial(Dial::Address) });
            }
            // No rule has ever read the end of a wait.
            Some(step) if step["type"] == "settled" => continue,
            Some(step) if step["type"] == "limitation" => {
                step["doubt"] = if step["undermines"] == true { "may-cause-errors" } else { "may-hide-errors" }.into();
            }
            _ => {}
        }
        journal.entries.push(serde_json::from_value(entry.into()).map_err(damaged(line))?);
    }
    presume_rights(&mut journal);
    set_aside(&mut journal, earlier.unwrap_or_default(), &came_back);
    came_back.into_iter().for_each(|work| replay(&mut journal, work));
    Ok(journal)
}

/// Its fields came one by one, so any of the later ones may be absent.
fn read_header(mut fields: Fields) -> serde_json::Result<Header> {
    let made = fields.remove("madeForEarlierNeeds").unwrap_or(json!([]));
    let mut header = json!({"stubKinds": [], "startup": {"refused": []},
        "madeForNoOwner": made, "names": {"stable": [], "random": []}});
    json_patch::merge(&mut header, &fields.into());
    serde_json::from_value(header)
}

/// Neither a Pod's rights nor the operator's reads were recorded. So a Pod with a token may have had rights if it ran
/// once, and any Pod may explain a sample that always hangs.
fn presume_rights(journal: &mut Journal) {
    let always_hangs = journal.header.plain_lifecycle.as_ref().is_some_and(|plain| !plain.finishes);
    let is_in_doubt = |pod: &&Value| match pod.text("/spec/restartPolicy") {
        "Never" | "OnFailure" => pod["spec"]["automountServiceAccountToken"] != false,
        _ => always_hangs,
    };
    let pods =
        journal.entries.iter().filter_map(object_of).filter(|it| it.is("", "Pod") && journal.header.simulated_node);
    journal.header.pods_with_rights = pods.filter(is_in_doubt).map(|pod| pod.uid().to_owned()).collect();
}

/// Takes the objects and entries of earlier owners, by UID and path, out of the judgement.
fn set_aside(journal: &mut Journal, earlier: Vec<(String, Option<String>)>, own: &[CameBack]) {
    let mut objects = BTreeSet::new();
    for (uid, path) in earlier {
        let Some(path) = path else {
            objects.insert(uid);
            continue;
        };
        let holder = last_version(journal, |object| object.uid() == uid).map(Object::reference);
        if let Some(holder) = holder.filter(|_| own.iter().all(|work| work.entry.as_ref() != Some(&path))) {
            let objects = Pattern { kind: holder.kind, name: Some(holder.name), namespace: holder.namespace };
            journal.header.retain.push(Retain { objects, entry: Some(path), may_go: true, reason: String::new() });
        }
    }
    journal.entries.retain(|entry| {
        let Some(object) = object_of(entry) else { return true };
        if object.owner_references().iter().any(|owner| objects.contains(owner.text("/uid"))) {
            objects.insert(object.uid().to_owned());
        }
        !objects.contains(object.uid())
    });
}

/// Adds the write that the step stands for, and a checkpoint that finds it. The step has no content, so the write holds
/// the owner's UID in its place.
fn replay(journal: &mut Journal, CameBack { owner, object: name, entry, after_ms }: CameBack) {
    let went = journal.entries.iter().rfind(|entry| object_of(entry).is_some_and(|object| object.uid() == owner));
    let at_ms = went.map_or(0, |entry| entry.at_ms) + after_ms;
    let mut object = json!({"apiVersion": name.api_version, "kind": name.kind,
        "metadata": {"name": name.name, "namespace": name.namespace, "uid": format!("late-{}", journal.entries.len())}});
    let mut added = Vec::new();
    let op = match entry {
        Some(path) => {
            match last_version(journal, |other| other.reference().same_place(&name)) {
                Some(known) => object = known.clone(),
                None => added.push(What::Existing(Arc::new(object.clone()))),
            }
            // The path of a field at the top is its key, whatever that holds.
            object[path] = owner.into();
            Op::Modified
        }
        None => {
            object["metadata"]["annotations"] = json!({"owner": owner});
            Op::Added
        }
    };
    let by = Actor { party: Party::Operator, name: String::new(), impersonated: None, evidence: Evidence::Audit };
    added.push(What::Change(Change { op, object: Arc::new(object), by: Some(by) }));
    added.push(What::Step(Step::Checkpoint { at: Checkpoint::Cleanup }));
    let at_ms = at_ms.max(journal.entries.last().map_or(0, |entry| entry.at_ms));
    journal.entries.extend(added.into_iter().map(|what| Entry { at_ms, what }));
}

fn object_of(entry: &Entry) -> Option<&Value> {
    match &entry.what {
        What::Existing(object) | What::Change(Change { object, .. }) => Some(object),
        _ => None,
    }
}

fn last_version(journal: &Journal, is_it: impl Fn(&Value) -> bool) -> Option<&Value> {
    journal.entries.iter().filter_map(object_of).rfind(|object| is_it(object))
}
