//! `validate`, and the same checks at the start of `run`.

use rstest::rstest;

use crate::Desk;

fn configured(keys: &str) -> Desk {
    let desk = Desk::with_project();
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + keys);
    desk
}

#[test]
fn the_summary_is_short_and_the_plan_is_that_of_a_dry_run() {
    let desk = Desk::with_project();
    let summary = desk.run("validate --profile all").exits(0).says("samples: widget (Widget)").says("delete/widget");
    assert!(summary.out.lines().count() < 10 && !summary.err.contains("warning"), "{summary:?}");
    let plan = desk.run("run --dry-run").exits(0).says("install: Namespace widget-system").out;
    assert_eq!(desk.run("validate --plan").exits(0).out, plan + "The configuration is valid.\n");
}

#[test]
fn a_missing_namespace_is_refused_before_a_cluster_starts_and_the_advice_mends_it() {
    let desk = Desk::with_project();
    desk.write("deploy/4.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: ops}}");
    let refusal = desk.run("validate").exits(2).says("deploy/4.yaml:1").says("`- namespace: ops`").err;
    assert_eq!(desk.run("run").exits(2).err, refusal);
    assert!(!desk.path("orphanproof-out").exists());
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "prerequisites:\n  - namespace: ops\n");
    desk.run("validate").exits(0);
}

#[test]
fn a_controller_with_no_workload_is_warned_of() {
    let desk = Desk::with_project();
    std::fs::remove_file(desk.path("deploy/3-controller.yaml")).unwrap();
    desk.run("validate").exits(0).says("widget-system/widget-controller would run as cluster-admin");
}

#[rstest]
#[case("validate", 0, "cluster: kind")]
#[case("run --dry-run --node-image x", 0, "cluster: kind")]
#[case("validate --cluster local", 0, "cluster: local")]
#[case("validate --cluster local --node-image x", 2, "and the cluster is local")]
#[case("run --context x", 2, "and the cluster is kind")]
#[case("run --jobs 2", 2, "--jobs needs the local cluster")]
fn the_configurations_cluster_fills_in_for_the_flag(#[case] line: &str, #[case] status: i32, #[case] text: &str) {
    configured("cluster: kind\n").run(line).exits(status).says(text);
}

#[rstest]
#[case("entrypoint: [./absent,", Some("./absent"))]
#[case("entrypoint: [sh,", None)]
#[case("build: [sh]\n      entrypoint: [./absent,", None)]
#[case("build: [sh]\n      run: [./absent,", None)]
#[case("build: [no-such-make]\n      entrypoint: [./absent,", Some("no-such-make"))]
fn only_a_program_that_no_build_will_make_is_missed(#[case] keys: &str, #[case] missed: Option<&str>) {
    let desk = Desk::with_project();
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml").replace("run: [", keys));
    let warnings = desk.run("validate").exits(0).err;
    let programs = warnings.split("there is no program `").skip(1).filter_map(|rest| rest.split('`').next());
    assert_eq!(Vec::from_iter(programs), Vec::from_iter(missed));
}

#[rstest]
#[case::in_a_folder("deploy/4.yaml", "validate")]
#[case::sample("samples/widget.yaml", "validate")]
#[case::configuration("orphanproof.yaml", "validate")]
#[case::flag("other.yaml", "validate --sample other.yaml --manifests deploy --run sh")]
fn what_is_no_regular_file_is_refused_by_name(
    #[case] file: &str,
    #[case] line: &str,
    #[values("a named pipe", "a socket", "a device")] kind: &str,
) {
    let desk = Desk::with_project();
    desk.put_special(file, kind);
    desk.run(line).exits(2).says(file).says(&format!("it is {kind}, not a regular file"));
}

#[test]
fn a_sample_may_come_from_a_shells_pipe() {
    let desk = Desk::with_project();
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, desk.read("samples/widget.yaml").as_bytes()).unwrap();
    drop(writer);
    let mut validate = desk.command("validate --sample /dev/stdin --manifests deploy --run sh");
    crate::Ran::of(validate.stdin(reader)).exits(0).says("(Widget)");
}
