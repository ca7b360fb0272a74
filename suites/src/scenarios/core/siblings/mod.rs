mod copies;

use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use self::copies::Copy;
use crate::case::{Case, Flow, Stop};
use crate::plan::{Variant, Way, unless_empty};
use crate::scenarios::{Cases, Scenario};

pub const SCENARIO: Scenario = Scenario {
    cases: Cases::Declared(|_, sample| {
        let orders = [Way::Only, Way::NewestFirst].map(Variant::of);
        unless_empty(orders.into_iter().filter(|_| !sample.singleton), "the sample is a singleton")
    }),
    ..Scenario::new(
        "siblings",
        "Add an owner with another name, and one with the same name in another namespace; delete them in both orders.",
        |case| Box::pin(run(case)),
    )
};

/// Appended, so that the first owner's name is a prefix of its sibling's.
const SUFFIX: &str = "-b2";

async fn run(case: &mut Case<'_>) -> Flow {
    let manifest = case.set_up_sample().await?;
    let home = case.sample_namespace().await?;
    let elsewhere = set_up_elsewhere(case, &manifest, &home).await?;
    let first = case.create_ready(manifest.clone()).await?;

    let named = |mut copy: Value, name: String| {
        copy["metadata"]["name"] = name.into();
        copy
    };
    let mut copies = Vec::from_iter(elsewhere.map(|copy| named(copy, first.name.name.clone())));
    let mut siblings = Vec::new();
    match case.sample.sibling.clone() {
        Some(own) => {
            let manifest = case.assign_namespace(own.object, &home).await?;
            siblings.push(case.create_ready(manifest).await?);
        }
        None => copies.insert(0, named(manifest, format!("{}{SUFFIX}", first.name.name))),
    }
    let mut unanswered = Vec::new();
    for manifest in copies {
        match case.create_copy(manifest.clone()).await? {
            Copy::Served(copy) => siblings.push(copy),
            Copy::Rejected => {}
            // Deleting a copy that the operator does not serve must harm nobody, and must finish.
            Copy::Declined(copy) => case.delete_and_await_cleanup(&copy).await?,
            Copy::Unanswered(copy) => {
                case.delete_and_await_cleanup(&copy).await?;
                unanswered.push(manifest);
            }
        }
    }
    let has_sibling = !siblings.is_empty();
    let mut owners = [vec![first], siblings].concat();
    if case.variant.way == Way::NewestFirst {
        // A newer owner's cleanup may take what has a fixed name, and was made for an older one.
        owners.reverse();
    } else {
        // Such a copy may be content with the first owner's objects, which must then outlive that owner.
        for manifest in unanswered {
            owners.push(case.create_unanswered_copy(manifest).await?);
        }
    }
    for owner in &owners {
        case.delete_and_await_cleanup(owner).await?;
    }
    has_sibling.then_some(()).ok_or_else(|| {
        Stop::Skip(
            "the operator serves no copy of the sample; give the sample a `sibling`, or mark it `singleton`".to_owned(),
        )
    })
}

/// Makes a second namespace with the sample's needs, before any owner could be blamed for it.
async fn set_up_elsewhere(case: &mut Case<'_>, manifest: &Value, home: &str) -> Flow<Option<Value>> {
    if manifest.namespace().is_none() {
        return Ok(None);
    }
    let namespace = format!("{home}{SUFFIX}");
    case.ensure_namespace(&namespace).await?;
    for need in &mut case.sample.needs {
        if need.object.namespace() == Some(home) {
            need.object["metadata"]["namespace"] = namespace.as_str().into();
        }
    }
    case.create_needs(&namespace).await?;
    case.await_sample_setup().await?;
    let mut copy = manifest.clone();
    copy["metadata"]["namespace"] = namespace.into();
    Ok(Some(copy))
}
