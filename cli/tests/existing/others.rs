//! What other people have on the cluster, beside a run.

use orphanproof_fixtures::{Project, Switch};
use orphanproof_harness::kube::object::{Object, ObjectRef};
use serde_json::{Value, json};

use crate::site::{Install, Site, controller};

impl Site {
    /// A webhook that fails closed and matches nothing, behind a Service in the operator's namespace.
    pub async fn add_webhook(&self, name: &str, selector: &Value) -> Value {
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "widget-system"},
            "spec": {"selector": selector, "ports": [{"port": 443}]}});
        self.api.create(&service).await.unwrap();
        let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{"name": "strict.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "timeoutSeconds": 7, "clientConfig": {"service": {"namespace": "widget-system", "name": name}},
                "rules": []}]});
        self.api.create(&webhook).await.unwrap()
    }

    pub async fn controller_labels(&self) -> Value {
        self.api.get(&controller()).await.unwrap().unwrap()["spec"]["selector"]["matchLabels"].clone()
    }

    /// A user's ConfigMap with the labels and annotations of the run's owner.
    pub async fn add_labelled_copy(&self) -> Value {
        let owner = &self.widgets().await[0]["metadata"];
        assert!(owner["labels"]["orphanproof.dev/run"].is_string(), "{owner}");
        let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata":
            {"name": "notes", "namespace": "default", "labels": owner["labels"], "annotations": owner["annotations"]}});
        self.api.create(&copy).await.unwrap()
    }

    pub async fn now(&self, object: &Value) -> Value {
        self.api.get(&object.reference()).await.unwrap().unwrap_or_default()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_keeps_a_labelled_copy_another_writers_entries_and_a_neighbours_webhook() {
    let timeouts = Some("{cleanup: 4s, lateWork: 3s}".into());
    let project = Project { switches: vec![Switch::LeavesPort], timeouts, ..Project::default() };
    let site = Site::new(project, Install::Beforehand).await;
    let own = site.add_webhook("own", &site.controller_labels().await).await;
    let neighbours = site.add_webhook("neighbour", &json!({"app": "neighbour"})).await;
    let name = ObjectRef::new("v1", "ConfigMap", Some("widget-system"), "widget-ports");
    let ports = |table: &Value| serde_json::from_str(table.text("/data/ports.json")).unwrap_or(json!({}));

    let before = ports(&site.api.get(&name).await.unwrap().unwrap());
    let mut expected = before.clone();
    expected["theirs"] = 40000.into();

    let mut run = site.start("run --disposable --scenario delete");
    let table = run.until(async || site.api.get(&name).await.unwrap().filter(|it| ports(it) != before)).await;
    let generation = site.now(&own).await["metadata"]["generation"].as_u64();
    let copy = site.add_labelled_copy().await;
    let mut with_theirs = ports(&table);
    with_theirs["theirs"] = 40000.into();
    let patch = json!({"data": {"theirs": "kept", "ports.json": with_theirs.to_string()}});
    site.api.merge(&name, "", &patch).await.unwrap();
    run.ended().await.exits(1).says("residue");

    let (table, own_now) = (site.now(&table).await, site.now(&own).await);
    let found = json!({
        "copy": site.now(&copy).await.uid(),
        "entries": [table["data"]["theirs"], ports(&table)],
        "neighbour": site.now(&neighbours).await["metadata"]["generation"],
    });
    assert_eq!(found, json!({"copy": copy.uid(), "entries": ["kept", expected], "neighbour": 1}));
    assert!(
        own_now["metadata"]["generation"].as_u64() > generation.map(|it| it + 1),
        "the operator's webhook was never opened"
    );
    assert_eq!(settings(&own_now), settings(&own));
}

pub fn settings(configuration: &Value) -> [&Value; 2] {
    ["failurePolicy", "timeoutSeconds"].map(|key| &configuration["webhooks"][0][key])
}
