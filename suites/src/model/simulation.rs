//! What the operator has asked of Pods that did not run, and what those Pods could have done.

use std::ops::Range;

use orphanproof_harness::cluster::Dial;
use orphanproof_harness::kube::object::{Object, ObjectRef, job_of, selects};
use orphanproof_harness::record::Request;

use super::Model;
use super::classify::Class;
use super::history::{ObjectHistory, Position};
use super::requests::{REPEATS, reaches_a_pod};
use crate::journal::{Step, What};

impl<'a> Model<'a> {
    /// The Pods of the footprint that are shown as running at a position, and that do not run.
    pub fn simulated_pods(&self, at: Position) -> impl Iterator<Item = &ObjectHistory<'a>> {
        let pods = self.footprint().map(|(history, _)| history).filter(|_| self.header().simulated_node);
        pods.filter(move |history| history.class == Class::LongRunningPod && history.at(at).is_some())
    }

    pub fn has_rights(&self, pod: &ObjectHistory) -> bool {
        self.header().pods_with_rights.contains(pod.uid())
    }

    /// The Pods that were only shown as having run once, each with its Job or, if it has none, its own name.
    pub fn simulated_jobs(&self) -> impl Iterator<Item = (ObjectRef, &ObjectHistory<'a>)> {
        let pods = self.objects.iter().filter(|it| it.class == Class::RunsOnce && it.is("", "Pod"));
        let pods = pods.filter(|pod| self.header().simulated_node && pod.creation().is_some());
        pods.filter(|pod| !self.header().pods_run.contains(pod.uid())).map(|pod| (job_of(pod.first().object), pod))
    }

    fn all_dials(&self) -> impl Iterator<Item = (Position, &'a Dial)> {
        let entries = self.journal.entries.iter().enumerate();
        entries.filter_map(|(at, entry)| if let What::Dial(dial) = &entry.what { Some((at, dial)) } else { None })
    }

    /// Whether the operator also dials something with no owner.
    fn is_habit(&self, dial: &Dial) -> bool {
        let first_owner = self.owners().next().map_or(0, |owner| owner.first().at);
        self.header().startup.dials.contains(dial) || self.all_dials().any(|(at, it)| at < first_owner && it == dial)
    }

    /// What the operator has failed to reach. What it also misses with no owner counts only if the work never finished.
    pub fn dials(&self) -> impl Iterator<Item = (Position, &'a Dial)> {
        let is_unfinished = self.unfinished_at().is_some();
        let counts = move |dial: &Dial| (is_unfinished && matches!(dial, Dial::Outside(_))) || !self.is_habit(dial);
        self.all_dials().filter(move |(_, dial)| counts(dial))
    }

    /// Each request and connection that a real Pod would have answered. The text reads after "the operator".
    pub fn attempts_at_pods(&self) -> Vec<(Position, String)> {
        let is_unanswered = |request: &Request| {
            // A stream is accepted before the kubelet is called. RBAC and a missing Pod refuse on any cluster.
            let has_failed =
                request.code >= 400 || ["pods/exec", "pods/attach", "pods/portforward"].contains(&&*request.resource);
            let is_habit = || self.header().startup.refused.contains(&(request.verb.clone(), request.resource.clone()));
            reaches_a_pod(request) && has_failed && ![403, 404].contains(&request.code) && !is_habit()
        };
        let requests = self.requests().filter(|(_, request)| self.header().simulated_node && is_unanswered(request));
        let requests = requests.map(|(at, Request { verb, resource, namespace, name, .. })| {
            let [namespace, name] = [namespace, name].map(|it| it.as_deref().unwrap_or_default());
            (at, format!("sent {verb} {resource} for {}", format!("{namespace}/{name}").trim_start_matches('/')))
        });
        let dials = self.dials().filter_map(|(at, dial)| match dial {
            Dial::Service(service) => Some((at, format!("dialled {service}"))),
            Dial::Address => {
                let pod = self.simulated_pods(at).next()?;
                Some((at, format!("dialled an address that may be that of {}", pod.name)))
            }
            Dial::Outside(_) => None,
        });
        requests.chain(dials).collect()
    }

    /// Where an owner's work was given up as unfinished.
    pub fn unfinished_at(&self) -> Option<Position> {
        self.steps.iter().find(|(_, step)| matches!(step, Step::Unfinished { .. })).map(|(at, _)| *at)
    }

    /// A simulated Pod such as the plain lifecycles have waited for in vain.
    pub fn usually_awaited_pod(&self, at: Position) -> Option<&ObjectHistory<'a>> {
        self.header().plain_lifecycle.as_ref().filter(|plain| plain.waits_for_pods)?;
        self.simulated_pods(at).next()
    }

    /// A simulated Pod in whose namespace the operator has kept reading Pods during a span, and up to its second half.
    pub fn polled_pod(&self, span: Range<Position>) -> Option<&ObjectHistory<'a>> {
        let middle = self.millis_at(span.start).midpoint(self.millis_at(span.end));
        let is_poll = |request: &Request| request.resource == "pods" && ["get", "list"].contains(&&*request.verb);
        let polls = Vec::from_iter(self.requests().filter(|(at, request)| span.contains(at) && is_poll(request)));
        let (last, request) = polls.last().filter(|_| polls.len() >= REPEATS)?;
        let pod = self.simulated_pods(span.end).find(|pod| pod.name.namespace == request.namespace);
        pod.filter(|_| self.millis_at(*last) >= middle)
    }

    /// A simulated Pod that takes connections, which the journal would not show.
    pub fn pod_with_unseen_callers(&self, at: Position) -> Option<&ObjectHistory<'a>> {
        let services = self.footprint().filter(|(history, _)| history.is("", "Service"));
        let services = Vec::from_iter(services.filter_map(|(history, _)| history.at(at)));
        // An address is not recorded, so one that is dialled anyway hides that of a Pod.
        let are_seen = self.header().shows_dials && !self.is_habit(&Dial::Address);
        self.simulated_pods(at).filter(|_| !are_seen).find(|history| {
            let pod = history.first().object;
            pod.items("/spec/containers").iter().any(|container| !container.items("/ports").is_empty())
                || services.iter().any(|service| selects(service, pod.namespace(), &pod["metadata"]["labels"]))
        })
    }
}
