//! Shares a concurrency limit with other replicas. Calls wait in the limiter's own queue, and one task
//! asks Redis how many of them may start.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::{ConcurrencyLimiter, State};
use crate::storage::redis::Demand;
use crate::storage::{Redis, cluster};

/// The backoff between polls for permits that another replica has freed.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How often the state is reported while no call waits, which renews the lease on the permits in use.
const REPORT_EVERY: Duration = Duration::from_millis(250);

impl ConcurrencyLimiter {
    /// Shares the limit with every replica's limiter for this API. A second call changes nothing.
    pub fn share(self: &Arc<Self>, redis: &Arc<Redis>, api: &str) {
        let mut state = self.state.lock();
        if state.has_changed.is_none() {
            let has_changed = state.has_changed.insert(Arc::default()).clone();
            state.granted = Some(0);
            let limiter = Arc::downgrade(self);
            cluster::spawn(sync_with_redis(
                limiter,
                has_changed,
                redis.clone(),
                api.to_owned(),
            ));
        }
    }

    /// Admits the `granted` calls. With `None` the limit is applied locally until Redis answers again.
    /// `arrivals` is the count of calls that had arrived when Redis was asked.
    fn apply_grant(&self, granted: Option<usize>, arrivals: u64) -> Demand {
        let mut state = self.state.lock();
        state.granted = granted;
        state.admit_waiters();
        // A permit that is not used now is returned with the next report.
        state.granted = granted.map(|_| 0);
        // The calls that were reported and got no permit must fit in `queue`.
        let asked_about = state.queues[0].keys().filter(|ticket| ticket.1 <= arrivals);
        for ticket in Vec::from_iter(asked_about.skip(state.queue).copied()) {
            state.remove(ticket);
        }
        self.waiting.set(state.queues[0].len() as i64);
        state.demand()
    }
}

impl State {
    fn demand(&self) -> Demand {
        Demand {
            concurrency: self.concurrency,
            in_flight: self.in_flight,
            waiting: self.queues.iter().map(|queue| queue.len()).sum(),
        }
    }
}

async fn sync_with_redis(
    limiter: Weak<ConcurrencyLimiter>,
    has_changed: Arc<Notify>,
    redis: Arc<Redis>,
    api: String,
) {
    let (mut is_known_idle, mut backoff) = (true, SHORTEST_PAUSE);
    while let Some(limiter) = limiter.upgrade() {
        let (demand, arrivals) = {
            let mut state = limiter.state.lock();
            // From here to the answer, the calls in flight can only become fewer.
            if redis.is_up() {
                state.granted = Some(0);
            }
            (state.demand(), state.arrivals)
        };
        let is_idle = demand.in_flight + demand.waiting == 0;
        let granted = match is_idle && is_known_idle && redis.is_up() {
            true => Some(0),
            false => redis.claim_slots(&api, &demand).await,
        };
        is_known_idle = is_idle;
        let left = limiter.apply_grant(granted, arrivals);
        drop(limiter);
        backoff = match granted {
            Some(0) if !is_idle => (backoff * 2).min(LONGEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        let pause = if left.waiting > 0 && granted.is_some() {
            backoff
        } else {
            REPORT_EVERY
        };
        let _ = timeout(pause, has_changed.notified()).await;
    }
}
