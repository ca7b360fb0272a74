//! `--previous` and `previous[].git`, as far as `validate` shows them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use orphanproof_harness::git::Commit;
use rstest::rstest;
use serde_json::{Value, json};

use crate::{Desk, Ran};

fn shop(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": name}})
}

/// An operator with no configuration yet, and a commit for each item of `releases`.
fn repository(releases: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.write("install.yaml", include_str!("../cluster/small/install.yaml"));
    desk.write("shop.yaml", shop("shop"));
    releases.iter().for_each(|tags| desk.release(tags));
    desk
}

fn configure(desk: &Desk, patch: Value) {
    let mut config = json!({
        "operator": {
            "name": "small",
            "install": [{"manifests": "install.yaml"}],
            "controllers": [{"deployment": "small/manager", "entrypoint": "sh manager.sh"}],
        },
        "samples": [{"owner": "shop.yaml"}],
    });
    json_patch::merge(&mut config, &patch);
    desk.write("orphanproof.yaml", config);
}

fn configured(releases: &[&str]) -> Desk {
    let desk = repository(releases);
    configure(&desk, json!({}));
    desk
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|it| if it.is_dir() { contents(&it) } else { [(it.clone(), fs::read(it).unwrap())].into() })
        .collect()
}

#[test]
fn the_repository_is_only_read_even_from_a_hook_and_the_checkout_goes() {
    let (desk, temporary) = (configured(&["v1.0.0", ""]), Desk::new());
    desk.write("NEWS", "not committed");
    desk.write("shop.yaml", desk.read("shop.yaml"));
    let before = contents(desk.0.path());
    let mut command = desk.command("validate --previous v1.0.0");
    command.env("GIT_DIR", desk.path(".git")).env("GIT_INDEX_FILE", desk.path(".git/index"));
    Ran::of(command.env("TMPDIR", temporary.0.path())).exits(0).says("previous releases: v1.0.0");
    assert_eq!(contents(desk.0.path()), before);
    assert_eq!(contents(temporary.0.path()), [].into());
}

#[rstest]
#[case::by_number(&["v1.10.0", "v1.9.0", ""], "v1.10.0")]
#[case::with_no_prefix(&["v0.9.0", "1.0.0", ""], "1.0.0")]
#[case::only_releases(&["v1.0.0", "v2.0.0-rc.1 chart-3.0.0 chart/v3.0.0 v4 5.0.0.0", ""], "v1.0.0")]
#[case::not_the_commit_under_test(&["v1.0.0", "v1.1.0"], "v1.0.0")]
#[case::not_a_newer_line(&["v1.0.0", "v2.0.0", "v1.0.1"], "v1.0.0")]
fn latest_is_the_newest_earlier_release(#[case] releases: &[&str], #[case] tag: &str) {
    configured(releases).run("validate --previous latest").exits(0).says(&format!("previous releases: {tag}\n"));
}

#[rstest]
#[case(&[], "v1.0.0", "needs a git repository")]
#[case(&["v1.0.0", ""], "v0.9.0", "has no revision `v0.9.0`; `git tag` lists")]
#[case(&["v1.0.0", ""], "--all", "has no revision `--all`")]
#[case(&["v1.0.0-rc.1", "v1.0.0"], "latest", "has no earlier release tag")]
#[case(&["v1.0.0"], "v1.0.0", "identical to the release under test")]
fn a_revision_that_will_not_do_is_refused(#[case] releases: &[&str], #[case] revision: &str, #[case] says: &str) {
    configured(releases).run(&format!("run --previous={revision}")).exits(2).says(says);
}

#[rstest]
fn uncommitted_changes_can_be_compared_with_their_commit(#[values(false, true)] is_staged: bool) {
    let desk = configured(&["v1.0.0"]);
    desk.write("NEWS", "not committed");
    if is_staged {
        desk.git("add NEWS");
    }
    desk.run("validate --previous HEAD").exits(0);
}

#[test]
fn only_a_change_to_a_tracked_file_makes_the_tree_dirty() {
    assert_eq!(Commit::of(repository(&[]).0.path()), None);
    let desk = configured(&["v1.0.0"]);
    let commit = |dirty| Some(Commit { id: desk.git("rev-parse HEAD"), dirty });
    assert_eq!(Commit::of(desk.0.path()), commit(false));
    desk.write("NEWS", "not committed");
    assert_eq!(Commit::of(desk.0.path()), commit(true));
}

#[test]
fn a_shallow_clone_needs_the_tag() {
    let (origin, desk) = (repository(&["v1.0.0", ""]), Desk::new());
    desk.git(&format!("clone --quiet --depth 1 file://{} .", origin.0.path().display()));
    configure(&desk, json!({}));
    for revision in ["v1.0.0", "latest"] {
        desk.run(&format!("validate --previous {revision}")).exits(2).says("shallow clone");
    }
    desk.git("fetch --quiet --depth 1 origin tag v1.0.0");
    desk.run("validate --previous latest").exits(0).says("previous releases: v1.0.0");
}

