//! Tries the things that an operator's remains tend to break.

use std::time::Duration;

use orphanproof_harness::api::Propagation;
use orphanproof_harness::object::{Object, ObjectRef};
use serde_json::json;

use crate::journal::{Role, Step};
use crate::{Case, Flow};

/// The namespace controller needs 5 s for an empty namespace, and looks again every 8 s.
const NAMESPACE_LIMIT: Duration = Duration::from_secs(30);

pub(super) async fn check(case: &mut Case<'_>) -> Flow {
    let services = case.session.recorder.objects("apiregistration.k8s.io", "APIService", None);
    let is_new = case
        .ask(|evidence| {
            evidence
                .lives
                .iter()
                .filter(|life| life.creation().is_some())
                .map(|life| life.name.clone())
                .collect::<Vec<_>>()
        })
        .await?;
    let is_dead = |service: &&serde_json::Value| {
        service.condition("Available").is_some_and(|available| available["status"] != "True")
    };
    let dead: Vec<_> =
        services.iter().filter(is_dead).map(Object::reference).filter(|name| is_new.contains(name)).collect();
    for object in dead.clone() {
        let cause =
            format!("discovery fails for {}, which also keeps every namespace from being deleted.", object.name);
        case.step(Step::Unhealthy { object, cause });
    }

    let name = format!("{}-health", case.home().await?);
    let object = ObjectRef::new("v1", "Namespace", None, &name);
    let namespace = match case
        .make(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}), Role::Scaffold)
        .await
    {
        Ok(namespace) => namespace,
        Err(error) if error.code.is_none() => return Err(error.into()),
        Err(refusal) => {
            case.step(Step::Unhealthy { object, cause: format!("a namespace cannot be created: {refusal}") });
            return Ok(());
        }
    };
    try_pod(case, &name).await?;
    if dead.is_empty() {
        let refusal = case.api().delete(&object, Propagation::Background).await.err();
        let recorder = case.session.recorder.clone();
        if refusal.is_some()
            || !recorder.until(NAMESPACE_LIMIT + case.timeouts().cleanup, || !recorder.exists(&namespace.uid)).await
        {
            let why = refusal.map_or("it stays terminating.".to_owned(), |refusal| refusal.message);
            case.step(Step::Unhealthy { object, cause: format!("an empty namespace cannot be deleted: {why}") });
        }
    }
    Ok(())
}

/// A dry run passes every admission step, and needs no image.
async fn try_pod(case: &mut Case<'_>, namespace: &str) -> Flow {
    let account = ObjectRef::new("v1", "ServiceAccount", Some(namespace), "default");
    let recorder = case.session.recorder.clone();
    recorder.until(case.timeouts().ready, || recorder.named(&account).is_some()).await;
    let security = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "health", "namespace": namespace},
        "spec": {"containers": [{"name": "health", "image": "health", "securityContext": security}]}});
    match case.api().create_dry(&pod).await {
        Ok(_) => {}
        Err(error) if error.code.is_none() => return Err(error.into()),
        Err(refusal) => {
            case.step(Step::Unhealthy { object: pod.reference(), cause: format!("a Pod cannot be created: {refusal}") })
        }
    }
    Ok(())
}
