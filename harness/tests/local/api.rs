//! The harness's own writes.

use orphanproof_harness::kube::object::Object;
use orphanproof_harness::teardown::force::{HOLD, edit_finalizers, put_back};
use serde_json::{Value, json};

use crate::support::*;

/// As a program in Go writes it: the keys are in the order of a struct's fields, and `>` is escaped.
const REVISION: &str = r#"{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{"name":"original"},
    "revision":1,"data":{"name":"a","command":"date \u003e\u003e log"}}"#;

#[tokio::test]
async fn a_controller_revision_and_its_copy_can_be_held() {
    let lab = Lab::new("revisions").await;
    let request = http::Request::post("/apis/apps/v1/namespaces/revisions/controllerrevisions");
    let original = lab.api.request_text(request, REVISION.into()).await.unwrap();
    let original: Value = serde_json::from_str(&original).unwrap();
    let mut copy = original.clone();
    copy["metadata"] = json!({"name": "copy"});
    for revision in [original, lab.create(copy).await] {
        edit_finalizers(&lab.api, &revision.reference(), |all| all.push(HOLD.to_owned())).await.unwrap();
        assert_eq!(lab.until(&revision, |_| true).await.finalizers(), [HOLD]);
    }
}

#[tokio::test]
async fn an_object_that_is_put_back_loses_what_its_copy_lacks() {
    let lab = Lab::new("put-back").await;
    let copy = lab.create(core("ConfigMap", "a", json!({"data": {"changed": "1", "removed": "1"}}))).await;
    let data = json!({"changed": "2", "removed": null, "added": "2"});
    lab.patch(&copy, json!({"metadata": {"labels": {"added": "2"}}, "data": data})).await;
    put_back(&lab.api, &copy).await.unwrap();
    let now = lab.until(&copy, |_| true).await;
    assert_eq!((now.uid(), &now["data"], &now["metadata"]["labels"]), (copy.uid(), &copy["data"], &Value::Null));
}
