//! A leak in a crowded cluster and in a large footprint, each against a tenth of that size.
//!
//! `cargo bench --bench scale -- [crowd] [footprint]` picks parts.

#[path = "../tests/desk/mod.rs"]
mod desk;
mod measure;

use desk::Desk;
use measure::{Measured, is_asked};
use orphanproof_fixtures::{Project, Switch};
use serde_json::json;

fn main() {
    if is_asked("crowd") {
        compare("10,000 objects and 300 CRDs", [1, 10].map(|size| crowd(size * 1000, size * 30)));
    }
    if is_asked("footprint") {
        compare("a footprint of 1,000 objects", [100, 1000].map(footprint));
    }
}

fn compare(title: &str, [tenth, whole]: [[Measured; 2]; 2]) {
    for ((command, tenth), whole) in ["run", "judge, with every report"].iter().zip(tenth).zip(whole) {
        println!(
            "{title}, {command}: {:.2} s of CPU and {:.0} MB, which is {:.1} (goal: 12) and {:.1} times a tenth of it",
            whole.cpu_seconds,
            whole.megabytes,
            whole.cpu_seconds / tenth.cpu_seconds,
            whole.megabytes / tenth.megabytes,
        );
    }
}

fn leaky() -> Desk {
    Desk::with(Project { switches: vec![Switch::Extras, Switch::LeaksClusterRbac], ..Project::default() })
}

fn crowd(objects: usize, kinds: usize) -> [Measured; 2] {
    let crds = (0..kinds).map(|number| {
        let group = format!("group-{}.example.org", number / 10);
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("thing{number}s.{group}")},
            "spec": {"group": group, "scope": "Namespaced",
                "names": {"kind": format!("Thing{number}"), "plural": format!("thing{number}s")},
                "versions": [{"name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object"}}}]}})
    });
    let maps = (0..objects).map(|number| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"text": "x".repeat(500)},
            "metadata": {"name": format!("unrelated-{number}"), "namespace": "default"}})
    });
    let desk = leaky();
    desk.write("crowd.json", json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(crds.chain(maps))}));
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "prerequisites: [{manifests: crowd.json}]\n");
    find_the_leak(&desk, 0)
}

fn footprint(objects: usize) -> [Measured; 2] {
    let desk = leaky();
    let sample = desk.read("samples/widget.yaml").replace("spec:\n", &format!("spec:\n  extras: {objects}\n"));
    desk.write("samples/widget.yaml", sample);
    find_the_leak(&desk, objects)
}

/// Runs one case with its reference, and judges the stored run again.
fn find_the_leak(desk: &Desk, least_footprint: usize) -> [Measured; 2] {
    let measured = measure::run(desk, "run --case delete/widget", 1);
    let scenario = &measured.report["scenarios"][0];
    let leaks: Vec<_> = scenario["findings"].as_array().unwrap().iter().map(|found| &found["object"]["kind"]).collect();
    assert_eq!(leaks, ["ClusterRole", "ClusterRoleBinding"].repeat(2));
    assert!(scenario["cases"][0]["reason"].is_null(), "{}", scenario["cases"][0]["reason"]);
    assert!(scenario["cases"][0]["footprint"].as_array().unwrap().len() > least_footprint);
    [measured, measure::run(desk, "judge orphanproof-out", 1)]
}
