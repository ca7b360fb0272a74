//! Asks the recorder what it knows, and tells it who is who.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::Value;

use super::attribution::Activity;
use super::kinds::custom_kind;
use super::store::Stored;
use super::{Op, Recorder, Redactor};
use crate::Result;
use crate::config::Config;
use crate::kube::api::Resource;
use crate::kube::object::{Object, ObjectRef, RUN_LABEL};
use crate::kube::rbac::{self, Rights};

impl Recorder {
    /// Whether actors come from an audit log, and not from field managers.
    pub fn is_audited(&self) -> bool {
        self.audit.is_some()
    }

    /// When something other than a heartbeat, a gauge or a counter was last written.
    pub fn last_work(&self) -> Instant {
        self.shared.state.lock().last_work
    }

    /// The object with this UID, as last seen. The values of a Secret are in the clear.
    pub fn object(&self, uid: &str) -> Option<Value> {
        self.shared.state.lock().store.by_uid(uid).map(Stored::parse)
    }

    /// Whether the object with this UID exists, as last seen.
    pub fn exists(&self, uid: &str) -> bool {
        self.shared.state.lock().store.by_uid(uid).is_some()
    }

    /// Whether the object with this UID exists, or has come and gone on this tape.
    pub fn has_seen(&self, uid: &str) -> bool {
        let state = self.shared.state.lock();
        state.store.by_uid(uid).is_some() || state.tape.as_ref().is_some_and(|tape| tape.before.contains_key(uid))
    }

    /// Puts an object on the tape although it has not changed.
    pub fn mention(&self, uid: &str) {
        self.shared.state.lock().mention(uid);
    }

    /// Each kind that a CRD defines, as `Kind.group`. The harness's stand-ins do not count.
    pub fn custom_kinds(&self) -> BTreeSet<String> {
        let crds = self.objects("apiextensions.k8s.io", "CustomResourceDefinition", None);
        let real = crds.iter().filter(|crd| crd["metadata"]["labels"][RUN_LABEL].is_null());
        real.filter_map(custom_kind).map(|resource| format!("{}.{}", resource.kind, resource.group())).collect()
    }

    /// The object of this name, as last seen.
    pub fn named(&self, object: &ObjectRef) -> Option<Value> {
        let state = self.shared.state.lock();
        let mut objects = state.store.of_kind(object.group(), &object.kind).map(|(_, stored)| stored);
        objects.find(|o| o.name == object.name && o.namespace == object.namespace).map(Stored::parse)
    }

    /// The objects of a kind in one namespace, or in all.
    pub fn objects(&self, group: &str, kind: &str, namespace: Option<&str>) -> Vec<Value> {
        let state = self.shared.state.lock();
        let objects = state.store.of_kind(group, kind).map(|(_, stored)| stored);
        objects.filter(|o| namespace.is_none() || o.namespace.as_deref() == namespace).map(Stored::parse).collect()
    }

    /// Like [`Recorder::objects`], and also those that have gone on this tape, as they last were.
    pub(crate) fn recent(&self, group: &str, kind: &str, namespace: Option<&str>) -> Vec<Value> {
        let mut objects = self.objects(group, kind, namespace);
        let state = self.shared.state.lock();
        let changes = state.tape.iter().flat_map(|tape| &tape.changes).map(|seen| &seen.change);
        let gone = changes.filter(|change| change.op == Op::Deleted).map(|change| &*change.object);
        objects.extend(
            gone.filter(|it| it.is(group, kind) && (namespace.is_none() || it.namespace() == namespace)).cloned(),
        );
        objects
    }

