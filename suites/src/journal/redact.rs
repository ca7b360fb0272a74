//! Removes copies of Secret values from a journal before it is judged or written.

use std::collections::BTreeSet;
use std::sync::Arc;

use orphanproof_harness::record::{Change, Redactor};

use super::{Journal, Step, What};

impl Journal {
    pub fn redact(&mut self, redactor: &Redactor) {
        let text = |text: &mut String| *text = redactor.text(text);
        let texts = |texts: &mut BTreeSet<String>| *texts = texts.iter().map(|text| redactor.text(text)).collect();
        let entries = &mut self.header.startup.entries;
        *entries = entries.iter().map(|(object, path)| (object.clone(), redactor.text(path))).collect();
        for entry in &mut self.entries {
            match &mut entry.what {
                What::Existing(object) | What::Change(Change { object, .. }) => redactor.value(Arc::make_mut(object)),
                What::Request(request) => {
                    text(&mut request.message);
                    request.name.iter_mut().for_each(text);
                }
                What::Gap(cause) => text(cause),
                // No catch-all: a new step must say whether it carries text from the cluster.
                What::Step(step) => match step {
                    Step::Created { supplied: items, .. } | Step::Probed { items } => texts(items),
                    Step::Unhealthy { cause: said, .. }
                    | Step::Doubt { cause: said, .. }
                    | Step::Fault { what: said }
                    | Step::Skipped { reason: said }
                    | Step::Said { text: said }
                    | Step::Note { text: said } => text(said),
                    Step::Ready { .. }
                    | Step::Ignored { .. }
                    | Step::Deleting { .. }
                    | Step::ControllersDown { .. }
                    | Step::ControllersUp
                    | Step::Switching { .. }
                    | Step::Uninstalling
                    | Step::Kept { .. }
                    | Step::Expecting { .. }
                    | Step::Lenient { .. }
                    | Step::Look { .. } => {}
                },
            }
        }
    }
}
