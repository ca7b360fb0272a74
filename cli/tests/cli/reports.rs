//! The commands that read stored reports.

use rstest::{fixture, rstest};
use serde_json::{Value, json};

use crate::{Desk, Ran};

/// The report of a shard of two, whose one case leaks if `leaks`.
fn shard(index: u32, leaks: bool) -> Value {
    let (id, verdict) = (format!("delete/w{index}"), if leaks { "fail" } else { "pass" });
    let finding = json!({
        "rule": "orphaned", "severity": "error", "message": "it stayed\n::stop-commands::x",
        "object": {"apiVersion": "v1", "kind": "Namespace", "name": format!("left-{index}")},
        "related": [], "remedy": "", "timeline": [], "fingerprint": format!("f{index}"),
        "case": id, "run": 0, "reproduce": "",
    });
    json!({
        "formatVersion": 1, "verdict": verdict, "concerns": [], "profiles": [], "waivers": [],
        "coverage": {"kindsInstalled": [], "kindsExercised": [], "versionPairs": [], "faultPoints": []},
        "scenarios": [{
            "id": "delete", "profile": "core", "description": "", "verdict": verdict,
            "findings": Vec::from_iter(leaks.then_some(finding)),
            "cases": [{
                "id": id, "run": 0, "verdict": verdict, "judged": verdict, "notes": [],
                "footprint": [], "durationMs": 1, "journal": "journals/case.jsonl",
            }],
        }],
        "runs": [{
            "suiteVersion": "0.1.0", "operator": "op", "cluster": "local", "images": {},
            "configHash": "c0ffee", "started": "2030-01-01T00:00:00Z", "durationMs": 1,
            "command": "orphanproof run", "reproduce": "", "scenarios": ["delete"],
            "planned": ["delete/w1", "delete/w2"], "filtered": false,
            "shard": {"index": index, "count": 2}, "pointsOverCap": {}, "kindsInstalled": [],
            "kindsExercised": [], "simulated": [], "notes": [], "waivers": [],
        }],
    })
}

#[fixture]
fn desk() -> Desk {
    let desk = Desk::new();
    for (name, index, leaks) in [("leaky1", 1, true), ("clean2", 2, false), ("leaky2", 2, true)] {
        desk.write(&format!("{name}/report.json"), shard(index, leaks));
        desk.write(&format!("{name}/journals/case.jsonl"), name);
    }
    desk
}

#[rstest]
fn merging_writes_every_format_and_brings_the_journals(desk: Desk) {
    desk.run("report merge clean2/report.json leaky1 --out all").exits(1).says("Namespace left-1");
    for file in ["junit.xml", "report.md", "report.html", "badge.svg"] {
        assert!(desk.read(&format!("all/{file}")).contains("fail"), "{file}");
    }
    let report = desk.json("all/report.json");
    let journal = report["scenarios"][0]["cases"][1]["journal"].as_str().unwrap();
    assert_eq!(desk.read(&format!("all/{journal}")), "clean2");
    let shown = desk.run("report show all --format markdown").exits(1).out;
    assert_eq!(shown, desk.read("all/report.md"));
}

#[rstest]
fn a_refused_merge_leaves_no_report_and_harms_no_shard(desk: Desk) {
    desk.run("report merge leaky1 clean2 --out all").exits(1);
    desk.run("report merge clean2 --out all").exits(2).says("shard 1/2 is missing");
    assert!(!desk.path("all/report.json").exists());
    desk.run("report merge leaky1 clean2 --out clean2").exits(2).says("holds one of the shards");
    assert_eq!(desk.json("clean2/report.json"), shard(2, false));
}

#[rstest]
fn a_report_cannot_make_merge_copy_a_file_from_elsewhere(desk: Desk) {
    let mut report = shard(2, false);
    report["scenarios"][0]["cases"][0]["journal"] = "../private.txt".into();
    desk.write("clean2/report.json", report);
    desk.write("private.txt", "private");
    desk.run("report merge leaky1 clean2 --out all").exits(1);
    assert_eq!(desk.json("all/report.json")["scenarios"][0]["cases"][1]["journal"], Value::Null);
    assert!(!desk.path("all/journals/private.txt").exists());
}

#[rstest]
#[case("clean2", "a", "1 new, 0 known")]
#[case("leaky2", "a", "0 new, 1 known")]
#[case("leaky2", "b", "differ in their commit")]
fn shards_of_one_commit_keep_their_comparison(desk: Desk, #[case] old: &str, #[case] id: &str, #[case] says: &str) {
    let migrated = |name: &str| -> Value {
        serde_json::from_str(&desk.run(&format!("report show {name} --format json")).out).unwrap()
    };
    for (name, before, id) in [("leaky1", "leaky1", "a"), ("leaky2", old, id)] {
        let mut report = migrated(name);
        report["previous"] = migrated(before);
        report["previous"]["runs"][0]["operatorVersion"] = "1.0".into();
        report["runs"][0]["commit"] = json!({"id": id, "dirty": false});
        desk.write(&format!("{name}/report.json"), report);
    }
    desk.run("report merge leaky1 leaky2 --out all").says(says);
}

