//! Making owners, and what they need.

use std::time::Instant;

use orphanproof_harness::Error;
use orphanproof_harness::api::{ApiResult, absent_as_none};
use orphanproof_harness::object::{Object, ObjectRef, RUN_LABEL};
use serde_json::{Value, json};

use super::{Case, Flow, Owner, Stop};
use crate::evidence::leaves::leaves;
use crate::evidence::names::made_up_namespace;
use crate::journal::{Role, Step};
use crate::session::Staging;

impl Case<'_> {
    /// Creates the sample, with what it needs, and waits until it is ready and settled.
    pub async fn create_owner(&mut self) -> Flow<Owner> {
        let manifest = self.stage().await?;
        let owner = self.create(manifest).await?;
        self.await_ready(&owner).await?;
        Ok(owner)
    }

    /// Makes the sample's namespace and needs, and returns the owner that is to go with them.
    pub(crate) async fn stage(&mut self) -> Flow<Value> {
        self.probe().await?;
        let namespace = self.home().await?;
        self.create_needs(&namespace).await?;
        self.stage_alone().await
    }

    /// Like [`Case::stage`], without the needs.
    pub(crate) async fn stage_alone(&mut self) -> Flow<Value> {
        let namespace = self.home().await?;
        let owner = self.place(self.sample.owner.object.clone(), &namespace).await?;
        self.rest_after_staging().await?;
        Ok(owner)
    }

    /// What the operator does about a new namespace or a need is not an owner's footprint.
    pub(crate) async fn rest_after_staging(&mut self) -> Flow {
        let has_needs = !self.needs.is_empty();
        // After a restart, or on a busy machine, the work for a need may pause for longer than any quiet period.
        let known = self.session.pace.staging.get(&self.pace_key()).filter(|_| has_needs).cloned();
        let deadline = Instant::now() + self.timeouts().ready.min(self.timeouts().cleanup);
        while let Some(known) = known.as_ref().filter(|_| Instant::now() < deadline) {
            let seen = self.session.recorder.last_work();
            if self.ask(|evidence| known.is_done(evidence)).await? {
                break;
            }
            self.next_write(seen).await?;
        }
        let is_custom = |need: &Value| need.group().contains('.') && !need.group().ends_with(".k8s.io");
        let pace = &self.session.pace;
        self.rest(if self.needs.iter().any(|(_, need)| is_custom(need)) { pace.learning() } else { pace.short() })
            .await;
        if has_needs {
            let staging = self.ask(|evidence| Staging::of(evidence, known.as_ref())).await?;
            self.session.pace.staging.insert(self.pace_key(), staging);
        }
        self.probe().await
    }

    /// The namespace of the sample: its own, or else one made for this case.
    pub(crate) async fn home(&mut self) -> Flow<String> {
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
        if self.api().get(&reference).await?.is_none() {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            let made = self.make(namespace, Role::Scaffold).await?;
            self.session.own_namespaces.insert(made.uid);
        }
        Ok(())
    }

    /// Makes those needs that are not there yet; a need with no namespace goes into `namespace`.
    pub(crate) async fn create_needs(&mut self, namespace: &str) -> Flow {
        for need in self.sample.needs.clone() {
            let object = self.place(need.object, namespace).await?;
            if self.api().get(&object.reference()).await?.is_some() {
                continue;
            }
            let role = if object.is("", "Namespace") { Role::Scaffold } else { Role::Need };
            let made = self.make(object.clone(), role).await.map_err(|error| rejected(&need.origin, error))?;
            if role == Role::Need {
                self.needs.push((made.uid, object));
            }
        }
        Ok(())
    }

    /// Gives an object the namespace that its kind calls for, and makes sure that this exists.
    pub(crate) async fn place(&mut self, mut object: Value, namespace: &str) -> Flow<Value> {
        // The operator may define the kind only once it has seen a need.
        let deadline = Instant::now() + self.timeouts().ready;
        let resource = loop {
            match absent_as_none(self.api().resource(object.text("/apiVersion"), object.kind()).await)? {
                Some(resource) => break resource,
                None if Instant::now() < deadline => self.next_write(Instant::now()).await?,
                None => {
                    let (kind, version) = (object.kind(), object.text("/apiVersion"));
                    return Err(Stop::Lifeless(format!(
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

    /// Creates an owner from a staged manifest, without waiting for the operator.
    pub(crate) async fn create(&mut self, manifest: Value) -> Flow<Owner> {
        let origin = self.sample.owner.origin.clone();
        self.make(manifest, Role::Owner).await.map_err(|error| rejected(&origin, error))
    }

    /// Creates an object, and writes down why.
    pub(crate) async fn make(&mut self, mut object: Value, role: Role) -> ApiResult<Owner> {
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
        let made = self.session.admitted(|| self.api().create(&object)).await?;
        let uid = made.uid().to_owned();
        if role.is_owner() {
            self.session.recorder.add_owner(&uid);
        }
        self.step(Step::Created { uid: uid.clone(), role, supplied: leaves(&supplied).into_keys().collect() });
        self.session.recorder.until(self.timeouts().ready, || self.session.recorder.has_seen(&uid)).await;
        Ok(Owner { name: made.reference(), uid })
    }

    /// Edits an owner with a JSON merge patch. It is no error if the owner is gone.
    pub async fn change(&mut self, owner: &Owner, patch: &Value) -> Flow {
        absent_as_none(self.session.admitted(|| self.api().merge(&owner.name, "", patch)).await)?;
        Ok(())
    }
}

fn rejected(origin: &str, error: orphanproof_harness::api::ApiError) -> Stop {
    match error.code {
        None => Error::from(error).into(),
        Some(_) => Stop::Lifeless(format!("{origin}: the API server refused it: {error}")),
    }
}

impl Case<'_> {
    /// Has the reset remove an object that the harness has put back.
    pub(crate) async fn adopt_as_need(&mut self, name: &ObjectRef) -> Flow {
        if let Some(object) = self.api().get(name).await? {
            self.step(Step::Created {
                uid: object.uid().to_owned(),
                role: Role::Scaffold,
                supplied: Default::default(),
            });
        }
        Ok(())
    }
}
