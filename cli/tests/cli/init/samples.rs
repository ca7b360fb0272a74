use std::fs;

use rstest::rstest;
use serde_json::json;

use super::files::*;
use crate::Desk;

#[test]
fn prefers_the_sample_of_the_quick_start() {
    let desk = Desk::with_install();
    desk.objects("config/samples/kite.yaml", &[toy("Kite", "a", json!({}))]);
    desk.objects("docs/first/red.yaml", &[toy("Kite", "b", json!({}))]);
    desk.write("docs/quick-start.md", "kubectl apply -f https://example.com/toys/main/docs/first/red.yaml");
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "docs/first/red.yaml"}]));
    written.remarks("- owner: config/samples/kite.yaml");
}

#[rstest]
#[case("config/samples/invalid.yaml", "toys.example.com/v1", "- owner: config/samples/invalid.yaml")]
#[case("config/samples/basic.yaml", "toys.example.com/v0", "the install has no kind Kite in toys.example.com/v0")]
fn passes_over_a_sample_that_is_unlikely_to_work(#[case] file: &str, #[case] api_version: &str, #[case] cause: &str) {
    let desk = Desk::with_install();
    let mut flawed = toy("Kite", "a", json!({}));
    flawed["apiVersion"] = api_version.into();
    desk.objects(file, &[flawed]);
    desk.objects("other/kite.yaml", &[toy("Kite", "b", json!({}))]);
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "other/kite.yaml"}]));
    written.remarks(cause);
}

#[test]
fn a_placeholder_does_not_rule_out_the_only_sample_which_is_marked_as_a_guess() {
    let desk = Desk::with_install();
    desk.objects("e2e/testdata/kite.yaml", &[toy("Kite", "a", json!({"color": "${sky.color}"}))]);
    desk.run("init").exits(0).says("`orphanproof init --try`");
    fs::remove_file(desk.path("orphanproof.yaml")).unwrap();
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "e2e/testdata/kite.yaml"}]));
    written.remarks("GUESS: This sample has not been tried.");
}

#[test]
fn prefers_a_sample_that_the_kustomization_of_the_samples_lists() {
    let desk = Desk::with_install();
    desk.objects("config/samples/basic.yaml", &[toy("Kite", "a", json!({}))]);
    desk.objects("config/samples/toys_v1_kite.yaml", &[toy("Kite", "b", json!({}))]);
    desk.write("config/samples/kustomization.yaml", "resources: [toys_v1_kite.yaml]");
    assert_eq!(desk.init("").at("/samples"), json!([{"owner": "config/samples/toys_v1_kite.yaml"}]));
}

#[test]
fn follows_selectors_and_names_to_the_end_and_takes_each_object_once() {
    let desk = Desk::with_install();
    let mut spool = toy("Spool", "long", json!({"secretRef": {"name": "line"}}));
    spool["metadata"]["labels"] = json!({"length": "long"});
    desk.objects(
        "samples/kite.yaml",
        &[toy("Kite", "a", json!({"instanceSelector": {"matchLabels": {"length": "long"}}}))],
    );
    desk.objects("samples/spool.yaml", &[spool.clone()]);
    desk.objects("samples/spool-again.yaml", &[spool]);
    desk.objects("samples/secrets/line.yaml", &[core("Secret", "line")]);
    desk.objects("samples/account.yaml", &[core("ServiceAccount", "line")]);
    let written = desk.init("--sample samples/kite.yaml");
    let needs = ["samples/secrets/line.yaml", "samples/spool.yaml"];
    assert_eq!(written.at("/samples"), json!([{"owner": "samples/kite.yaml", "needs": needs}]));
    assert_eq!(written.at("/prerequisites"), json!([{"namespace": "toys"}] ));
    desk.run("validate --cluster kind").exits(0);
}

#[test]
fn picks_the_owner_from_a_file_of_several_objects() {
    let (desk, elsewhere) = (Desk::with_install(), Desk::new());
    let kite = toy("Kite", "a", json!({"spoolRef": {"name": "b"}, "secretName": "c"}));
    elsewhere.objects("all.yaml", &[toy("Spool", "b", json!({})), kite]);
    elsewhere.objects("secret.yaml", &[core("Secret", "c")]);
    let [all, secret] = ["all.yaml", "secret.yaml"].map(|name| elsewhere.path(name).canonicalize().unwrap());
    let written = desk.init(&format!("--sample '{}'", all.display()));
    assert_eq!(
        written.at("/samples"),
        json!([{"owner": {"file": all, "kind": "Kite", "name": "a"}, "needs": [secret]}])
    );
    desk.run("validate --cluster kind").exits(0);
}

#[test]
fn puts_the_sample_where_the_operator_sees_it_or_says_that_it_would_not() {
    let desk = Desk::with_install();
    let env = json!([{"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
    desk.objects(
        "deploy/operator.yaml",
        &[role(), deployment("toy-operator", json!([{"name": "manager", "env": env}]))],
    );
    desk.objects("samples/kite.yaml", &[toy("Kite", "a", json!({}))]);
    assert_eq!(desk.init("").at("/samples"), json!([{"owner": "samples/kite.yaml", "namespace": "toys"}]));
    let mut elsewhere = toy("Kite", "a", json!({}));
    elsewhere["metadata"]["namespace"] = "other".into();
    desk.objects("samples/kite.yaml", &[elsewhere]);
    desk.run("init --print").exits(0).says("TODO: The operator watches only toys.");
}

#[rstest]
#[case("a\nretain: [x] #.yaml")]
#[case("\"a\", {b}\u{2028}\u{85}\u{1b}\\.yaml")]
fn a_name_from_the_repository_stays_text(#[case] name: &str) {
    let desk = Desk::with_install();
    let file = format!("samples/{name}");
    desk.objects(&file, &[toy("Kite", "a", json!({}))]);
    desk.objects(&format!("other/{name}"), &[toy("Kite", "a", json!({"spoolRef": {"name": name}}))]);
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": file}]));
    assert!(written.at("/retain").is_null());
    desk.run("validate --cluster kind").exits(0);
}
