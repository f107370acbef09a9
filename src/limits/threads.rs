//! Limits how many threads work on large messages at once, in all and for one caller.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Caller;
use crate::storage::blocking::Pool;

/// One caller may have a thread for each core. There are threads for this many such callers, so that one
/// caller's slow work does not keep another's waiting.
const CALLERS_AT_ONCE: usize = 4;
/// Only one thread for each core runs at a time, or they would starve the workers. Each runs for
/// this long while others wait.
const TIME_SLICE: Duration = Duration::from_millis(10);

pub(super) static POOL: Pool =
    Pool::new(|| cores() * CALLERS_AT_ONCE).on_thread_start(lower_priority);

/// Lets a worker on the same core preempt this thread, so that small calls do not wait out its time slices.
/// Only Linux has a priority for each thread.
fn lower_priority() {
    // A sandbox may forbid it, and the thread then runs at the process's priority.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// The permits for offloaded work: to have a thread, in all and by caller, and to run on a core.
pub(super) struct Threads {
    cores: usize,
    all: Arc<Semaphore>,
    running: Arc<Semaphore>,
    by_caller: Mutex<HashMap<Caller, Weak<Semaphore>>>,
}

/// Holds one thread until dropped.
pub(super) struct ThreadPermit {
    _permits: [OwnedSemaphorePermit; 2],
    running: Arc<Semaphore>,
    /// The permit to run on a core, and the end of its time slice.
    slice: Option<(OwnedSemaphorePermit, Instant)>,
}

impl ThreadPermit {
    /// Blocks the thread until it may run, unless its time slice has time left. Returns how long it
    /// waited.
    pub fn wait_for_core(&mut self) -> Duration {
        let started = Instant::now();
        if self.slice.as_ref().is_some_and(|(_, end)| started < *end) {
            return Duration::ZERO;
        }
        self.slice = None;
        let permit = Handle::current().block_on(self.running.clone().acquire_owned());
        self.slice = Some((
            permit.expect("it is never closed"),
            Instant::now() + TIME_SLICE,
        ));
        started.elapsed()
    }
}

impl Default for Threads {
    fn default() -> Self {
        let cores = cores();
        Self {
            cores,
            all: Arc::new(Semaphore::new(cores * CALLERS_AT_ONCE)),
            running: Arc::new(Semaphore::new(cores)),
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
            running: self.running.clone(),
            slice: None,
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
