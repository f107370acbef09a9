//! Lets a few do costly work at once, and a bounded number wait for their turn.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct BoundedSemaphore {
    working: Arc<Semaphore>,
    waiting: Semaphore,
}

impl BoundedSemaphore {
    pub fn new(working: usize, waiting: usize) -> Self {
        Self {
            working: Arc::new(Semaphore::new(working)),
            waiting: Semaphore::new(waiting),
        }
    }

    /// A turn, which lasts until it is dropped. `None` if the queue is full.
    pub async fn enter(&self) -> Option<OwnedSemaphorePermit> {
        let _place = self.waiting.try_acquire().ok()?;
        self.working.clone().acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;
    use crate::limits::without_waiting;

    #[tokio::test]
    async fn one_too_many_is_turned_away_at_once() {
        let turnstile = BoundedSemaphore::new(1, 1);
        let first = turnstile.enter().await.unwrap();
        let mut second = pin!(turnstile.enter());
        assert!(without_waiting(&mut second).is_none());
        assert!(turnstile.enter().await.is_none());
        drop(first);
        assert!(second.await.is_some());
    }
}
