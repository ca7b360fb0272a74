//! Lets requests past the operator's admission webhooks while its controllers are down.

use serde_json::{Value, json};

use crate::kube::api::Api;
use crate::kube::object::{Object, ObjectRef, selects, workload_of};
use crate::record::Recorder;
use crate::{Context, Result};

/// On a webhook configuration that the harness has opened, each webhook's settings as they were.
pub(super) const ANNOTATION: &str = "orphanproof.dev/webhooks";

/// Sets the webhooks that `controllers` serve to `Ignore`. Returns their configurations, for [`close`].
pub async fn open<'a>(
    api: &Api,
    recorder: &Recorder,
    controllers: impl IntoIterator<Item = &'a ObjectRef>,
) -> Result<Vec<ObjectRef>> {
    let services = Vec::from_iter(controllers.into_iter().flat_map(|workload| services_of(recorder, workload)));
    let is_served = |webhook: &Value| {
        let called = &webhook["clientConfig"]["service"];
        services.iter().any(|it| it.name == called["name"] && it.namespace.as_deref() == called["namespace"].as_str())
    };
    let open = |configuration: &mut Value| {
        // A run that was killed may have opened it already, and then the annotation has the true settings.
        let mut settings = settings_of(configuration);
        for webhook in webhooks_of(configuration).filter(|webhook| is_served(webhook)) {
            if settings[webhook.text("/name")].is_null() {
                settings[webhook.text("/name")] = json!([webhook["failurePolicy"], webhook["timeoutSeconds"]]);
            }
            (webhook["failurePolicy"], webhook["timeoutSeconds"]) = ("Ignore".into(), 1.into());
        }
        configuration["metadata"]["annotations"][ANNOTATION] = settings.to_string().into();
    };
    let mut opened = Vec::new();
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        let all = api.list("admissionregistration.k8s.io/v1", kind, None).await?;
        for name in all.iter().filter(|it| it.items("/webhooks").iter().any(is_served)).map(Object::reference) {
            api.update(&name, open).await.context(format_args!("cannot open {name}"))?;
            opened.push(name);
        }
    }
    Ok(opened)
}

/// Undoes [`open`] from what each configuration itself carries.
pub async fn close(api: &Api, configurations: &[ObjectRef]) -> Result<()> {
    let close = |configuration: &mut Value| {
        let settings = settings_of(configuration);
        for webhook in webhooks_of(configuration) {
            if let Some([policy, timeout]) = settings[webhook.text("/name")].as_array().map(Vec::as_slice) {
                (webhook["failurePolicy"], webhook["timeoutSeconds"]) = (policy.clone(), timeout.clone());
            }
        }
        if let Some(Value::Object(annotations)) = configuration.pointer_mut("/metadata/annotations") {
            annotations.remove(ANNOTATION);
        }
    };
    for name in configurations {
        api.update(name, close).await.context(format_args!("cannot restore {name}"))?;
    }
    Ok(())
}

/// The Services that select a workload's Pods. The case may have deleted either, and left the webhook behind.
fn services_of(recorder: &Recorder, workload: &ObjectRef) -> Vec<ObjectRef> {
    let recent = |group, kind| recorder.recent(group, kind, workload.namespace.as_deref()).into_iter();
    let templates = recent(workload.group(), &workload.kind).filter(|it| it.name() == workload.name);
    let pods = recent("", "Pod").filter(|pod| workload_of(pod).is_some_and(|it| it.same_place(workload)));
    let pods = Vec::from_iter(templates.map(|it| it["spec"]["template"].clone()).chain(pods));
    let selects_one =
        |service: &Value| pods.iter().any(|pod| selects(service, service.namespace(), &pod["metadata"]["labels"]));
    recent("", "Service").filter(selects_one).map(|service| service.reference()).collect()
}

fn settings_of(configuration: &Value) -> Value {
    Value::Object(
        serde_json::from_str(configuration["metadata"]["annotations"][ANNOTATION].text("")).unwrap_or_default(),
    )
}

fn webhooks_of(configuration: &mut Value) -> impl Iterator<Item = &mut Value> {
    configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
}
