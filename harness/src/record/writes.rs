//! The writes in the audit log, and which of them made a change.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::audit::Event;
use super::state::Seen;
use super::store::KindCache;
use super::types::{Actor, Evidence, Op};
use crate::kube::object::Object;

/// The error allowed between the API server's clock and ours.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Create,
    Update,
    /// An update that left a terminating object with no finalizer, which removes it.
    Release,
    Delete,
}

struct Write {
    at: Instant,
    effect: Effect,
    version: String,
    /// Whether it ended in a server error. Such a write may be stored all the same: the API server logs a 504 as soon
    /// as the client hangs up, while etcd goes on.
    is_in_doubt: bool,
    actor: Actor,
}

impl Write {
    /// For a write whose response is not logged.
    fn may_have(&self, effect: Effect) -> bool {
        match (self.effect, effect) {
            (Effect::Update, Effect::Release) => true,
            // Only the code tells that a patch has created its object, or that a deletion has ended a grace period.
            (Effect::Update, Effect::Create) | (Effect::Delete, Effect::Release) => self.is_in_doubt,
            _ => self.effect == effect,
        }
    }
}

#[derive(Default)]
pub(super) struct Writes {
    by_uid: HashMap<String, Vec<Write>>,
    /// Writes whose responses are not logged, by `plural.group`, by namespace and by name if known. Those are writes
    /// to Secrets, writes to an aggregated API, whose replies the API server only passes on, and writes in doubt.
    by_name: HashMap<(String, Option<String>, Option<String>), Vec<Write>>,
}

impl Writes {
    /// Takes in a request to write, unless it is certain that nothing was stored.
    pub fn add(&mut self, event: Event, at: Instant, mut actor: Actor) {
        let code = event.response_status.code;
        let is_in_doubt = code >= 500;
        if !((200..300).contains(&code) || is_in_doubt) || event.uri.contains("dryRun=") {
            return;
        }
        let effect = match (event.verb.as_str(), event.object_ref.subresource.is_empty()) {
            ("create", true) => Effect::Create,
            ("delete" | "deletecollection", _) => Effect::Delete,
            // Applying an object that does not exist creates it.
            ("update" | "patch", _) if code == 201 => Effect::Create,
            _ => Effect::Update,
        };
        let Some(response) = event.response_object.filter(|_| !is_in_doubt) else {
            actor.evidence = Evidence::AuditTiming;
            let target = event.object_ref;
            // The audit log puts a Namespace inside itself.
            let is_namespace = target.resource == "namespaces" && target.api_group.is_empty();
            let namespace = target.namespace.filter(|_| !is_namespace);
            let name = (format!("{}.{}", target.resource, target.api_group), namespace, target.name);
            let write = Write { at, effect, version: String::new(), is_in_doubt, actor };
            return self.by_name.entry(name).or_default().push(write);
        };
        let metadata = response.metadata;
        let released = metadata.deletion_timestamp.is_some() && metadata.finalizers.is_none_or(|f| f.is_empty());
        let effect = if effect == Effect::Update && released { Effect::Release } else { effect };
        let items = response.items.items("").iter().filter(|_| event.verb == "deletecollection");
        let uids = items.map(Object::uid).chain([metadata.uid.as_str(), response.details.text("/uid")]);
        for uid in uids.filter(|uid| !uid.is_empty()) {
            let version = metadata.resource_version.clone();
            let write = Write { at, effect, version, is_in_doubt, actor: actor.clone() };
            self.by_uid.entry(uid.to_owned()).or_default().push(write);
        }
    }

    /// Who made a change to an object of the kind that `cache` holds.
    pub fn writer(&self, seen: &Seen, cache: Option<&KindCache>) -> Option<Actor> {
        let wanted = match (seen.change.op, seen.begins_deletion) {
            (Op::Added, _) => Effect::Create,
            (_, true) => Effect::Delete,
            (Op::Deleted, false) => Effect::Release,
            (Op::Modified, false) => Effect::Update,
        };
        let by_name = |is_in_doubt| {
            self.latest_by_name(seen, cache?, |write| write.is_in_doubt == is_in_doubt && write.may_have(wanted))
        };
        let lacks_responses = cache.is_some_and(|cache| !cache.shares_clock || seen.change.object.is("", "Secret"));
        let stored = if lacks_responses { by_name(false) } else { self.first_by_uid(seen, wanted) };
        stored.or_else(|| by_name(true)).map(|write| write.actor.clone())
    }

    fn first_by_uid(&self, seen: &Seen, wanted: Effect) -> Option<&Write> {
        let object = &seen.change.object;
        let writes = self.by_uid.get(object.uid())?;
        // A write that changes nothing returns the same version again, so the first one counts.
        let first = |matches: &dyn Fn(&Write) -> bool| writes.iter().filter(|w| matches(w)).min_by_key(|w| w.at);
        match wanted {
            Effect::Update => first(&|w| w.version == object.resource_version()),
            Effect::Release => first(&|w| w.effect == wanted)
                .or_else(|| writes.iter().rfind(|w| w.effect == Effect::Delete && object.finalizers().is_empty())),
            Effect::Create | Effect::Delete => first(&|w| w.effect == wanted),
        }
    }

