//! Records every change to every object in a cluster, and who made it.

mod attribution;
mod audit;
mod edits;
mod heartbeat;
mod jobs;
pub(crate) mod kinds;
mod managers;
mod queries;
mod stalls;
mod state;
mod store;
mod supervisor;
mod sync;
mod types;
mod watch;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

pub use crate::secrets::Redactor;
pub use stalls::Stall;
pub use types::{Actor, Change, Evidence, Op, Party, Record, Request};

use crate::cluster::Cluster;
use crate::kube::api::{Api, HARNESS_AGENT};
use crate::kube::object::Object;
use crate::secrets::{SHORTEST, Secrets};
use crate::{Context, Error, Result};
use audit::AuditLog;
use state::{State, Tape};
use supervisor::Supervisor;

/// How long the audit log may lag behind the requests that it describes.
const AUDIT_LAG: Duration = Duration::from_secs(15);

struct Shared {
    api: Api,
    state: Mutex<State>,
    /// Marked whenever a watch has delivered anything.
    news: tokio::sync::watch::Sender<()>,
}

struct Audit {
    log: AuditLog,
    markers: u64,
    /// One moment on both clocks: the API server's may differ from ours.
    epoch: Option<(jiff::Timestamp, Instant)>,
}

/// Watches every kind that the cluster serves. Dropping it ends the watches.
pub struct Recorder {
    shared: Arc<Shared>,
    supervisor: Arc<tokio::sync::Mutex<Supervisor>>,
    audit: Option<tokio::sync::Mutex<Audit>>,
    began: Mutex<Instant>,
    _refresher: AbortOnDropHandle<()>,
    _stall_meter: AbortOnDropHandle<()>,
}

impl Recorder {
    /// Starts watching, and returns once the present state of the cluster is known.
    pub async fn start(cluster: &dyn Cluster) -> Result<Self> {
        let api = Api::connect(cluster.kubeconfig(), HARNESS_AGENT).await?;
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let review = api.create(&review).await.context("cannot reach the cluster")?;
        let mut state = State {
            store: store::Store::default(),
            tape: None,
            secrets: Secrets::new(SHORTEST)?,
            attribution: attribution::Attribution::default(),
            exclusive: cluster.is_exclusive(),
            last_work: Instant::now(),
            stalls: Default::default(),
            kinds_changed: false,
            written: Default::default(),
            clock: 0,
            edits: Default::default(),
        };
        review.text("/status/userInfo/username").clone_into(&mut state.attribution.administrator);
        let shared = Arc::new(Shared { api, state: Mutex::new(state), news: tokio::sync::watch::Sender::new(()) });
        let supervisor = Arc::default();
        let audit = cluster.audit_log().map(|path| Audit { log: AuditLog::new(path), markers: 0, epoch: None });
        let recorder = Self {
            _refresher: AbortOnDropHandle::new(tokio::spawn(follow_kinds(
                Arc::clone(&shared),
                Arc::clone(&supervisor),
            ))),
            _stall_meter: AbortOnDropHandle::new(tokio::spawn(stalls::measure(Arc::clone(&shared)))),
            shared,
            supervisor,
            audit: audit.map(tokio::sync::Mutex::new),
            began: Mutex::new(Instant::now()),
        };
        recorder.supervisor.lock().await.refresh(&recorder.shared).await?;
        let all_tried = || recorder.shared.state.lock().store.caches.values().all(|s| s.listed || s.trouble.is_some());
        recorder.until(Duration::from_secs(300), all_tried).await;
        recorder.read_audit().await?;
        Ok(recorder)
    }

    /// Begins a new tape, from the state that every earlier write has left. Returns when, and the tape that has ended.
    pub async fn turn(&self) -> Result<(Instant, Vec<(Instant, Record)>)> {
        let behind = self.catch_up().await?;
        self.read_audit().await?;
        let mut state = self.shared.state.lock();
        state.attribute(self.audit.is_some());
        let (now, mut began) = (Instant::now(), self.began.lock());
        let ended = state.tape.replace(Tape::default()).map(|tape| tape.records(*began)).unwrap_or_default();
        state.attribution.forget_writes();
        state.forget_others_edits();
        // Their late events would pass for changes of the new tape.
        behind.into_iter().for_each(|cause| state.gap(cause));
        *began = now;
        Ok((now, ended))
    }

    /// The tape so far, in order, with the actors that are known by now.
    pub async fn tape(&self) -> Result<Vec<(Instant, Record)>> {
        self.read_audit().await?;
        Ok(self.tape_as_is())
    }

    /// Like [`Recorder::tape`], with no request: for a cluster that may be dead.
    pub fn tape_as_is(&self) -> Vec<(Instant, Record)> {
        let mut state = self.shared.state.lock();
        state.attribute(self.audit.is_some());
        state.tape.as_ref().map(|tape| tape.records(*self.began.lock())).unwrap_or_default()
    }