#[rstest]
fn a_baseline_fails_only_what_is_new(desk: Desk) {
    desk.run("report merge leaky1 clean2 --out old").exits(1);
    desk.run("report merge leaky1 clean2 --out old --baseline old").exits(0).says("WAIVED");
    desk.run("report merge leaky1 leaky2 --out new --baseline old").exits(1);
    desk.run("report diff old new").exits(1).says("New: 1\n  error[orphaned] Namespace left-2");
    desk.run("report diff new old").exits(0).says("Fixed: 1").says("Unchanged: 1");
}

#[rstest]
#[case(r#"{"formatVersion": 3, "verdict": {}}"#.into(), "formatVersion 3")]
#[case(r#"{"formatVersion": 2}"#.into(), "damaged")]
#[case(r#"{"formatVersion": 1, "baseline": 7, "scenarios": [7, {"findings": [7]}]}"#.into(), "damaged")]
#[case(r#"{"formatVersion": 1, "scenarios": [{"findings": [{"diagnosis": 7}]}]}"#.into(), "damaged")]
#[case(r#"{"verdict": "pass"}"#.into(), "no valid formatVersion")]
#[case(r#"{"formatVersion": 1, "verd"#.into(), "not JSON")]
#[case(r#"{"formatVersion": 1}"#.into(), "damaged")]
#[case(shard(1, true).to_string().replace(r#""run":0"#, r#""run":7"#), "damaged")]
fn an_unreadable_report_is_refused(desk: Desk, #[case] text: String, #[case] cause: &str) {
    desk.write("bad.json", text);
    for line in ["report show", "report diff leaky1", "report merge clean2", "judge leaky1 --baseline"] {
        desk.run(&format!("{line} bad.json")).exits(2).says("bad.json").says(cause);
    }
}

#[rstest]
fn a_closed_output_loses_neither_reports_nor_status(desk: Desk) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut merge = desk.command("report merge leaky1 clean2 --out all");
    merge.stderr(writer.try_clone().unwrap()).stdout(writer);
    assert_eq!(merge.status().unwrap().code(), Some(1));
    assert_eq!(desk.json("all/report.json")["verdict"], "fail");
}

#[rstest]
fn github_gets_annotations_and_a_summary_and_no_command_from_the_cluster(desk: Desk) {
    desk.write("summary.md", "earlier step\n");
    let mut merge = desk.command("report merge leaky1 clean2");
    merge.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary.md");
    let out = Ran::of(&mut merge).exits(1).out;
    let commands: Vec<_> = out.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands.len(), 1, "{out}");
    assert!(
        commands[0].starts_with("::error title=error[orphaned] Namespace left-1::it stayed\\n::stop-commands::x%0A")
    );
    assert!(desk.read("summary.md").starts_with("earlier step\n## Cleanup conformance of op"));
}

#[rstest]
#[case(&[], false)]
#[case(&["CLICOLOR_FORCE"], true)]
#[case(&["CLICOLOR_FORCE", "NO_COLOR"], false)]
fn colour_follows_the_environment(desk: Desk, #[case] set: &[&str], #[case] coloured: bool) {
    let mut show = desk.command("report show leaky1");
    show.envs(set.iter().map(|name| (name, "1")));
    assert_eq!(Ran::of(&mut show).exits(1).out.contains('\x1b'), coloured);
}

/// The files come from real runs of earlier programs, and must never be edited.
fn stored(folder: &str) -> Desk {
    let (desk, stored) = (Desk::new(), crate::in_repository("cli/tests/stored").join(folder));
    let journals = std::fs::read_dir(stored.join("journals")).unwrap();
    let journals = journals.map(|entry| format!("journals/{}", entry.unwrap().file_name().display()));
    for name in journals.chain(["run.json", "orphanproof-runs.json", "report.json"].map(String::from)) {
        desk.write(&format!("out/{name}"), std::fs::read_to_string(stored.join(&name)).unwrap());
    }
    desk
}

fn stored_run() -> Desk {
    stored("format-1")
}

