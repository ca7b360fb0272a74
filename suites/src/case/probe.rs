//! Asking the user's probe what exists outside the cluster.

use orphanproof_harness::os::process;

use super::{Case, Flow, Stop};
use crate::journal::Step;
use crate::model::{Model, list};

impl Case<'_> {
    /// Runs the probe, if the sample has one, and records its list if that has changed.
    pub(crate) async fn probe(&self) -> Flow {
        let Some((program, arguments)) = self.sample.probe.as_ref().and_then(|words| words.split_first()) else {
            return Ok(());
        };
        let dir = &self.config().dir;
        let mut command =
            tokio::process::Command::new(if program.contains('/') { dir.join(program) } else { program.into() });
        command.args(arguments).current_dir(dir).env("KUBECONFIG", self.kubeconfig());
        let listed = process::run(&mut command, self.timeouts().ready).await;
        let listed = listed
            .map_err(|error| Stop::Doubt(format!("the probe failed, so nothing is known of the outside: {error}")))?;
        let step = Step::Probed {
            items: listed.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect(),
        };
        let is_repeat = {
            let steps = self.session.steps.lock();
            steps.iter().map(|(_, step)| step).rfind(|step| matches!(step, Step::Probed { .. })) == Some(&step)
        };
        if !is_repeat {
            self.step(step);
        }
        Ok(())
    }

    /// A probe that lists nothing for a ready owner, or did list it already, could not show a leak.
    pub(super) async fn check_probe(&self) -> Flow {
        let lists_something = |model: &Model| !model.external(model.end()).is_empty();
        if self.sample.probe.is_none() {
            return Ok(());
        }
        let limit = self.timeouts().ready;
        if !self.ask(lists_something).await?
            && !self.wait_until("the probe lists something new", limit, lists_something).await?
        {
            self.limit(
                "the probe listed nothing new for a ready owner, so it could not show a leak; \
                 check the command, and clear what earlier runs left outside the cluster",
            );
            return Ok(());
        }
        let masking = self.ask(|model| list(model.masking())).await?;
        if !masking.is_empty() {
            self.limit(format!(
                "the probe listed {masking} before the owner of that name was made, so a leak of it could not show; \
                 remove what an earlier run left, or rename the sample"
            ));
        }
        Ok(())
    }
}
