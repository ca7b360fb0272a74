use insta::assert_snapshot;
use orphanproof_harness::cluster::{Simulated, Simulation};
use orphanproof_harness::git::Commit;
use orphanproof_suites::outcome::MomentKind::*;
use orphanproof_suites::outcome::Verdict::{Fail, Inconclusive, Pass, Skipped};
use orphanproof_suites::outcome::{Fate, Finding, FootprintItem, Moment, Severity, Verdict, VersionPair};
use rstest::rstest;
use serde_json::Value;

use super::*;
use crate::gate::Run;
use crate::gate::diff::Diff;
use crate::gate::testing::*;

fn leaked_role() -> Finding {
    let (owner, role) = (Some(object("Widget", "demo/a")), Some(object("ClusterRole", "widget-a")));
    let moments = [
        (10, Created, &owner, "created by the harness"),
        (45, Created, &role, "created by the operator"),
        (700, ControllerDown, &None, "the controller is down"),
        (720, DeletionTimestamp, &owner, "deleted by the harness"),
        (900, ControllerUp, &None, "the controller is up"),
        (980, FinalizerRemoved, &owner, "lost example.com/cleanup"),
        (980, Gone, &owner, "gone"),
        (30_900, Judged, &role, "still there"),
    ];
    let mut finding = leak("widget-a");
    finding.related = vec![object("ClusterRoleBinding", "widget-a")];
    finding.retain = Some("retain:\n  - {kind: ClusterRole, name: \"widget-*\", reason: ...}".into());
    finding.timeline = Vec::from(moments.map(|(at_ms, kind, object, text)| Moment {
        at_ms,
        kind,
        object: object.clone(),
        text: text.into(),
    }));
    finding
}

fn footprint() -> Vec<FootprintItem> {
    let owner = object("Widget", "demo/a");
    let item =
        |kind, name, parent, fate| FootprintItem { object: object(kind, name), parent, entries: Vec::new(), fate };
    let child = |kind, name, fate| item(kind, name, Some(owner.clone()), fate);
    let mut table = child("ConfigMap", "system/ports", Fate::Removed);
    table.entries = vec!["data.ports[demo/a]".into()];
    vec![
        item("Widget", "demo/a", None, Fate::Removed),
        child("Deployment", "demo/a", Fate::Removed),
        item("ReplicaSet", "demo/a-5d9", Some(object("Deployment", "demo/a")), Fate::Removed),
        child("ClusterRole", "widget-a", Fate::Left),
        child("PersistentVolumeClaim", "demo/data-a", Fate::Retained),
        table,
    ]
}

/// A run with one of everything.
fn eventful() -> Run {
    let mut warning = leak("late");
    (warning.rule, warning.severity) = ("recreated".into(), Severity::Warning);
    let mut run = run([
        case("delete/widget", Fail, [leaked_role()]),
        case("controller-down/widget", Fail, [leaked_role()]),
        case("upgrade/widget/1.9.0", Pass, [warning]),
        case("downgrade/widget/1.9.0", Fail, [leak("known")]),
        case("crash/widget/create a role", Pass, []),
        case("crash/widget/second", Inconclusive, []),
    ]);
    let (info, cases) = (&mut run.outcome.info, &mut run.outcome.cases);
    let pair = |from: &str, to: &str| Some(VersionPair { from: from.into(), to: to.into() });
    cases[0].footprint = footprint();
    cases[1].footprint = footprint();
    cases[0].notes = vec!["a claim was kept".into()];
    (cases[2].versions, cases[3].versions) = (pair("1.9.0", "1.10.0"), pair("1.10.0", "1.9.0"));
    (cases[4].fault_fired, cases[5].fault_fired) = (Some(true), Some(false));
    info.points_over_cap = [("crash".into(), 3)].into();
    info.images = [("widget-operator:dev".into(), "sha256:ab12".into())].into();
    info.kinds_installed = vec!["Gizmo.example.com".into(), "Widget.example.com".into()];
    info.kinds_exercised = vec!["Widget.example.com".into()];
    info.notes = vec!["external cleanup was not tested".into()];
    info.waivers = vec![waiver("known", "2031-01-31"), waiver("gone-*", "2031-01-31")];
    info.simulated = vec![Simulation { what: Simulated::PodReady, object: object("Pod", "demo/a-5d9-x") }];
    run
}

fn in_terminal(report: &Report) -> String {
    console::strip_ansi_codes(&terminal::render(report, false)).into_owned()
}

#[test]
fn every_format_of_an_eventful_run() {
    let report = report(&[eventful()]);
    assert_snapshot!("terminal", in_terminal(&report));
    assert_snapshot!("verbose", console::strip_ansi_codes(&terminal::render(&report, true)));
    assert_snapshot!("annotations", github::annotations(&report));
    for format in [Format::Junit, Format::Markdown, Format::Badge] {
        assert_snapshot!(format.file_name(), format.render(&report).unwrap());
    }
    let page = Format::Html.render(&report).unwrap();
    assert_snapshot!("report.html", page.split_once("<body>").unwrap().1.replace("><", ">\n<"));
}