#[rstest]
#[case("format-1", 2)]
#[case("format-1-with-causes", 5)]
fn an_earlier_report_and_todays_have_the_same_bugs(#[case] folder: &str, #[case] findings: usize) {
    let desk = stored(folder);
    desk.write("old.json", desk.read("out/report.json"));
    desk.write("migrated.json", desk.run("report show old.json --format json").exits(1).out);
    assert_eq!(desk.json("migrated.json")["formatVersion"], 2);
    for old in ["old.json", "migrated.json"] {
        desk.run(&format!("judge out --baseline {old}")).exits(0).says("WAIVED");
        for pair in [format!("{old} out"), format!("out {old}"), format!("{old} old.json")] {
            let unchanged = format!("New: 0\nFixed: 0\nUnchanged: {findings}");
            desk.run(&format!("report diff {pair}")).exits(0).says(&unchanged);
        }
    }
}

/// The run was shard 1/1, and had a baseline with its four leaks and without its hang.
#[rstest]
fn an_earlier_run_keeps_its_causes_and_its_baseline(
    #[values("report show out", "judge out", "report merge out --out merged")] command: &str,
) {
    let ran = stored("format-1-with-causes").run(command);
    ran.exits(1)
        .says("stuck/example.com-cleanup:without-secret-credentials")
        .says("waived[orphaned] The cleanup of a Widget leaves its ClusterRole behind")
        .says("FAIL: 1 error, 1 waived cause in 2 cases");
}

#[test]
fn what_is_new_behind_a_hang_is_named() {
    let desk = stored("format-1-with-causes");
    desk.run("judge out").exits(1);
    let mut new = desk.json("out/report.json");
    let behind = new["scenarios"][1]["findings"][0]["behind"].as_array_mut().unwrap();
    // The owner's Deployment and ServiceAccount are left too, but have owner references.
    assert_eq!(Vec::from_iter(behind.iter().map(|it| &it["object"]["kind"])), ["ClusterRole"; 4]);
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "name": "extra"});
    behind.push(json!({"object": object, "signature": "Namespace extra", "count": 1}));
    new["causes"] = json!([]);
    desk.write("new/report.json", new);
    desk.run("report merge new --baseline out --out gated").exits(1).says("Namespace extra is left while Widget");
    desk.run("report diff out gated").exits(1).says("New: 1\n  error[orphaned] Namespace extra");
    desk.run("report merge new --baseline gated --out again").exits(0).says("WAIVED");
}

#[test]
fn a_run_of_format_1_still_opens_and_is_judged_the_same() {
    let desk = stored_run();
    desk.write("old.json", desk.read("out/report.json"));
    desk.run("report show old.json").exits(1).says("error[orphaned] ClusterRoleBinding widget-a7708c8826");
    desk.run("judge out").exits(1).says("leaves its ClusterRole and ClusterRoleBinding behind").says("1 error in");
    assert_eq!(desk.json("out/report.json")["scenarios"][0]["findings"].as_array().unwrap().len(), 2);
    desk.run("judge out --baseline old.json").exits(0).says("WAIVED");
}

#[rstest]
#[case::by_its_id("run.json", r#""formatVersion": 1,"#, r#""formatVersion": 1, "id": "0123","#)]
#[case::by_its_time("run.json", r#""started": "20"#, r#""started": "21"#)]
#[case::by_the_journals_id("journals/delete_widget.jsonl", r#""case":"#, r#""run":"0123","case":"#)]
fn the_journal_of_another_run_is_refused(#[case] file: &str, #[case] from: &str, #[case] to: &str) {
    let desk = stored_run();
    let path = format!("out/{file}");
    desk.write(&path, desk.read(&path).replacen(from, to, 1));
    desk.run("judge out").exits(2).says("journals/delete_widget.jsonl is the journal of another run");
}

#[test]
fn a_report_whose_verdict_was_edited_is_refused() {
    let desk = stored_run();
    desk.write("edited.json", desk.read("out/report.json").replace(r#""verdict": "fail""#, r#""verdict": "pass""#));
    desk.run("report show edited.json").exits(2).says("it contradicts itself: delete/widget is pass");
}

#[rstest]
fn warnings_fail_on_request_and_footprints_show_on_request(desk: Desk) {
    let mut report = shard(1, true).to_string().replace(r#""severity":"error""#, r#""severity":"warning""#);
    report = report.replace(r#""fail""#, r#""pass""#);
    desk.write("warned1/report.json", report);
    desk.run("report merge warned1 clean2 --out lenient").exits(0);
    desk.run("report merge warned1 clean2 --out strict --fail-on warning").exits(1).says("FAIL: 1 warning");
    desk.run("report show strict").exits(1);

    let desk = stored_run();
    assert!(!desk.run("report show out").exits(1).out.contains("Footprint"));
    desk.run("report show out --verbose").exits(1).says("Footprint of widget");
}
