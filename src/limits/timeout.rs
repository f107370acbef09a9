//! A timeout that sets no timer unless the future has to wait. Most steps of a request do not.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until};

/// Awaits the future, or returns `None` at the deadline, which is computed when the future first
/// waits. The caller pins the future, since moving a large one in here would copy it.
pub async fn within<F: Future>(
    deadline: impl FnOnce() -> Instant,
    mut future: Pin<&mut F>,
) -> Option<F::Output> {
    // Unconstrained, since a future that is always busy leaves none of the task's budget for a timer.
    let mut timer = pin!(unconstrained(async { sleep_until(deadline()).await }));
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(cx).map(|()| None),
    })
    .await
}

/// Polls the future once, and returns its output if it is ready.
pub fn without_waiting<F: Future>(future: F) -> Option<F::Output> {
    // A task that has used up Tokio's cooperative budget would otherwise see every socket as not
    // ready.
    let future = pin!(unconstrained(future));
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[tokio::test]
    async fn a_future_that_is_always_busy_meets_its_deadline() {
        let started = Instant::now();
        let busy = pin!(async {
            while started.elapsed() < Duration::from_secs(20) {
                tokio::task::consume_budget().await;
            }
        });
        let deadline = || started + Duration::from_millis(10);
        assert_eq!(within(deadline, busy).await, None);
    }
}
