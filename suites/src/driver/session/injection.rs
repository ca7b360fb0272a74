//! Sets the fault injector up, when the first case needs it.

use orphanproof_harness::Result;
use orphanproof_harness::fault::Injector;

use super::Session;
use crate::driver::Quiet;
use crate::plan::Injection;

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
            if injector.as_ref().is_some_and(Injector::has_proxy) {
                self.controllers.stop().await?;
                self.start_controllers().await?;
                self.rest(Quiet::Brief).await;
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

    /// The fault injector, if it works.
    pub fn injector(&self) -> Option<&Injector> {
        match &self.faults {
            Faults::Ready(injector) => Some(injector),
            _ => None,
        }
    }

    pub fn injection(&self) -> Injection {
        match &self.faults {
            Faults::NoRoute => Injection::NoRoute,
            Faults::Unanswered(injector) if injector.refusal().is_some() => Injection::Forbidden,
            Faults::Untried | Faults::Unanswered(_) => Injection::Unanswered,
            Faults::Ready(injector) if injector.has_proxy() => Injection::WritesAndReads,
            Faults::Ready(_) => Injection::Writes,
        }
    }
}
