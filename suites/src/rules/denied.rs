use std::collections::HashSet;

use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::object::ObjectRef;
use orphanproof_harness::record::Request;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::{Position, place_of};
use crate::journal::Step;

pub(super) const RULE: Rule = Rule {
    id: "denied",
    summary: "RBAC or admission refused a request of cleanup, and the harness did not cause it.",
    remedy: "Grant the verb in the operator's role. If your own webhook refuses, let it admit changes to a terminating object.",
    check,
};

/// Whether RBAC or admission refused a request, of their own accord.
pub(crate) fn is_denial(request: &Request) -> bool {
    let by_admission = request.message.contains("denied the request") || request.message.contains("denied request");
    (request.code == 403 || by_admission)
        && !request.message.contains(INJECTED)
        && !request.message.contains("being terminated")
}

fn check(evidence: &Evidence) -> Vec<Hit> {
    let denials = evidence.requests().filter(|(_, request)| is_denial(request));
    let (in_cleanup, outside): (Vec<_>, Vec<_>) = denials.partition(|(at, _)| evidence.in_cleanup(*at));
    // Frameworks probe for rights that they can do without, whatever they are working on.
    let habits = outside.iter().filter(|(_, request)| matches!(request.verb.as_str(), "get" | "list" | "watch"));
    let mut known: HashSet<_> = habits.map(|(_, request)| (&request.verb, &request.resource)).collect();
    let mut hits: Vec<Hit> = Vec::new();
    for (at, request) in &in_cleanup {
        // An uninstall takes the role away from under a controller that is still shutting down.
        let uninstalling = evidence.has_step(0..*at, |step| matches!(step, Step::Uninstalling))
            && evidence.current_owner(*at).is_none_or(|owner| !owner.is_doomed(*at));
        if uninstalling || !known.insert((&request.verb, &request.resource)) {
            continue;
        }
        let kind = if request.kind.is_empty() { &request.resource } else { &request.kind };
        let object = ObjectRef::new(
            &request.api_version,
            kind,
            request.namespace.as_deref(),
            request.name.as_deref().unwrap_or("*"),
        );
        let message = format!("The operator was not allowed to {} {object}: {}", request.verb, request.message);
        let mut hit = Hit::about(object, *at, message).circumstantial();
        hit.lives.extend(evidence.in_place(place_of(&hit.object)).next_back().map(|life| life.id));
        hits.push(hit);
    }
    hits
}

/// A sentence on the last request of cleanup that failed, for another rule's message.
pub(super) fn last_refusal(evidence: &Evidence, before: Position, kind: Option<&str>) -> Option<String> {
    let (_, request) = evidence.refusals.last(kind, before)?;
    Some(format!(
        " The last refused request was {} {} ({}): {}",
        request.verb, request.resource, request.code, request.message
    ))
}
