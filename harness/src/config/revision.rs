//! A previous release from git: today's settings, with the files of a revision.

use std::path::Path;
use std::sync::Arc;

use super::shapes::Owner;
use super::source::Source;
use super::{Controller, Release, Sample, file};
use crate::git::Checkout;
use crate::yaml::Node;
use crate::{Error, Result};

impl Source<'_> {
    /// `written` is the item of `previous`, whose own keys outrank those of `today`, the whole file.
    pub(super) fn revision(
        &self,
        checkout: Checkout,
        (written, node): (file::Release, &Node),
        (today, root): (file::File, &Node),
        operator: &Release,
    ) -> Result<Release> {
        let there = Source { checkout: Some(&checkout), ..*self };
        let mut release = there.release(written, node, &operator.name)?;
        if release.install.is_empty() {
            release.install = there.steps(today.operator.install, root.key("operator"), "install").map_err(|cause| {
                Error::Input(format!(
                    "{cause}\nIf {0} was installed in another way, say how: `previous: [{{git: {0}, install: [...]}}]`.",
                    checkout.revision
                ))
            })?;
        }
        if release.install.is_empty() {
            return Err(self.error(node, "a previous release from git needs `install`, here or under `operator`"));
        }
        if release.controllers.is_empty() {
            if let Some(program) = operator.controllers.iter().find_map(|it| shared_program(it, &checkout.dir)) {
                return Err(self.error(node, format_args!(
                    "both releases would run the same `{program}`, which is outside the checkout; build it into the \
                     repository, as in `./bin/manager`, or give the previous release its own `controllers`"
                )));
            }
            release.controllers.clone_from(&operator.controllers);
        }
        if release.field_managers.is_empty() {
            release.field_managers.clone_from(&operator.field_managers);
        }
        if release.samples.is_empty() {
            release.samples = there.samples_it_has(today.samples, root)?;
        }
        // The configuration often keeps the version of the last release until the next is made.
        let bare = |version: &str| version.trim_start_matches('v').to_owned();
        release.version.get_or_insert_with(|| match operator.version.as_deref().map(bare) {
            Some(todays) if todays == bare(&checkout.revision) => {
                format!("{}+{:.7}", checkout.revision, checkout.commit.id)
            }
            _ => checkout.revision.clone(),
        });
        Ok(Release { checkout: Some(Arc::new(checkout)), ..release })
    }

    /// A sample that the revision lacks may be of a kind that it lacks too, so it is left out unless all are.
    fn samples_it_has(&self, written: Vec<file::Sample>, root: &Node) -> Result<Vec<Sample>> {
        let has = Vec::from_iter(written.iter().map(|sample| match &sample.owner {
            Owner::File(path) => self.join(path).exists(),
            Owner::Picked(picked) => self.join(&picked.file).exists(),
        }));
        // All are read, since the default name of one depends on the others.
        let all = self.or_todays().samples(written, Vec::new(), root)?.into_iter().zip(&has);
        Ok(all.filter(|(_, is_there)| **is_there || !has.contains(&true)).map(|(sample, _)| sample).collect())
    }
}

/// The program of a controller that is built or named outside the repository, and is given no file of it.
fn shared_program<'c>(controller: &'c Controller, checkout: &Path) -> Option<&'c String> {
    let command = controller.command()?;
    let is_inside =
        |word: &String| !word.starts_with(['/', '-']) && (word.contains(['/', '.']) || checkout.join(word).exists());
    let program = command.first().filter(|program| controller.build.is_some() || program.starts_with('/'));
    program.filter(|_| !command.iter().any(is_inside))
}
