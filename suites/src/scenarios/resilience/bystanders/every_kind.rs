//! Gives a deletion of a whole kind, or of all that a list returns, something to hit.

use std::collections::BTreeSet;

use orphanproof_harness::kube::api::Resource;
use orphanproof_harness::kube::groups::is_built_in;
use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};

use crate::case::{Case, Flow, Owner, Propagation, Quiet, Role, Stop};
use crate::model::history::ObjectHistory;
use crate::model::{Model, list};
use crate::scenarios::resilience::inert;

pub(super) async fn run(case: &mut Case<'_>) -> Flow {
    let manifest = case.set_up_sample().await?;
    let mut namespaces = BTreeSet::from([case.sample_namespace().await?]);
    namespaces.extend(case.session.controllers.workloads().filter_map(|workload| workload.namespace.clone()));
    let (mut planted, mut lacking) = (Vec::new(), BTreeSet::new());
    let kinds = case.session.kinds_allowed(&["delete", "deletecollection"]);
    for (number, (resource, scopes)) in kinds.into_iter().enumerate() {
        // An object of an owner's kind is no bystander, and `siblings` has those.
        if case.config().samples.iter().any(|sample| sample.owner.object.is(resource.group(), &resource.kind)) {
            continue;
        }
        let Some(mut object) = bystander(case, &resource, number) else {
            lacking.insert(resource.kind);
            continue;
        };
        let places = BTreeSet::from_iter(namespaces.iter().map(|it| resource.namespaced.then(|| it.clone())));
        for namespace in places.into_iter().filter(|place| scopes.contains(&None) || scopes.contains(place)) {
            object["metadata"]["namespace"] = namespace.into();
            match case.make(object.clone(), Role::Bystander).await? {
                Ok(bystander) => planted.push(bystander),
                Err(_) => _ = lacking.insert(resource.kind.clone()),
            }
        }
    }
    if !lacking.is_empty() {
        case.note(format!("No bystander could be planted of {}, which the operator may delete.", list(lacking)));
    }
    if planted.is_empty() {
        return Err(Stop::Inapplicable(
            "the operator may delete no kind of which a bystander can be planted".to_owned(),
        ));
    }
    case.rest(Quiet::OpenEnded).await;
    retire_served(case, planted).await?;
    // A sweep for leftovers runs when a process starts.
    case.restart_controllers().await?;
    let owner = case.create_ready(manifest).await?;
    case.delete_and_await_cleanup(&owner).await
}

fn bystander(case: &Case, resource: &Resource, number: usize) -> Option<Value> {
    let kind = json!({"apiVersion": resource.api_version, "kind": resource.kind});
    // On a cluster that others use, an object of another's kind may order real infrastructure.
    let schema = case.schema_of(&kind.reference()).filter(|_| case.session.cluster.is_exclusive());
    let mut object = inert::of_kind(&kind, schema.as_ref())?;
    // Each kind has its own name, since the operator may serve one bystander and name a dependent after it.
    let mut name = format!("bystander-{number}-{}", case.session.id);
    if object.is_crd() {
        name = format!("{}.{}", object.text("/spec/names/plural"), object.text("/spec/group"));
    }
    object["metadata"] = json!({"name": name});
    Some(object)
}

/// An object of a custom kind that the operator reconciles with no owner is one of its own. So is one that it sweeps
/// away, if the kind is of an owner's API group.
async fn retire_served(case: &mut Case<'_>, mut planted: Vec<Owner>) -> Flow {
    let own = case.sample.owner.object.reference();
    let served = |model: &Model| -> BTreeSet<String> {
        let is_swept = |history: &ObjectHistory| history.deletion().is_some() && history.name.group() == own.group();
        let references = model.objects.iter().flat_map(|history| history.first().object.owner_references());
        let touched =
            model.objects.iter().filter(|it| is_swept(it) || (it.is_written_after(0) && it.deletion().is_none()));
        references.map(|it| it.text("/uid")).chain(touched.map(|it| it.uid())).map(str::to_owned).collect()
    };
    let served = case.ask(served).await?;
    planted.retain(|it| !is_built_in(it.name.group()) && served.contains(&it.uid));
    for Owner { name, uid } in &planted {
        case.record_scaffold(uid);
        // What is refused here is removed by force below.
        let _ = case.session.api.delete(name, Propagation::Background).await;
    }
    if !planted.is_empty() {
        case.rest(Quiet::OpenEnded).await;
        case.session.force_remove(planted.into_iter().map(|it| it.uid)).await?;
        case.rest(Quiet::OpenEnded).await;
    }
    Ok(())
}
