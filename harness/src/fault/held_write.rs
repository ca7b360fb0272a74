//! Keeps one write of the operator in admission, while all others flow.

use std::time::Duration;

use tokio::sync::watch;

use super::Attempt;

/// The write stays in admission for as long as this lives, and is then refused.
pub struct HeldWrite(watch::Receiver<bool>);

impl HeldWrite {
    /// Waits until the write is held. Returns whether it came within `limit`.
    pub async fn arrives_within(&mut self, limit: Duration) -> bool {
        matches!(tokio::time::timeout(limit, self.0.wait_for(|has_arrived| *has_arrived)).await, Ok(Ok(_)))
    }
}

/// The webhook's end of a [`HeldWrite`].
pub(super) struct WriteToHold {
    pub matches: Box<dyn FnMut(&Attempt) -> bool + Send>,
    has_arrived: watch::Sender<bool>,
}

impl WriteToHold {
    pub fn new(matches: impl FnMut(&Attempt) -> bool + Send + 'static) -> (Self, HeldWrite) {
        let (has_arrived, receiver) = watch::channel(false);
        (Self { matches: Box::new(matches), has_arrived }, HeldWrite(receiver))
    }

    /// Returns once the [`HeldWrite`] is dropped: false if that was before this call.
    pub async fn hold(self) -> bool {
        let is_wanted = self.has_arrived.send(true).is_ok();
        self.has_arrived.closed().await;
        is_wanted
    }
}
