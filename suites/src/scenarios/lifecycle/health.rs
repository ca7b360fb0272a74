//! Tries the things that an operator's remains tend to break.

use std::time::Duration;

use orphanproof_harness::kube::object::{Object, ObjectRef};
use serde_json::json;

use crate::case::{Case, Flow, Propagation, Role, answered};
use crate::model::Model;

/// The namespace controller needs 5 s for an empty namespace, and looks again every 8 s.
const NAMESPACE_LIMIT: Duration = Duration::from_secs(30);

pub(super) async fn check(case: &mut Case<'_>) -> Flow {
    let dead = case.ask(dead_services).await?;
    for object in dead.clone() {
        let cause =
            format!("discovery fails for {}, which also keeps every namespace from being deleted.", object.name);
        case.record_failure(object, cause);
    }

    let name = format!("{}-health", case.sample_namespace().await?);
    let object = ObjectRef::new("v1", "Namespace", None, &name);
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let namespace = match case.make(manifest, Role::Scaffold).await? {
        Ok(namespace) => namespace,
        Err(refusal) => {
            case.record_failure(object, format!("a namespace cannot be created: {refusal}"));
            return Ok(());
        }
    };
    try_pod(case, &name).await?;
    if dead.is_empty() {
        let refusal = case.session.api.delete(&object, Propagation::Background).await.err();
        if refusal.is_some()
            || !case.within(NAMESPACE_LIMIT + case.timeouts().cleanup, || case.current(&namespace.uid).is_none()).await
        {
            let why = refusal.map_or("it stays terminating.".to_owned(), |refusal| refusal.message);
            case.record_failure(object, format!("an empty namespace cannot be deleted: {why}"));
        }
    }
    Ok(())
}

/// The APIServices that were created in this case, and that are not available.
fn dead_services(model: &Model) -> Vec<ObjectRef> {
    let created =
        model.objects.iter().filter(|it| it.is("apiregistration.k8s.io", "APIService") && it.creation().is_some());
    let services = created.filter_map(|history| history.at(model.end()));
    services
        .filter(|it| it.condition("Available").is_some_and(|it| it["status"] != "True"))
        .map(Object::reference)
        .collect()
}

/// A dry run passes every admission step, and needs no image.
async fn try_pod(case: &mut Case<'_>, namespace: &str) -> Flow {
    let account = ObjectRef::new("v1", "ServiceAccount", Some(namespace), "default");
    case.within(case.timeouts().ready, || case.named(&account).is_some()).await;
    let security = json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "health", "namespace": namespace},
        "spec": {"containers": [{"name": "health", "image": "health", "securityContext": security}]}});
    if let Err(refusal) = answered(case.session.api.create_dry(&pod).await)? {
        case.record_failure(pod.reference(), format!("a Pod cannot be created: {refusal}"));
    }
    Ok(())
}
