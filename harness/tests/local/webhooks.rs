//! Webhooks as kubebuilder ships them, on a cluster with no cert-manager.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::object::Object;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::support::*;

/// In a Pod, the test is the webhook. It refuses whatever it is shown, and converts anything.
fn serve_if_in_a_pod() {
    serve_if_in_a_pod_with(answer);
}

type Connection = BufReader<rustls::StreamOwned<rustls::ServerConnection, std::net::TcpStream>>;

/// In a Pod, serves with the certificate that the node has issued, and never returns.
pub fn serve_if_in_a_pod_with(answer: fn(&mut Connection) -> std::io::Result<()>) {
    let Ok(port) = std::env::var("LISTEN_ON") else {
        return;
    };
    let variable = |name: &str| std::env::var(name).unwrap();
    let dir = match port.as_str() {
        "ORPHANPROOF_WEBHOOK_PORT" => PathBuf::from(variable("ORPHANPROOF_CERT_DIR")),
        _ => std::env::temp_dir().join("k8s-webhook-server/serving-certs"),
    };
    let chain = vec![CertificateDer::from_pem_file(dir.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(dir.join("tls.key")).unwrap();
    #[allow(deprecated, reason = "ring is the only provider built in")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    let tls = Arc::new(tls.unwrap());
    let port = std::env::var(port).map_or(0, |port| port.parse().unwrap());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    println!("\nport {}", listener.local_addr().unwrap().port());
    for socket in listener.incoming() {
        let connection = rustls::ServerConnection::new(tls.clone()).unwrap();
        std::thread::spawn(move || {
            let mut stream = BufReader::new(rustls::StreamOwned::new(connection, socket?));
            answer(&mut stream)?;
            stream.get_mut().conn.send_close_notify();
            stream.get_mut().flush()
        });
    }
}

fn answer(stream: &mut Connection) -> std::io::Result<()> {
    let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0)))?;
    let request = review["request"].take();
    let mut objects = request.items("/objects").to_vec();
    for object in &mut objects {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
        object["converted"] = true.into();
    }
    review["response"] = json!({
        "uid": request["uid"],
        "allowed": false,
        "status": {"message": "refused by the process"},
        "result": {"status": "Success"},
        "convertedObjects": objects,
    });
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    let body = review.to_string();
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.get_mut().flush()
}

fn client_config(lab: &Lab) -> Value {
    json!({"caBundle": "Cg==", "service": {"namespace": lab.namespace, "name": "hook"}})
}

/// Whether the webhook is trusted without the system's roots, which on macOS the harness cannot set.
fn has_authority(webhook: &Value) -> bool {
    webhook.text("/clientConfig/caBundle").starts_with(&BASE64_STANDARD.encode("-----BEGIN CERTIFICAT"))
}

async fn create_service(lab: &Lab<'_>, target_port: u16) -> Value {
    let ports = json!([{"port": 443, "targetPort": target_port}]);
    lab.create(core("Service", "hook", json!({"spec": {"selector": {"app": "app"}, "ports": ports}}))).await
}

/// A webhook on the namespace's ConfigMaps that have the label `judged`.
async fn create_webhook(lab: &Lab<'_>) -> Value {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": lab.namespace},
        "webhooks": [{
            "name": "hook.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": client_config(lab),
            "objectSelector": {"matchLabels": {"judged": lab.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        }],
    });
    lab.api.create(&configuration).await.unwrap()
}

/// The API server takes up a configuration a moment after it is written.
async fn until_admission_says(lab: &Lab<'_>, expected: &str) {
    let metadata = json!({"generateName": "try-", "labels": {"judged": lab.namespace}});
    let map = lab.place(core("ConfigMap", "", json!({"metadata": metadata})));
    eventually(expected, async || {
        let answer = lab.api.create(&map).await.map_or_else(|e| e.message, |_| "admitted".into());
        answer.contains(expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn admission_reaches_the_target_port_while_the_process_is_up() {
    serve_if_in_a_pod();
    let lab = Lab::new("admission").await;
    let pod = json!({"volumes": [{"name": "cert", "secret": {"secretName": "webhook-cert"}}]});
    let container = json!({
        "env": [{"name": "LISTEN_ON", "value": "ANY_PORT"}],
        "volumeMounts": [{"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}],
    });
    let command = this_test("webhooks::admission_reaches_the_target_port_while_the_process_is_up");
    let app = lab.run(deployment(pod, container), command).await;
    // Only a webhook explains the missing Secret, so the process starts, and chooses its port, after there is one.
    let placeholder = create_service(&lab, 1).await;
    let configuration = create_webhook(&lab).await;
    let port = lab.line(&app, "port ").await.parse().unwrap();
    lab.api.delete(&placeholder.reference(), orphanproof_harness::kube::api::Propagation::Background).await.unwrap();
    create_service(&lab, port).await;
    lab.until(&configuration, |it| has_authority(&it["webhooks"][0])).await;
    until_admission_says(&lab, "refused by the process").await;
    let secret = lab.place(core("Secret", "webhook-cert", json!({})));
    assert_eq!(lab.simulated(Simulated::CertificateIssued), [secret.reference()]);

    // A simulated Pod behind the same Service does not make the outage a bypass.
    lab.scale(&app, 0).await;
    let mut stranger = plain_deployment();
    stranger["metadata"]["name"] = "stranger".into();
    let stranger = lab.create(stranger).await;
    lab.until(&stranger, |stranger| stranger["status"]["readyReplicas"] == 1).await;
    until_admission_says(&lab, "no process is running behind Service admission/hook").await;
    assert_eq!(lab.simulated(Simulated::WebhookBypassed), []);
}

#[tokio::test]
async fn conversion_reaches_the_port_that_the_process_was_given() {
    serve_if_in_a_pod();
    let lab = Lab::new("conversion").await;
    let env = json!({"env": [{"name": "LISTEN_ON", "value": "ORPHANPROOF_WEBHOOK_PORT"}]});
    let command = this_test("webhooks::conversion_reaches_the_port_that_the_process_was_given");
    let app = lab.run(deployment(json!({}), env), command).await;
    // Nothing listens on the target port for as long as this socket holds it.
    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    create_service(&lab, unused.local_addr().unwrap().port()).await;
    lab.line(&app, "port ").await;

    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"converted": {"type": "boolean"}}}});
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client_config(&lab)});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [version("v1"), version("v2")],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        },
    });
    lab.api.create(&crd).await.unwrap();
    lab.until(&crd, |it| has_authority(&it["spec"]["conversion"]["webhook"])).await;
    let mut thing = lab.place(core("Thing", "a", json!({"apiVersion": "example.com/v1"})));
    eventually("a Thing", async || lab.api.apply(&thing).await.ok()).await;
    thing["apiVersion"] = "example.com/v2".into();
    let converted = eventually("v2", async || lab.api.get(&thing.reference()).await.ok()?).await;
    assert_eq!(converted["converted"], true);
}

#[tokio::test]
async fn a_webhook_is_bypassed_only_once_a_simulated_pod_backs_it() {
    let lab = Lab::new("bypass").await;
    create_service(&lab, 9443).await;
    let configuration = create_webhook(&lab).await;
    until_admission_says(&lab, "no process is running").await;
    assert_eq!(lab.simulated(Simulated::WebhookBypassed), []);
    lab.create(plain_deployment()).await;
    until_admission_says(&lab, "admitted").await;
    assert_eq!(lab.simulated(Simulated::WebhookBypassed), [configuration.reference()]);
}
