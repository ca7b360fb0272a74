use orphanproof_harness::kube::object::Object;
use proptest::prelude::*;
use rstest::rstest;
use serde_json::{Value, json};

use super::{FORMAT_VERSION, Journal};
use crate::outcome::Verdict;
use crate::verdict::tests::plots::{any_plot, seeded};
use crate::verdict::tests::{Story, object};

fn bytes(journal: &Journal) -> Vec<u8> {
    let mut bytes = Vec::new();
    journal.write(&mut bytes).unwrap();
    bytes
}

const HEADER: &str = r#"{"formatVersion":1,"case":"delete/widget","scenario":"delete","versions":null,"atFaultPoint":false,"exclusive":true,"simulatedNode":true,"cleanupDeadlineMs":30000,"retain":[],"finalizers":[],"terminating":null,"controllers":[],"startup":{"objects":[],"entries":[]}}"#;

/// Format 1, which every later release reads.
const ENTRIES: &str = r#"{"atMs":1,"change":{"op":"added","object":{"metadata":{"uid":"u"}},"by":{"party":"harness","name":"é","evidence":"audit"}}}
{"atMs":2,"step":{"type":"created","uid":"u","role":"owner","supplied":[]}}
{"atMs":3,"gap":"a watch expired"}
{"atMs":4,"step":{"type":"look","at":"cleanup"}}"#;

fn stored() -> String {
    format!("{HEADER}\n{ENTRIES}\n{{\"entries\":4}}\n")
}

#[test]
fn a_stored_journal_is_still_read() {
    assert_eq!(Journal::read(stored().as_bytes()).unwrap().entries.len(), 4);
    assert_eq!(Journal::read(stored().replace('\n', "\r\n").as_bytes()), Journal::read(stored().as_bytes()));
}

/// In format 2, a later case saw the work for this case's owner, and the run added a step to this journal.
#[rstest]
#[case::an_object("ClusterRole", json!(null), "orphaned")]
#[case::an_entry("ConfigMap", json!("data.web"), "residue")]
#[case::the_owner("Widget", json!(null), "resurrected")]
fn what_came_back_in_format_2_is_still_an_error(#[case] kind: &str, #[case] entry: Value, #[case] rule: &str) {
    let mut story = Story::new();
    let web = story.finalized_owner("ns/web");
    story.ready(web);
    story.request_delete(web);
    story.release(web);
    story.checkpoint().passes();
    let mut lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&bytes(&story.journal)).into_iter().flatten().collect();
    let name = object(kind, if kind == "ClusterRole" { "web" } else { "ns/web" }).reference();
    let step = json!({"type": "came-back", "owner": story.uid(web), "object": name, "entry": entry, "afterMs": 7500});
    lines[0]["formatVersion"] = 2.into();
    *lines.last_mut().unwrap() = json!({"atMs": 100, "step": step});
    lines.push(json!({"entries": lines.len() - 1}));
    let text: String = lines.iter().map(|line| line.to_string() + "\n").collect();
    let result = crate::verdict::judge(&Journal::read(text.as_bytes()).unwrap());
    assert_eq!(Vec::from_iter(result.findings.iter().map(|it| (&*it.rule, &it.object))), [(rule, &name)]);
    assert_eq!(result.verdict, Verdict::Fail);
}

#[test]
fn a_journal_that_is_cut_at_any_byte_is_refused() {
    let whole = stored();
    for length in 1..whole.len() {
        let refusal = Journal::read(&whole.as_bytes()[..length]).unwrap_err();
        assert!(refusal.contains("cut short"), "at byte {length}: {refusal}");
    }
    assert_eq!(Journal::read(&[][..]).unwrap_err(), "the journal is empty");
}

#[rstest]
#[case::lost_line("{\"atMs\":3,\"gap\":\"a watch expired\"}\n", "", "lines are missing")]
#[case::absurd_count("\"entries\":4", "\"entries\":18446744073709551615", "lines are missing")]
#[case::unknown_step("\"type\":\"look\"", "\"type\":\"leap\"", "line 5 is damaged")]
#[case::unknown_entry("\"gap\"", "\"gulf\"", "line 4 is damaged")]
#[case::no_version("\"formatVersion\":1,", "", "missing field `formatVersion`")]
fn damage_is_named(#[case] from: &str, #[case] to: &str, #[case] cause: &str) {
    let refusal = Journal::read(stored().replace(from, to).as_bytes()).unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn a_later_format_is_refused_for_its_version_whatever_its_shape() {
    let later = FORMAT_VERSION + 1;
    let refusal = Journal::read(format!("{{\"formatVersion\":{later}}}\nanything").as_bytes()).unwrap_err();
    assert_eq!(refusal, format!("it has format version {later}, and this orphanproof reads 1 to {FORMAT_VERSION}"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_journal_reads_back_as_itself(plot in any_plot(), text in "(\\PC|[\\n\\r\"\\\\]){0,20}") {
        let mut story = plot.story();
        story.step(super::Step::Complaint { quotes: vec![text] });
        prop_assert_eq!(Journal::read(&bytes(&story.journal)[..]), Ok(story.journal));
    }

    #[test]
    fn a_journal_that_has_lost_any_stretch_of_lines_is_refused(plot in any_plot(), ends: [prop::sample::Index; 2]) {
        let whole = bytes(&plot.story().journal);
        let mut lines: Vec<_> = whole.split_inclusive(|byte| *byte == b'\n').collect();
        let [one, other] = ends.map(|end| end.index(lines.len()));
        lines.drain(one.min(other)..=one.max(other));
        prop_assert!(Journal::read(&lines.concat()[..]).is_err());
    }
}