#[test]
fn the_configuration_may_be_in_a_folder_that_the_revision_lacks() {
    let desk = repository(&["v1.0.0", ""]);
    configure(
        &desk,
        json!({"operator": {"install": [{"manifests": "../../install.yaml"}]}, "previous": [{"git": "latest"}]}),
    );
    desk.write("test/cleanup/orphanproof.yaml", desk.read("orphanproof.yaml"));
    desk.write("test/cleanup/shop.yaml", shop("shop"));
    desk.run("validate -f test/cleanup/orphanproof.yaml --plan --scenario upgrade")
        .exits(0)
        .says("upgrade/shop/v1-0-0-live");
}

#[test]
fn a_sample_that_the_revision_lacks_is_left_out_and_a_need_is_todays() {
    let desk = repository(&["v1.0.0", ""]);
    desk.write("young.yaml", shop("young"));
    desk.write("need.yaml", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "need"}}));
    configure(&desk, json!({"samples": [{"owner": "shop.yaml", "needs": "need.yaml"}, {"owner": "young.yaml"}]}));
    let ran = desk.run("validate --previous v1.0.0 --plan --scenario upgrade").exits(0).says("upgrade/shop/");
    assert!(!ran.out.contains("upgrade/young/") && !ran.err.contains("`shop`"), "{ran:?}");
    ran.says("v1.0.0 does not have the sample `young`");
}

#[test]
fn an_install_that_has_moved_is_named_under_previous() {
    let desk = repository(&["v1.0.0"]);
    desk.git("mv install.yaml moved.yaml");
    let operator = json!({"install": [{"manifests": "moved.yaml"}]});
    configure(&desk, json!({"operator": operator}));
    desk.run("validate --previous v1.0.0").exits(2).says("the revision v1.0.0 has no moved.yaml");
    let previous = json!([{"git": "v1.0.0", "install": [{"manifests": "install.yaml"}]}]);
    configure(&desk, json!({"operator": operator, "previous": previous}));
    desk.run("validate").exits(0);
}

#[rstest]
#[case(json!({"entrypoint": "./bin/manager"}), 2)]
#[case(json!({"entrypoint": "./bin/manager", "build": "true"}), 0)]
fn a_program_that_git_does_not_have_needs_a_build(#[case] controller: Value, #[case] exit: i32) {
    let desk = repository(&["v1.0.0", ""]);
    desk.write("bin/manager", "");
    configure(&desk, json!({"operator": {"controllers": [controller]}}));
    let ran = desk.run("validate --previous v1.0.0").exits(exit);
    assert_eq!(ran.err.contains("no program `./bin/manager` at v1.0.0"), exit == 2, "{ran:?}");
}

#[rstest]
#[case(json!({"entrypoint": "manager --serve", "build": "go install ."}))]
#[case(json!({"entrypoint": "/bin/sh"}))]
fn a_program_outside_the_checkout_cannot_be_that_of_two_releases(#[case] controller: Value) {
    let desk = repository(&["v1.0.0", ""]);
    configure(&desk, json!({"operator": {"controllers": [controller]}}));
    desk.run("validate --previous v1.0.0").exits(2).says("both releases would run the same");
}

#[rstest]
#[case::the_same("sh manager.sh", 2)]
#[case::another_program("sh old.sh", 0)]
fn a_previous_release_that_is_written_out_must_differ(#[case] entrypoint: &str, #[case] exit: i32) {
    let desk = repository(&[]);
    let controllers = json!([{"deployment": "small/manager", "entrypoint": entrypoint}]);
    let previous = json!({"version": "1", "install": [{"manifests": "install.yaml"}], "controllers": controllers});
    configure(&desk, json!({"previous": [previous]}));
    let ran = desk.run("validate").exits(exit);
    assert_eq!(ran.err.contains("is identical to the release under test"), exit == 2, "{ran:?}");
}

#[rstest]
#[case::the_image_under_test("manager:dev", 2)]
#[case::its_own("manager:1.0.0", 0)]
fn a_revision_does_not_run_todays_image(#[case] old: &str, #[case] exit: i32, #[values(true, false)] is_built: bool) {
    let desk = repository(&[]);
    let install = desk.read("install.yaml");
    let image = install.split("image: ").nth(1).unwrap().split([',', '}', '\n']).next().unwrap();
    desk.write("install.yaml", install.replace(image, &format!("{old:?}")));
    desk.release("v1.0.0");
    desk.write("install.yaml", install.replace(image, "\"manager:dev\""));
    desk.release("");
    configure(&desk, json!({"operator": {"controllers": null, "images": is_built.then_some(["manager:dev"])}}));
    let ran = desk.run("validate --previous v1.0.0").exits(exit);
    assert_eq!(ran.err.contains("would run manager:dev"), exit == 2, "{ran:?}");
}

#[test]
fn a_revision_is_told_apart_from_a_version_that_was_not_raised() {
    let desk = repository(&["v1.0.0", ""]);
    configure(&desk, json!({"operator": {"version": "1.0.0"}}));
    let label = format!("previous releases: v1.0.0+{:.7}", desk.git("rev-parse v1.0.0"));
    desk.run("validate --previous latest").exits(0).says(&label);
}
