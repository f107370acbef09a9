//! Caps open connections. At the cap, a new connection displaces the one that has been idle
//! longest, so that idle connections cannot shut callers out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

/// An idle connection cannot be displaced for this long. So a request that is on its way is not cut
/// off, and a busy connection never touches the shared queue.
const GRACE: Duration = Duration::from_millis(250);

/// How long a new connection waits for the permit of the one that it displaces.
const HANDOVER: Duration = Duration::from_secs(2);

/// Counts one connection until dropped.
pub type ConnectionPermit = OwnedSemaphorePermit;

/// The connection permits of one port.
pub struct ConnectionLimiter {
    permits: Arc<Semaphore>,
    waiting: Semaphore,
    idle: Mutex<IdleQueue>,
}

/// Why an idle connection must close.
pub enum IdleEnd {
    TimedOut,
    /// A new connection needs its [`ConnectionPermit`], which it must drop at once.
    Displaced,
}

/// Idle connections, oldest first. Dropping a connection's sender tells it to close.
#[derive(Default)]
struct IdleQueue {
    by_seq: BTreeMap<u64, oneshot::Sender<()>>,
    next_seq: u64,
}

impl ConnectionLimiter {
    /// Allows `max` connections. Up to `waiting` more may wait for a grace period to end.
    pub fn new(max: usize, waiting: usize) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(max)),
            waiting: Semaphore::new(waiting),
            idle: Mutex::default(),
        }
    }

    /// Acquires a permit, or returns `None` if every connection is busy. A burst of connections can
    /// hold all permits within their grace period, so that is waited out.
    pub async fn enter(&self) -> Option<ConnectionPermit> {
        if let Some(permit) = self.enter_now().await {
            return Some(permit);
        }
        let _waiting = self.waiting.try_acquire().ok()?;
        // Twice the period, since a burst also makes timers late.
        Box::pin(sleep(2 * GRACE)).await;
        self.enter_now().await
    }

    /// Acquires a permit, or returns `None` if every connection is busy or within its grace period.
    pub async fn enter_now(&self) -> Option<ConnectionPermit> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Some(permit);
        }
        self.close_oldest_idle().then_some(())?;
        let permit = Box::pin(timeout(HANDOVER, self.permits.clone().acquire_owned()));
        permit.await.ok()?.ok()
    }

    /// Tells the connection that has been idle longest to close. False if none is idle.
    pub fn close_oldest_idle(&self) -> bool {
        self.idle.lock().by_seq.pop_first().is_some()
    }

    /// Runs `step`, such as a handshake or a read, during which the connection counts as idle.
    pub async fn wait_for<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = T>,
    ) -> Result<T, IdleEnd> {
        tokio::select! {
            biased;
            output = step => Ok(output),
            end = self.idle_for(limit) => Err(end),
        }
    }

    /// Marks a connection idle, until it is displaced or `limit` has passed.
    pub async fn idle_for(&self, limit: Duration) -> IdleEnd {
        sleep(limit.min(GRACE)).await;
        let Some(remaining) = limit.checked_sub(GRACE) else {
            return IdleEnd::TimedOut;
        };
        match Box::pin(timeout(remaining, self.displacement())).await {
            Ok(()) => IdleEnd::Displaced,
            Err(_) => IdleEnd::TimedOut,
        }
    }

    async fn displacement(&self) {
        let (sender, dropped) = oneshot::channel();
        let mut entry = IdleEntry {
            idle: &self.idle,
            seq: Some(self.idle.lock().push(sender)),
        };
        let _ = dropped.await;
        entry.seq = None;
    }
}

impl IdleQueue {
    fn push(&mut self, sender: oneshot::Sender<()>) -> u64 {
        self.next_seq += 1;
        self.by_seq.insert(self.next_seq, sender);
        self.next_seq
    }
}

/// A connection's entry in the idle queue, removed on drop.
struct IdleEntry<'a> {
    idle: &'a Mutex<IdleQueue>,
    seq: Option<u64>,
}

impl Drop for IdleEntry<'_> {
    fn drop(&mut self) {
        let Some(seq) = self.seq else { return };
        let by_seq = &mut self.idle.lock().by_seq;
        // It was displaced just as its request came, so the next in line closes instead.
        if by_seq.remove(&seq).is_none() {
            by_seq.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::without_waiting;
    use std::pin::pin;

    #[tokio::test]
    async fn the_next_in_line_leaves_for_one_that_was_chosen_and_got_a_request() {
        let room = ConnectionLimiter::new(0, 0);
        let mut idle: Vec<_> = (0..3).map(|_| Box::pin(room.displacement())).collect();
        assert!(idle.iter_mut().all(|one| without_waiting(one).is_none()));

        let mut newcomer = pin!(room.enter());
        assert!(without_waiting(&mut newcomer).is_none());
        drop(idle.remove(0));
        let has_left = idle.iter_mut().map(|one| without_waiting(one).is_some());
        assert_eq!(has_left.collect::<Vec<_>>(), [true, false]);

        idle.clear();
        assert!(matches!(without_waiting(room.enter()), Some(None)));
    }
}
