//! The requests of cleanup that failed, in a form that each of many findings can ask.

use std::collections::{HashMap, HashSet};

use orphanproof_harness::object::group_of;
use orphanproof_harness::record::Request;

use super::history::{History, Position};

type Refusal<'a> = (Position, &'a Request);

#[derive(Default)]
pub(crate) struct Refusals<'a> {
    /// Under `None` stand those of every kind.
    by_kind: HashMap<Option<&'a str>, Vec<Refusal<'a>>>,
    not_found: Vec<Refusal<'a>>,
}

impl<'a> Refusals<'a> {
    pub fn of(history: &History<'a>) -> Self {
        let mut refusals = Self::default();
        let mut missed = HashSet::new();
        let failed = history.requests().filter(|(_, request)| request.code >= 400 && !is_routine(request));
        for (at, request) in
            failed.filter(|(at, request)| history.in_cleanup(*at) && !is_overcome(history, *at, request))
        {
            if request.code == 404 {
                let is_retry = !missed.insert((&request.verb, &request.resource, &request.namespace, &request.name));
                refusals.not_found.extend(is_retry.then_some((at, request)));
                continue;
            }
            for kind in [None, Some(request.kind.as_str())] {
                refusals.by_kind.entry(kind).or_default().push((at, request));
            }
        }
        refusals
    }

    /// The last one up to a position. NotFound is also how a cleanup learns that it has worked,
    /// so it counts only if it was retried, no kind is asked for, and nothing else failed.
    pub fn last<'r>(&'r self, kind: Option<&'r str>, until: Position) -> Option<Refusal<'r>> {
        let last = |all: &'r Vec<Refusal<'a>>| all[..all.partition_point(|(at, _)| *at <= until)].last().copied();
        self.by_kind.get(&kind).and_then(last).or_else(|| last(&self.not_found).filter(|_| kind.is_none()))
    }
}

/// A conflict explains nothing if the operator has written to the object since.
fn is_overcome(history: &History, at: Position, request: &Request) -> bool {
    let Some(name) = request.name.as_deref().filter(|_| request.code == 409) else { return false };
    let lives = history.in_place((group_of(&request.api_version), &request.kind, request.namespace.as_deref(), name));
    lives.flat_map(|life| &life.versions).any(|version| version.at > at && version.by_operator())
}

/// Leader election, or a client's try at a streaming list before it falls back to a plain one.
fn is_routine(request: &Request) -> bool {
    request.resource == "leases" || (request.verb == "watch" && request.message.contains("sendInitialEvents"))
}
