//! What an owner's status says, by the usual meaning of its words.

use orphanproof_harness::config::{Condition, Readiness};
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::leaves::strings;
use super::{LONGEST_QUOTE, shorten};

/// Conditions that speak for the whole object, and are true once it works.
const SUMMARIES: [&str; 2] = ["Ready", "Available"];
/// Conditions that are true once the last reconcile has succeeded.
const RECONCILED: [&str; 5] = ["ReconcileSuccess", "Reconciled", "Synced", "Successful", "Succeeded"];
/// The endings of conditions that are true once one part works. A summary overrules them, since a part may be off.
const PARTS: [&str; 8] =
    ["Ready", "Available", "Established", "Accepted", "Programmed", "Provisioned", "Initialized", "Healthy"];
/// Conditions that are true while the operator works, or has given up.
const TROUBLES: [&str; 4] = ["Progressing", "Reconciling", "Stalled", "Degraded"];
/// A state or a condition that begins or ends with one of these is one of error.
const ERRORS: [&str; 5] = ["error", "errored", "failed", "failure", "invalid"];
/// The endings of the fields that hold the text of an error, in lower case.
const ERROR_FIELDS: [&str; 6] = ["error", "errors", "errormessage", "failed", "failuremessage", "failurereason"];
/// The endings of the fields in which a word of error is only a name or a setting, in lower case.
const SETTING_FIELDS: [&str; 5] = ["name", "namespace", "level", "policy", "url"];
/// The endings of the fields of a status that hold a phase, in lower case.
const PHASE_FIELDS: [&str; 4] = ["phase", "stage", "state", "status"];
const FINAL_PHASES: [&str; 12] = [
    "running",
    "ready",
    "active",
    "available",
    "healthy",
    "succeeded",
    "completed",
    "complete",
    "deployed",
    "bound",
    "provisioned",
    "synced",
];
const PASSING_PHASES: [&str; 17] = [
    "pending",
    "new",
    "creating",
    "initializing",
    "provisioning",
    "progressing",
    "inprogress",
    "reconciling",
    "installing",
    "deploying",
    "configuring",
    "starting",
    "validating",
    "verifying",
    "updating",
    "waiting",
    "notready",
];

/// Whether an object shows a condition.
pub(crate) fn shows(object: &Value, wanted: &Condition) -> bool {
    object.condition(&wanted.condition_type).is_some_and(|shown| {
        shown["status"] == wanted.status && wanted.reason.as_ref().is_none_or(|reason| shown["reason"] == *reason)
    })
}

/// Whether an owner says that it is ready. `None` if it has no way to say.
pub(crate) fn says_ready(readiness: &Readiness, owner: &Value) -> Option<bool> {
    match readiness {
        Readiness::Auto if unfinished_conditions(owner).next().is_some() => Some(false),
        Readiness::Auto => has_summary(owner).then_some(true),
        Readiness::Condition(condition) => Some(shows(owner, condition)),
        Readiness::Field { pointer, equals } => {
            let value = owner.pointer(pointer).filter(|value| !value.is_null());
            Some(value.is_some_and(|value| equals.as_ref().is_none_or(|wanted| wanted == value)))
        }
        _ => None,
    }
}

pub(super) fn has_summary(object: &Value) -> bool {
    SUMMARIES.iter().any(|summary| object.condition(summary).is_some())
}

pub(crate) fn unfinished_conditions(object: &Value) -> impl Iterator<Item = &Value> {
    let has_summary = has_summary(object);
    object.items("/status/conditions").iter().filter(move |condition| {
        let (name, holds) = (condition.text("/type"), condition["status"] == "True");
        // As on a Deployment, `Progressing` may stay true, with a reason that says that the rollout is complete.
        let has_ended =
            ["Available", "Complete", "Completed"].iter().any(|end| condition.text("/reason").ends_with(end));
        if TROUBLES.contains(&name) || is_error_type(name) {
            holds && !has_ended
        } else {
            !holds && (SUMMARIES.contains(&name) || RECONCILED.contains(&name) || (is_part(name) && !has_summary))
        }
    })
}

fn is_part(condition_type: &str) -> bool {
    PARTS.iter().any(|end| condition_type.ends_with(end)) && !condition_type.contains("Not")
}

fn is_error_type(condition_type: &str) -> bool {
    is_error(condition_type) && !is_part(condition_type)
}

pub(crate) fn describe(condition: &Value) -> String {
    let details: Vec<_> =
        ["/reason", "/message"].map(|key| condition.text(key)).into_iter().filter(|text| !text.is_empty()).collect();
    let details =
        if details.is_empty() { String::new() } else { format!(" ({})", shorten(&details.join(": "), LONGEST_QUOTE)) };
    format!("shows {}={}{details}", condition.text("/type"), condition.text("/status"))
}

/// A `phase` speaks for the whole object, and a `backupPhase` only where there is no such field.
fn phases(object: &Value) -> impl Iterator<Item = &str> {
    let has_own = PHASE_FIELDS.iter().any(|key| object["status"][key].is_string());
    let is_phase = move |key: &str| PHASE_FIELDS.iter().any(|end| key == *end || (!has_own && key.ends_with(end)));
    let fields = object["status"].as_object().into_iter().flatten();
    fields.filter(move |(key, _)| is_phase(&letters(key))).filter_map(|(_, value)| value.as_str())
}

pub(super) fn has_final_phase(object: &Value) -> bool {
    phases(object).any(|phase| FINAL_PHASES.contains(&&*letters(phase)))
        && passing_phase(object).is_none()
        && !phases(object).any(is_error)
}

pub(super) fn passing_phase(object: &Value) -> Option<&str> {
    phases(object).find(|phase| PASSING_PHASES.contains(&&*letters(phase)))
}