    fn latest_by_name(&self, seen: &Seen, cache: &KindCache, fits: impl Fn(&Write) -> bool) -> Option<&Write> {
        let object = &seen.change.object;
        let resource = format!("{}.{}", cache.resource.plural, cache.resource.group());
        let namespace = object.namespace().map(str::to_owned);
        let latest = |name: Option<&str>, slack: Duration| {
            let writes = self.by_name.get(&(resource.clone(), namespace.clone(), name.map(str::to_owned)))?.iter();
            writes.filter(|w| fits(w) && w.at <= seen.at + slack).max_by_key(|w| w.at)
        };
        let at_slack = |slack| latest(Some(object.name()), slack).or_else(|| latest(None, slack));
        at_slack(Duration::ZERO).or_else(|| at_slack(CLOCK_SLACK))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;
    use serde_json::json;

    use super::super::types::{Change, Party};
    use super::*;
    use crate::kube::api::Resource;

    /// The audit log of one object, which changes ten seconds in.
    struct Log {
        kind: &'static str,
        began: Instant,
        writes: Writes,
    }

    impl Log {
        fn of(kind: &'static str) -> Self {
            Self { kind, began: Instant::now(), writes: Writes::default() }
        }

        fn plural(&self) -> String {
            format!("{}s", self.kind.to_lowercase())
        }

        fn with(mut self, second: u64, party: Party, verb: &str, code: u16) -> Self {
            let metadata = if code < 300 { json!({"uid": "u", "resourceVersion": "7"}) } else { json!({}) };
            let event = json!({
                "verb": verb,
                "objectRef": {"resource": self.plural(), "namespace": "a", "name": "a"},
                "responseStatus": {"code": code},
                "responseObject": (self.kind != "Secret").then(|| json!({"metadata": metadata})),
            });
            let actor = Actor { party, name: String::new(), impersonated: None, evidence: Evidence::Audit };
            self.writes.add(serde_json::from_value(event).unwrap(), self.began + Duration::from_secs(second), actor);
            self
        }

        fn writer(&self, op: Op, begins_deletion: bool) -> Option<(Party, Evidence)> {
            let namespaced = self.kind != "Namespace";
            let metadata =
                json!({"uid": "u", "resourceVersion": "7", "name": "a", "namespace": namespaced.then_some("a")});
            let object = Arc::new(json!({"apiVersion": "v1", "kind": self.kind, "metadata": metadata}));
            let (at, change) = (self.began + Duration::from_secs(10), Change { op, object, by: None });
            let seen = Seen { at, order: 7, change, manager: None, begins_deletion, controls: false };
            let resource =
                Resource { api_version: "v1".into(), kind: self.kind.into(), plural: self.plural(), namespaced };
            let cache = KindCache {
                resource,
                objects: HashMap::new(),
                seen: 7,
                listed: true,
                trouble: None,
                shares_clock: true,
            };
            self.writes.writer(&seen, Some(&cache)).map(|actor| (actor.party, actor.evidence))
        }
    }

    #[rstest]
    #[case::a_creation("create", Op::Added, false)]
    #[case::an_apply_that_creates("patch", Op::Added, false)]
    #[case::an_update("update", Op::Modified, false)]
    #[case::a_deletion("delete", Op::Deleted, true)]
    #[case::the_last_finalizers_removal("patch", Op::Deleted, false)]
    fn a_write_is_its_callers_although_the_caller_died_before_the_reply(
        #[case] verb: &str,
        #[case] op: Op,
        #[case] begins_deletion: bool,
        #[values("ConfigMap", "Secret", "Namespace")] kind: &'static str,
    ) {
        let log = Log::of(kind).with(9, Party::Operator, verb, 504);
        assert_eq!(log.writer(op, begins_deletion), Some((Party::Operator, Evidence::AuditTiming)));
    }

    #[rstest]
    #[case::refused(9, "update", 409)]
    #[case::sent_after_the_change(11, "update", 504)]
    #[case::of_another_verb(9, "delete", 504)]
    fn a_write_that_cannot_have_made_the_change_is_not_blamed(
        #[case] second: u64,
        #[case] verb: &str,
        #[case] code: u16,
    ) {
        assert_eq!(Log::of("ConfigMap").with(second, Party::Operator, verb, code).writer(Op::Modified, false), None);
    }

    #[rstest]
    fn a_stored_write_outweighs_a_later_one_in_doubt(#[values("ConfigMap", "Secret")] kind: &'static str) {
        let log = Log::of(kind).with(8, Party::Harness, "create", 201).with(9, Party::Operator, "patch", 500);
        assert_eq!(log.writer(Op::Added, false).map(|(party, _)| party), Some(Party::Harness));
    }
}
