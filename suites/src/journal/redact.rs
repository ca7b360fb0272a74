//! Removes copies of secrets from a journal before it is judged or written.

use std::collections::BTreeSet;
use std::sync::Arc;

use orphanproof_harness::cluster::Dial;
use orphanproof_harness::record::{Change, Redactor};

use super::{ClearedEntry, Journal, Step, What};

impl Journal {
    pub fn redact(&mut self, redactor: &Redactor) {
        let text = |text: &mut String| *text = redactor.text(text);
        // What rules compare, with each other or with an object, must lose the same as the objects do.
        let path = |path: &mut String| *path = redactor.path(path);
        let paths = |paths: &mut BTreeSet<String>| *paths = paths.iter().map(|path| redactor.path(path)).collect();
        let dial = |dial: &mut Dial| {
            if let Dial::Outside(name) = dial {
                text(name);
            }
        };
        let header = &mut self.header;
        let mut dials = Vec::from_iter(std::mem::take(&mut header.startup.dials));
        dials.iter_mut().for_each(dial);
        header.startup.dials.extend(dials);
        paths(&mut header.made_outside);
        let entries = &mut header.startup.entries;
        *entries = entries.iter().map(|(object, path)| (object.clone(), redactor.path(path))).collect();
        if let Some(control) = &mut header.control {
            control.made = control.made.iter().map(|(made, repeats)| (redactor.path(made), *repeats)).collect();
            paths(&mut control.removed);
        }
        if let Some(plain) = &mut header.plain_lifecycle {
            plain.leaves = plain.leaves.iter().map(|(left, count)| (redactor.path(left), *count)).collect();
        }
        for entry in &mut self.entries {
            match &mut entry.what {
                What::Existing(object) | What::Change(Change { object, .. }) => redactor.value(Arc::make_mut(object)),
                What::Request(request) => {
                    text(&mut request.message);
                    request.name.iter_mut().for_each(path);
                }
                What::Dial(target) => dial(target),
                What::Gap(cause) => text(cause),
                // No catch-all: a new step must say whether it carries text from the cluster.
                What::Step(step) => match step {
                    Step::Created { supplied: items, .. } | Step::Probed { items } => paths(items),
                    Step::Clearing { entries, outside, .. } => {
                        let redact =
                            |entry: &ClearedEntry| ClearedEntry { path: redactor.path(&entry.path), ..entry.clone() };
                        *entries = entries.iter().map(redact).collect();
                        paths(outside);
                    }
                    Step::Unhealthy { cause: said, .. }
                    | Step::Unfinished { cause: said, .. }
                    | Step::Limitation { cause: said, .. }
                    | Step::Fault { what: said }
                    | Step::Changing { what: said, .. }
                    | Step::Lenient { reason: said, .. }
                    | Step::Skipped { reason: said }
                    | Step::Note { text: said } => text(said),
                    Step::Complaint { quotes } => quotes.iter_mut().for_each(text),
                    Step::Ready { .. }
                    | Step::DeadlineExceeded
                    | Step::Stalled { .. }
                    | Step::KnownCause
                    | Step::EndedEarly
                    | Step::StillReconciling
                    | Step::Ignored { .. }
                    | Step::Deleting { .. }
                    | Step::ControllersDown { .. }
                    | Step::ControllersUp
                    | Step::Replacing
                    | Step::PortTaken
                    | Step::StaleView
                    | Step::CaughtUp
                    | Step::Switching { .. }
                    | Step::Uninstalling
                    | Step::Kept { .. }
                    | Step::Expecting { .. }
                    | Step::Fresh { .. }
                    | Step::Duplicated { .. }
                    | Step::Restored { .. }
                    | Step::Pruning { .. }
                    | Step::Checkpoint { .. } => {}
                },
            }
        }
    }
}
