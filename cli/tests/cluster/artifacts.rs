//! What a run stores.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use orphanproof_fixtures::{SECRET_VALUE, Switch};
use rstest::rstest;

use crate::running::Running;
use crate::{Desk, Ran, edit, essence, of_scenarios, operator, with_home};

const SECRET_IN_BASE64: &str = "bWFkZS11cC13aWRnZXQtcGFzc3dvcmQtN2MxZg";
/// A part of the value as it is escaped in a URL, encoded in a Basic header, and reversed.
const SECRET_IN_OTHER_FORMS: [&str; 3] = ["%70%61%73%73", "LXdpZGdldC1wYXNzd29yZC03", "drowssap"];
const SETTING: &str = "in-no-secret";
const USERS_TOKEN: &str = "ghp_Xk29fjq0Lp7dWm3Zs8Rt5Yv1Bn6Hc4Gq0Ae9";

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// All that a run has printed and stored, with where each text is.
fn output(desk: &Desk, ran: Ran) -> Vec<(String, String)> {
    let artifacts = files(desk.0.path()).into_iter().filter(|path| path.starts_with(desk.path("orphanproof-out")));
    let texts = artifacts.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap()));
    texts.chain([("stdout".into(), ran.out), ("stderr".into(), ran.err)]).collect()
}

#[rstest]
#[case::build("      run: [", "      build: FAILS\n      run: [")]
#[case::command("  install:\n", "  install:\n    - command: {install: FAILS}\n")]
#[case::probe("    withoutShared:", "    probe: FAILS\n    withoutShared:")]
fn what_a_users_command_prints_loses_the_credentials_of_their_environment(#[case] old: &str, #[case] new: &str) {
    let desk = operator(&[]);
    desk.write("fails.sh", "echo signing in with $GITHUB_TOKEN; exit 1");
    edit(&desk, "orphanproof.yaml", old, &new.replace("FAILS", "sh fails.sh"));
    let ran = Ran::of(desk.command("run --scenario delete").env("GITHUB_TOKEN", USERS_TOKEN));
    for (name, text) in output(&desk, ran.says("signing in with redacted-")) {
        assert!(!text.contains(&USERS_TOKEN[4..]), "{name} holds the token");
    }
}

#[test]
fn a_run_command_has_a_home_of_its_own_and_only_the_variables_that_are_passed() {
    let desk = operator(&[]);
    // The script names `cargo`, so it gets what cargo keeps in the home.
    let script = "echo saw $(cd; find -L . -type f | sort) $(grep -c users ~/.kube/config) $PLANTED $GITHUB_TOKEN
                  touch ~/state; shift; exec \"$@\"";
    desk.write("start.sh", script);
    edit(&desk, "orphanproof.yaml", "run: [", "passEnv: GITHUB_TOKEN\n      run: [sh, start.sh, home/bin/cargo, ");
    for file in [".kube/config", ".cargo/credentials.toml", ".cargo/registry/crate", "bin/cargo"] {
        desk.write(&format!("home/{file}"), "");
    }
    fs::set_permissions(desk.path("home/bin/cargo"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = desk.command("run --scenario controller-down");
    Ran::of(with_home(&mut command, &desk).envs([("PLANTED", "outside"), ("GITHUB_TOKEN", USERS_TOKEN)])).exits(0);

    let log = desk.read("orphanproof-out/logs/widget-system_widget-controller.log");
    assert_eq!(log.matches("saw ./.cargo/registry/crate ./.kube/config 1 redacted-").count(), 4, "{log}");
    assert!(!desk.path("home/state").exists());
}

#[test]
fn no_artifact_holds_a_secret_or_a_token() {
    let desk = operator(&[Switch::ExposesSecret]);
    let tell = r#"env: {DB_PASSWORD: in-no-secret}
      run: ["/bin/sh", "-c", "echo given $DB_PASSWORD; tee seen-kubeconfig < \"$KUBECONFIG\"; exec \"$0\" \"$@\"", "#;
    edit(&desk, "orphanproof.yaml", "run: [", tell);
    let ran = Running::start(&desk, "run --scenario delete").finish().exits(1);
    let kubeconfig = desk.read("seen-kubeconfig");
    let token = kubeconfig.split(|c: char| c == '"' || c.is_whitespace()).find(|word| word.starts_with("eyJ")).unwrap();

    for (name, text) in output(&desk, ran) {
        for secret in [SECRET_VALUE, SECRET_IN_BASE64, token, SETTING].into_iter().chain(SECRET_IN_OTHER_FORMS) {
            assert!(!text.contains(secret), "{name} holds {secret}");
        }
    }
    for exposed in ["logs/widget-system_widget-controller.log", "journals/delete_widget.jsonl"] {
        assert!(desk.read(&format!("orphanproof-out/{exposed}")).contains("redacted"), "{exposed}");
    }
    assert!(desk.read("orphanproof-out/logs/widget-system_widget-controller.log").contains("given redacted-"));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_stored_run_is_judged_the_same_and_a_cut_journal_is_inconclusive() {
    let desk = operator(&[Switch::LiveEventsOnly]);
    let ran = desk.run("run --scenario delete --scenario controller-down --out out").exits(1);
    let report = desk.json("out/report.json");
    assert_eq!(desk.run("judge out").exits(1).out, ran.out);
    assert_eq!(desk.json("out/report.json"), report);

    let cut = |case: &str| {
        let name = format!("out/journals/{case}.jsonl");
        let journal = desk.read(&name);
        desk.write(&name, &journal[..journal.trim_end().rfind('\n').unwrap() + 1]);
    };
    ["delete_widget", "delete_widget_second", "controller-down_widget"].into_iter().for_each(cut);
    // The second attempt still proves the leak.
    desk.run("judge out").exits(1).says("the journal is cut short");
    cut("controller-down_widget_again-2");
    desk.run("judge out").exits(3);
    assert!(of_scenarios(&desk.json("out/report.json"), "cases").iter().all(|case| case["verdict"] == "inconclusive"));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn two_merged_shards_equal_one_whole_run() {
    let desk = operator(&[Switch::LiveEventsOnly]);
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + "resilience: {maxPoints: 3}\n");
    let run = "run --scenario delete --scenario controller-down --scenario crash";
    desk.run(&format!("{run} --out whole")).exits(1);
    for shard in [1, 2] {
        desk.run(&format!("{run} --shard {shard}/2 --out {shard}"));
        assert!(!of_scenarios(&desk.json(&format!("{shard}/report.json")), "cases").is_empty());
    }
    desk.run("report merge 1 --out merged").exits(2).says("2");
    desk.run("report merge 1 2 --out merged").exits(1);
    let (whole, merged) = (desk.json("whole/report.json"), desk.json("merged/report.json"));
    assert_eq!(essence(&merged), essence(&whole));
    assert_eq!((&merged["coverage"], &merged["profiles"]), (&whole["coverage"], &whole["profiles"]));
}

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn a_baseline_knows_a_leak_under_new_names_and_the_printed_lines_retain_it() {
    let desk = operator(&[Switch::LeaksClusterRbac]);
    desk.run("run --scenario delete --out old").exits(1);
    desk.run("run --scenario delete --baseline old --out new").exits(0).says("WAIVED");

    let report = desk.json("old/report.json");
    let lines = of_scenarios(&report, "findings").into_iter().map(|finding| finding["retain"].as_str().unwrap());
    let entries: String = lines.map(|lines| lines.trim_start_matches("retain:")).collect();
    desk.write("orphanproof.yaml", format!("{}retain:{entries}\n", desk.read("orphanproof.yaml")));
    desk.run("run --scenario delete").exits(0).says("PASS");
}
