//! A previous release from git is built, upgraded from, and judged by itself.

use serde_json::json;

use crate::small::{self, REPORT};

#[test]
#[ignore = "live run; ci/nightly runs it"]
fn one_command_says_which_causes_are_new() {
    let controller = json!({"deployment": "small/manager", "build": "cp source.py built.py", "entrypoint": "python3 -B built.py Leaks"});
    let desk = small::project("", json!({"operator": {"version": "1.1.0", "controllers": [controller]}}));
    desk.write(".gitignore", "built.py\norphanproof-out");
    for (tag, kinds) in [("v1.0.0", r#"["ConfigMap", "Secret"]"#), ("v1.1.0", r#"["ConfigMap", "Service"]"#)] {
        desk.write("source.py", desk.read("manager.py").replace("LEAKED = []", &format!("LEAKED = {kinds}")));
        desk.release(tag);
    }

    desk.run("run --previous latest --scenario delete,upgrade --jobs 2").exits(1).says("1 new, 1 known, 1 fixed.");

    let report = desk.json(REPORT);
    let marked = |causes: &serde_json::Value, since: &str| {
        let cause = causes.as_array().unwrap().iter().find(|cause| cause["since"] == since);
        cause.unwrap()["objects"][0]["kind"].clone()
    };
    let (today, then) = (&report["causes"], &report["previous"]["causes"]);
    assert_eq!(
        [marked(today, "new"), marked(today, "known"), marked(then, "fixed")],
        ["Service", "ConfigMap", "Secret"]
    );
    assert_eq!(report["runs"][0]["commit"], json!({"id": desk.git("rev-parse HEAD"), "dirty": false}));
    assert_eq!(report["previous"]["runs"][0]["commit"]["id"], desk.git("rev-parse v1.0.0"));
    assert_eq!(report["coverage"]["versionPairs"][0]["from"], "v1.0.0");
    assert!(
        today[0]["simplest"]["reproduce"].as_str().unwrap().starts_with("orphanproof run --previous v1.0.0 --case")
    );

    desk.run("judge orphanproof-out").exits(1);
    assert_eq!(desk.json(REPORT), report);
    desk.run("report show").exits(1).says("1 new, 1 known, 1 fixed.");
    desk.run("report diff orphanproof-out/previous-release orphanproof-out").exits(1);
    desk.run("judge orphanproof-out --baseline orphanproof-out/previous-release")
        .exits(1)
        .says("1 error, 1 waived cause");
    desk.run("run --previous v0.0.0").exits(2);
    assert!(!desk.path("orphanproof-out/previous-release/report.json").exists());
}
