use rstest::rstest;
use serde_json::{Value, json};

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
#[case(toy("Kite", "illegal", json!({})), "invalid on purpose")]
#[case(toy("Kite", "a", json!({"size": "big"})), "does not allow the value of .spec.size")]
#[case(toy("Kite", "a", json!({"token": "<your token>"})), "placeholder")]
#[case(toy("Kite", "a", json!({"spoolRef": {"name": "absent"}})), "refers to absent in `spoolRef`")]
fn passes_over_a_sample_that_cannot_work(#[case] flawed: Value, #[case] cause: &str) {
    let desk = Desk::with_install();
    desk.objects("config/samples/basic.yaml", &[flawed]);
    desk.objects("other/kite.yaml", &[toy("Kite", "b", json!({}))]);
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "other/kite.yaml"}]));
    written.remarks(cause);
}

#[rstest]
#[case("ctrl.NewControllerManagedBy(mgr).For(&v1.Kite{}).Watches(&v1.Spool{}, h)")]
#[case("ctrl.NewControllerManagedBy(mgr).Watches(\n&v1.Kite{}, h)")]
fn passes_over_a_kind_that_the_operator_does_not_reconcile(#[case] source: &str) {
    let desk = Desk::with_install();
    desk.write("controller.go", source);
    desk.write("informers.go", "import \"sigs.k8s.io/controller-runtime\"\nf.InformerFor(&v1.Spool{}, new)");
    desk.objects("samples/kite.yaml", &[toy("Kite", "a", json!({}))]);
    desk.objects("samples/spool.yaml", &[toy("Spool", "b", json!({}))]);
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "samples/kite.yaml"}]));
    written.remarks("its other kinds: Spool.");
}

#[test]
fn follows_selectors_and_names_to_the_end_and_takes_each_object_once() {
    let desk = Desk::with_install();
    let mut spool = toy("Spool", "long", json!({"secretRef": {"name": "line"}, "namespace": "sky"}));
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
    assert_eq!(written.at("/prerequisites"), json!([{"namespace": "toys"}, {"namespace": "sky"}]));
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

#[test]
fn puts_first_the_kind_that_another_names_in_a_label() {
    let desk = Desk::with_install();
    let mut kite = toy("Kite", "a", json!({}));
    kite["metadata"]["labels"] = json!({"example.com/parent": "long"});
    desk.objects("examples/basic.yaml", &[kite]);
    desk.objects("examples/spools/long.yaml", &[toy("Spool", "long", json!({}))]);
    let spool = "examples/spools/long.yaml";
    let expected = json!([{"owner": spool}, {"owner": "examples/basic.yaml", "needs": [spool]}]);
    assert_eq!(desk.init("").at("/samples"), expected);
}

#[test]
fn passes_over_a_kind_that_the_operator_may_only_read() {
    let desk = Desk::with_install();
    let mut role = role();
    role["rules"][0]["resources"] = json!(["kites/status"]);
    desk.objects("deploy/operator.yaml", &[role, operator()]);
    desk.objects("samples/kite.yaml", &[toy("Kite", "a", json!({}))]);
    desk.objects("samples/spool.yaml", &[toy("Spool", "b", json!({}))]);
    assert_eq!(desk.init("").at("/samples"), json!([{"owner": "samples/kite.yaml"}]));
}

#[test]
fn passes_over_a_patch_and_a_second_kind_whose_parent_is_absent() {
    let desk = Desk::with_install();
    desk.objects("examples/basic.yaml", &[toy("Spool", "a", json!({}))]);
    desk.write("examples/kustomization.yaml", "patches: [{path: basic.yaml}]");
    desk.objects("examples/spool.yaml", &[toy("Spool", "a", json!({"size": 1}))]);
    desk.objects("examples/kite.yaml", &[toy("Kite", "b", json!({"spool": {"name": "absent"}}))]);
    let written = desk.init("");
    assert_eq!(written.at("/samples"), json!([{"owner": "examples/spool.yaml"}]));
    written.remarks("it is a patch of a kustomization");
}
