//! What the harness tells the user while it works.

use std::sync::Arc;

/// One piece of news.
#[derive(Clone, Debug)]
pub enum Update {
    /// A step has begun: "starting the control plane".
    Step(String),
    /// A download has advanced. It is over when `done` equals `total`.
    Download { name: String, done: u64, total: u64 },
}

/// Where updates go. The default drops them.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<dyn Fn(Update) + Send + Sync>>);

impl Progress {
    /// Sends every update to `listener`.
    pub fn new(listener: impl Fn(Update) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// Reports an update.
    pub fn send(&self, update: Update) {
        if let Some(listener) = &self.0 {
            listener(update);
        }
    }

    /// Reports that a step has begun.
    pub fn step(&self, text: impl Into<String>) {
        self.send(Update::Step(text.into()));
    }
}
