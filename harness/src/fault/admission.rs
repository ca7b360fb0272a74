//! The admission webhooks: one sees, holds and refuses the operator's writes, and one sends its Pods to the proxy.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::pods::Redirection;
use super::server::{Reply, Server, failure, json_reply};
use super::{Answer, Attempt, Gate, Shared, Write};
use crate::Context;
use crate::kube::object::{Object, RUN_LABEL};

/// Two objects of the largest size that etcd stores.
const REVIEW_LIMIT: usize = 8 << 20;
const REDIRECT_PATH: &str = "/pods";

pub(super) fn configuration(server: &Server, run: &str, users: &[String], probe: &str) -> Value {
    // Holding a Lease renewal would cost a leader its lead, which is a fault of another kind.
    let condition = format!(
        "(has(request.name) && request.name == {}) || (request.userInfo.username in {} \
         && !(request.resource.resource in ['events', 'leases']) \
         && !(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io']))",
        json!(probe),
        json!(users),
    );
    let webhook = json!({
        "name": "faults.orphanproof.dev",
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"],
            "operations": ["CREATE", "UPDATE", "DELETE"]}],
        "matchConditions": [{"name": "operator", "expression": condition}],
    });
    complete("ValidatingWebhookConfiguration", webhook, server, run, "")
}

pub(super) fn redirecting_configuration(server: &Server, run: &str, redirection: &Redirection) -> Value {
    complete("MutatingWebhookConfiguration", redirection.webhook(), server, run, REDIRECT_PATH)
}

fn complete(kind: &str, mut webhook: Value, server: &Server, run: &str, path: &str) -> Value {
    let common = json!({
        "clientConfig": {"url": format!("https://{}/{run}{path}", server.address), "caBundle": BASE64_STANDARD.encode(&server.ca_pem)},
        // A harness that was killed must not block the operator for good.
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    json_patch::merge(&mut webhook, &common);
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind,
        "metadata": {"name": format!("orphanproof-{run}"), "labels": {RUN_LABEL: run}}, "webhooks": [webhook]})
}

/// `own_path` is where this run's webhooks are.
pub(super) async fn serve(shared: Arc<Shared>, own_path: String, request: http::Request<Incoming>) -> Reply {
    let path = request.uri().path().strip_prefix(&own_path).filter(|rest| ["", REDIRECT_PATH].contains(rest));
    let is_redirect = path.context("not this run's path")? == REDIRECT_PATH;
    let body = Limited::new(request.into_body(), REVIEW_LIMIT).collect().await.context("cannot read a review")?;
    let mut review: Value = serde_json::from_slice(&body.to_bytes()).context("cannot parse a review")?;
    let mut request = review.get_mut("request").context("a review has no request")?.take();
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if is_redirect {
        let pod = &request["object"];
        let changed = shared.redirection.lock().as_ref().map(|redirection| redirection.apply(pod));
        let patch = json_patch::diff(pod, changed.as_ref().unwrap_or(pod));
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
    } else if request["dryRun"] == true {
        request.text("/name").clone_into(&mut shared.last_probe.lock());
    } else if let Some(code) = decide(&shared, &mut request).await {
        response["allowed"] = false.into();
        response["status"] = failure(code);
    }
    json_reply(200, &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

/// Counts a held write for as long as its caller waits.
struct Held<'a>(&'a Shared);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.held.send_modify(|held| *held -= 1);
    }
}

/// The status with which to refuse a write, if any.
async fn decide(shared: &Shared, request: &mut Value) -> Option<u16> {
    let resource = request.text("/resource/resource").to_owned();
    let attempt = Attempt::Write(Write {
        verb: request.text("/operation").to_lowercase(),
        resource: resource.clone(),
        subresource: request.text("/subResource").to_owned(),
        new: request["object"].take(),
        old: request["oldObject"].take(),
    });
    let to_hold = shared.write_to_hold.lock().take_if(|write| (write.matches)(&attempt));
    if let Some(write) = to_hold
        && write.hold().await
    {
        return Some(500);
    }
    let mut gate = shared.gate.subscribe();
    // Counted until the answer is final, or the gate could reopen before a refusal is seen.
    let mut held = None;
    loop {
        {
            // One lock covers the gate and the trap, or a parallel write could slip past the last one.
            let mut trap = shared.trap.lock();
            let position = *gate.borrow_and_update();
            match position {
                Gate::Refusing => return Some(500),
                Gate::Holding => {}
                Gate::Open => {
                    match trap.as_mut().map_or(Answer::Admit, |trap| trap(&attempt)) {
                        Answer::Admit => {}
                        Answer::AdmitLast => _ = shared.gate.send_replace(Gate::Holding),
                        Answer::LoseReply => *shared.reply_to_lose.lock() = Some(resource),
                        Answer::Refuse(code) => return Some(code),
                    }
                    return None;
                }
            }
        }
        held.get_or_insert_with(|| {
            shared.held.send_modify(|held| *held += 1);
            Held(shared)
        });
        gate.changed().await.ok()?;
    }
}
