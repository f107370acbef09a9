//! A pool with a fixed number of threads, for blocking work.
//!
//! A worker's own pool would start a thread for nearly every message, each with its own stack and heap.

use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// A pool of blocking threads. They start when they are needed, and end when they are idle.
pub struct Pool {
    threads: fn() -> usize,
    on_thread_start: fn(),
    runtime: OnceLock<Runtime>,
}

impl Pool {
    pub const fn new(threads: fn() -> usize) -> Self {
        Self {
            threads,
            on_thread_start: || {},
            runtime: OnceLock::new(),
        }
    }

    /// Has each of its threads call `start` first.
    pub const fn on_thread_start(mut self, start: fn()) -> Self {
        self.on_thread_start = start;
        self
    }

    /// Runs the work and waits for its result. The work goes on if this future is dropped.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let done = self.spawn(work).await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    /// Starts work that nothing has to wait for.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let runtime = self.runtime.get_or_init(|| {
            let mut builder = Builder::new_current_thread();
            builder.on_thread_start(self.on_thread_start);
            let built = builder.max_blocking_threads((self.threads)()).build();
            built.expect("a runtime without drivers opens nothing")
        });
        runtime.spawn_blocking(work)
    }
}
