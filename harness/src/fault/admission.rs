//! The admission webhook that sees, holds and refuses the operator's writes.

use std::sync::Arc;

use base64::Engine;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::server::{Reply, Server, failure, json_reply};
use super::{Answer, Attempt, Gate, Shared, Write};
use crate::Context;
use crate::object::{Object, RUN_LABEL};

/// Two objects of the largest size that etcd stores.
const REVIEW_LIMIT: usize = 8 << 20;

pub(super) fn configuration(server: &Server, run: &str, users: &[String], probe: &str) -> Value {
    // Holding a Lease renewal would cost a leader its lead, which is a fault of another kind.
    let condition = format!(
        "(has(request.name) && request.name == {}) || (request.userInfo.username in {} \
         && !(request.resource.resource in ['events', 'leases']) \
         && !(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io']))",
        json!(probe),
        json!(users),
    );
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": format!("orphanproof-{run}"), "labels": {RUN_LABEL: run}},
        "webhooks": [{
            "name": "faults.orphanproof.dev",
            "clientConfig": {
                "url": format!("{}/{run}", server.url),
                "caBundle": base64::engine::general_purpose::STANDARD.encode(&server.ca_pem),
            },
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"],
                "operations": ["CREATE", "UPDATE", "DELETE"]}],
            "matchConditions": [{"name": "operator", "expression": condition}],
            // A harness that was killed must not block the operator for good.
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    })
}

pub(super) async fn serve(shared: Arc<Shared>, is_ours: bool, request: http::Request<Incoming>) -> Reply {
    is_ours.then_some(()).context("not this run's path")?;
    let body = Limited::new(request.into_body(), REVIEW_LIMIT).collect().await.context("cannot read a review")?;
    let mut review: Value = serde_json::from_slice(&body.to_bytes()).context("cannot parse a review")?;
    let mut request = review.get_mut("request").context("a review has no request")?.take();
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if request["dryRun"] == true {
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
