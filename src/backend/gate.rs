//! The cap on calls in flight to one backend, and the bounded queue in front of it.

use prometheus::IntGauge;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Failure, FailureKind};
use crate::telemetry::metrics::METRICS;

pub(super) struct Gate {
    slots: Semaphore,
    queue: Semaphore,
    /// One job at a time waits for a slot, so that a backlog of them does not stand before every direct call.
    turnstile: Semaphore,
    waiting: IntGauge,
}

impl Gate {
    pub fn new(api: &str, concurrency: usize, queue: usize) -> Self {
        Self {
            slots: Semaphore::new(concurrency),
            queue: Semaphore::new(queue),
            turnstile: Semaphore::new(1),
            waiting: METRICS.backend_queue.with_label_values(&[api]),
        }
    }

    /// Takes a slot, in order of arrival.
    pub async fn enter(&self) -> Result<SemaphorePermit<'_>, Failure> {
        if let Ok(slot) = self.slots.try_acquire() {
            return Ok(slot);
        }
        let Ok(_place) = self.queue.try_acquire() else {
            return Err(Failure::not_sent(FailureKind::QueueFull));
        };
        self.waiting.inc();
        let _waiting = Waiting(&self.waiting);
        Ok(self.enter_next().await)
    }

    /// The same for a job, whose queue is the store.
    pub async fn enter_as_job(&self) -> SemaphorePermit<'_> {
        let _turn = self.turnstile.acquire().await;
        self.enter_next().await
    }

    pub async fn enter_next(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("it is never closed")
    }
}

/// Lowers the gauge however the wait ends, cancellation included.
struct Waiting<'a>(&'a IntGauge);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
