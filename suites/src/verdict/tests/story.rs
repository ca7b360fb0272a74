//! Writes a journal step by step, as a scenario on a cluster would have recorded it.

use std::sync::Arc;

use orphanproof_harness::config::{Pattern, Retain};
use orphanproof_harness::kube::api::Propagation;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::{Actor, Change, Evidence, Op, Party, Request};
use serde_json::{Value, json};

use super::objects::{FINALIZER, object, object_with};
use crate::journal::{Checkpoint, Entry, FORMAT_VERSION, Header, Journal, Role, Step, What};
use crate::model::leaves::leaves;
use crate::outcome::{CaseResult, Verdict};

/// An object of a [`Story`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle(usize);

#[derive(Clone, Debug)]
pub(crate) struct Story {
    pub journal: Journal,
    /// Each object as it was last written.
    objects: Vec<Value>,
}

/// Setting the scene.
impl Story {
    /// On a cluster of the harness's own, with an audit log and real nodes.
    pub fn new() -> Self {
        let header = Header {
            format_version: FORMAT_VERSION,
            case: "test/widget".to_owned(),
            scenario: "test".to_owned(),
            exclusive: true,
            cleanup_deadline_ms: 30_000,
            ..Header::default()
        };
        Self { journal: Journal { header, entries: Vec::new() }, objects: Vec::new() }
    }

    /// Others use this cluster, and nothing says who deleted an object.
    pub fn on_existing_cluster() -> Self {
        let mut story = Self::new();
        story.journal.header.exclusive = false;
        story
    }

    pub fn on_simulated_node() -> Self {
        let mut story = Self::new();
        story.journal.header.simulated_node = true;
        story
    }

    pub fn retain(&mut self, kind: &str, name: &str, entry: Option<&str>) {
        let objects = Pattern { kind: kind.to_owned(), name: Some(name.to_owned()), namespace: None };
        self.journal.header.retain.push(Retain {
            objects,
            entry: entry.map(str::to_owned),
            may_go: false,
            reason: String::new(),
        });
    }

    /// An object that was there before the case.
    pub fn existing(&mut self, object: Value) -> Handle {
        let handle = self.admit(object);
        self.push(What::Existing(Arc::new(self[handle].clone())));
        handle
    }

    /// A Pod that was there before the case. The Deployment `manager` is the operator's controller.
    pub fn pod_of(&mut self, deployment: &str) -> Handle {
        self.journal.header.controllers.insert(object("Deployment", "system/manager").reference());
        let references = json!([{"kind": "ReplicaSet", "name": format!("{deployment}-5d8f"), "uid": "elsewhere"}]);
        self.existing(object_with("Pod", "system/pod", json!({"metadata": {"ownerReferences": references}})))
    }
}

/// What anybody can do.
impl Story {
    pub fn create(&mut self, by: Party, object: Value) -> Handle {
        let handle = self.admit(object);
        self.change(Op::Added, Some(by), handle);
        handle
    }

    /// Creates an object with an owner reference.
    pub fn create_under(&mut self, by: Party, owner: Handle, mut object: Value) -> Handle {
        object["metadata"]["ownerReferences"] = self.references(&[owner]);
        self.create(by, object)
    }

    /// Applies a merge patch. A terminating object that loses its last finalizer is gone, and its
    /// last event still shows the finalizer.
    pub fn edit(&mut self, by: Party, handle: Handle, patch: Value) {
        let mut object = self[handle].clone();
        json_patch::merge(&mut object, &patch);
        if object.is_terminating() && object.finalizers().is_empty() {
            return self.change(Op::Deleted, Some(by), handle);
        }
        self.objects[handle.0] = object;
        self.change(Op::Modified, Some(by), handle);
    }

    pub fn set_finalizers(&mut self, by: Party, handle: Handle, finalizers: &[&str]) {
        self.edit(by, handle, json!({"metadata": {"finalizers": finalizers}}));
    }

