//! The places of open connections. When all are taken, a newcomer gets the place of the connection
//! that has gone longest without a request, so that idle ones cannot shut callers out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

/// A connection keeps its place for this long whatever happens. So a request that is on its way is
/// not cut off, and a busy connection never touches the shared queue.
const GRACE: Duration = Duration::from_millis(250);

/// How long a newcomer waits for a place that is being given up.
const HANDOVER: Duration = Duration::from_secs(2);

pub type ConnectionPermit = OwnedSemaphorePermit;

pub struct ConnectionLimiter {
    places: Arc<Semaphore>,
    waiting: Semaphore,
    idle: Mutex<Queue>,
}

/// Why a connection may wait no longer.
pub enum IdleEnd {
    TimedOut,
    /// It must give up its [`Place`] at once.
    Displaced,
}

/// Idle connections, oldest first. Each leaves when its sender is dropped.
#[derive(Default)]
struct Queue {
    by_turn: BTreeMap<u64, oneshot::Sender<()>>,
    next_turn: u64,
}

impl ConnectionLimiter {
    /// `waiting` newcomers at most may wait for others' grace to end.
    pub fn new(places: usize, waiting: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(places)),
            waiting: Semaphore::new(waiting),
            idle: Mutex::default(),
        }
    }

    /// `None` if every place is in use. A crowd can take them all within its grace, so that is waited out.
    pub async fn enter(&self) -> Option<ConnectionPermit> {
        if let Some(place) = self.enter_now().await {
            return Some(place);
        }
        let _seat = self.waiting.try_acquire().ok()?;
        // Twice, since a crowd also makes timers late.
        Box::pin(sleep(2 * GRACE)).await;
        self.enter_now().await
    }

    /// `None` if every place is in use or within its grace.
    pub async fn enter_now(&self) -> Option<ConnectionPermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Some(place);
        }
        self.close_oldest_idle().then_some(())?;
        let place = Box::pin(timeout(HANDOVER, self.places.clone().acquire_owned()));
        place.await.ok()?.ok()
    }

    /// Has the connection that has been idle longest close. False if none is idle.
    pub fn close_oldest_idle(&self) -> bool {
        self.idle.lock().by_turn.pop_first().is_some()
    }

    /// Runs `step`, by which a connection with no request in flight gets nearer to one.
    pub async fn wait_for<T>(
        &self,
        patience: Duration,
        step: impl Future<Output = T>,
    ) -> Result<T, IdleEnd> {
        tokio::select! {
            biased;
            output = step => Ok(output),
            ousted = self.idle_for(patience) => Err(ousted),
        }
    }

    /// Offers a connection's place to newcomers, until one takes it or `patience` runs out.
    pub async fn idle_for(&self, patience: Duration) -> IdleEnd {
        sleep(patience.min(GRACE)).await;
        let Some(rest) = patience.checked_sub(GRACE) else {
            return IdleEnd::TimedOut;
        };
        match Box::pin(timeout(rest, self.displacement())).await {
            Ok(()) => IdleEnd::Displaced,
            Err(_) => IdleEnd::TimedOut,
        }
    }

    async fn displacement(&self) {
        let (sender, dropped) = oneshot::channel();
        let mut offer = Offer {
            idle: &self.idle,
            turn: Some(self.idle.lock().push(sender)),
        };
        let _ = dropped.await;
        offer.turn = None;
    }
}

impl Queue {
    fn push(&mut self, sender: oneshot::Sender<()>) -> u64 {
        self.next_turn += 1;
        self.by_turn.insert(self.next_turn, sender);
        self.next_turn
    }
}

/// A connection's entry in the queue, which is withdrawn on drop.
struct Offer<'a> {
    idle: &'a Mutex<Queue>,
    turn: Option<u64>,
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        let Some(turn) = self.turn else { return };
        let by_turn = &mut self.idle.lock().by_turn;
        // A newcomer chose it just as its request came, so the next in line leaves instead.
        if by_turn.remove(&turn).is_none() {
            by_turn.pop_first();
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
