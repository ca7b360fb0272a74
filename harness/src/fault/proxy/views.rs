//! Keeps the operator's view of the cluster behind, in the ways that a real API server can.
//!
//! One watch never loses or reorders an event. Watches of different kinds may lag each other freely, and a list that
//! accepts any version may be old.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::ByteStream;
use super::request::{GroupResource, Query};

/// How long a request waits for the event that it is to be overtaken by.
const EVENT_LIMIT: Duration = Duration::from_secs(5);
/// Ample time for an informer to put released events into its cache.
const CACHE_UPDATE: Duration = Duration::from_millis(500);

/// In what way a view is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Staleness {
    /// The watches of one kind get no events.
    Lag,
    /// The same until the operator's next request, which waits while they catch up. So its cache changes in the middle
    /// of a reconcile.
    LagUntilNextRequest,
    /// Lists of every kind show this resource version, unless they ask for a newer one, and the watches that go on
    /// from there get no events.
    Past(u64),
}

struct StaleView {
    staleness: Staleness,
    resource: GroupResource,
    /// The UID of the object of which the operator is to have a stale view. It is plain text in every encoding.
    uid: String,
    since: Instant,
    is_proven: bool,
    caught_up_at: Option<Instant>,
}

impl StaleView {
    fn holds(&self, watch: &Watch) -> bool {
        self.caught_up_at.is_none()
            && match self.staleness {
                Staleness::Past(version) => watch.resumes_from.is_some_and(|from| from <= version),
                // A new informer is not kept from its first sync.
                _ => watch.resource == self.resource && (watch.resumes_from.is_some() || watch.opened < self.since),
            }
    }

    fn is_shown_by(&self, resource: &GroupResource, bytes: &[u8]) -> bool {
        *resource == self.resource && bytes.windows(self.uid.len()).any(|window| window == self.uid.as_bytes())
    }
}

/// An open watch of the operator.
pub(super) struct Watch {
    pub resource: GroupResource,
    /// The version after which its events begin, unless it begins with what exists.
    resumes_from: Option<u64>,
    opened: Instant,
}

impl Watch {
    pub fn new(resource: GroupResource, query: &Query) -> Self {
        let resumes_from = query.resource_version().filter(|_| !query.has_initial_events());
        Self { resource, resumes_from, opened: Instant::now() }
    }
}

/// Steers what the operator sees through the proxy. Clones share it.
#[derive(Clone, Default)]
pub struct Views {
    stale: watch::Sender<Option<StaleView>>,
    watched: Arc<Mutex<BTreeSet<GroupResource>>>,
    accepted_old: Arc<Mutex<BTreeSet<GroupResource>>>,
    last_request: Arc<Mutex<Option<Instant>>>,
}

impl Views {
    /// Makes the operator's view stale from now on, until [`Views::catch_up`].
    ///
    /// The object of kind `resource` with this UID is the one whose stale view counts as proof.
    pub fn make_stale(&self, staleness: Staleness, resource: GroupResource, uid: &str) {
        let (uid, since) = (uid.to_owned(), Instant::now());
        let view = StaleView { staleness, resource, uid, since, is_proven: false, caught_up_at: None };
        self.stale.send_replace(Some(view));
    }

    /// Whether an event of that object was held or, for [`Staleness::Past`], an old list with it was served.
    pub fn is_proven(&self) -> bool {
        self.stale.borrow().as_ref().is_some_and(|view| view.is_proven)
    }

    /// Whether the operator's view is being kept behind.
    pub fn is_stale(&self) -> bool {
        self.staleness().is_some()
    }

    /// Releases the held events, in their order.
    pub fn catch_up(&self) {
        self.stale.send_modify(|view| {
            view.iter_mut().for_each(|view| _ = view.caught_up_at.get_or_insert_with(Instant::now))
        });
    }

    /// When the last stale view ended.
    pub fn caught_up_at(&self) -> Option<Instant> {
        self.stale.borrow().as_ref()?.caught_up_at
    }

    /// The kinds that the operator has watched.
    pub fn watched(&self) -> BTreeSet<GroupResource> {
        self.watched.lock().clone()
    }

    /// Whether the operator has listed this kind and accepted any version of it, as informers of client-go do.
    pub fn accepts_old(&self, resource: &GroupResource) -> bool {
        self.accepted_old.lock().contains(resource)
    }

    /// When the operator last made a request, other than a watch or one for Events or Leases.
    pub fn last_request(&self) -> Option<Instant> {
        *self.last_request.lock()
    }

    fn staleness(&self) -> Option<Staleness> {
        self.stale.borrow().as_ref().filter(|view| view.caught_up_at.is_none()).map(|view| view.staleness)
    }

    pub(super) fn past_version(&self) -> Option<u64> {
        match self.staleness()? {
            Staleness::Past(version) => Some(version),
            _ => None,
        }
    }

    pub(super) fn note_watched(&self, resource: &GroupResource) {
        self.watched.lock().insert(resource.clone());
    }

    pub(super) fn note_accepts_old(&self, resource: &GroupResource) {
        self.accepted_old.lock().insert(resource.clone());
    }

