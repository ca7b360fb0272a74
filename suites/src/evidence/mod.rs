//! Reads a journal into the facts that rules ask about. Nothing here calls a cluster.

pub(crate) mod entries;
pub(crate) mod footprint;
pub(crate) mod history;
pub(crate) mod leaves;
pub(crate) mod leftovers;
pub(crate) mod names;
mod needs;
mod outside;
mod refusals;
mod sharing;
mod strangers;

use std::ops::Deref;
use std::sync::OnceLock;

use crate::journal::Journal;
use entries::Addition;
use footprint::Footprint;
use history::History;
use needs::Tended;
use refusals::Refusals;
use strangers::Strangers;

/// A journal, read.
pub(crate) struct Evidence<'a> {
    history: History<'a>,
    pub footprint: Footprint,
    /// By object, and then in order.
    pub additions: Vec<Addition>,
    pub refusals: Refusals<'a>,
    pub strangers: Strangers<'a>,
    tended: OnceLock<Tended>,
}

impl<'a> Evidence<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut history = History::of(journal);
        let strangers = Strangers::take_from(&mut history);
        let mut footprint = Footprint::of(&history);
        sharing::mark(&history, &mut footprint);
        let additions = entries::additions(&history, &footprint, &strangers);
        Self { refusals: Refusals::of(&history), history, footprint, additions, strangers, tended: OnceLock::new() }
    }
}

impl<'a> Deref for Evidence<'a> {
    type Target = History<'a>;

    fn deref(&self) -> &Self::Target {
        &self.history
    }
}
