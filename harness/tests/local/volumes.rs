use std::path::PathBuf;

use orphanproof_harness::cluster::Simulated;
use orphanproof_harness::kube::object::Object;
use serde_json::json;

use crate::support::*;

const SCRIPT: &str = "echo root $ORPHANPROOF_POD_ROOT; echo certs $ORPHANPROOF_CERT_DIR; sleep 1000";

#[tokio::test]
async fn volumes_are_written_kept_fresh_and_removed() {
    let lab = Lab::new("volumes").await;
    let data = json!({"data": {"a": "1", "b": "2"}, "binaryData": {"c": "Mw=="}});
    let settings = lab.create(core("ConfigMap", "settings", data)).await;
    let secret = lab.create(core("Secret", "serving", json!({}))).await;
    let volumes = json!([
        {"name": "map", "configMap": {"name": "settings"}},
        {"name": "tls", "secret": {"secretName": "serving"}},
        {"name": "scratch", "emptyDir": {}},
        {"name": "own", "downwardAPI": {"items": [{"path": "app", "fieldRef": {"fieldPath": "metadata.labels['app']"}}]}},
        {"name": "mixed", "projected": {"sources": [
            {"configMap": {"name": "settings", "items": [{"key": "b", "path": "deep/b"}]}},
            {"configMap": {"name": "absent", "optional": true}},
        ]}},
    ]);
    let mounts = json!([
        {"name": "map", "mountPath": "/etc/all"},
        {"name": "map", "mountPath": "/etc/one.conf", "subPath": "a"},
        {"name": "tls", "mountPath": "/certs"},
        {"name": "scratch", "mountPath": "/scratch"},
        {"name": "own", "mountPath": "/own"},
        {"name": "mixed", "mountPath": "/mixed"},
    ]);
    let app = deployment(json!({"volumes": volumes}), json!({"volumeMounts": mounts}));
    let app = lab.run(app, shell(SCRIPT)).await;
    let root = PathBuf::from(lab.line(&app, "root ").await);
    let read = |path: &str| std::fs::read_to_string(root.join(path)).ok();
    for (path, content) in [
        ("etc/all/a", "1"),
        ("etc/all/c", "3"),
        ("etc/one.conf", "1"),
        ("own/app", "app"),
        ("mixed/deep/b", "2"),
        ("var/run/secrets/kubernetes.io/serviceaccount/namespace", "volumes"),
    ] {
        assert_eq!(read(path).as_deref(), Some(content), "{path}");
    }
    assert!(root.join("scratch").is_dir() && root.join("tmp").is_dir());

    // An empty Secret is the operator's to fill.
    assert_eq!(PathBuf::from(lab.line(&app, "certs ").await), root.join("certs"));
    assert_eq!(read("certs/tls.crt"), None);
    lab.patch(&secret, json!({"stringData": {"tls.crt": "its own"}})).await;
    assert_eq!(eventually("the file", async || read("certs/tls.crt")).await, "its own");
    lab.patch(&settings, json!({"binaryData": null})).await;
    eventually("the file's removal", async || read("etc/all/c").is_none().then_some(())).await;
    assert_eq!(lab.simulated(Simulated::CertificateIssued), []);

    let pod = lab.pod_where(is_ready).await;
    lab.delete(&app).await;
    lab.until_gone(&pod).await;
    assert!(!root.exists());
}

#[tokio::test]
async fn a_mount_cannot_leave_the_pods_folder() {
    let lab = Lab::new("escape").await;
    let outside = lab.dir.path().join("outside");
    let path = format!("{}{}", "/..".repeat(20), outside.display());
    let volumes = json!({"volumes": [{"name": "v", "emptyDir": {}}]});
    let mounts = json!({"volumeMounts": [{"name": "v", "mountPath": path}]});
    lab.run(deployment(volumes, mounts), shell(SCRIPT)).await;
    lab.pod_where(|pod| main_status(pod).text("/state/waiting/message").contains("has `..`")).await;
    assert!(!outside.exists());
}
