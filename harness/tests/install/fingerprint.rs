//! What makes two shards tests of the same install.

use std::collections::BTreeMap;

use orphanproof_harness::cluster::Provider;
use orphanproof_harness::install::fingerprint;
use rstest::rstest;

use crate::project::{Project, config_map, deployment, object, tools, with};

const OPERATOR: &str = "install: [{helm: {chart: ./chart, values: values.yaml}}, {kustomize: config}], \
    controllers: [{build: make, entrypoint: ./bin/built}, {entrypoint: ./bin/shipped}, {run: [python3, op.py]}]";

/// All that is random, or that a build or a run leaves behind, differs from one of these to the next.
fn checkout() -> Project {
    let project = Project::new();
    let own = project.path("").display().to_string();
    project.chart("chart", [deployment("a"), config_map("random", "{{ randAlphaNum 9 }} {{ now }}")]);
    project.write("chart/Chart.lock", format!("generated: {own}"));
    project.write("values.yaml", "size: 1");
    project.write("config/kustomization.yaml", "resources: [all.yaml]");
    let secret = with(object("v1", "Secret", "login"), serde_json::json!({"stringData": {"password": own}}));
    project.objects("config/all.yaml", [config_map("settings", "1"), secret]);
    project.write("main.go", "package main");
    project.write("op.py", "import helpers");
    project.write("bin/shipped", "\x7fELF 1");
    project.write("bin/built", format!("\x7fELF {own}"));
    project.write(".gitignore", "/bin\n/generated");
    for stray in ["generated/code.go", "shard.log", "out/orphanproof-runs.json", "out/kept.yaml"] {
        project.write(stray, &own);
    }
    project
}

async fn parts(project: &Project) -> BTreeMap<String, String> {
    fingerprint(&project.config(OPERATOR, ""), &tools(), Provider::Local).await.unwrap()
}

#[rstest]
#[case::nothing("README.md", "Words.", "")]
#[case::a_template("chart/templates/_helpers.txt", "{{ define \"a\" }}{{ end }}", "charts")]
#[case::values("values.yaml", "size: 2", "Helm values, source files")]
#[case::a_transformer(
    "config/kustomization.yaml",
    "{resources: [all.yaml], namePrefix: a-}",
    "kustomizations, source files"
)]
#[case::what_is_built("main.go", "package other", "source files")]
#[case::what_is_imported("helpers.py", "pass", "source files")]
#[case::a_binary("bin/shipped", "\x7fELF 2", "programs")]
#[tokio::test]
async fn two_checkouts_differ_only_in_what_was_changed(#[case] file: &str, #[case] text: &str, #[case] changed: &str) {
    let (one, other) = (checkout(), checkout());
    other.write(file, text);
    let (one, other) = (parts(&one).await, parts(&other).await);
    let differing = one.keys().filter(|part| one[*part] != other[*part]).map(String::as_str);
    assert_eq!(Vec::from_iter(differing).join(", "), changed);
}
