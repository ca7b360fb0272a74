//! Measures the time in which the control plane does not answer, so that no deadline counts it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Recorder, Shared};

/// A read that takes longer than this is a stall.
const SLOW_READ: Duration = Duration::from_secs(1);
const BETWEEN_READS: Duration = Duration::from_millis(250);
/// How many of the last reads tell the lag.
const RECENT_READS: usize = 8;
/// A stall extends a deadline by this much at most, so that no wait lasts for ever.
const LONGEST_STALL: Duration = Duration::from_secs(120);

/// A time in which the API server could not read from its storage.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub began: Instant,
    pub length: Duration,
}

#[derive(Default)]
pub(super) struct Stalls {
    past: Vec<Stall>,
    /// Since when a read has gone unanswered.
    unanswered_since: Option<Instant>,
    /// How long each of the last reads took.
    recent: VecDeque<Duration>,
}

impl Stalls {
    fn all(&self) -> impl Iterator<Item = Stall> {
        let present = self.unanswered_since.map(|began| Stall { began, length: began.elapsed().min(LONGEST_STALL) });
        self.past.iter().copied().chain(present.filter(|stall| stall.length > SLOW_READ))
    }
}

/// Reads one object again and again. A read with no resource version goes all the way to etcd.
pub(super) async fn measure(shared: Arc<Shared>) {
    loop {
        let began = *shared.state.lock().stalls.unanswered_since.get_or_insert_with(Instant::now);
        let reply = shared.api.get_path("/api/v1/namespaces/default").await;
        if reply.is_ok() || reply.is_err_and(|error| error.code.is_some_and(|code| code < 500)) {
            let mut state = shared.state.lock();
            state.stalls.unanswered_since = None;
            state.stalls.recent.push_front(began.elapsed());
            state.stalls.recent.truncate(RECENT_READS);
            if began.elapsed() > SLOW_READ {
                state.stalls.past.push(Stall { began, length: began.elapsed() });
                // The operator could not write meanwhile, so its silence showed nothing.
                state.last_work = Instant::now();
            }
        }
        tokio::time::sleep(BETWEEN_READS).await;
    }
}

impl Recorder {
    /// The stalls that have lasted beyond a moment, one that still lasts included.
    pub fn stalls_since(&self, since: Instant) -> Vec<Stall> {
        self.shared.state.lock().stalls.all().filter(|stall| stall.began + stall.length > since).collect()
    }

    /// How long a read has taken of late, on average. It grows as the machine runs out of cores.
    pub fn lag(&self) -> Duration {
        let recent = &self.shared.state.lock().stalls.recent;
        recent.iter().sum::<Duration>() / recent.len().max(1) as u32
    }

    /// Says so if the control plane has stalled for so long that it is taken for dead.
    pub fn endless_stall(&self) -> Option<String> {
        let since = self.shared.state.lock().stalls.unanswered_since?;
        (since.elapsed() > LONGEST_STALL)
            .then(|| format!("the API server has not answered a read for {LONGEST_STALL:?}"))
    }

    /// The time since a moment in which the control plane has worked.
    pub fn working_time(&self, since: Instant) -> Duration {
        let lost = |stall: &Stall| (stall.began + stall.length).saturating_duration_since(stall.began.max(since));
        let lost = self.stalls_since(since).iter().map(lost).sum();
        since.elapsed().saturating_sub(lost)
    }
}
