//! Shares a worker between bulk work and small calls.
//!
//! Tokio runs its ready tasks in order, so a small call would wait behind a step of every large one, several
//! times over. Here a worker does only so much bulk work between two looks at its sockets. The rest waits in
//! a queue of its own, in which callers take turns, and which small calls never join.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use tokio::sync::Mutex;

/// The work between two looks, in bytes that are copied. It takes about half a millisecond.
const BYTES_PER_TURN: usize = 1024 * 1024;
/// A step of this size or less is part of a small call.
const SMALL_STEP: usize = 16 * 1024;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    /// They live as long as their worker, which is as long as the process.
    static QUEUES: &'static Queues = Box::leak(Box::new(Queues {
        by_caller: [const { Mutex::const_new(()) }; 256],
        shared: Mutex::const_new(()),
    }));
}

/// A task passes its caller's queue and then the shared one, so that holds one task of each caller at most.
struct Queues {
    by_caller: [Mutex<()>; 256],
    shared: Mutex<()>,
}

/// Which of a worker's queues a caller's work joins. Callers are hashed to them, so a few may share one.
#[derive(Clone, Copy, Default)]
pub struct YieldBudget(u8);

impl YieldBudget {
    pub fn of(caller: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(caller) as u8)
    }

    /// Counts a step of work that costs as much as copying these bytes, and waits if the worker has done enough.
    pub async fn spend(self, bytes: usize) {
        if bytes <= SMALL_STEP {
            return;
        }
        let queues = QUEUES.with(|queues| *queues);
        let _own = queues.by_caller[usize::from(self.0)].lock().await;
        let _shared = queues.shared.lock().await;
        if SPENT.get() >= BYTES_PER_TURN {
            tokio::task::yield_now().await;
            SPENT.set(0);
        }
        SPENT.set(SPENT.get() + bytes);
    }
}