    /// Waits until the audit log has named the maker of each new object. What it lacks is a gap.
    pub async fn wait_for_audit(&self) -> Result<()> {
        let deadline = Instant::now() + AUDIT_LAG;
        while self.audit.is_some() {
            self.read_audit().await?;
            {
                let mut state = self.shared.state.lock();
                state.attribute(true);
                let changes = state.tape.iter().flat_map(|tape| &tape.changes).map(|seen| &seen.change);
                // What the API server writes straight to its storage has no audit event.
                let audited = |change: &&Change| !matches!(change.object.kind(), "IPAddress" | "Lease" | "Endpoints");
                let unknown = changes.filter(audited).filter(|change| change.op == Op::Added && change.by.is_none());
                let gaps =
                    unknown.map(|it| format!("the audit log does not say who created {}", it.object.reference()));
                // What an earlier wait has given up on is not waited for again.
                let gaps: Vec<_> = gaps.filter(|gap| !state.tape.iter().any(|tape| tape.gaps.contains(gap))).collect();
                if gaps.is_empty() || Instant::now() > deadline {
                    gaps.into_iter().for_each(|gap| state.gap(gap));
                    break;
                }
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Waits until `condition` holds, looking again after each change. Returns whether it did within
    /// `limit`, which does not count the time in which the control plane stalls.
    pub async fn until(&self, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
        let (began, mut news) = (Instant::now(), self.shared.news.subscribe());
        while !condition() {
            let left = limit.saturating_sub(self.working_time(began));
            if left.is_zero() {
                return false;
            }
            // The sender lives as long as `self`.
            let _ = tokio::time::timeout(left, news.changed()).await;
        }
        true
    }

    /// Waits until no work has been written for `quiet`, counted from `since` at the earliest. Returns
    /// whether that was within `limit` of `since`. Neither counts the time in which the control plane stalls.
    pub async fn silence(&self, quiet: Duration, since: Instant, limit: Duration) -> bool {
        loop {
            let lacking = quiet.saturating_sub(self.working_time(self.last_work().max(since)));
            let left = limit.saturating_sub(self.working_time(since));
            if lacking.is_zero() || left.is_zero() {
                return lacking.is_zero();
            }
            tokio::time::sleep(lacking.min(left)).await;
        }
    }

    /// Like [`Recorder::silence`], for the operator's writes that were refused or changed nothing.
    /// Only the audit log shows those, so with none this returns at once.
    pub async fn wait_for_no_requests(&self, quiet: Duration, deadline: Instant) -> Result<bool> {
        loop {
            let now = Instant::now();
            self.read_audit().await?;
            match self.activity().last_write.map(|last| last + quiet).filter(|end| *end > now) {
                None => return Ok(true),
                Some(_) if deadline <= now => return Ok(false),
                Some(end) => tokio::time::sleep_until(end.min(deadline).into()).await,
            }
        }
    }

    /// Reads the audit log up to now. An event is written after its response, so this sends a
    /// marker request and reads until the marker's own event has come.
    pub(crate) async fn read_audit(&self) -> Result<()> {
        let Some(audit) = &self.audit else { return Ok(()) };
        let audit = &mut *audit.lock().await;
        audit.markers += 1;
        let marker = format!("/orphanproof/marker-{}", audit.markers);
        let sent = Instant::now();
        match self.shared.api.get_path(&marker).await {
            Err(error) if error.code.is_none() => return Err(error.into()),
            _ => {}
        }
        let mut marked = false;
        while !marked {
            let read = audit.log.read(|event| {
                let received = event.request_received_timestamp;
                if event.uri == marker {
                    marked = true;
                    // The marker that travelled fastest gives the best match of the two clocks.
                    if audit.epoch.is_none_or(|epoch| local_time(epoch, received) < sent) {
                        audit.epoch = Some((received, sent));
                    }
                }
                let at = audit.epoch.map_or(sent, |epoch| local_time(epoch, received));
                self.shared.state.lock().audit(event, at);
            });
            read.context("cannot read the audit log")?;
            if !marked && sent.elapsed() > AUDIT_LAG {
                return Err(Error::Environment(
                    "the API server has stopped writing its audit log; is the disk full?".into(),
                ));
            }
            if !marked {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
        Ok(())
    }
}

fn local_time((theirs, ours): (jiff::Timestamp, Instant), time: jiff::Timestamp) -> Instant {
    let offset = time.duration_since(theirs);
    if offset.is_negative() {
        ours.checked_sub(offset.unsigned_abs()).unwrap_or(ours)
    } else {
        ours + offset.unsigned_abs()
    }
}

async fn follow_kinds(shared: Arc<Shared>, supervisor: Arc<tokio::sync::Mutex<Supervisor>>) {
    let mut news = shared.news.subscribe();
    while news.changed().await.is_ok() {
        if shared.state.lock().kinds_changed {
            // Syncing the watches refreshes too, and reports the failure.
            if let Err(error) = supervisor.lock().await.refresh(&shared).await {
                tracing::debug!(%error, "cannot refresh the kinds");
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