    pub fn set_owners(&mut self, by: Party, handle: Handle, owners: &[Handle]) {
        self.edit(by, handle, json!({"metadata": {"ownerReferences": self.references(owners)}}));
    }

    /// An object with a finalizer only begins to terminate.
    pub fn delete(&mut self, by: Party, handle: Handle) {
        let by = self.journal.header.exclusive.then_some(by);
        if self[handle].finalizers().is_empty() {
            return self.change(Op::Deleted, by, handle);
        }
        self.objects[handle.0]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        self.change(Op::Modified, by, handle);
    }

    /// The operator removes every finalizer.
    pub fn release(&mut self, handle: Handle) {
        self.set_finalizers(Party::Operator, handle, &[]);
    }

    /// A request of the operator that fails.
    pub fn refuse(&mut self, verb: &str, handle: Handle, code: u16, message: &str) {
        let ObjectRef { api_version, kind, namespace, name } = self[handle].reference();
        let (verb, resource, message) = (verb.to_owned(), kind.to_lowercase() + "s", message.to_owned());
        let name = Some(name);
        self.push(What::Request(Request { verb, resource, namespace, name, kind, api_version, code, message }));
    }
}

/// What the operator asks of things that the journal does not have.
impl Story {
    pub fn request(&mut self, verb: &str, resource: &str, target: &Value, code: u16) {
        let ObjectRef { api_version, kind, namespace, name } = target.reference();
        let (verb, resource, name, message) = (verb.to_owned(), resource.to_owned(), Some(name), String::new());
        self.push(What::Request(Request { verb, resource, namespace, name, kind, api_version, code, message }));
    }
}

/// What the harness does.
impl Story {
    pub fn step(&mut self, step: Step) {
        self.push(What::Step(step));
    }

    pub fn make(&mut self, role: Role, object: Value) -> Handle {
        let supplied = leaves(&object).into_keys().collect();
        let handle = self.create(Party::Harness, object);
        self.step(Step::Created { uid: self.uid(handle), role, supplied });
        handle
    }

    /// Makes a Widget, named as `namespace/name`.
    pub fn owner(&mut self, name: &str) -> Handle {
        self.make(Role::Owner, object("Widget", name))
    }

    /// Makes a Widget, on which the operator puts its finalizer.
    pub fn finalized_owner(&mut self, name: &str) -> Handle {
        let owner = self.owner(name);
        self.set_finalizers(Party::Operator, owner, &[FINALIZER]);
        owner
    }

    pub fn ready(&mut self, owner: Handle) {
        self.step(Step::Ready { owner: self.uid(owner) });
    }

    /// The harness deletes an object.
    pub fn request_delete(&mut self, handle: Handle) {
        self.request_delete_with(handle, Propagation::Background, &[]);
    }

    /// `owners` are those that go with the object, such as the ones in a namespace.
    pub fn request_delete_with(&mut self, handle: Handle, propagation: Propagation, owners: &[Handle]) {
        let owners = owners.iter().map(|owner| self.uid(*owner)).collect();
        self.step(Step::Deleting { uid: self.uid(handle), propagation, owners });
        self.delete(Party::Harness, handle);
    }

    /// Deletes an owner and, after the cleanup, makes another of its name, which is to get the same.
    pub fn succeed(&mut self, owner: Handle, cleanup: impl FnOnce(&mut Self)) -> Handle {
        let model = crate::model::Model::of(&self.journal);
        let kinds = model.kinds_at(model.end());
        self.request_delete(owner);
        cleanup(self);
        let ObjectRef { namespace, name, .. } = self[owner].reference();
        let successor = self.owner(&format!("{}/{name}", namespace.unwrap_or_default()));
        self.step(Step::Expecting { owner: self.uid(successor), kinds });
        successor
    }

    pub fn switch_to(&mut self, version: &str) {
        self.step(Step::Switching { version: version.to_owned() });
    }

