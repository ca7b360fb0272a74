use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use orphanproof_harness::record::Party;
use rstest::rstest;
use serde_json::{Value, json};

use super::hash_unneeded_words;
use crate::journal::Journal;
use crate::verdict::judge;
use crate::verdict::tests::{Story, object_with};

/// The journal as a run would store it.
pub(crate) fn hashed(journal: &Journal) -> Journal {
    let mut journal = journal.clone();
    hash_unneeded_words(&mut journal, |word| {
        let mut hasher = DefaultHasher::new();
        word.hash(&mut hasher);
        format!("H{:010x}", hasher.finish() >> 24)
    });
    journal
}

fn stored(story: &Story) -> String {
    let mut bytes = Vec::new();
    hashed(&story.journal).write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[rstest]
#[case::text(Party::Operator, json!({"data": {"login": "user swordfish"}}))]
#[case::binary(Party::Operator, json!({"binaryData": {"store": "swordfish+A=="}}))]
#[case::annotation(Party::Operator, json!({"metadata": {"annotations": {"login": "swordfish"}}}))]
#[case::variable(Party::Operator, json!({"spec": {"env": [{"name": "A", "value": "swordfish"}]}}))]
#[case::in_a_document(Party::Operator, json!({"data": {"a": "{\"b\": \"x\\nswordfish\"}"}}))]
#[case::not_ascii(Party::Operator, json!({"data": {"login": "пароль"}}))]
#[case::installers_argument(Party::Installer, json!({"spec": {"args": ["--login=swordfish"]}}))]
fn a_value_that_no_rule_reads_is_not_stored(#[case] by: Party, #[case] content: Value) {
    let mut story = Story::new();
    story.owner("ns/web");
    story.create(by, object_with("ConfigMap", "ns/settings", content));
    let text = stored(&story);
    assert!(text.contains("settings") && !text.contains("wordfish") && !text.contains("пароль"), "{text}");
}

#[test]
fn names_paths_numbers_and_times_are_stored() {
    let mut story = Story::new();
    story.owner("ns/web");
    let data = json!({"table": "members:\n- alice\nnext: 3000001\nhost: web.ns:80\n", "at": "2030-01-01T00:00:00Z"});
    story.create(Party::Operator, object_with("ConfigMap", "ns/table", json!({"data": data})));
    assert!(stored(&story).contains(&data.to_string()));
}

#[test]
fn a_table_that_hashes_would_make_too_large_keeps_its_entries() {
    let table = "1: taken";
    let hashed = |length| super::Vocabulary::default().hash_others(table, |_| "H".repeat(length));
    assert_eq!(hashed(2), "1: HH");
    assert_eq!(hashed(1 << 20), table);
}

/// On every change, the stories of the rules' own tests are judged both ways.
#[test]
#[ignore = "judges the whole corpus twice; ci/nightly runs it"]
fn every_journal_of_the_corpus_is_judged_the_same() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus");
    let entries = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let archives = entries(&corpus).filter(|path| path.is_dir()).flat_map(|format| entries(&format));
    let (mut journals, mut changed) = (0, 0);
    for path in archives.filter(|path| path.extension().is_some_and(|end| end == "zst")) {
        let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(&path).unwrap()).unwrap());
        let files = archive.entries().unwrap().map(Result::unwrap);
        for file in files.filter(|file| file.path_bytes().ends_with(b".jsonl")) {
            let journal = Journal::read(file).unwrap();
            let hashed = hashed(&journal);
            assert_eq!(judge(&hashed), judge(&journal), "{} in {}", journal.header.case, path.display());
            (journals, changed) = (journals + 1, changed + usize::from(hashed != journal));
        }
    }
    assert!(changed > 100, "only {changed} of {journals} journals had a word to hash");
}
