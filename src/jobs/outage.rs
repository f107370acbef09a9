//! The queues in which jobs wait out an outage of their backend. `run::outage` uses them.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use tokio::sync::Mutex;

/// The outage state that the waiting jobs of one operation share.
#[derive(Default)]
pub(super) struct Outage {
    /// A queue for each caller. The job that probes holds the lock, which passes on in order of arrival.
    queues: parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>,
    /// Counts the connections that have opened.
    pub opened: AtomicU64,
}

impl Outage {
    /// The queue of one caller's waiting jobs.
    pub fn queue(&self, caller: &str) -> Arc<Mutex<()>> {
        let mut queues = self.queues.lock();
        // Only before the map would grow, so that many callers do not make this quadratic.
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
        }
        let known = queues.entry(caller.to_owned()).or_default();
        let queue = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&queue);
        queue
    }
}
