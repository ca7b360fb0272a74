use orphanproof_harness::config::{Promise, Sample};
use orphanproof_harness::kube::object::Object;
use serde_json::{Value, json};

use super::missing;
use crate::case::{Case, Flow, Owner, Propagation, Quiet, Role, Stop};
use crate::journal::Step;
use crate::plan::{Start, Trace, Variant, Variants, Way, slug, unless_empty};
use crate::scenarios::{Cases, Profile, Scenario};

pub const SCENARIO: Scenario = Scenario {
    id: "dependency-first",
    profile: Profile::Resilience,
    description: "Remove what the owner needs first, or with it; delete an owner whose generated kind has instances.",
    cases: Cases::Traced(variants),
    script: |case| Box::pin(run(case)),
};

fn label(need: &Value) -> String {
    slug(&format!("{} {}", need.kind(), need.name()))
}

fn variants(trace: &Trace, sample: &Sample) -> Variants {
    let needs = sample
        .needs
        .iter()
        .filter(|need| !need.object.is("", "Namespace"))
        .map(|need| Variant::about(&label(&need.object)));
    let generates = trace.targets.iter().any(|target| target.name.kind == "CustomResourceDefinition");
    let variants = needs
        .chain(trace.serves_a_need.then(|| Variant { start: Start::Fresh, ..Variant::of(Way::Together) }))
        .chain(generates.then(|| Variant::of(Way::Instances)));
    unless_empty(variants, "the sample has no `needs`, and generates no kind")
}

async fn run(case: &mut Case<'_>) -> Flow {
    let owner = case.create_owner().await?;
    match case.variant.way {
        Way::Instances => return with_instances(case, &owner).await,
        Way::Together => return together(case, &owner).await,
        _ => {}
    }
    let need =
        case.needs.iter().find(|(_, need)| label(need) == case.variant.subject).and_then(|(uid, _)| case.current(uid));
    let need = need.ok_or_else(|| {
        Stop::Skip("the need was in the cluster already, and is not the harness's to remove".to_owned())
    })?;
    missing::remove(case, &need).await?;
    case.settle().await;
    case.delete(&owner, Propagation::Background).await?;
    let promise = case.sample.without_needs;
    missing::await_cleanup_without(case, &owner, &need, promise, "withoutNeeds").await
}

/// As `kubectl delete -f` does: in the order of creation, and without waiting.
async fn together(case: &mut Case<'_>, owner: &Owner) -> Flow {
    let needs = case.served_needs().await?;
    if needs.is_empty() {
        return Err(Stop::Doubt("the operator reconciled no need this time".to_owned()));
    }
    if case.sample.without_needs == Some(Promise::Waits) {
        case.tolerate_hangs("its needs were deleted too, and the sample says `withoutNeeds: waits`.");
    }
    case.step(Step::Pruning { needs: needs.iter().map(|need| need.uid().to_owned()).collect() });
    // All are terminating before the operator can act on one.
    case.injector().iter().for_each(|injector| injector.hold());
    let mut refused = Vec::new();
    for need in &needs {
        let refusal = case.remove(&need.reference(), need.uid(), Propagation::Background, Vec::new()).await?;
        refused.extend(refusal.map(|_| need));
    }
    case.delete(owner, Propagation::Background).await?;
    case.injector().iter().for_each(|injector| injector.open());
    case.await_cleanup().await?;
    // A webhook may rightly guard a need that is in use, and a prune then tries again.
    for need in refused.into_iter().rev() {
        missing::remove(case, need).await?;
        case.await_cleanup().await?;
    }
    Ok(())
}

async fn with_instances(case: &mut Case<'_>, owner: &Owner) -> Flow {
    let dependents = case.dependents(owner).await?;
    let crds: Vec<_> = dependents.iter().filter_map(|(uid, _)| case.current(uid)).filter(Object::is_crd).collect();
    let home = case.sample_namespace().await?;
    let mut instances = Vec::new();
    for manifest in crds.iter().flat_map(|crd| manifests(&case.sample, crd)).collect::<Vec<_>>() {
        let manifest = case.assign_namespace(manifest, &home).await?;
        match case.make(manifest, Role::Instance).await? {
            Err(refusal) if case.sample.instances.is_empty() => {
                return Err(Stop::Skip(format!("an empty instance is refused; list one under `instances`: {refusal}")));
            }
            other => instances.push(other?),
        }
        case.rest(Quiet::OpenEnded).await;
    }
    case.prime_collector().await?;
    let owners = instances.iter().chain([owner]).map(|owner| owner.uid.clone()).collect();
    let refused = case.remove(&owner.name, &owner.uid, Propagation::Background, owners).await?.is_some();
    case.settle().await;
    // An operator may rightly refuse, or wait, until the user has deleted the instances.
    for instance in &instances {
        if case.current(&instance.uid).is_some_and(|instance| !instance.is_terminating()) {
            case.delete(instance, Propagation::Background).await?;
        }
    }
    if refused {
        case.await_cleanup().await?;
        case.delete(owner, Propagation::Background).await?;
    }
    case.await_cleanup().await
}

/// The sample's instances of a generated kind, whose group may differ from run to run.
fn manifests(sample: &Sample, crd: &Value) -> Vec<Value> {
    let kind = crd.text("/spec/names/kind");
    let stored = crd
        .items("/spec/versions")
        .iter()
        .find(|version| version["storage"] == true)
        .map_or("", |version| version.text("/name"));
    let mut objects: Vec<_> = sample
        .instances
        .iter()
        .map(|manifest| manifest.object.clone())
        .filter(|object| object.kind() == kind)
        .collect();
    if sample.instances.is_empty() {
        objects.push(json!({"kind": kind, "metadata": {"name": "instance"}, "spec": {}}));
    }
    for object in objects.iter_mut().filter(|object| object.group() != crd.text("/spec/group")) {
        object["apiVersion"] = format!("{}/{stored}", crd.text("/spec/group")).into();
    }
    objects
}
