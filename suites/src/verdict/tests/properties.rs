use proptest::prelude::*;
use proptest::sample::Index;

use super::plots::{any_plot, seeded};
use super::*;
use crate::journal::Journal;
use crate::outcome::Severity;
use crate::verdict::judge;

/// What a gate acts on.
fn gist(journal: &Journal) -> (Verdict, Vec<(Severity, String, String)>) {
    let result = judge(journal);
    (result.verdict, result.findings.into_iter().map(|f| (f.severity, f.object.to_string(), f.fingerprint)).collect())
}

/// The journal with a text replaced wherever it stands.
fn rewritten(journal: &Journal, rewrite: impl Fn(String) -> String) -> Journal {
    let mut bytes = Vec::new();
    journal.write(&mut bytes).unwrap();
    Journal::read(rewrite(String::from_utf8(bytes).unwrap()).as_bytes()).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_survivor_is_one_error_and_nothing_else_is(plot in any_plot()) {
        let (verdict, findings) = gist(&plot.story().journal);
        prop_assert_eq!(verdict, if plot.leaks() == 0 { Verdict::Pass } else { Verdict::Fail });
        prop_assert_eq!(findings.len(), plot.leaks(), "{:?}", findings);
        prop_assert!(findings.iter().all(|(severity, ..)| *severity == Severity::Error));
    }

    #[test]
    fn other_uids_change_no_verdict(plot in any_plot(), salt: u16) {
        let journal = plot.story().journal;
        // The new UIDs also sort in another order than the old.
        let scramble = |text: String| {
            let mut parts = text.split("uid-");
            let head = parts.next().unwrap().to_owned();
            parts.fold(head, |text, part| {
                let number: u16 = part[..6].parse().unwrap();
                format!("{text}{:04x}-4e1c-9b7a{}", number.wrapping_mul(40_503) ^ salt, &part[6..])
            })
        };
        prop_assert_eq!(gist(&rewritten(&journal, scramble)), gist(&journal));
    }

    #[test]
    fn unrelated_objects_change_no_verdict(
        plot in any_plot(),
        strangers in prop::collection::vec((any::<[Index; 3]>(), prop::sample::select(&[Other, Kubernetes, Background][..])), 1..8),
    ) {
        let quiet = plot.story().journal;
        let mut busy = quiet.clone();
        for (number, (places, party)) in strangers.into_iter().enumerate() {
            let mut aside = Story::new();
            let name = format!("team/s{number}");
            let handle = if number % 2 == 0 { aside.create(party, object("Secret", &name)) } else { aside.existing(object("Secret", &name)) };
            aside.edit(party, handle, json!({"data": {"a": "b"}}));
            // On a cluster of the harness's own, a new object that outlives the owners is a warning.
            if number % 2 == 0 || number % 3 == 0 {
                aside.delete(party, handle);
            }
            let mut places = places.map(|place| place.index(busy.entries.len()));
            places.sort_unstable();
            let entries = rewritten(&aside.journal, |text| text.replace("uid-", &format!("stranger{number}-"))).entries;
            for (entry, place) in entries.into_iter().zip(places).rev() {
                busy.entries.insert(place, entry);
            }
        }
        prop_assert_eq!(gist(&busy), gist(&quiet));
    }

    #[test]
    fn a_gap_never_passes_and_hides_no_failure(plot in any_plot(), place: Index) {
        let mut journal = plot.story().journal;
        let gap = crate::journal::Entry { at_ms: 0, what: What::Gap("a watch expired".to_owned()) };
        journal.entries.insert(place.index(journal.entries.len()), gap);
        prop_assert_eq!(judge(&journal).verdict, if plot.leaks() == 0 { Verdict::Inconclusive } else { Verdict::Fail });
    }

    #[test]
    fn a_journal_that_ends_inside_a_cleanup_never_passes(plot in any_plot()) {
        let mut journal = plot.story().journal;
        while journal.entries.pop().is_some() {
            let ends_at_a_look = matches!(journal.entries.last().map(|entry| &entry.what), Some(What::Step(Step::Checkpoint { .. })));
            prop_assert!(ends_at_a_look || judge(&journal).verdict != Verdict::Pass, "{} entries", journal.entries.len());
        }
    }

    #[test]
    fn a_journal_in_any_order_is_judged_without_a_panic(
        entries in any_plot().prop_map(|plot| plot.story().journal.entries).prop_shuffle(),
    ) {
        let result = judge(&Journal { entries, ..Story::new().journal });
        let has_error = result.findings.iter().any(|finding| finding.severity == Severity::Error);
        prop_assert_eq!(result.verdict == Verdict::Fail, has_error);
    }
}
