//! The cap on calls in flight to one backend, and the bounded, fair queue in front of it.
//!
//! Each waiting call has a round: one more than its lane's last, or than the round being served.
//! Slots go out by round, so lanes take turns however many calls one of them has brought.

mod shared;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntGauge;
use tokio::sync::{Notify, oneshot};

use super::{Failure, FailureKind};
use crate::limits::Caller;
use crate::telemetry::metrics::METRICS;

/// Whose turn a call takes. Only a caller's own calls count against `queue`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum QueueKey {
    Caller(Caller),
    /// One caller's jobs that have not started. Their queue is the store.
    Jobs(Arc<str>),
    /// The calls that follow one caller's batches.
    Polls(Arc<str>),
    /// Ahead of all: logins, health checks, and calls that have had their wait once.
    First,
}

pub struct ConcurrencyLimiter {
    state: Mutex<State>,
    waiting: IntGauge,
}

/// A round, and then the order of arrival.
type Admission = (u64, u64);

#[derive(Default)]
struct State {
    concurrency: usize,
    queue: usize,
    in_flight: usize,
    round: u64,
    arrivals: u64,
    /// The callers' calls, and then the rest.
    lines: [BTreeMap<Admission, Waiter>; 2],
    lanes: HashMap<QueueKey, CallerQueue>,
    /// Wakes the task that shares the cap with other replicas.
    has_changed: Option<Arc<Notify>>,
    /// While the cap is shared, how many waiting calls may start.
    granted: Option<usize>,
}

struct Waiter {
    lane: QueueKey,
    /// Dropped with nothing sent if the call loses its place.
    admit: oneshot::Sender<()>,
}

#[derive(Default)]
struct CallerQueue {
    last_round: u64,
    waiting: usize,
}

/// The right to have one call in flight.
pub struct Permit<'a>(&'a ConcurrencyLimiter);

impl ConcurrencyLimiter {
    pub(super) fn new(api: &str) -> Self {
        Self {
            state: Mutex::default(),
            waiting: METRICS.backend_queue.with_label_values(&[api]),
        }
    }

    /// Calls that are in flight go on, and count against the new cap.
    pub(super) fn resize(&self, concurrency: usize, queue: usize) {
        self.change(|state| (state.concurrency, state.queue) = (concurrency, queue));
    }

    /// Waits for a turn. A caller's call fails if the queue is full, or if it loses its place there
    /// to a caller that has fewer waiting.
    pub async fn enter(&self, lane: impl FnOnce() -> QueueKey) -> Result<Permit<'_>, Failure> {
        let full = || Failure::not_sent(FailureKind::QueueFull);
        let (ticket, admitted) = {
            let mut state = self.state.lock();
            if state.has_room() {
                state.in_flight += 1;
                return Ok(Permit(self));
            }
            state.report();
            let joined = state.join(lane()).ok_or_else(full)?;
            self.waiting.set(state.lines[0].len() as i64);
            joined
        };
        let mut place = QueueTicket {
            gate: self,
            ticket,
            admitted,
        };
        (&mut place.admitted).await.map_err(|_| full())?;
        Ok(Permit(self))
    }

    /// For any lane but a caller's.
    pub async fn wait(&self, lane: QueueKey) -> Permit<'_> {
        let entered = self.enter(|| lane).await;
        entered.expect("only a caller's call is refused")
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let before = state.lines[0].len();
        change(&mut state);
        state.hand_out();
        state.report();
        if before > 0 {
            self.waiting.set(state.lines[0].len() as i64);
        }
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.in_flight < self.concurrency && self.granted != Some(0)
    }

    /// Calls that may yet be granted a slot at once do not count against `queue`.
    fn longest_line(&self) -> usize {
        let free = self.concurrency.saturating_sub(self.in_flight);
        self.queue + self.granted.map_or(0, |_| free)
    }

    fn report(&self) {
        if let (Some(has_changed), Some(_)) = (&self.has_changed, self.granted) {
            has_changed.notify_one();
        }
    }

    fn join(&mut self, lane: QueueKey) -> Option<(Admission, oneshot::Receiver<()>)> {
        let last_round = self.lanes.get(&lane).map_or(0, |lane| lane.last_round);
        let round = match lane {
            QueueKey::First => 0,
            _ => last_round.max(self.round) + 1,
        };
        let is_callers = matches!(lane, QueueKey::Caller(_));
        if is_callers && self.lines[0].len() >= self.longest_line() {
            let last = self.lines[0].keys().next_back().copied();
            self.remove(last.filter(|last| last.0 > round)?);
        }
        self.arrivals += 1;
        let (ticket, (admit, admitted)) = ((round, self.arrivals), oneshot::channel());
        let own = self.lanes.entry(lane.clone()).or_default();
        (own.last_round, own.waiting) = (round, own.waiting + 1);
        self.lines[usize::from(!is_callers)].insert(ticket, Waiter { lane, admit });
        Some((ticket, admitted))
    }

    fn remove(&mut self, ticket: Admission) -> Option<Waiter> {
        let waiter = self
            .lines
            .iter_mut()
            .find_map(|line| line.remove(&ticket))?;
        let lane = self.lanes.get_mut(&waiter.lane)?;
        lane.waiting -= 1;
        if lane.waiting == 0 {
            self.lanes.remove(&waiter.lane);
        } else if lane.last_round == ticket.0 {
            lane.last_round = ticket.0.saturating_sub(1);
        }
        Some(waiter)
    }

    fn hand_out(&mut self) {
        while self.has_room()
            && let Some(&next) = self
                .lines
                .iter()
                .filter_map(|line| line.keys().next())
                .min()
        {
            self.round = self.round.max(next.0);
            let waiter = self.remove(next).expect("it was just found");
            let admitted = usize::from(waiter.admit.send(()).is_ok());
            self.in_flight += admitted;
            self.granted = self.granted.map(|granted| granted - admitted);
        }
    }
}

