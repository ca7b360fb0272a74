//! Putting a user's object at a name that the operator uses.

use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{Object, ObjectRef};
use orphanproof_harness::record::Request;
use orphanproof_harness::teardown::infrastructure::is_volume;
use serde_json::{Value, json};

use crate::case::{Case, Flow, Owner, Quiet, Stop};
use crate::journal::{Role, Step};
use crate::model::names::normalize_name;
use crate::scenarios::resilience::inert;

impl Case<'_> {
    /// Puts the sample into the namespace of an earlier lifecycle, so that the operator comes to the same names.
    pub(super) async fn return_to(&mut self, namespace: &str) -> Flow {
        let earlier = self.named(&ObjectRef::new("v1", "Namespace", None, namespace));
        if let Some(earlier) =
            earlier.filter(|it| !it.is_terminating() && self.session.own_namespaces.contains(it.uid()))
        {
            // The journal must know it for the harness's, or its name would show in fingerprints.
            self.session.recorder.mention(earlier.uid());
            self.record_scaffold(earlier.uid());
        }
        self.ensure_namespace(namespace).await?;
        self.namespace = Some(namespace.to_owned());
        Ok(())
    }

    /// The schema of a custom kind, at the version that `object` has.
    pub(crate) fn schema_of(&self, object: &ObjectRef) -> Option<Value> {
        let crds = self.session.recorder.objects("apiextensions.k8s.io", "CustomResourceDefinition", None);
        let is_its =
            |crd: &&Value| crd["spec"]["group"] == object.group() && crd["spec"]["names"]["kind"] == object.kind;
        let versions = crds.iter().find(is_its)?.items("/spec/versions");
        let version = versions.iter().find(|it| object.api_version.ends_with(&format!("/{}", it.text("/name"))))?;
        Some(version["schema"]["openAPIV3Schema"].clone())
    }

    /// Creates the user's object, and lets whatever controls its kind finish with it. Returns its UID.
    ///
    /// `made` is what the operator has once created under that name.
    pub(super) async fn plant(&mut self, name: &ObjectRef, made: Option<&Value>, role: Role) -> Flow<String> {
        let kind = json!({"apiVersion": name.api_version, "kind": name.kind});
        // The copy would name the same disk or snapshot as the operator's volume, and its deletion could destroy that.
        if self.session.may_have_infrastructure() && is_volume(&kind) {
            return Err(Stop::Skip("a volume is not planted in a cluster that may have real disks".to_owned()));
        }
        let mut object = inert::of_any_kind(made.unwrap_or(&kind), self.schema_of(name).as_ref());
        object["metadata"] = json!({"name": name.name, "namespace": name.namespace});
        let made = self.make(object, role).await?;
        let planted = made.map_err(|refusal| Stop::Skip(format!("no object could be planted as {name}: {refusal}")))?;
        self.step(Step::Fault { what: format!("a user's {name} has the name") });
        self.rest(if is_built_in(name.group()) { Quiet::Brief } else { Quiet::OpenEnded }).await;
        Ok(planted.uid)
    }

    /// Creates the owner, and gives the operator the time that its work usually takes. Returns whether it finished,
    /// which it need not.
    pub(super) async fn create_beside(&mut self, manifest: Value, planted: &ObjectRef) -> Flow<(Owner, bool)> {
        let owner = self.make(manifest, Role::Owner).await?.map_err(|refusal| {
            Stop::Inapplicable(format!("the owner is refused while {planted} exists, which is safe: {refusal}"))
        })?;
        let limit = self.timeouts().ready.min(self.usual_time() + self.length_of(Quiet::OpenEnded));
        let is_finished = self.await_work(&owner, limit).await?.progress.signs.is_empty();
        if !is_finished {
            self.rest(Quiet::Brief).await;
        }
        let uid = owner.uid.clone();
        self.step(if is_finished { Step::Ready { owner: uid } } else { Step::Ignored { owner: uid } });
        self.tolerate_hangs(format!(
            "the harness had planted {planted}, which may lack what the cleanup reads from it."
        ));
        Ok((owner, is_finished))
    }

    /// Whether the operator has asked in vain for a name that differs from this one only in a random part.
    pub(super) async fn has_missed_a_name_like(&self, planted: &ObjectRef) -> Flow<bool> {
        let form = |name: &str| normalize_name(name, []);
        let is_like = |request: &Request| {
            let name = request.name.as_deref().unwrap_or_default();
            request.code == 404
                && request.kind == planted.kind
                && name != planted.name
                && form(name) == form(&planted.name)
        };
        self.ask(|model| model.requests().any(|(_, request)| is_like(request))).await
    }

    /// Whether the operator has written to an object or deleted it, or was seen to ask for it in vain.
    pub(super) async fn has_operator_touched(&self, uid: &str) -> Flow<bool> {
        self.ask(|model| {
            model.by_uid(uid).is_some_and(|history| {
                let asks = |request: &Request| {
                    request.kind == history.name.kind && request.name.as_ref() == Some(&history.name.name)
                };
                history.is_written_after(history.first().at)
                    || history.deletion().is_some()
                    || model.requests().any(|(_, request)| asks(request))
            })
        })
        .await
    }
}