    fn note_held(&self, resource: &GroupResource, bytes: &[u8]) {
        if self.past_version().is_none() {
            self.note_proof(resource, bytes);
        }
    }

    /// Notes bytes that may prove the view stale: old objects that the operator is given, or events that it is not.
    pub(super) fn note_proof(&self, resource: &GroupResource, bytes: &[u8]) {
        self.stale.send_if_modified(|view| {
            let view = view.as_mut().filter(|view| !view.is_proven && view.is_shown_by(resource, bytes));
            view.map(|view| view.is_proven = true).is_some()
        });
    }

    /// Returns once a request may go on to the API server.
    pub(super) async fn admit_request(&self) {
        if self.staleness() == Some(Staleness::LagUntilNextRequest) {
            let mut stale = self.stale.subscribe();
            let is_due =
                |view: &Option<StaleView>| view.as_ref().is_none_or(|it| it.is_proven || it.caught_up_at.is_some());
            let _ = tokio::time::timeout(EVENT_LIMIT, async { stale.wait_for(is_due).await.map(drop) }).await;
            self.catch_up();
            *self.last_request.lock() = Some(Instant::now());
            tokio::time::sleep(CACHE_UPDATE).await;
        }
        *self.last_request.lock() = Some(Instant::now());
    }

    /// What the API server sends on a watch, with a pause for as long as that watch is to lag.
    pub(super) fn relay(self, watch: Watch, chunks: ByteStream) -> ByteStream {
        let relay = futures::stream::unfold((self, watch, chunks.fuse()), async |(views, watch, mut chunks)| {
            let first = chunks.next().await?;
            let bytes = views.hold(&watch, first, &mut chunks).await;
            Some((bytes, (views, watch, chunks)))
        });
        relay.boxed()
    }

    /// Returns `first`, with all that followed it while the watch was held.
    async fn hold(&self, watch: &Watch, first: Bytes, rest: &mut futures::stream::Fuse<ByteStream>) -> Bytes {
        let flows = |view: &Option<StaleView>| !view.as_ref().is_some_and(|view| view.holds(watch));
        if flows(&self.stale.borrow()) {
            return first;
        }
        let (mut held, mut stale) = (Vec::from(first), self.stale.subscribe());
        loop {
            self.note_held(&watch.resource, &held);
            tokio::select! {
                biased;
                _ = async { stale.wait_for(flows).await.map(drop) } => return held.into(),
                Some(chunk) = rest.next() => held.extend(chunk),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::channel::mpsc;

    use super::*;

    fn pods() -> GroupResource {
        GroupResource::new("", "pods")
    }

    /// The API server's end of a watch, and the operator's.
    fn open(views: &Views, resource: GroupResource, query: &str) -> (impl Fn(&'static str) + use<>, ByteStream) {
        let (server, chunks) = mpsc::unbounded();
        let watch = Watch::new(resource, &Query::of(&format!("/?{query}").parse().unwrap()));
        (move |chunk| server.unbounded_send(Bytes::from(chunk)).unwrap(), views.clone().relay(watch, chunks.boxed()))
    }

    fn received(watch: &mut ByteStream) -> Option<Bytes> {
        watch.next().now_or_never().flatten()
    }

    #[test]
    fn a_lag_holds_one_kind_in_order_and_is_proven_by_its_object_alone() {
        let views = Views::default();
        let (send, mut held) = open(&views, pods(), "resourceVersion=7");
        let (send_other, mut other) = open(&views, GroupResource::new("metrics", "pods"), "resourceVersion=7");
        views.make_stale(Staleness::Lag, pods(), "uid-1");
        send("bookmark ui");
        send_other("uid-1");
        assert_eq!((received(&mut held), received(&mut other)), (None, Some("uid-1".into())));
        assert!(!views.is_proven());
        send("d-1");
        assert_eq!(received(&mut held), None);
        assert!(views.is_proven());
        views.catch_up();
        assert_eq!(received(&mut held), Some("bookmark uid-1".into()));
    }

    #[test]
    fn a_lag_holds_a_watch_that_reconnects_and_no_new_informer() {
        let views = Views::default();
        views.make_stale(Staleness::Lag, pods(), "uid-1");
        for (query, is_held) in [("resourceVersion=7", true), ("sendInitialEvents=true", false)] {
            let (send, mut watch) = open(&views, pods(), query);
            send("event");
            assert_eq!(received(&mut watch).is_none(), is_held, "{query}");
        }
    }

    #[test]
    fn the_past_holds_only_the_watches_that_begin_there_and_is_proven_by_a_list() {
        let views = Views::default();
        views.make_stale(Staleness::Past(7), pods(), "uid-1");
        for (query, is_held) in [("resourceVersion=7", true), ("resourceVersion=8", false), ("", false)] {
            let (send, mut watch) = open(&views, pods(), query);
            send("uid-1");
            assert_eq!(received(&mut watch).is_none(), is_held, "{query}");
        }
        assert!(!views.is_proven());
        views.note_proof(&pods(), b"uid-1");
        assert!(views.is_proven());
    }
}
