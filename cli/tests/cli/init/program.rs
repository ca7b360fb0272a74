use rstest::rstest;
use serde_json::json;

use super::files::*;
use crate::Desk;

#[test]
fn builds_what_the_dockerfile_builds() {
    let desk = Desk::with_install();
    desk.go_main("cmd");
    desk.go_main("cmd/serve");
    let builder = "FROM go\nRUN go build -tags all \\\n -o /out/toy-operator cmd/serve/*.go";
    desk.write("Dockerfile", format!("{builder}\nFROM scratch\nENTRYPOINT [\"/toy-operator\"]"));
    let written = desk.init("");
    let build = ["go", "build", "-o", "bin/serve", "-tags=all", "./cmd/serve"];
    let expected = json!([{"deployment": "toys/toy-operator", "build": build, "entrypoint": ["./bin/serve"]}]);
    assert_eq!(written.at("/operator/controllers"), expected);
    assert!(written.at("/cluster").is_null());
    written.remarks("Other programs: ./cmd");
}

#[rstest]
#[case(json!({}), &["serve", "--quiet"])]
#[case(json!({"args": ["--loud"]}), &["serve"])]
#[case(json!({"command": ["/toys"]}), &[])]
fn keeps_the_arguments_that_the_image_would_add(#[case] mut container: serde_json::Value, #[case] added: &[&str]) {
    let desk = Desk::with_install();
    container["name"] = "manager".into();
    desk.objects("deploy/operator.yaml", &[role(), deployment("toy-operator", json!([container]))]);
    desk.write("Cargo.toml", "[package]\nname = \"toys\"\n");
    desk.write("src/main.rs", "fn main() {}");
    desk.write("Dockerfile", "FROM scratch\nENTRYPOINT [\"/tini\", \"--\", \"/toys\", \"serve\"]\nCMD [\"--quiet\"]");
    let entrypoint = [&["./target/debug/toys"], added].concat();
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(entrypoint));
}

#[test]
fn runs_a_webhook_of_the_same_image_too_and_builds_once() {
    let desk = Desk::with_install();
    let containers = json!([{"name": "webhook", "image": "toy-operator:1", "args": ["webhook"]}]);
    desk.objects("deploy/webhook.yaml", &[deployment("toy-webhook", containers)]);
    desk.go_main("cmd/toy-operator");
    let second = json!({"deployment": "toys/toy-webhook", "entrypoint": ["./bin/toy-operator"]});
    assert_eq!(desk.init("").at("/operator/controllers/1"), second);
}

#[test]
fn with_no_program_it_runs_the_image_and_passes_over_the_sidecar() {
    let desk = Desk::with_install();
    let containers = json!([{"name": "kube-rbac-proxy", "image": "proxy"}, {"name": "toys", "image": "toys"}]);
    desk.objects("deploy/operator.yaml", &[role(), deployment("toy-operator", containers)]);
    desk.go_main("hack/generate");
    let written = desk.init("");
    written.remarks("so the image runs");
    assert_eq!(written.at("/operator/controllers"), json!([{"deployment": "toys/toy-operator", "container": "toys"}]));
    written.remarks("images: [toys]");
}

#[test]
fn prefers_the_controller_to_a_client_with_the_name_of_the_image() {
    let desk = Desk::with_install();
    desk.objects("deploy/operator.yaml", &[role(), deployment("toys", json!([{"name": "toys", "image": "toys"}]))]);
    desk.go_main("cmd/toys");
    desk.write("cmd/controller/main.go", "package main\n\nfunc main() {\n\tctrl.NewManager(config)\n}\n");
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(["./bin/controller"]));
}

#[test]
fn takes_the_only_program_in_its_usual_place() {
    let desk = Desk::with_install();
    desk.go_main("cmd");
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(["./bin/manager"]));
}

#[rstest]
#[case("src/requirements.txt", "./src/requirements.txt")]
#[case("setup.py", ".")]
fn installs_the_requirements_of_a_kopf_operator(#[case] file: &str, #[case] installed: &str) {
    let desk = Desk::with_install();
    desk.write("src/handlers.py", "@kopf.on.create('kites')");
    desk.write(file, "");
    let written = desk.init("");
    assert_eq!(written.at("/operator/controllers/0/build/3"), installed);
    assert_eq!(written.at("/operator/controllers/0/entrypoint/0"), "./.venv-orphanproof/bin/kopf");
}

#[test]
fn takes_no_arguments_from_the_dockerfile_of_another_program() {
    let desk = Desk::with_install();
    desk.go_main("cmd/toy-operator");
    desk.write("Dockerfile.debug", "FROM scratch\nENTRYPOINT [\"/dlv\", \"exec\", \"/manager\"]");
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(["./bin/toy-operator"]));
}

#[test]
fn finds_the_operator_among_the_stages_of_a_dockerfile() {
    let desk = Desk::with_install();
    desk.go_main("cmd/toy-controller");
    desk.go_main("cmd/toy-backup");
    desk.write(
        "Dockerfile",
        "FROM scratch\nENTRYPOINT [\"/toy-controller\"]\nFROM scratch\nENTRYPOINT [\"/toy-backup\"]",
    );
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(["./bin/toy-controller"]));
}

#[test]
fn reads_a_cargo_workspace_and_a_dockerfile_as_their_tools_do() {
    let desk = Desk::with_install();
    desk.write("Cargo.toml", "workspace = { members = ['toys'], package = { edition = '2021' } }");
    desk.write("toys/Cargo.toml", "package.name = 'toys'\npackage.edition.workspace = true\n");
    desk.write("toys/src/bin/toy-operator/main.rs", "fn main() {}");
    let script = "COPY <<END /notes\r\nCMD [\"--not-an-instruction\"]\r\nEND\r\n";
    desk.write("Dockerfile", format!("FROM scratch\r\nENTRYPOINT /toy-operator \\\r\n  serve\r\n{script}"));
    assert_eq!(desk.init("").at("/operator/controllers/0/entrypoint"), json!(["./target/debug/toy-operator", "serve"]));
}
