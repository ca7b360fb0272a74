//! Holds the manual of the configuration to what the loader and the schema do.

use std::collections::BTreeSet;
use std::time::Duration;

use assert_matches::assert_matches;
use orphanproof_harness::cluster::Provider;
use orphanproof_harness::config::{InstallStep, Promise, Scope, schema};
use orphanproof_harness::kube::object::Object;
use serde_json::json;

use crate::project::{Project, object, widget};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

pub fn examples() -> Vec<&'static str> {
    let blocks = MANUAL.split("```yaml\n").skip(1);
    blocks.map(|b| b.split("```").next().unwrap()).collect()
}

/// Has every file that the manual's examples name.
pub fn manual_project() -> Project {
    let project = Project::new();
    for name in ["widget", "other", "credentials", "instance"] {
        project.objects(&format!("samples/{name}.yaml"), [widget(name)]);
    }
    for file in ["deploy/all.yaml", "third-party/cert-manager.yaml"] {
        project.objects(file, [object("v1", "Namespace", "n")]);
    }
    project.objects("samples/quick-start.yaml", [widget("first"), widget("second")]);
    project.chart("chart", []);
    project.write("ci.yaml", "");
    project.write("config/default/kustomization.yaml", "resources: []");
    project
}

#[test]
fn the_manuals_examples_mean_what_it_says() {
    let project = manual_project();
    let whole = examples().into_iter().filter(|text| !text.starts_with("samples:"));
    let loaded: Vec<_> = whole.map(|text| project.load(text).unwrap()).collect();
    let [first, releases, by_version, steps, controllers, stand_ins, settings] = &loaded[..] else {
        panic!("the manual has {} examples", loaded.len());
    };
    assert_eq!(first.samples[0].name, "widget");
    assert_eq!(first.dir, project.path(""));
    assert_eq!(first.timeouts.cleanup, Duration::from_secs(90));
    assert_eq!(releases.operator.version.as_deref(), Some("1.10"));
    assert_eq!(releases.previous[0].name, "widget-operator");
    assert_matches!(&by_version.previous[0].install[0], InstallStep::Helm(chart) => {
        assert_eq!(chart.version.as_deref(), Some("1.9.0"));
    });
    assert_matches!(&steps.operator.install[1], InstallStep::Helm(chart) => {
        assert_eq!((&*chart.release, &*chart.namespace), ("widgets", "default"));
        assert_eq!(chart.values, [project.path("ci.yaml")]);
        assert_eq!(json!(chart.set), json!({"image.tag": "dev", "replicas": 2}));
    });
    assert_matches!(&steps.operator.install[2], InstallStep::Command { install, .. } => {
        assert_eq!(install, &["make", "deploy"]);
    });
    let [manager, scheduler] = &controllers.operator.controllers[..] else {
        panic!("expected two controllers");
    };
    assert_eq!(manager.env["WORKERS"], "4");
    let workload = scheduler.workload.as_ref().unwrap().to_string();
    assert_eq!(workload, "StatefulSet widget-system/widget-scheduler");
    assert_eq!((first.cluster, steps.cluster), (None, Some(Provider::Kind)));
    let kinds = Vec::from_iter(stand_ins.stand_ins.kinds.iter().map(|kind| (&*kind.plural, kind.scope)));
    assert_eq!(kinds, [("gateways", Scope::Namespaced), ("gatewayclasses", Scope::Cluster)]);
    assert_eq!(stand_ins.stand_ins.updates[1].set_labels["role"], "primary");
    assert_eq!(settings.waivers[0].expires, "2027-01-31");
    assert_eq!(settings.timeouts.quiet, Some(Duration::from_millis(500)));
    assert!(settings.lifecycle.rollback_crds);
    assert_eq!(settings.resilience.max_points.map(usize::from), Some(50));
}

#[test]
fn each_key_of_a_sample_has_an_example_under_its_own_heading() {
    let project = manual_project();
    let samples_of = |key: &str| {
        let section = MANUAL.split(&format!("### `{key}`\n")).nth(1).unwrap_or_else(|| panic!("no heading for {key}"));
        let example = section.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        assert!(example.contains(&format!(" {key}:")), "{key} is not in its example");
        project.load(&format!("operator: {{name: w}}\n{example}")).unwrap().samples
    };
    let schema = schema();
    let mut shapes = schema["definitions"].as_object().unwrap().values().map(|shape| &shape["properties"]);
    let keys = shapes.find(|keys| keys["neverReady"].is_object()).unwrap().as_object().unwrap().keys();
    keys.for_each(|key| drop(samples_of(key)));

    assert_eq!(samples_of("owner")[1].owner.object.name(), "first");
    assert_eq!(samples_of("terminating")[0].terminating.as_ref().unwrap().status, "False");
    assert_eq!(samples_of("withoutShared")[0].without_shared, Some(Promise::Waits));
    let lift = json!({"metadata": {"annotations": {"example.com/halted": null}}});
    assert_eq!(samples_of("afterCrash")[0].after_crash, Some(lift));
}

#[test]
fn every_key_is_described_in_the_schema_and_in_the_manual() {
    let schema = schema();
    let words: BTreeSet<_> =
        (MANUAL.split('`').skip(1).step_by(2)).flat_map(|code| code.split(|c: char| !c.is_alphanumeric())).collect();
    let types = schema["definitions"].as_object().unwrap().values();
    let keys: Vec<_> = (types.chain([&schema]))
        .filter(|shape| shape["type"] == "object")
        .inspect(|shape| assert_eq!(shape["additionalProperties"], false))
        .flat_map(|shape| shape["properties"].as_object().unwrap())
        .collect();
    assert!(keys.len() > 70, "{}", keys.len());
    for (key, shape) in keys {
        assert!(shape["description"].is_string(), "{key} is not described");
        assert!(words.contains(&**key), "{key} is not in the manual");
    }
}
