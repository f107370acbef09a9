//! Limits how many threads work on large messages at once, in all and for one caller.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Caller;

/// One caller may have a thread for each core. There are threads for this many such callers, and the
/// kernel shares the cores among them, so one caller's slow work does not keep another's waiting.
const CALLERS_AT_ONCE: usize = 4;

pub(super) struct Threads {
    cores: usize,
    all: Arc<Semaphore>,
    by_caller: Mutex<HashMap<Caller, Weak<Semaphore>>>,
}

/// The right to one thread, until dropped.
pub(super) struct ThreadPermit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Default for Threads {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            cores,
            all: Arc::new(Semaphore::new(cores * CALLERS_AT_ONCE)),
            by_caller: Mutex::default(),
        }
    }
}

impl Threads {
    pub async fn acquire(&self, caller: &Caller) -> ThreadPermit {
        let own = self.of_caller(caller).acquire_owned().await;
        let shared = self.all.clone().acquire_owned().await;
        ThreadPermit {
            _permits: [own, shared].map(|permit| permit.expect("it is never closed")),
        }
    }

    fn of_caller(&self, caller: &Caller) -> Arc<Semaphore> {
        let mut by_caller = self.by_caller.lock();
        by_caller
            .get(caller)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                by_caller.retain(|_, own| own.strong_count() > 0);
                let own = Arc::new(Semaphore::new(self.cores));
                by_caller.insert(caller.clone(), Arc::downgrade(&own));
                own
            })
    }
}
