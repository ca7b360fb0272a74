//! Asking the user's probe what exists outside the cluster.

use orphanproof_harness::process;

use super::{Case, Flow, Stop};
use crate::journal::Step;
use crate::rules::list;

impl Case<'_> {
    /// Runs the probe, if the sample has one, and records its list if that has changed.
    pub(crate) async fn probe(&mut self) -> Flow {
        let Some((program, arguments)) = self.sample.probe.as_ref().and_then(|words| words.split_first()) else {
            return Ok(());
        };
        let dir = &self.session.setup.config.dir;
        let mut command =
            tokio::process::Command::new(if program.contains('/') { dir.join(program) } else { program.into() });
        command.args(arguments).current_dir(dir).env("KUBECONFIG", self.session.cluster.kubeconfig());
        let listed = process::run(&mut command, self.timeouts().ready).await;
        let listed = listed
            .map_err(|error| Stop::Doubt(format!("the probe failed, so nothing is known of the outside: {error}")))?;
        let step = Step::Probed {
            items: listed.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect(),
        };
        let last =
            self.session.steps.iter().rev().map(|(_, step)| step).find(|step| matches!(step, Step::Probed { .. }));
        if last != Some(&step) {
            self.step(step);
        }
        Ok(())
    }

    /// A probe that lists nothing for a ready owner, or did list it already, could not show a leak.
    pub(super) async fn probe_live(&mut self) -> Flow {
        if self.sample.probe.is_none() {
            return Ok(());
        }
        let deadline = std::time::Instant::now() + self.timeouts().ready;
        loop {
            self.probe().await?;
            if self.ask(|evidence| !evidence.external(evidence.end()).is_empty()).await? {
                return self.doubt_masked().await;
            }
            if std::time::Instant::now() > deadline {
                let cause = "the probe listed nothing new for a ready owner, so it could not show a leak; \
                             check the command, and clear what earlier runs left outside the cluster";
                self.step(Step::Doubt { cause: cause.to_owned(), undermines: false });
                return Ok(());
            }
            self.next_write(std::time::Instant::now()).await?;
        }
    }

    async fn doubt_masked(&mut self) -> Flow {
        let masking = self.ask(|evidence| list(evidence.masking())).await?;
        let cause = format!(
            "the probe listed {masking} before the owner of that name was made, so a leak of it could not show; \
             remove what an earlier run left, or rename the sample"
        );
        let doubt = Step::Doubt { cause, undermines: false };
        if !masking.is_empty() && self.session.steps.iter().all(|(_, step)| *step != doubt) {
            self.step(doubt);
        }
        Ok(())
    }
}