fn letters(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphabetic(), "").to_ascii_lowercase()
}

/// `NoErrors`, `OnFailure` and the like say the opposite, or name a policy.
fn is_error(text: &str) -> bool {
    let text = letters(text);
    let is_about_one = ERRORS.iter().any(|word| text.starts_with(word) || text.ends_with(word));
    let rest = ["not", "no", "on", "ignore"].iter().find_map(|start| text.strip_prefix(start));
    is_about_one && !rest.is_some_and(|rest| ERRORS.iter().any(|word| rest.starts_with(word)))
}

/// A field or a condition of an owner's status that tells of an error. It reads after the owner's name.
///
/// A message, a list and what is called `last…` may tell of the past, so they count only if the owner does not say that
/// it works. What the sample's `ready` names is the user's to judge.
pub(super) fn error_state(readiness: &Readiness, owner: &Value) -> Option<String> {
    let works = says_ready(readiness, owner) == Some(true) || has_final_phase(owner);
    let (settings, mut fields) = (strings(&owner["spec"]), vec![("/status".to_owned(), &owner["status"], false)]);
    while let Some((path, value, may_be_past)) = fields.pop() {
        let key = letters(path.rsplit('/').next().unwrap_or_default());
        let may_be_past = may_be_past || key.starts_with("last") || key.starts_with("previous");
        if key == "conditions" {
            let is_named = |name| matches!(readiness, Readiness::Condition(own) if own.condition_type == name);
            let mut failures =
                value.items("").iter().filter(|it| it["status"] == "True" && !is_named(it.text("/type")));
            match failures.find(|it| is_error_type(it.text("/type")) && !(works && may_be_past)) {
                Some(failure) => return Some(describe(failure)),
                None => continue,
            }
        }
        let is_setting = SETTING_FIELDS.iter().any(|end| key.ends_with(end));
        if is_setting || matches!(readiness, Readiness::Field { pointer, .. } if *pointer == path) {
            continue;
        }
        let text = value.as_str().filter(|text| !settings.contains(text)).unwrap_or_default();
        let is_set = !["", "none", "false"].contains(&&*letters(&value.to_string())) || value.as_u64() > Some(0);
        let is_error_text =
            !value.is_null() && !value.is_object() && is_set && ERROR_FIELDS.iter().any(|end| key.ends_with(end));
        let is_state = is_error(text) && !may_be_past && !text.contains(' ');
        if is_state || (!works && (is_error_text || is_error(text))) {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            return Some(format!("shows {}: {}", path[1..].replace('/', "."), shorten(&value, LONGEST_QUOTE)));
        }
        let members = value.as_object().into_iter().flatten();
        fields.extend(members.map(|(key, child)| (format!("{path}/{key}"), child, may_be_past)));
        fields.extend(value.items("").iter().enumerate().map(|(index, item)| (format!("{path}/{index}"), item, true)));
    }
    None
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"stage": "error"}), Some("status.stage: error"))]
    #[case(json!({"phase": "Running", "backup": {"result": "UploadFailed"}}), Some("status.backup.result: UploadFailed"))]
    #[case(json!({"message": "Failed to parse 365d"}), Some("status.message: Failed to parse 365d"))]
    #[case(json!({"syncError": "no such bucket"}), Some("status.syncError: no such bucket"))]
    #[case(json!({"nodes": [{"state": "Error"}]}), Some("status.nodes.0.state: Error"))]
    #[case(json!({"failed": 2}), Some("status.failed: 2"))]
    #[case(json!({"phase": "Running", "lastError": "conflict", "history": [{"state": "Failed"}]}), None)]
    #[case(json!({"failed": 0, "error": "", "errors": [], "hasError": false, "health": "NoErrors"}), None)]
    #[case(json!({"logLevel": "ERROR", "restartPolicy": "OnFailure", "failurePolicy": "Fail"}), None)]
    #[case(json!({"conditions": [{"type": "Failed", "status": "True"}]}), Some("Failed=True"))]
    #[case(json!({"parents": [{"conditions": [{"type": "SyncError", "status": "True"}]}]}), Some("SyncError=True"))]
    #[case(json!({"state": "Failed to make it", "backupStatus": "Completed"}), Some("status.state: Failed to make it"))]
    #[case(json!({"configMapName": "error-pages", "level": "error"}), None)]
    #[case(json!({"conditions": [{"type": "FailureDomainsReady", "status": "True"}, {"type": "Failed", "status": "False"}]}), None)]
    fn any_field_may_tell_of_an_error(#[case] status: Value, #[case] shown: Option<&str>) {
        let owner = json!({"spec": {"logLevel": "ERROR"}, "status": status});
        for readiness in [Readiness::Auto, Readiness::Quiet] {
            assert_eq!(error_state(&readiness, &owner), shown.map(|it| format!("shows {it}")));
        }
    }

    #[rstest]
    #[case(json!({"phase": "Pending", "storageStatus": "Bound"}), false)]
    #[case(json!({"phase": "Running", "backupStatus": "Pending"}), true)]
    #[case(json!({"clusterStatus": "Running", "backupStatus": "Pending"}), false)]
    #[case(json!({"clusterStatus": "Running"}), true)]
    fn the_phase_of_a_part_counts_only_where_the_whole_has_none(#[case] status: Value, #[case] is_final: bool) {
        assert_eq!(has_final_phase(&json!({"status": status})), is_final);
    }

    #[test]
    fn the_field_that_the_sample_names_is_the_users_to_judge() {
        let readiness = Readiness::Field { pointer: "/status/stage".to_owned(), equals: Some("error".into()) };
        assert_eq!(error_state(&readiness, &json!({"status": {"stage": "error"}})), None);
    }
}
