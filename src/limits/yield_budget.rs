//! Shares a worker between bulk work and small calls.
//!
//! Tokio runs its ready tasks in order, so a small call would wait behind a step of every large
//! one, several times over. Here a worker does a bounded amount of bulk work between two polls of
//! its sockets. The rest waits in a queue that is fair between callers, and that small calls never
//! join.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use tokio::sync::Mutex;

/// The bulk work between two polls, in bytes copied. It takes about half a millisecond.
const BYTES_PER_POLL: usize = 1024 * 1024;
/// A step of this size or less is part of a small call.
const SMALL_STEP: usize = 16 * 1024;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    /// Leaked, since a worker lives as long as the process.
    static QUEUES: &'static Queues = Box::leak(Box::new(Queues {
        by_caller: [const { Mutex::const_new(()) }; 256],
        shared: Mutex::const_new(()),
    }));
}

/// A task passes its caller's queue and then the shared one, so the shared one holds at most one
/// task of each caller.
struct Queues {
    by_caller: [Mutex<()>; 256],
    shared: Mutex<()>,
}

/// A caller's handle to the worker's queues. Callers are hashed to queues, so a few may share one.
#[derive(Clone, Copy, Default)]
pub struct YieldBudget(u8);

impl YieldBudget {
    pub fn of(caller: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(caller) as u8)
    }

    /// Counts a step of work that costs as much as copying `bytes`, and yields if the worker has
    /// done its quota.
    pub async fn spend(self, bytes: usize) {
        if bytes <= SMALL_STEP {
            return;
        }
        let queues = QUEUES.with(|queues| *queues);
        let _own = queues.by_caller[usize::from(self.0)].lock().await;
        let _shared = queues.shared.lock().await;
        if SPENT.get() >= BYTES_PER_POLL {
            tokio::task::yield_now().await;
            SPENT.set(0);
        }
        SPENT.set(SPENT.get() + bytes);
    }
}
