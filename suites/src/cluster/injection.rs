//! Sets the fault injector up, when the first case needs it.

use orphanproof_harness::Result;
use orphanproof_harness::fault::{Injector, Views};

use super::Session;
use crate::plan::Stop;
use crate::reference::pace::Quiet;

pub(super) enum Faults {
    Untried,
    NoRoute,
    /// The injector stays, since the controllers may be talking through its proxy.
    Unanswered(Box<Injector>),
    Ready(Box<Injector>),
}

impl Session {
    /// Routes the writes of the operator's present users through the injector.
    pub async fn set_up_injector(&mut self) -> Result<()> {
        if matches!(self.faults, Faults::Untried) {
            let injector = Injector::start(self.api.clone(), &*self.cluster, &self.id).await?;
            if let Some(injector) = injector.as_ref().filter(|injector| injector.has_proxy()) {
                self.restart_behind_proxy(injector).await?;
            }
            self.faults = injector.map(Box::new).map_or(Faults::NoRoute, Faults::Ready);
        }
        if let Faults::Ready(injector) = &mut self.faults
            && !injector.register(&self.recorder).await?
            && let Faults::Ready(injector) = std::mem::replace(&mut self.faults, Faults::NoRoute)
        {
            self.notes.extend(injector.refusal().map(|said| format!("The cluster refused the fault injector: {said}")));
            self.faults = Faults::Unanswered(injector);
        }
        Ok(())
    }

    async fn restart_behind_proxy(&mut self, injector: &Injector) -> Result<()> {
        let has_real_pods = self.cluster.node().is_none();
        if has_real_pods {
            injector.redirect(self.controllers.workloads().cloned().collect()).await?;
        }
        self.controllers.stop().await?;
        match self.start_controllers().await {
            // A network policy or a firewall may keep a Pod from this machine. Its writes can be failed all the same.
            Err(error) if has_real_pods => {
                let cause = error.to_string();
                self.notes.insert(format!("Pointed at the proxy, {}", cause.lines().next().unwrap_or_default()));
                injector.stop_redirecting();
                self.controllers.stop().await?;
                self.start_controllers().await?;
            }
            started => started?,
        }
        if !injector.is_proxy_used() {
            let note = "The operator did not talk through the proxy, so no read was failed and no reply lost.";
            self.notes.insert(note.to_owned());
        }
        self.rest(Quiet::Brief).await;
        Ok(())
    }

    /// The fault injector, or why no fault can be injected.
    pub fn injector(&self) -> Result<&Injector, Stop> {
        let cause = match &self.faults {
            Faults::Ready(injector) => return Ok(injector),
            Faults::NoRoute => {
                "the API server cannot reach this machine, so no fault was injected; use the local cluster, \
                 or leave this scenario out"
            }
            Faults::Unanswered(injector) if injector.refusal().is_some() => {
                "a policy of this cluster forbids the fault injector's webhook, so no fault was injected; \
                 use another cluster, or leave this scenario out"
            }
            Faults::Untried | Faults::Unanswered(_) => {
                "the API server did not call the fault injector in time, so no fault was injected; \
                 check that no firewall stands between the cluster and this machine, and run again with less load"
            }
        };
        Err(Stop::Doubt(cause.to_owned()))
    }

    /// What the proxy shows the operator, or why that cannot be stale.
    pub fn views(&self) -> Result<&Views, Stop> {
        let cause = match self.injector()? {
            injector if injector.is_proxy_used() => return Ok(injector.views()),
            injector if injector.has_proxy() => {
                "the operator did not talk through the proxy, so it got no stale view; a Pod must find the API server \
                 by KUBERNETES_SERVICE_HOST, and be allowed to reach this machine. Or use the local cluster"
            }
            _ => {
                "on an existing cluster the operator does not talk through the proxy, so it got no stale view; \
                 use another cluster, or leave this scenario out"
            }
        };
        Err(Stop::Doubt(cause.to_owned()))
    }
}
