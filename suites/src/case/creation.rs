//! Making owners, and what they need.

use std::time::{Duration, Instant};

use orphanproof_harness::kube::api::{ApiError, ApiResult, absent_as_none};
use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::{Object, ObjectRef, RUN_LABEL};
use serde_json::{Value, json};

use super::{Case, Flow, Owner, Quiet, Stop, answered};
use crate::journal::{Role, Step};
use crate::model::leaves::leaves;
use crate::model::names::made_up_namespace;

/// How often to ask whether the API server serves a kind yet.
const BETWEEN_DISCOVERIES: Duration = Duration::from_millis(250);

/// The work that the reference's needs got came with no long pause, so what has not come by then is not coming.
const LONGEST_SETUP: Duration = Duration::from_secs(10);

impl Case<'_> {
    /// Creates the sample, with what it needs, and waits until the operator has finished its work for it.
    pub async fn create_owner(&mut self) -> Flow<Owner> {
        let manifest = self.set_up_sample().await?;
        self.create_ready(manifest).await
    }

    /// Like [`Case::create`], and waits until the operator has finished its work for the owner.
    pub(crate) async fn create_ready(&mut self, manifest: Value) -> Flow<Owner> {
        let owner = self.create(manifest).await?;
        self.await_ready(&owner).await?;
        Ok(owner)
    }

    /// Makes the sample's namespace and needs, and returns the owner that is to go with them.
    pub(crate) async fn set_up_sample(&mut self) -> Flow<Value> {
        self.clear_findings().await?;
        self.probe().await?;
        let namespace = self.sample_namespace().await?;
        self.create_needs(&namespace).await?;
        self.set_up_without_needs().await
    }

    /// Like [`Case::set_up_sample`], without the needs.
    pub(crate) async fn set_up_without_needs(&mut self) -> Flow<Value> {
        let namespace = self.sample_namespace().await?;
        let owner = self.assign_namespace(self.sample.owner.object.clone(), &namespace).await?;
        self.await_sample_setup().await?;
        Ok(owner)
    }

    /// What the operator does about a new namespace or a need is not an owner's footprint.
    pub(crate) async fn await_sample_setup(&mut self) -> Flow {
        // After a restart, or on a busy machine, the work for a need may pause for longer than any quiet period.
        let reference = self.reference().filter(|_| !self.needs.is_empty());
        if let Some(reference) = reference {
            let limit = self.timeouts().ready.min(LONGEST_SETUP);
            self.wait_until("the needs have their usual work", limit, |model| reference.setup.is_done(model)).await?;
        }
        if self.needs.iter().any(|(_, need)| !is_built_in(need.group())) {
            self.rest(Quiet::OpenEnded).await;
        } else if reference.is_none() {
            self.rest(Quiet::Brief).await;
        }
        self.probe().await
    }

    /// The namespace of the sample: its own, or else one made for this case.
    pub(crate) async fn sample_namespace(&mut self) -> Flow<String> {
        let namespace = match (&self.namespace, self.sample.owner.object.namespace()) {
            (Some(known), _) => return Ok(known.clone()),
            (None, Some(own)) => own.to_owned(),
            (None, None) => {
                self.session.namespaces += 1;
                made_up_namespace(&self.session.id, self.session.namespaces)
            }
        };
        self.ensure_namespace(&namespace).await?;
        Ok(self.namespace.insert(namespace).clone())
    }

    pub(crate) async fn ensure_namespace(&mut self, name: &str) -> Flow {
        let reference = ObjectRef::new("v1", "Namespace", None, name);
        let recorder = &self.session.recorder;
        recorder.add_namespace(name);
        let is_leaving = || recorder.named(&reference).is_some_and(|namespace| namespace.is_terminating());
        recorder.until(self.timeouts().startup, || !is_leaving()).await;
        if self.session.api.get(&reference).await?.is_none() {
            // The sample may give it labels that the operator looks for.
            let mut needs = self.sample.needs.iter().map(|need| &need.object);
            let namespace = needs.find(|need| need.is("", "Namespace") && need.name() == name).cloned();
            let namespace =
                namespace.unwrap_or(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
            let made = self.make(namespace, Role::Scaffold).await??;
            self.session.own_namespaces.insert(made.uid);
        }
        Ok(())
    }

    /// Makes those needs that are not there yet; a need with no namespace goes into `namespace`.
    pub(crate) async fn create_needs(&mut self, namespace: &str) -> Flow {
        for need in self.sample.needs.clone() {
            let object = self.assign_namespace(need.object, namespace).await?;
            if self.session.api.get(&object.reference()).await?.is_some() {
                continue;
            }
            let role = if object.is("", "Namespace") { Role::Scaffold } else { Role::Need };
            let made = self.make(object.clone(), role).await?.map_err(|refusal| rejected(&need.origin, &refusal))?;
            if role == Role::Need {
                self.needs.push((made.uid, object));
            }
        }
        Ok(())
    }

    /// Gives an object the namespace that its kind calls for, and makes sure that this exists.
    pub(crate) async fn assign_namespace(&mut self, mut object: Value, namespace: &str) -> Flow<Value> {
        // The operator may define the kind only once it has seen a need.
        let deadline = Instant::now() + self.timeouts().ready;
        let resource = loop {
            match absent_as_none(self.session.api.resource(object.text("/apiVersion"), object.kind()).await)? {
                Some(resource) => break resource,
                None if Instant::now() < deadline => tokio::time::sleep(BETWEEN_DISCOVERIES).await,
                None => {
                    let (kind, version) = (object.kind(), object.text("/apiVersion"));
                    return Err(Stop::NoWork(format!(
                        "the cluster does not serve {kind} in {version}; is its CRD in the install?"
                    )));
                }
            }
        };
        match object.namespace().map(str::to_owned) {
            _ if !resource.namespaced => {
                _ = object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"))
            }
            Some(own) => self.ensure_namespace(&own).await?,
            None => object["metadata"]["namespace"] = namespace.into(),
        }
        Ok(object)
    }

    /// Creates an owner from the manifest of a sample that is set up, without waiting for the operator.
    pub(crate) async fn create(&mut self, manifest: Value) -> Flow<Owner> {
        self.clear_findings().await?;
        self.make(manifest, Role::Owner).await?.map_err(|refusal| rejected(&self.sample.owner.origin, &refusal))
    }

    /// Creates an object, and writes down why. The inner error is a refusal of the API server.
    pub(crate) async fn make(&mut self, mut object: Value, role: Role) -> Flow<ApiResult<Owner>> {
        let mut supplied = object.clone();
        if let Some(Value::Object(plain)) = supplied.as_object_mut().and_then(|fields| fields.remove("stringData")) {
            plain.keys().for_each(|key| supplied["data"][key] = "".into());
        }
        if object.is("", "Secret") {
            supplied["data"].as_object_mut().into_iter().flatten().for_each(|(_, value)| *value = "".into());
        }
        // Only a cluster that outlives the run needs to show what the harness made.
        if !self.session.cluster.is_exclusive() {
            object["metadata"]["labels"][RUN_LABEL] = self.session.id.as_str().into();
        }
        if role.is_owner() {
            self.session.recorder.add_owner_name(object.name());
        }
        let made = match self.session.admitted(|| self.session.api.create(&object)).await {
            Ok(made) => made,
            Err(error) => return answered(Err(error)),
        };
        let uid = made.uid().to_owned();
        if role.is_owner() {
            self.session.recorder.add_owner(&uid);
        }
        self.step(Step::Created { uid: uid.clone(), role, supplied: leaves(&supplied).into_keys().collect() });
        self.session.recorder.until(self.timeouts().ready, || self.session.recorder.has_seen(&uid)).await;
        Ok(Ok(Owner { name: made.reference(), uid }))
    }

    /// Writes down that an object is the harness's own, so that no rule judges it and the reset removes it.
    pub(crate) fn record_scaffold(&self, uid: &str) {
        self.step(Step::Created { uid: uid.to_owned(), role: Role::Scaffold, supplied: Default::default() });
    }

    /// Edits an owner with a JSON merge patch. It is no error if the owner is gone.
    pub async fn change(&mut self, owner: &Owner, patch: &Value) -> Flow {
        absent_as_none(self.session.admitted(|| self.session.api.merge(&owner.name, "", patch)).await)?;
        Ok(())
    }
}

fn rejected(origin: &str, refusal: &ApiError) -> Stop {
    Stop::NoWork(format!("{origin}: the API server refused it: {refusal}"))
}
