//! Tells why a case cannot pass: what is lacking, what the operator itself has said, and what to try.

use std::collections::BTreeSet;

use orphanproof_harness::kube::object::ObjectRef;
use orphanproof_harness::record::Request;

use super::limitations::Limitation;
use crate::journal::Step;
use crate::model::history::{ObjectHistory, Position};
use crate::model::leaves::strings;
use crate::model::names::gist;
use crate::model::requests::{REPEATS, is_refused_stream};
use crate::model::{Model, shorten};
use crate::outcome::Finding;

const LONGEST_LINE: usize = 1200;

/// A line for each thing, once. `None` if nothing is lacking.
pub(super) fn of(model: &Model, limitations: &[Limitation], findings: &[Finding]) -> Option<String> {
    limitations.first()?;
    let quotes = model.steps.iter().filter_map(|(_, step)| match step {
        Step::Complaint { quotes } => Some(quotes).filter(|quotes| !quotes.is_empty()),
        _ => None,
    });
    let is_in_a_finding =
        |quote: &&String| findings.iter().any(|finding| gist(&finding.message).contains(&gist(quote)));
    let quotes = quotes.take(1).flatten().filter(|quote| !is_in_a_finding(quote));
    let advice = model.steps.iter().find_map(|(at, step)| match step {
        Step::Unfinished { owner, .. } => advice(model, model.by_uid(owner)?, *at),
        _ => None,
    });
    let lines = limitations.iter().flat_map(|it| it.cause.lines()).chain(quotes.chain(&advice).map(String::as_str));
    let mut said = BTreeSet::new();
    Some(
        Vec::from_iter(lines.filter(|line| said.insert(gist(line))).map(|line| shorten(line, LONGEST_LINE))).join("\n"),
    )
}

/// What to try for an owner that was unfinished at a position. It offers no line for `ready`, which would accept a
/// failure. `None` if the operator has aimed something at a Pod, since that reason has its own advice.
fn advice(model: &Model, owner: &ObjectHistory, at: Position) -> Option<String> {
    let life = owner.first().at..at;
    let is_stub =
        |it: &&ObjectHistory| model.header().stub_kinds.contains(&(it.name.api_version.clone(), it.name.kind.clone()));
    let stub = model.footprint().map(|(history, _)| history).find(is_stub);
    let unserved = model.unserved_requests(life.clone()).next();
    let has_complained = !model.complaint_before(at).is_empty();
    let misses_a_file = model.complaint_before(at).iter().any(|quote| quote.to_lowercase().contains("no such file"));
    Some(if !model.attempts_at_pods().is_empty() {
        return None;
    } else if model.usually_awaited_pod(at).is_some() {
        "In a plain lifecycle it has waited for a Pod that really runs. Use --cluster kind.".to_owned()
    } else if !owner.is_written_after(life.start) && model.requests().any(|(_, request)| is_refused_stream(request)) {
        "The API server refuses its streaming lists. They need etcd 3.5.13 or newer, and Kubernetes 1.32 or 1.34 and \
         later; see the notes, or use --cluster kind."
            .to_owned()
    } else if let Some(need) = missing_need(model, owner, at) {
        format!("It asked for {need}, which does not exist. If a user makes that, list it under the sample's `needs`.")
    } else if let Some(Request { resource, .. }) = unserved {
        format!(
            "It asked for {resource}, which the cluster does not serve. Install that CRD under `prerequisites`, or \
             declare the kind under `standIns.kinds`."
        )
    } else if misses_a_file {
        "If that file is in the controller's image, run the image in place of `entrypoint` or `run`.".to_owned()
    } else if let Some(stub) = stub {
        format!(
            "{} is of a stub kind, and has no controller. Give it the status that the operator waits for under `standIns.updates`.",
            stub.name
        )
    } else if model.has_step(life, |step| matches!(step, Step::Fault { .. })) {
        // The sample is not to blame, and the reason says what else to try.
        return None;
    } else if !model.has_footprint(owner) {
        // An idle operator's log may hold a harmless error.
        let start = if has_complained { "Unless that is the cause, choose" } else { "Choose" };
        format!(
            "{start} a sample that makes something, or list what it acts on under `needs`. If its work lies outside the \
             cluster, give it a `probe`. If a finalizer is all there is, say so with `finalizers`."
        )
    } else if has_complained {
        "Mend what the operator complains of, in the sample or under its `needs`, or choose another sample.".to_owned()
    } else if model.simulated_pods(at).next().is_some() {
        "If it waits for a Pod that really runs, use --cluster kind. If it waits for a user's object, list that under \
         the sample's `needs`."
            .to_owned()
    } else {
        "If it waits for a user's object, list that under the sample's `needs`. Otherwise choose another sample."
            .to_owned()
    })
}

/// An object that the operator has asked for in vain, and that nobody made. The owner's spec names it, or it was asked
/// for again and again under a name that is not the owner's.
fn missing_need(model: &Model, owner: &ObjectHistory, until: Position) -> Option<ObjectRef> {
    let names = model.missing_objects(owner.first().at..until);
    let in_spec = names.iter().find(|name| strings(&owner.first().object["spec"]).contains(&&*name.name));
    let is_repeated = |name: &&ObjectRef| {
        !model.names(&name.name, owner) && names.iter().filter(|other| other == name).count() >= REPEATS
    };
    in_spec.or_else(|| names.iter().find(is_repeated)).cloned()
}
