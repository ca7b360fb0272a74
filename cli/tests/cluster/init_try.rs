//! `init --try` on a repository whose first install, first sample and needs are all wrong.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use orphanproof_harness::yaml::parse_embedded;
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::small::project;

const MAIN: &str = r#"use std::os::unix::process::CommandExt;
fn main() { panic!("{}", std::process::Command::new("python3").args(["-B", "manager.py", "Picky"]).exec()) }"#;

fn repository() -> Desk {
    let desk = project("Picky", json!({}));
    let install = desk.read("install.yaml");
    ["orphanproof.yaml", "install.yaml", "shop.yaml"]
        .iter()
        .for_each(|it| std::fs::remove_file(desk.path(it)).unwrap());
    desk.write("Cargo.toml", "package = {name = 'manager', edition = '2021'}\n[workspace]");
    desk.write("src/main.rs", MAIN);
    desk.write("deploy/install.yaml", install);
    let samples =
        [("basic", json!({"size": "3x"})), ("plain", json!({})), ("with-a-licence", json!({"licensed": true}))];
    for (name, spec) in samples {
        let shop = json!({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "shop"}, "spec": spec});
        desk.write(&format!("samples/{name}.yaml"), shop);
    }
    desk.write(
        "test/testdata/licence.yaml",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "licence"}}),
    );
    desk
}

fn written(desk: &Desk) -> Value {
    parse_embedded(&desk.read("orphanproof.yaml")).unwrap()
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn it_keeps_the_install_that_starts_and_the_sample_that_makes_most() {
    let desk = repository();
    // The likelier install names a Secret that nothing makes.
    let broken = r#"manager", envFrom: [{secretRef: {name: absent}}]}]"#;
    desk.write("config/default/all.yaml", desk.read("deploy/install.yaml").replace("manager\"}]", broken));
    desk.write("config/default/kustomization.yaml", "resources: [all.yaml]");
    let ran = desk.run("init --try").exits(0);
    for said in ["It did not start", "the size 3x is no number", "works, and makes ClusterRole, ConfigMap"] {
        assert!(ran.err.contains(said), "{said}: {}", ran.err);
    }
    let config = written(&desk);
    assert_eq!(config["operator"]["install"], json!([{"manifests": ["deploy/install.yaml"]}]));
    let sample = json!({"owner": "samples/with-a-licence.yaml", "needs": ["test/testdata/licence.yaml"]});
    assert_eq!(config["samples"], json!([sample]));
    assert_eq!(config["standIns"]["kinds"][0]["kind"], "Gauge");
    desk.run("run --jobs 1 --case delete/with-a-licence").exits(0);
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn it_writes_what_it_knows_when_it_is_interrupted() {
    let desk = repository();
    let mut child = desk.command("init --try").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("which gets a stub")));
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    lines.for_each(drop);
    assert!(child.wait().unwrap().success());
    assert_eq!(written(&desk)["standIns"]["kinds"][0]["kind"], "Gauge");
    assert!(desk.read("orphanproof.yaml").contains("TODO: No sample worked"));
}

#[test]
fn plain_init_builds_nothing() {
    let desk = repository();
    desk.run("init").exits(0);
    assert_eq!(written(&desk)["operator"]["controllers"][0]["build"][0], "cargo");
    assert!(!desk.path("target").exists());
}