    pub fn checkpoint_at(&mut self, at: Checkpoint) -> &mut Self {
        self.step(Step::Checkpoint { at });
        self
    }

    /// The cleanup is over, or its deadline has passed.
    pub fn checkpoint(&mut self) -> &mut Self {
        self.checkpoint_at(Checkpoint::Cleanup)
    }
}

/// Judging. An expected finding reads `severity rule Kind namespace/name: words of its message`.
impl Story {
    pub fn judge(&self) -> CaseResult {
        let result = crate::verdict::judge(&self.journal);
        // The tests of scale would only take twice as long.
        if self.objects.len() < 100 {
            let as_stored = crate::verdict::judge(&crate::model::vocabulary::tests::hashed(&self.journal));
            assert_eq!(as_stored, result, "a rule reads a value that journals do not keep; see `model::vocabulary`");
        }
        result
    }

    /// Asserts the verdict, and that the findings are these and no others, in any order.
    #[track_caller]
    pub fn gives(&self, verdict: Verdict, expected: &[&str]) -> CaseResult {
        let result = self.judge();
        let found: Vec<_> = (result.findings.iter())
            .map(|f| (format!("{} {} {}", format!("{:?}", f.severity).to_lowercase(), f.rule, f.object), &f.message))
            .collect();
        let is_found = |expected: &&str| {
            let (head, words) = expected.split_once(": ").expect("an expected finding has the words of its message");
            found.iter().any(|(other, message)| other == head && message.contains(words))
        };
        assert!(
            result.verdict == verdict && found.len() == expected.len() && expected.iter().all(is_found),
            "expected {verdict:?} with {expected:#?}\ngot {:?} ({:?}) with {found:#?}",
            result.verdict,
            result.reason,
        );
        result
    }

    /// A pass with no warning.
    #[track_caller]
    pub fn passes(&self) -> CaseResult {
        self.gives(Verdict::Pass, &[])
    }

    #[track_caller]
    pub fn warns(&self, expected: &[&str]) -> CaseResult {
        self.gives(Verdict::Pass, expected)
    }

    #[track_caller]
    pub fn fails(&self, expected: &[&str]) -> CaseResult {
        self.gives(Verdict::Fail, expected)
    }

    #[track_caller]
    pub fn is_inconclusive(&self, cause: &str, expected: &[&str]) {
        let reason = self.gives(Verdict::Inconclusive, expected).reason.unwrap_or_default();
        assert!(reason.contains(cause), "the reason is {reason:?}");
    }
}

impl Story {
    pub fn uid(&self, handle: Handle) -> String {
        self[handle].uid().to_owned()
    }

    pub fn push(&mut self, what: What) {
        self.journal.entries.push(Entry { at_ms: 10 * self.journal.entries.len() as u64, what });
    }

    fn admit(&mut self, mut object: Value) -> Handle {
        object["metadata"]["uid"] = format!("uid-{:06}", self.objects.len()).into();
        self.objects.push(object);
        Handle(self.objects.len() - 1)
    }

    fn references(&self, owners: &[Handle]) -> Value {
        let reference =
            |o: &Value| json!({"apiVersion": o["apiVersion"], "kind": o.kind(), "name": o.name(), "uid": o.uid()});
        owners.iter().map(|owner| reference(&self[*owner])).collect()
    }

    fn change(&mut self, op: Op, by: Option<Party>, handle: Handle) {
        let evidence = if self.journal.header.exclusive { Evidence::Audit } else { Evidence::ManagedFields };
        let by = by.map(|party| Actor { party, name: format!("{party:?}-user"), impersonated: None, evidence });
        self.push(What::Change(Change { op, object: Arc::new(self[handle].clone()), by }));
    }
}

impl std::ops::Index<Handle> for Story {
    type Output = Value;

    fn index(&self, handle: Handle) -> &Value {
        &self.objects[handle.0]
    }
}