#[test]
fn several_runs_in_the_terminal() {
    let runs = [("1.29", 1, Pass), ("1.29", 2, Fail), ("1.34", 1, Pass), ("1.34", 2, Skipped)];
    let mut runs = runs.map(|(version, repeat, verdict)| {
        let mut run = run([case("delete/widget", verdict, (verdict == Fail).then(|| leak("a")))]);
        (run.key.requested_version, run.key.repeat) = (Some(version.into()), Some(repeat));
        run
    });
    runs[3].outcome.info.broke = Some("etcd exited:\nno space left".into());
    assert_snapshot!("several-runs", in_terminal(&report(&runs)));
}

#[test]
fn a_diff_in_the_terminal() {
    let with = |names: [&str; 2]| report(&[run([case("delete/w", Fail, names.map(leak))])]);
    let (old, new) = (with(["mended", "same"]), with(["same", "fresh"]));
    let text = terminal::render_diff(&Diff::between(&old, &new), &new);
    assert_snapshot!("diff", console::strip_ansi_codes(&text));
}

#[test]
fn the_json_has_the_fields_of_the_contract() {
    let json = Format::Json.render(&report(&[eventful()])).unwrap();
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["formatVersion"], 2);
    for (pointer, expected) in [
        ("/verdict", "fail"),
        ("/scenarios/0/id", "delete"),
        ("/scenarios/0/verdict", "fail"),
        ("/scenarios/0/findings/0/rule", "orphaned"),
        ("/scenarios/0/findings/0/severity", "error"),
        ("/scenarios/0/findings/0/message", "it outlived its owner"),
        ("/scenarios/0/findings/0/object/apiVersion", "example.com/v1"),
        ("/scenarios/0/findings/0/case", "delete/widget"),
        ("/scenarios/0/findings/0/reproduce", "orphanproof run -f op.yaml --case delete/widget"),
        ("/scenarios/3/verdict", "waived"),
        ("/scenarios/4/reason", "the cause in crash/widget/second"),
    ] {
        assert_eq!(json.pointer(pointer), Some(&expected.into()), "{pointer}");
    }
}

#[rstest]
#[case(Pass, "core: success")]
#[case(Skipped, "core: partial (skipped: controller-down)")]
#[case(Inconclusive, "inconclusive")]
#[case(Fail, "failure")]
fn the_badge_says_success_only_for_a_whole_pass(#[case] second: Verdict, #[case] says: &str) {
    let run = run([case("delete/w", Pass, []), case("controller-down/w", second, [])]);
    let badge = badge::render(&report(&[run]));
    assert!(badge.contains(&format!("<title>orphanproof: {says}</title>")), "{badge}");
}

#[test]
fn the_badge_of_a_run_that_passed_all_it_was_asked_for_is_not_partial() {
    let badge = badge::render(&report(&[run([case("delete/w", Pass, []), case("crash/w", Pass, [])])]));
    assert!(badge.contains("<title>orphanproof: 2 scenarios passed</title>"), "{badge}");
}

#[rstest]
#[case("no `<probe>` *here*", r"no `<probe>` \*here\*")]
#[case("`a\n\n<b>` <b>", "`a  <b>` &lt;b&gt;")]
#[case(r"\`<b>`", r"\\`<b>`")]
#[case("one ` <b>", r"one \` &lt;b&gt;")]
#[case("``<b>``", r"\`\`&lt;b&gt;\`\`")]
fn markdown_shows_backticks_as_code_only_around_something(#[case] note: &str, #[case] shown: &str) {
    let mut run = run([case("delete/w", Pass, [])]);
    run.outcome.info.notes = vec![note.into()];
    let text = markdown::render(&report(&[run]));
    assert!(text.contains(&format!("\n- {shown}\n")), "{text}");
}

#[rstest]
fn a_release_page_names_the_commits_and_what_became_of_each_cause(#[values(false, true)] dirty: bool) {
    let release = |version: &str, id: &str, dirty, names: [&str; 2]| {
        let mut run = run([case("delete/w", Fail, names.map(|name| found("orphaned", name, name)))]);
        run.outcome.cases[0].findings.iter_mut().for_each(|it| it.diagnosis.title.clone_from(&it.object.name));
        run.outcome.info.operator_version = Some(version.into());
        run.outcome.info.commit = Some(Commit { id: id.repeat(40), dirty });
        report(&[run])
    };
    let mut report = release("1.1", "b", dirty, ["same", "fresh"]);
    report.compare_with(Some(release("1.0", "a", false, ["mended", "same"])));
    for text in [markdown::render(&report), html::render(&report)] {
        for part in ["bbbbbbbbbbbb", "1.0, commit aaaaaaaaaaaa", "1 new, 1 known, 1 fixed.", "error: mended"] {
            assert!(text.contains(part), "no {part} in {text}");
        }
        assert!(text.contains("new: 1.0 does not have it") && text.contains("known: 1.0 has it too"), "{text}");
        assert_eq!(text.contains("uncommitted changes"), dirty);
    }
}

