//! The operator's requests that failed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use orphanproof_harness::fault::INJECTED;
use orphanproof_harness::kube::object::{ObjectRef, group_of};
use orphanproof_harness::record::Request;

use super::history::{Histories, ObjectHistory, Position, key_of};
use super::{LONGEST_QUOTE, shorten};

type Refusal<'a> = (Position, &'a Request);

/// How often a request fails before that counts as a pattern.
pub(crate) const REPEATS: usize = 3;
/// Back-off doubles, so a request has been given up, or has worked, once this many of its last pauses have passed.
const PAUSES_UNTIL_GIVEN_UP: u64 = 3;
const SHORTEST_PAUSE_MS: u64 = 500;

/// Those of cleanup, in a form that each of many findings can ask.
#[derive(Default)]
pub(crate) struct Refusals<'a> {
    /// Under `None` stand those of every kind.
    by_kind: HashMap<Option<&'a str>, Vec<Refusal<'a>>>,
    not_found: Vec<Refusal<'a>>,
}

impl<'a> Refusals<'a> {
    pub fn of(histories: &Histories<'a>) -> Self {
        let mut refusals = Self::default();
        let (mut missed, mut conflicts) = (HashSet::new(), HashMap::new());
        let failed = histories.requests().filter(|(_, request)| request.code >= 400 && !is_routine(request));
        for (at, request) in
            failed.filter(|(at, request)| histories.in_cleanup(*at) && !is_overcome(histories, *at, request))
        {
            let target = (&request.verb, &request.resource, &request.namespace, &request.name);
            if request.code == 404 {
                let is_retry = !missed.insert(target);
                refusals
                    .not_found
                    .extend((is_retry && !is_cleaned_up(histories, at, request)).then_some((at, request)));
                continue;
            }
            // Every controller that writes from a cache meets conflicts. Only one that keeps coming explains anything.
            if request.code == 409 && *conflicts.entry(target).and_modify(|count| *count += 1).or_insert(1) < REPEATS {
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

/// Whether a request missed an object that went in the ordinary way, as the requests of a repeated cleanup do.
fn is_cleaned_up(histories: &Histories, at: Position, request: &Request) -> bool {
    let Some(name) = request.name.as_deref() else { return false };
    let key = (group_of(&request.api_version), &*request.kind, request.namespace.as_deref(), name);
    histories
        .with_key(key)
        .next_back()
        .is_some_and(|it| it.deletion().is_some() && !histories.removed_by_harness(it, at))
}

/// A conflict explains nothing if the operator has written to the object since.
fn is_overcome(histories: &Histories, at: Position, request: &Request) -> bool {
    let Some(name) = request.name.as_deref().filter(|_| request.code == 409) else { return false };
    let objects =
        histories.with_key((group_of(&request.api_version), &request.kind, request.namespace.as_deref(), name));
    objects.flat_map(|history| &history.versions).any(|version| version.at > at && version.by_operator())
}

/// Leader election, or a client's try at a streaming list before it falls back to a plain one.
fn is_routine(request: &Request) -> bool {
    request.resource == "leases" || is_refused_stream(request)
}

/// Whether the API server has refused a streaming list.
pub(crate) fn is_refused_stream(request: &Request) -> bool {
    request.verb == "watch" && request.message.contains("sendInitialEvents")
}

/// Whether RBAC or admission refused a request, of their own accord.
pub(crate) fn is_denial(request: &Request) -> bool {
    let by_admission = request.message.contains("denied the request") || request.message.contains("denied request");
    (request.code == 403 || by_admission) && !is_caused_by_harness(request)
}

fn is_caused_by_harness(request: &Request) -> bool {
    // A write that was under way when its controller was killed.
    let is_cut_off = request.code == 504 && request.message.ends_with("context canceled");
    is_cut_off || request.message.contains(INJECTED) || request.message.contains("being terminated")
}

/// Whether a request needs a container that really runs.
pub(crate) fn reaches_a_pod(request: &Request) -> bool {
    ["/exec", "/attach", "/portforward", "/proxy", "/log"].iter().any(|end| request.resource.ends_with(end))
}

pub(crate) fn is_read(request: &Request) -> bool {
    matches!(request.verb.as_str(), "get" | "list" | "watch") && !reaches_a_pod(request)
}

impl Histories<'_> {
    /// The requests of a span for kinds that the cluster does not serve.
    pub fn unserved_requests(&self, span: Range<Position>) -> impl Iterator<Item = &Request> {
        let requests =
            self.requests().filter(move |(at, it)| span.contains(at) && it.code == 404 && it.kind.is_empty());
        requests.map(|(_, request)| request)
    }

    /// For each request of a span, the object that it has not found, if nobody ever made it.
    pub fn missing_objects(&self, span: Range<Position>) -> Vec<ObjectRef> {
        let is_miss = |request: &Request| request.verb == "get" && request.code == 404 && !request.kind.is_empty();
        let misses = self.requests().filter(|(at, request)| span.contains(at) && is_miss(request));
        let names = misses.filter_map(|(_, Request { api_version, kind, namespace, name, .. })| {
            Some(ObjectRef::new(api_version, kind, namespace.as_deref(), name.as_deref()?))
        });
        names.filter(|name| name.kind != "Lease" && self.with_key(key_of(name)).next().is_none()).collect()
    }

    /// Describes a request that has kept failing since an owner was created.
    ///
    /// With `even_once`, so does a write that was refused and not yet sent again, since back-off may last minutes.
    pub(super) fn failing_request(&self, owner: &ObjectHistory, now_ms: u64, even_once: bool) -> Option<String> {
        let has_failed = |request: &Request| match request.code {
            _ if is_routine(request) || is_caused_by_harness(request) => false,
            409 => false,
            404 => request.verb == "create" || reaches_a_pod(request),
            code => code >= 400 || (reaches_a_pod(request) && self.header().simulated_node),
        };
        let mut failures: HashMap<_, Vec<Refusal>> = HashMap::new();
        for (at, request) in self.requests().filter(|(_, request)| has_failed(request)) {
            failures.entry((request.verb.clone(), request.resource.clone())).or_default().push((at, request));
        }
        // A request that also fails with no owner is not work for this owner.
        failures.retain(|what, all| {
            let is_habit =
                self.header().startup.refused.contains(what) || (is_read(all[0].1) && all[0].0 < owner.first().at);
            all.retain(|(at, _)| *at > owner.first().at);
            !is_habit && !all.is_empty()
        });
        let keeps_failing = |all: &&Vec<Refusal>| {
            let (at, request) = all[all.len() - 1];
            let is_write = !is_read(request) && !request.resource.contains('/');
            if is_write && self.objects.iter().any(|it| it.name.kind == request.kind && it.is_written_after(at)) {
                return false;
            }
            let is_repeating = all.len() >= REPEATS && {
                let pause = self.millis_at(at).saturating_sub(self.millis_at(all[all.len() - 2].0));
                now_ms <= self.millis_at(at) + PAUSES_UNTIL_GIVEN_UP * pause.max(SHORTEST_PAUSE_MS)
            };
            is_repeating || (even_once && is_write && (is_denial(request) || request.verb == "create"))
        };
        let (_, request) =
            failures.values().filter(keeps_failing).map(|all| all[all.len() - 1]).max_by_key(|(at, _)| *at)?;
        let name = request.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let message = Some(&request.message)
            .filter(|message| !message.is_empty())
            .map(|it| format!(": {}", shorten(it, LONGEST_QUOTE)));
        Some(format!("{} {}{name} ({}{})", request.verb, request.resource, request.code, message.unwrap_or_default()))
    }
}
