//! Stands in for controllers that are not installed: sets a status or labels on objects as they appear.
//!
//! It writes as the harness, so none of its writes is taken for the operator's.

mod reach;
mod status;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub use reach::Reach;
use write::{Failure, Wanted};

use crate::cluster::Simulation;
use crate::config::StandInUpdate;
use crate::kube::api::Api;
use crate::kube::object::Object;
use crate::record::Recorder;

/// The pause before a write is tried again, after a failure that may pass.
const BETWEEN_TRIES: Duration = Duration::from_millis(500);
/// So many writes to one object in so short a time mean that something undoes them, and the cluster would never settle.
const MOST_WRITES: usize = 20;
const WRITES_WINDOW: Duration = Duration::from_secs(10);

/// An update that could not be made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The UID of the object.
    pub uid: String,
    /// When it first failed.
    pub at: Instant,
    /// The `file:line` of each update that selects the object.
    pub origin: String,
    /// A sentence that names the update, the object and the cause. It may quote the API server, and is not redacted.
    pub message: String,
    /// Whether the cause may pass, as the outage of a webhook does, and the same update has worked before.
    pub is_temporary: bool,
}

/// Makes the updates of a configuration until it is dropped.
pub struct Updater {
    results: Arc<Mutex<Results>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Results {
    simulations: BTreeSet<Simulation>,
    /// By the UID of the object.
    refusals: BTreeMap<String, Refusal>,
    /// The origins of the updates that have worked.
    proven: BTreeSet<String>,
}

impl Updater {
    /// Follows what `recorder` sees, and writes through `api`, which should be the harness's own client.
    /// With no `reach`, an update may touch every object.
    pub fn start(api: Api, recorder: Arc<Recorder>, updates: Vec<StandInUpdate>, reach: Option<Reach>) -> Self {
        let results = Arc::<Mutex<Results>>::default();
        let task = Task { api, recorder, updates, reach, results: Arc::clone(&results), visits: HashMap::new() };
        Self { results, _task: AbortOnDropHandle::new(tokio::spawn(task.run())) }
    }

    /// Each object that was given a status or labels so far.
    pub fn simulations(&self) -> Vec<Simulation> {
        self.results.lock().simulations.iter().cloned().collect()
    }

    /// The objects whose update has failed and has not succeeded since, oldest first.
    pub fn refusals(&self) -> Vec<Refusal> {
        let mut refusals: Vec<_> = self.results.lock().refusals.values().cloned().collect();
        refusals.sort_by_key(|refusal| refusal.at);
        refusals
    }
}

struct Task {
    api: Api,
    recorder: Arc<Recorder>,
    updates: Vec<StandInUpdate>,
    reach: Option<Reach>,
    results: Arc<Mutex<Results>>,
    /// By UID.
    visits: HashMap<String, Visit>,
}

/// The last look at an object.
#[derive(Default)]
struct Visit {
    version: String,
    /// When to look again, even if the object has not changed.
    retry_at: Option<Instant>,
    recent_writes: Vec<Instant>,
}

impl Task {
    async fn run(mut self) {
        while !self.updates.is_empty() {
            self.recorder.until(BETWEEN_TRIES, || !self.due().is_empty()).await;
            for uid in self.due() {
                if let Some(object) = self.recorder.object(&uid) {
                    self.visit(object).await;
                }
            }
            self.visits.retain(|uid, _| self.recorder.exists(uid));
            // A busy kind can keep an object due at every look, and neither wait above has to yield then.
            tokio::task::yield_now().await;
        }
    }

    /// The UIDs of the objects that have changed since the last look, or whose retry is due.
    fn due(&self) -> BTreeSet<String> {
        let is_due = |(uid, version): &(String, String)| {
            let visit = self.visits.get(uid);
            visit.is_none_or(|it| it.version != *version || it.retry_at.is_some_and(|at| at <= Instant::now()))
        };
        let objects = self.updates.iter().flat_map(|update| self.recorder.versions(&update.objects.kind));
        objects.filter(is_due).map(|(uid, _)| uid).collect()
    }

    async fn visit(&mut self, object: Value) {
        let (uid, name) = (object.uid().to_owned(), object.reference());
        let visit = self.visits.entry(uid.clone()).or_default();
        (visit.version, visit.retry_at) = (object.resource_version().to_owned(), None);
        let wanted = Wanted::of(&self.updates, &object);
        if object.is_terminating() || wanted.is_met_by(&object) || visit.recent_writes.len() >= MOST_WRITES {
            return;
        }
        let mut written = Vec::new();
        let covers = OptionFuture::from(self.reach.as_ref().map(|it| it.covers(&self.api, &self.recorder, &object)));
        let mut outcome = match covers.await.unwrap_or(Ok(true)) {
            Ok(true) => wanted.write(&self.api, object, &mut written).await,
            Ok(false) => return,
            Err(error) => Err(error.into()),
        };
        visit.recent_writes.retain(|at| at.elapsed() < WRITES_WINDOW);
        visit.recent_writes.extend((!written.is_empty()).then(Instant::now));
        if visit.recent_writes.len() >= MOST_WRITES {
            outcome = Err(Failure::Lasting("something keeps undoing it, so the harness gave up".to_owned()));
        }
        let results = &mut *self.results.lock();
        results.simulations.extend(written.into_iter().map(|what| Simulation { what, object: name.clone() }));
        let origin = wanted.origins.join(" and ");
        let (cause, may_pass) = match outcome {
            Ok(()) => {
                results.proven.insert(origin);
                return drop(results.refusals.remove(&uid));
            }
            Err(Failure::Outdated) => return,
            Err(Failure::Temporary(cause)) => (cause, true),
            Err(Failure::Lasting(cause)) => (cause, false),
        };
        visit.retry_at = may_pass.then(|| Instant::now() + BETWEEN_TRIES);
        let is_temporary = may_pass && results.proven.contains(&origin);
        let message = format!("the stand-in update at {origin} failed on {name}: {cause}");
        let at = results.refusals.get(&uid).map_or_else(Instant::now, |earlier| earlier.at);
        results.refusals.insert(uid.clone(), Refusal { uid, at, origin, message, is_temporary });
    }
}