/// A place in the queue, which is given up however the wait ends.
struct QueueTicket<'a> {
    gate: &'a ConcurrencyLimiter,
    ticket: Admission,
    admitted: oneshot::Receiver<()>,
}

impl Drop for QueueTicket<'_> {
    fn drop(&mut self) {
        self.gate.change(|state| {
            state.remove(self.ticket);
            // A slot that came just as the wait was cancelled.
            state.in_flight -= usize::from(self.admitted.try_recv().is_ok());
        });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.in_flight -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use super::*;
    use crate::limits::without_waiting;

    type Call<'a> = Pin<Box<dyn Future<Output = Result<Permit<'a>, Failure>> + 'a>>;

    fn queued(gate: &ConcurrencyLimiter, caller: u8) -> Call<'_> {
        let lane = move || QueueKey::Caller(Caller::at([10, 0, 0, caller].into()));
        let mut call: Call = Box::pin(gate.enter(lane));
        assert!(without_waiting(&mut call).is_none());
        call
    }

    #[test]
    fn a_newcomer_takes_the_last_place_of_the_greediest_and_then_its_turn() {
        let gate = ConcurrencyLimiter::new("fair");
        gate.resize(1, 3);
        let slot = without_waiting(gate.wait(QueueKey::First)).unwrap();
        let [mut first, mut second, mut third] = [1, 1, 1].map(|caller| queued(&gate, caller));
        let mut newcomer = queued(&gate, 2);
        assert!(without_waiting(&mut third).unwrap().is_err());

        drop(slot);
        drop(without_waiting(&mut first).unwrap().unwrap());
        assert!(without_waiting(&mut second).is_none());
        drop(without_waiting(&mut newcomer).unwrap().unwrap());
        assert!(without_waiting(&mut second).unwrap().is_ok());
    }

    #[test]
    fn a_cancelled_wait_loses_no_slot_and_a_lower_cap_holds() {
        let gate = ConcurrencyLimiter::new("cancelled");
        gate.resize(2, 8);
        let [one, two] = [(); 2].map(|()| without_waiting(gate.wait(QueueKey::First)).unwrap());
        let [gone, admitted_and_gone, mut last] = [1, 2, 3].map(|caller| queued(&gate, caller));
        drop(gone);
        gate.resize(1, 8);
        drop(one);
        assert_eq!(gate.state.lock().lines[0].len(), 2);
        drop(two);
        drop(admitted_and_gone);
        drop(without_waiting(&mut last).unwrap().unwrap());
        let state = gate.state.lock();
        assert_eq!((state.in_flight, state.lanes.len()), (0, 0));
    }
}
