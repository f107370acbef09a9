//! Shares a gate's cap with other replicas. Calls wait in the gate's own queue, and one task asks
//! Redis how many of them may start.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::{ConcurrencyLimiter, State};
use crate::storage::redis::Demand;
use crate::storage::{Redis, cluster};

/// Slots that another replica frees are looked for this often, and less so the longer none comes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// With no call waiting, so that slots in use stay ours.
const REPORT_EVERY: Duration = Duration::from_millis(250);

impl ConcurrencyLimiter {
    /// Counts together with every replica's gate for this API. A second call changes nothing.
    pub fn share(self: &Arc<Self>, redis: &Arc<Redis>, api: &str) {
        let mut state = self.state.lock();
        if state.has_changed.is_none() {
            let has_changed = state.has_changed.insert(Arc::default()).clone();
            state.granted = Some(0);
            let gate = Arc::downgrade(self);
            cluster::spawn(keep_in_step(
                gate,
                has_changed,
                redis.clone(),
                api.to_owned(),
            ));
        }
    }

    /// `None` lifts the sharing, until Redis answers again. `arrivals` had come when it was asked.
    fn take_up(&self, granted: Option<usize>, arrivals: u64) -> Demand {
        let mut state = self.state.lock();
        state.granted = granted;
        state.hand_out();
        // A slot that is not used now goes back with the next report.
        state.granted = granted.map(|_| 0);
        // Those that were asked about and got no slot are the queue, and must fit in it.
        let asked_about = state.lines[0].keys().filter(|ticket| ticket.1 <= arrivals);
        for ticket in Vec::from_iter(asked_about.skip(state.queue).copied()) {
            state.remove(ticket);
        }
        self.waiting.set(state.lines[0].len() as i64);
        state.demand()
    }
}

impl State {
    fn demand(&self) -> Demand {
        Demand {
            concurrency: self.concurrency,
            in_flight: self.in_flight,
            waiting: self.lines.iter().map(|line| line.len()).sum(),
        }
    }
}

async fn keep_in_step(
    gate: Weak<ConcurrencyLimiter>,
    has_changed: Arc<Notify>,
    redis: Arc<Redis>,
    api: String,
) {
    let (mut is_known_idle, mut looking) = (true, SHORTEST_PAUSE);
    while let Some(gate) = gate.upgrade() {
        let (demand, arrivals) = {
            let mut state = gate.state.lock();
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
        let left = gate.take_up(granted, arrivals);
        drop(gate);
        looking = match granted {
            Some(0) if !is_idle => (looking * 2).min(LONGEST_PAUSE),
            _ => SHORTEST_PAUSE,
        };
        let pause = if left.waiting > 0 && granted.is_some() {
            looking
        } else {
            REPORT_EVERY
        };
        let _ = timeout(pause, has_changed.notified()).await;
    }
}
