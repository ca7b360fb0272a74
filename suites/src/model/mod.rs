//! Reads a journal into the facts that rules and waits ask about. Nothing here calls a cluster.
//!
//! An object or an entry must be gone once all its subjects are gone. [`history`] gives the states of each object,
//! [`attribution`] gives its subjects, and [`leftovers`] says what is therefore due at a checkpoint.

pub(crate) mod attribution;
pub(crate) mod classify;
pub(crate) mod control;
mod exits;
pub(crate) mod history;
pub(crate) mod leaves;
pub(crate) mod leftovers;
pub(crate) mod names;
mod needs;
mod outside;
pub(crate) mod progress;
mod reaction;
pub(crate) mod requests;
pub(crate) mod residues;
mod retained;
mod simulation;
pub(crate) mod status;
pub(crate) mod surplus;
pub(crate) mod vocabulary;
pub(crate) mod work;

use std::ops::Deref;

use attribution::Attribution;
use history::{Histories, ObjectHistory};
use requests::Refusals;

use crate::journal::Journal;

/// The most characters of a log line, a condition or a refusal that a message quotes.
pub(crate) const LONGEST_QUOTE: usize = 400;

/// The histories, attribution and refusals of one journal.
pub(crate) struct Model<'a> {
    histories: Histories<'a>,
    pub attribution: Attribution,
    pub refusals: Refusals<'a>,
}

impl<'a> Model<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let histories = Histories::of(journal);
        Self { attribution: Attribution::of(&histories), refusals: Refusals::of(&histories), histories }
    }

    /// The objects that this case answers for, which leaves out those of strangers.
    pub fn judged(&self) -> impl DoubleEndedIterator<Item = &ObjectHistory<'a>> {
        self.objects.iter().filter(|history| self.attribution.is_judged(history.id))
    }

    /// The objects of the footprint, in order of first appearance.
    pub fn footprint(&self) -> impl Iterator<Item = (&ObjectHistory<'a>, &attribution::Part)> {
        self.attribution.parts.iter().map(|(id, part)| (&self.objects[*id], part))
    }
}

impl<'a> Deref for Model<'a> {
    type Target = Histories<'a>;

    fn deref(&self) -> &Self::Target {
        &self.histories
    }
}

/// The first few of `items`, for a message.
pub(crate) fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 4;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.len().checked_sub(SHOWN) {
        Some(more @ 1..) => format!("{} and {more} more", items[..SHOWN].join(", ")),
        _ => items.join(", "),
    }
}

/// `text` on one line, less its middle if it has more than `most` characters. A cause may stand at either end.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let all = Vec::from_iter(Vec::from_iter(text.split_whitespace()).join(" ").chars());
    match all.len() > most {
        true => String::from_iter([&all[..most / 2], &[' ', '…', ' '], &all[all.len() - most / 2..]].concat()),
        false => String::from_iter(all),
    }
}
