//! `run`, up to the point where it would need a working cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;

use crate::Desk;

const OLD_PASS: &str = r#"{"formatVersion": 1, "verdict": "pass"}"#;

/// A project, and in `bin` a control plane whose every program is this script.
fn with_programs(script: &str) -> Desk {
    let desk = Desk::with_project();
    for program in ["etcd", "kube-apiserver", "kube-controller-manager"] {
        let name = format!("bin/{program}");
        desk.write(&name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(desk.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    desk
}

#[rstest]
#[case("validate")]
#[case("run --dry-run")]
#[case("run --dry-run --manifests deploy --sample samples/widget.yaml --run /bin/sh")]
fn checking_starts_nothing_and_writes_nothing(#[case] line: &str) {
    let desk = with_programs("[ \"$1\" = --version ] || touch \"$0.started\"");
    desk.write("orphanproof-out/report.json", OLD_PASS);
    desk.run(&format!("{line} --bin-dir bin")).exits(0).says("delete");
    assert_eq!(desk.read("orphanproof-out/report.json"), OLD_PASS);
    assert!(!desk.path("bin/etcd.started").exists());
}

#[rstest]
#[case("rule: orphand", "orphanproof.yaml:28: there is no rule `orphand`; did you mean `orphaned`?")]
#[case("rule: orphaned, scenario: delet", "did you mean `delete`?")]
fn a_waiver_that_cannot_match_is_refused(#[case] keys: &str, #[case] cause: &str) {
    let desk = Desk::with_project();
    let waivers = format!("waivers: [{{{keys}, reason: Known., expires: 2099-01-01}}]\n");
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml") + &waivers);
    desk.run("validate").exits(2).says(cause);
}

#[rstest]
#[case("./bin/manager", true)]
#[case("no-such-manager", true)]
#[case("./bin/etcd", false)]
#[case("sh", false)]
fn checking_warns_of_a_program_that_is_not_there(
    #[case] program: &str,
    #[case] warns: bool,
    #[values(("run: [", "run: [PROGRAM, "), ("needs:", "probe: [PROGRAM]\n    needs:"))] edit: (&str, &str),
) {
    let desk = with_programs("");
    desk.write("orphanproof.yaml", desk.read("orphanproof.yaml").replace(edit.0, &edit.1.replace("PROGRAM", program)));
    let ran = desk.run("validate").exits(0);
    assert_eq!(ran.err.contains(&format!("there is no program `{program}`")), warns, "{}", ran.err);
}

#[test]
fn an_old_pass_does_not_survive_a_bad_configuration() {
    let desk = Desk::new();
    desk.write("orphanproof.yaml", "operater: {}");
    desk.write("orphanproof-out/report.json", OLD_PASS);
    desk.write("orphanproof-out/junit.xml", "<testsuites/>");
    desk.run("run").exits(2).says("operater");
    assert!(!desk.path("orphanproof-out/report.json").exists());
    assert!(!desk.path("orphanproof-out/junit.xml").exists());
    assert_eq!(desk.read("orphanproof-out/report.previous.json"), OLD_PASS);
}

#[rstest]
#[case("--case delete/wiget", "delete/widget")]
#[case("--keep --repeat 2", "--keep is for one run")]
#[case("--baseline absent.json", "absent.json")]
fn a_mistake_costs_no_journal(#[case] flags: &str, #[case] cause: &str) {
    let desk = Desk::with_project();
    desk.write("orphanproof-out/report.json", OLD_PASS);
    desk.write("orphanproof-out/journals/delete_widget.jsonl", "evidence");
    desk.run(&format!("run {flags}")).exits(2).says(cause);
    assert_eq!(desk.read("orphanproof-out/journals/delete_widget.jsonl"), "evidence");
}

#[test]
fn a_bad_version_is_refused_before_the_good_ones_run() {
    let desk = Desk::with_project();
    desk.run("run --kubernetes-version 1.34,1.2").exits(2).says("1.2");
    assert!(!desk.path("orphanproof-out").exists());
}

#[test]
fn a_broken_machine_is_inconclusive_in_every_run_and_when_judged_again() {
    let desk = with_programs("echo 'no space left' >&2; exit 1");
    desk.run("doctor --bin-dir bin").exits(3).says("no space left");
    let ran = desk.run("run --bin-dir bin --repeat 2 --out out").exits(3).says("no space left");
    let report = desk.json("out/report.json");
    assert_eq!(report["verdict"], "inconclusive");
    assert_eq!(report["runs"][1]["repeat"], 2);
    assert!(desk.read("out/junit.xml").contains("<error"));

    fs::remove_file(desk.path("out/report.json")).unwrap();
    assert_eq!(desk.run("judge out").exits(3).out, ran.out);
    assert_eq!(desk.json("out/report.json"), report);
}

#[test]
fn doctor_downloads_only_when_asked_and_names_what_it_cannot_get() {
    let desk = Desk::new();
    desk.write("file", "");
    let doctor = |line| crate::Ran::of(desk.command(line).env("ORPHANPROOF_CACHE", desk.path("file/cache")));
    doctor("doctor").exits(0).says("absent");
    doctor("doctor --download").exits(3).says("cannot write to the cache");
}

#[rstest]
fn an_interrupted_run_leaves_an_inconclusive_report(#[values(Signal::SIGINT, Signal::SIGTERM)] signal: Signal) {
    let desk = with_programs("[ \"$1\" = --version ] && exit; echo > \"$0.started\"; exec sleep 600");
    let started = desk.path("bin/etcd.started");
    assert!(std::process::Command::new("mkfifo").arg(&started).status().unwrap().success());
    let mut command = desk.command("run --bin-dir bin --out out");
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let waiter = std::thread::spawn({
        let pid = Pid::from_raw(run.id().cast_signed());
        move || fs::read(started).map(|_| kill(pid, signal))
    });
    assert_eq!(run.wait().unwrap().code(), Some(3));
    let report = desk.json("out/report.json");
    assert_eq!(report["verdict"], "inconclusive");
    assert!(report["runs"][0]["broke"].as_str().unwrap().contains("interrupt"), "{report:#}");
    waiter.join().unwrap().unwrap().unwrap();
}