#[rstest]
#[case("no `<probe>` here", "no <code>&lt;probe&gt;</code> here")]
#[case("one ` alone", "one ` alone")]
#[case("two `` together", "two `` together")]
fn the_page_shows_backticks_as_code_only_around_something(#[case] note: &str, #[case] shown: &str) {
    let mut run = run([case("delete/w", Pass, [])]);
    run.outcome.info.notes = vec![note.into()];
    let page = html::render(&report(&[run]));
    assert!(page.contains(&format!(">{shown}</li>")), "{page}");
}

#[test]
fn junit_shows_a_run_that_broke_as_an_error() {
    let mut run = run([case("delete/w", Pass, [])]);
    run.outcome.info.broke = Some("interrupted".into());
    let xml = junit::render(&report(&[run])).unwrap();
    assert!(xml.contains(r#"<error message="inconclusive: the run ended early: interrupted">"#), "{xml}");
}

#[test]
fn annotations_stay_within_what_github_shows_and_name_the_rest() {
    let of_kind = |number: usize| {
        let mut finding = leak(&number.to_string());
        finding.object.kind = format!("Kind{number}");
        finding
    };
    let annotations = github::annotations(&report(&[run([case("delete/w", Fail, (1..=14).map(of_kind))])]));
    assert_eq!(annotations.lines().count(), 10);
    assert!((1..=14).all(|number| annotations.contains(&format!("Kind{number} "))), "{annotations}");
}

#[test]
fn a_long_timeline_keeps_its_decisive_write() {
    let mut finding = leaked_role();
    let change = |at_ms| Moment { at_ms, kind: Changed, object: None, text: format!("write {at_ms}") };
    finding.timeline.splice(2..2, (100..130).map(change));
    finding.decisive = Some(17);
    let text = in_terminal(&report(&[run([case("delete/w", Fail, [finding])])]));
    assert!(text.contains("> write 115") && !text.contains("write 100"), "{text}");
}

const HOSTILE: &str =
    "\x1b[2J\u{9b}\u{202e}\0\u{ffff}\"'><script>]]>|[x](http://a.example)```\r\n::error::x ##[error]x";

/// The eventful report, with [`HOSTILE`] after every string that is not an enum's variant.
fn hostile() -> Report {
    fn taint(whole: &mut Value, pointer: &str) {
        let children: Vec<String> = match whole.pointer(pointer).unwrap().clone() {
            Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
            Value::Object(fields) => fields.keys().cloned().collect(),
            Value::String(text) => {
                *whole.pointer_mut(pointer).unwrap() = format!("{text}{HOSTILE}").into();
                if serde_json::from_value::<Report>(whole.clone()).is_err() {
                    *whole.pointer_mut(pointer).unwrap() = text.into();
                }
                Vec::new()
            }
            _ => Vec::new(),
        };
        children.iter().for_each(|child| taint(whole, &format!("{pointer}/{child}")));
    }
    let mut json = serde_json::to_value(report(&[eventful()])).unwrap();
    taint(&mut json, "");
    let mut report = report(&serde_json::from_value::<Report>(json).unwrap().to_runs());
    report.compare_with(Some(report.clone()));
    report
}

#[test]
fn text_from_the_cluster_stays_text() {
    let report = hostile();
    let [junit, markdown, html, badge, json] = Format::ALL.map(|f| f.render(&report).unwrap());
    let (terminal, annotations) = (in_terminal(&report), github::annotations(&report));
    for text in [&junit, &markdown, &html, &json, &terminal, &annotations] {
        assert!(text.contains("u{1b}"), "the escape is not shown in {text}");
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}', '\0', '\u{ffff}', '\r']), "{text}");
    }
    for line in [&junit, &markdown, &html, &json].into_iter().flat_map(|text| text.lines()) {
        assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line}");
    }
    assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), report);
    for markup in [&junit, &html, &badge] {
        assert!(!markup.contains("<script") && !markup.contains("\"'>"), "{markup}");
    }
    for line in annotations.lines() {
        assert!(line.starts_with("::error title=") || line.starts_with("::warning title="));
        assert!(!line.contains("##["), "{line}");
    }
    // Longer fences enclose the hostile backticks, so every second piece is outside code.
    for prose in markdown.split("````").step_by(2) {
        for markup in ["<script", "[x]", "http://", "```"] {
            assert!(!prose.contains(markup), "{markup} in {prose}");
        }
    }
}
