//! Shares a worker between bulk work and small calls.
//!
//! Tokio runs its ready tasks in order, so a small call would wait behind a step of every large one, several
//! times over. Here a worker does only so much bulk work between two looks at its sockets. The rest waits in
//! a queue of its own, which small calls never join.

use std::cell::Cell;

use tokio::sync::Mutex;

/// The work between two looks, in bytes that are copied. It takes about half a millisecond.
const BYTES_PER_TURN: usize = 1024 * 1024;
/// A step of this size or less is part of a small call.
const SMALL_STEP: usize = 16 * 1024;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    /// Held by the task that is giving way. It lives as long as its worker, which is as long as the process.
    static QUEUE: &'static Mutex<()> = Box::leak(Box::default());
}

/// Counts a step of work that costs as much as copying these bytes, and waits if the worker has done enough.
pub async fn spend(bytes: usize) {
    if bytes > SMALL_STEP {
        let _first = QUEUE.with(|queue| *queue).lock().await;
        if SPENT.get() >= BYTES_PER_TURN {
            tokio::task::yield_now().await;
            SPENT.set(0);
        }
        SPENT.set(SPENT.get() + bytes);
    }
}
