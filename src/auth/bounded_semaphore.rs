//! A semaphore with a bounded queue, for costly work.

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

    /// Waits for a permit. `None` if the queue is full.
    pub async fn enter(&self) -> Option<OwnedSemaphorePermit> {
        let _queued = self.waiting.try_acquire().ok()?;
        self.working.clone().acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;
    use crate::limits::without_waiting;

    #[tokio::test]
    async fn a_full_queue_refuses_at_once() {
        let limiter = BoundedSemaphore::new(1, 1);
        let first = limiter.enter().await.unwrap();
        let mut second = pin!(limiter.enter());
        assert!(without_waiting(&mut second).is_none());
        assert!(limiter.enter().await.is_none());
        drop(first);
        assert!(second.await.is_some());
    }
}
