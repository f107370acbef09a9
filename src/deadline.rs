//! A time limit that costs nothing unless there is a wait. Most steps of a request have none.

use std::pin::Pin;

use tokio::time::{Instant, sleep_until};

/// The future's output, unless the deadline comes first. That is worked out when the future first waits.
/// The future is pinned by the caller, since moving a large one in here would copy it.
pub async fn within<F: Future>(
    deadline: impl FnOnce() -> Instant,
    future: Pin<&mut F>,
) -> Option<F::Output> {
    tokio::select! {
        biased;
        output = future => Some(output),
        () = async { sleep_until(deadline()).await } => None,
    }
}
