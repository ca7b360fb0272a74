use orphanproof_harness::object::Object;
use serde_json::Value;

use crate::journal::{Role, Step};
use crate::scenarios::{Cases, Scenario, Variant};
use crate::{Case, Flow, Owner, Propagation, Stop};

pub const SCENARIO: Scenario = Scenario {
    cases: Cases::Declared(|_, sample| {
        if sample.singleton { Err("the sample is a singleton".to_owned()) } else { Ok(vec![Variant::default()]) }
    }),
    ..Scenario::new(
        "siblings",
        "Add an owner with another name, and one with the same name in another namespace; delete one at a time.",
        |case| Box::pin(run(case)),
    )
};

/// Appended, so that the first owner's name is a prefix of its sibling's.
const SUFFIX: &str = "-b2";

async fn run(case: &mut Case<'_>) -> Flow {
    let manifest = case.stage().await?;
    let home = case.home().await?;
    let elsewhere = stage_elsewhere(case, &manifest, &home).await?;
    let first = case.create(manifest.clone()).await?;
    case.await_ready(&first).await?;

    let beside = match case.sample.sibling.clone() {
        Some(own) => {
            let manifest = case.place(own.object, &home).await?;
            let sibling = case.create(manifest).await?;
            case.await_ready(&sibling).await?;
            Some(sibling)
        }
        None => {
            let mut copy = manifest;
            copy["metadata"]["name"] = format!("{}{SUFFIX}", first.name.name).into();
            create_copy(case, copy).await?
        }
    };
    let elsewhere = match elsewhere {
        Some(mut copy) => {
            copy["metadata"]["name"] = first.name.name.as_str().into();
            create_copy(case, copy).await?
        }
        None => None,
    };
    if beside.is_none() && elsewhere.is_none() {
        return Err(Stop::Skip(
            "no copy of the sample came to life; give the sample a `sibling`, or mark it `singleton`".to_owned(),
        ));
    }
    // The first goes first: it is the one for which shared objects were made.
    for owner in [Some(first), beside, elsewhere].iter().flatten() {
        case.delete(owner, Propagation::Background).await?;
        case.await_cleanup().await?;
    }
    Ok(())
}

/// Makes a second namespace with the sample's needs, before any owner could be blamed for it.
async fn stage_elsewhere(case: &mut Case<'_>, manifest: &Value, home: &str) -> Flow<Option<Value>> {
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
    case.rest_after_staging().await?;
    let mut copy = manifest.clone();
    copy["metadata"]["namespace"] = namespace.into();
    Ok(Some(copy))
}

/// A copy that is refused or ignored does not apply.
async fn create_copy(case: &mut Case<'_>, manifest: Value) -> Flow<Option<Owner>> {
    let name = manifest.reference();
    let lack = match case.make(manifest, Role::Copy).await {
        Err(error) if error.code.is_none() => return Err(error.into()),
        Err(refusal) => format!("was refused: {refusal}"),
        Ok(copy) => {
            let patience = case.first_readiness().await? * 3 + case.session.pace.learning() * 2;
            let Some(lack) = case.try_ready(&copy, patience.min(case.timeouts().ready)).await? else {
                case.probe().await?;
                return Ok(Some(copy));
            };
            case.step(Step::Ignored { owner: copy.uid.clone() });
            case.discard(&copy).await?;
            lack
        }
    };
    case.note(format!("Skipped the copy {name}, which {lack}."));
    Ok(None)
}
