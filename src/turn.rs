//! Sharing a worker between a large body and other calls.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// A larger request is read [aside].
pub const LARGE_REQUEST: usize = 128 * 1024;

/// Tokio would let a task make 128 reads or writes before the next has its turn, which is 8 MB.
const BYTES_PER_TURN: usize = 256 * 1024;

/// What a task has moved since it last gave way.
#[derive(Default)]
pub struct Turn(usize);

impl Turn {
    pub async fn spend(&mut self, bytes: usize) {
        self.0 += bytes;
        if self.0 >= BYTES_PER_TURN {
            self.0 = 0;
            tokio::task::yield_now().await;
        }
    }
}

/// Works on another thread. Parsed input takes many times its size, so no more runs at once than
/// there are cores.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static CORES: LazyLock<Semaphore> = LazyLock::new(|| {
        Semaphore::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    });
    let core = CORES.acquire().await.expect("it is never closed");
    let done = tokio::task::spawn_blocking(move || {
        // Held here, since the work goes on if its caller leaves.
        let _core = core;
        work()
    });
    done.await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
