use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::object::ObjectRef;
use orphanproof_harness::record::Request;

use super::{Hit, Rule};
use crate::evidence::Evidence;
use crate::evidence::history::Position;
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
    let denials: Vec<_> = evidence.requests().filter(|(_, request)| is_denial(request)).collect();
    let is_read = |request: &Request| matches!(request.verb.as_str(), "get" | "list" | "watch");
    let mut hits: Vec<Hit> = Vec::new();
    for (at, request) in denials.iter().filter(|(at, _)| evidence.in_cleanup(*at)) {
        let same = |other: &Request| other.verb == request.verb && other.resource == request.resource;
        // Frameworks probe for rights that they can do without, whatever they are working on.
        let habit = is_read(request) && denials.iter().any(|(at, other)| same(other) && !evidence.in_cleanup(*at));
        let repeat =
            denials.iter().any(|(earlier, other)| earlier < at && same(other) && evidence.in_cleanup(*earlier));
        // An uninstall takes the role away from under a controller that is still shutting down.
        let uninstalling = evidence.has_step(0..*at, |step| matches!(step, Step::Uninstalling))
            && evidence.current_owner(*at).is_none_or(|owner| !owner.is_doomed(*at));
        if habit || repeat || uninstalling {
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
        hit.lives.extend(evidence.lives.iter().rfind(|life| life.name.same_place(&hit.object)).map(|life| life.id));
        hits.push(hit);
    }
    hits
}

/// A sentence on the last request of cleanup that failed, for another rule's message.
pub(super) fn last_refusal(evidence: &Evidence, before: Position, kind: Option<&str>) -> Option<String> {
    let failed = || {
        let requests = evidence
            .requests()
            .rev()
            .filter(|(at, request)| *at < before && request.code >= 400 && evidence.in_cleanup(*at));
        requests.map(|(_, request)| request).filter(|request| kind.is_none_or(|kind| kind == request.kind))
    };
    // NotFound is also how a cleanup learns that it has worked, so any other answer says more.
    let request =
        failed().find(|request| request.code != 404).or_else(|| failed().next().filter(|_| kind.is_none()))?;
    Some(format!(
        " The last refused request was {} {} ({}): {}",
        request.verb, request.resource, request.code, request.message
    ))
}
