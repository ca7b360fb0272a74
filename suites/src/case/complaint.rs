//! Picks out what the operator itself has said about its trouble, for a reason or a hang to quote.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::kube::object::Object;
use serde_json::Value;

use super::{Case, Flow};
use crate::journal::Step;
use crate::model::names::gist;
use crate::model::{LONGEST_QUOTE, Model, shorten};

const WARNINGS: &str = "/api/v1/events?fieldSelector=type%3DWarning";

/// In lower case. A line with one of the first is preferred to any other.
const LEVELS: [&str; 4] = ["error", "exception", "fatal", "panic"];
const TROUBLES: [&str; 6] = ["fail", "warn", "cannot", "unable", "forbidden", "refused"];
/// What the harness has said or caused, and what every healthy controller meets.
const NOISE: [&str; 6] = [
    "[orphanproof]",
    "prefer a domain-qualified finalizer",
    INJECTED,
    "the object has been modified",
    "being terminated",
    "sendInitialEvents",
];

impl Case<'_> {
    /// From here on, the log is that of this step of the case.
    pub(crate) async fn mark_log(&mut self) {
        self.log_before = self.session.controllers.logs().await.into_iter().collect();
    }

    /// Writes down the error that the operator has logged most often since the mark, and the commonest Warning Event.
    pub(crate) async fn record_complaint(&mut self) -> Flow {
        let mut log = String::new();
        for (workload, text) in self.session.controllers.logs().await {
            log += self.log_before.get(&workload).and_then(|before| text.strip_prefix(before)).unwrap_or(&text);
        }
        let uids = |model: &Model| -> BTreeSet<String> {
            let own = model.owners().chain(model.footprint().map(|(history, _)| history));
            // Kubernetes misses the storage class of a claim that the simulated node binds anyway.
            let own = own.filter(|it| !(model.header().simulated_node && it.is("", "PersistentVolumeClaim")));
            own.map(|history| history.uid().to_owned()).collect()
        };
        let (uids, events) = (self.ask(uids).await?, self.session.api.get_path(WARNINGS).await.unwrap_or_default());
        let events = events.items("/items").iter().filter(|it| uids.contains(it.text("/involvedObject/uid")));
        let event = events.filter(|it| !is_noise(it.text("/message"))).max_by_key(|it| it["count"].as_u64());
        let mut quotes = Vec::new();
        if event.is_some() || commonest_error(&log).is_some() {
            // Redacted before it is cut, or half a value could slip through.
            let redactor = self.session.recorder.redactor()?;
            quotes.extend(commonest_error(&redactor.text(&log)).map(|(line, count)| {
                format!("The operator's log says (x{count}): {}", shorten(&without_context(line), LONGEST_QUOTE))
            }));
            quotes.extend(event.map(|event| {
                let [kind, reason, message] = ["/involvedObject/kind", "/reason", "/message"].map(|it| event.text(it));
                format!(
                    "A Warning Event on the {kind} says {reason}: {}",
                    shorten(&redactor.text(message), LONGEST_QUOTE)
                )
            }));
        }
        self.step(Step::Complaint { quotes });
        Ok(())
    }
}

fn is_noise(text: &str) -> bool {
    NOISE.iter().any(|noise| text.contains(noise))
}

/// The lines of a log that say the same. The greatest is the most worth quoting, so the fields' order matters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SameLines<'l> {
    depth: Option<usize>,
    is_error: bool,
    count: usize,
    first: Reverse<usize>,
    last: &'l str,
}

/// The last of the lines that say the same most often, and their number.
fn commonest_error(log: &str) -> Option<(&str, usize)> {
    let mut groups = BTreeMap::new();
    // The frames of a stack trace are indented, or have no space before their arguments.
    let is_frame =
        |line: &str| line.starts_with([' ', '\t']) || !line.contains([' ', '\t', '{']) || line.starts_with("Traceback");
    for (number, line) in log.lines().enumerate().filter(|(_, line)| !is_frame(line) && !is_noise(line)) {
        let lower = line.to_lowercase();
        let is_klog_error = line.strip_prefix('E').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_error = is_klog_error || LEVELS.iter().any(|word| lower.contains(word));
        if is_error || TROUBLES.iter().any(|word| lower.contains(word)) {
            // Java wraps an error in others that say less, and prints the innermost last.
            let depth = line.starts_with("Caused by: ").then_some(number);
            let first = SameLines { depth, is_error, count: 0, first: Reverse(number), last: line };
            let group = groups.entry(gist(line)).or_insert(first);
            (group.depth, group.count, group.last) = (depth, group.count + 1, line);
        }
    }
    groups.into_values().max().map(|group| (group.last, group.count))
}

/// Structured logs bury the error among the names and ids of the reconcile.
fn without_context(line: &str) -> String {
    let (start, fields) = line.split_at(line.find("{\"").unwrap_or(line.len()));
    let fields: Value = serde_json::from_str(fields).unwrap_or_default();
    let said = ["msg", "message", "err", "error"].into_iter().filter_map(|key| fields[key].as_str());
    let message = start.trim_end().rsplit('\t').next().filter(|message| !message.is_empty());
    match Vec::from_iter(said) {
        said if said.is_empty() => line.to_owned(),
        said => Vec::from_iter(message.into_iter().chain(said)).join(": "),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::zap(
        "2030-01-01T00:00:0#Z\tERROR\tReconciler error\t{\"reconcileID\": \"0a1b2c3#\", \"error\": \"unknown unit in 365d\"}\n\
         sigs.k8s.io/errors.(*Controller).reconcile\n\t/src/errors/controller.go:42#",
        "Reconciler error: unknown unit in 365d"
    )]
    #[case::json(
        r#"{"level":"error","ts":#,"msg":"Reconciler error","error":"no label","stacktrace":"a\nb"}"#,
        "Reconciler error: no label"
    )]
    #[case::klog("E0101 00:00:0#.0 1 sync.go:7] no zone", "E0101 00:00:03.0 1 sync.go:7] no zone")]
    #[case::python("Traceback (most recent call last):\n  raise KeyError(#)\nKeyError: 'size'", "KeyError: 'size'")]
    #[case::java(
        "ERROR Reconcile failed\nClientException: An error has occurred.\n\tat a.B(B.java:#)\n\
         Caused by: IOException: unreadable\nCaused by: PropertyException: unknown field",
        "Caused by: PropertyException: unknown field"
    )]
    fn the_most_repeated_error_is_quoted_without_its_context(#[case] repeated: &str, #[case] quote: &str) {
        let round = |number: u8| {
            let own = repeated.replace('#', &number.to_string());
            format!(
                "INFO Reconciling\nWARN slow\nWARN slow\n{own}\n{}",
                "error: the object has been modified\n".repeat(2)
            )
        };
        let log = format!("error: a first and only one\n{}{}{}", round(1), round(2), round(3));
        let (line, count) = commonest_error(&log).unwrap();
        assert_eq!((&*without_context(line), count), (quote, 3));
    }

    #[test]
    fn a_healthy_log_has_no_complaint() {
        assert_eq!(commonest_error("INFO Reconciling\n[orphanproof] Pod a: the probe failed\n"), None);
    }
}
