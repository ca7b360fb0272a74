mod files;
mod install;
mod offline;
mod program;
mod samples;

use std::fs;

use insta::assert_snapshot;
use orphanproof_fixtures::Project;
use rstest::rstest;

use crate::{Desk, in_repository};

/// The reference operator's files in the folder `my operator`, with no configuration.
fn repository(helm: bool) -> Desk {
    let desk = Desk::new();
    let project = Project { helm, ..Project::default() };
    fs::remove_file(project.write(desk.path("my operator")).unwrap()).unwrap();
    desk
}

#[test]
fn reads_a_kubebuilder_layout() {
    let mut init = Desk::new().command("init --print");
    init.current_dir(in_repository("fixtures/go-operator"));
    assert_snapshot!(crate::Ran::of(&mut init).exits(0).out);
}

#[test]
fn reads_a_helm_chart() {
    let desk = repository(true);
    desk.run("init 'my operator'").exits(0).says("marked GUESS");
    assert_snapshot!(desk.read("my operator/orphanproof.yaml"));
}

#[test]
fn reads_plain_manifests_and_never_overwrites() {
    let desk = repository(false);
    desk.write("my operator/handlers.py", "@kopf.on.create('widgets')");
    desk.write("my operator/mkdocs.yml", "site_name: [");
    desk.run("init 'my operator'").exits(0).says("-f 'my operator/orphanproof.yaml'");
    assert_snapshot!(desk.read("my operator/orphanproof.yaml"));

    desk.write("my operator/orphanproof.yaml", "mine");
    desk.run("init 'my operator'").exits(2).says("never overwrites");
    assert_eq!(desk.read("my operator/orphanproof.yaml"), "mine");
}

#[test]
fn an_install_file_may_hold_a_custom_resource_too() {
    let desk = repository(false);
    let crds = "my operator/deploy/1-crds.yaml";
    desk.write(crds, format!("{}---\n{}", desk.read(crds), desk.read("my operator/samples/widget.yaml")));
    desk.run("init --print 'my operator'").exits(0).says("manifests: [deploy]");
}

#[test]
fn asks_for_a_sample_if_there_is_none() {
    let desk = repository(false);
    fs::remove_dir_all(desk.path("my operator/samples")).unwrap();
    desk.run("init 'my operator'")
        .exits(0)
        .says("TODO: The repository has no sample. Put one object of its kinds (Widget,");
    assert!(desk.read("my operator/orphanproof.yaml").contains("\nsamples: []\n"));
}

#[rstest]
#[case("--helm deploy", "--helm: deploy is not a folder with a Chart.yaml")]
#[case("--kustomize deploy", "--kustomize: deploy is not a folder with a kustomization.yaml")]
#[case("--values deploy/crds.yaml", "--values is for a Helm chart")]
#[case("--sample absent.yaml", "--sample: absent.yaml is not a file")]
#[case("--sample notes.yaml", "has no `apiVersion`")]
#[case("--helm a --kustomize b", "cannot be used with")]
fn refuses_a_wrong_hint(#[case] flags: &str, #[case] cause: &str) {
    let desk = Desk::with_install();
    desk.write("notes.yaml", "color: red");
    desk.run(&format!("init {flags}")).exits(2).says(cause);
    assert!(!desk.path("orphanproof.yaml").exists());
}

#[rstest]
fn what_is_no_regular_file_is_passed_over_or_named(#[values("a named pipe", "a device")] kind: &str) {
    let desk = repository(false);
    let plain = desk.run("init --print 'my operator'").exits(0).out;
    for name in ["samples/a.yaml", "b/Chart.yaml", "c/kustomization.yaml", "Dockerfile", "Makefile", "go.mod"] {
        desk.put_special(&format!("my operator/{name}"), kind);
    }
    assert_eq!(desk.run("init --print 'my operator'").exits(0).out, plain);
    desk.run("init 'my operator' --sample samples/a.yaml").exits(2).says("samples/a.yaml is not a file");
    desk.put_special("my operator/deploy/4.yaml", kind);
    desk.run("init --print 'my operator'").exits(0).says("deploy");
}