    /// The rights of each list of users. A role or a binding that has gone on this tape counts, as a Helm hook's does.
    pub fn rights<'u>(&self, users: impl IntoIterator<Item = &'u [String]>) -> Vec<Rights> {
        let objects =
            std::cell::LazyCell::new(|| rbac::KINDS.map(|kind| self.recent(rbac::GROUP, kind, None)).concat());
        users.into_iter().map(|users| Rights::of(users, &objects)).collect()
    }

    /// The kinds that the cluster serves and that hold objects.
    pub fn resources(&self) -> Vec<Resource> {
        self.shared.state.lock().store.caches.values().map(|cache| cache.resource.clone()).collect()
    }

    /// The UID and name of each object of a kind.
    pub(crate) fn names(&self, group: &str, kind: &str) -> BTreeSet<(String, String)> {
        let state = self.shared.state.lock();
        state.store.of_kind(group, kind).map(|(uid, stored)| (uid.clone(), stored.name.clone())).collect()
    }

    /// The UID and resource version of each object of the kinds with this name, in any group.
    pub(crate) fn versions(&self, kind: &str) -> Vec<(String, String)> {
        let state = self.shared.state.lock();
        let caches = state.store.caches.values().filter(|cache| cache.resource.kind == kind);
        caches.flat_map(|cache| &cache.objects).map(|(uid, stored)| (uid.clone(), stored.version.clone())).collect()
    }

    /// The object with this UID as it was when the tape began, if it has changed since.
    pub fn initial(&self, uid: &str) -> Option<Value> {
        let state = self.shared.state.lock();
        state.tape.as_ref()?.before.get(uid)?.as_ref().map(Stored::parse)
    }

    /// Hides the credentials in one of the user's objects, even if it never reaches the cluster.
    pub fn hide(&self, object: &Value) {
        self.shared.state.lock().secrets.learn_supplied(object);
    }

    /// Hides the credentials among a configuration's Helm values and variables.
    pub fn hide_settings(&self, config: &Config) {
        self.shared.state.lock().secrets.learn_settings(config);
    }

    /// A redactor for every Secret that was seen so far.
    pub fn redactor(&self) -> Result<Redactor> {
        let state = self.shared.state.lock();
        let mut public = String::new();
        let mut add = |name: &str| public.extend([name, "\n"]);
        for cache in state.store.caches.values() {
            [&cache.resource.api_version, &cache.resource.kind].into_iter().for_each(|name| add(name));
            cache.objects.iter().flat_map(|(uid, object)| [uid, &object.name]).for_each(|name| add(name));
        }
        for object in state.tape.iter().flat_map(|tape| &tape.changes).map(|seen| &seen.change.object) {
            [object.name(), object.uid()].into_iter().chain(object.finalizers()).for_each(&mut add);
        }
        state.secrets.redactor(&public)
    }

    /// Counts this user's requests as the operator's.
    pub(crate) fn add_operator_user(&self, user: String) {
        self.shared.state.lock().attribution.operator_users.insert(user);
    }

    /// The users that the operator is, or has impersonated.
    pub(crate) fn operator_users(&self) -> BTreeSet<String> {
        let state = self.shared.state.lock();
        &state.attribution.operator_users | &state.attribution.impersonated
    }

    /// The namespace and name of each Lease that the operator has written.
    pub(crate) fn operator_leases(&self) -> BTreeSet<(String, String)> {
        self.shared.state.lock().attribution.leases.clone()
    }

    pub(crate) fn activity(&self) -> Activity {
        self.shared.state.lock().attribution.activity.clone()
    }

    pub fn forget_activity(&self) {
        self.shared.state.lock().attribution.activity = Activity::default();
    }

    /// With no audit log: counts these field managers' writes as the operator's.
    pub fn add_operator_managers(&self, managers: &[String]) {
        self.shared.state.lock().attribution.managers.declared.extend(managers.iter().cloned());
    }

    /// With no audit log: whoever controls this object, or makes what it owns, is the operator.
    pub fn add_owner(&self, uid: &str) {
        let mut state = self.shared.state.lock();
        state.attribution.managers.owners.insert(uid.to_owned());
        state.secrets.add_owner(uid);
    }

    /// From now on, the hash of a Secret's value says whether the value holds this name.
    pub fn add_owner_name(&self, name: &str) {
        self.shared.state.lock().secrets.add_owner(name);
    }

    /// With no audit log: writes in this namespace keep the cluster from counting as settled.
    pub fn add_namespace(&self, name: &str) {
        let mut state = self.shared.state.lock();
        state.attribution.managers.namespaces.insert(name.to_owned());
        state.secrets.add_namespace(name);
    }

    /// With no audit log: while the operator is idle, whoever creates objects is somebody else.
    pub fn set_operator_idle(&self, idle: bool) {
        self.shared.state.lock().attribution.managers.operator_idle = idle;
    }

    /// With no audit log: the field managers that both the operator and somebody else use.
    pub fn ambiguous_managers(&self) -> Vec<String> {
        self.shared.state.lock().attribution.managers.ambiguous().cloned().collect()
    }
}
