//! Sending a prepared call, at most once unless it is safe to do otherwise.

use std::time::Duration;

use prometheus::Histogram;
use tokio::time::{Instant, timeout_at};

use crate::backend::{Backend, Exchange, Failure, FailureKind, Framing, Reply, Request, Slot};
use crate::limits::Lease;
use crate::problem::Outcome;

/// Where an operation's calls go, and on what terms.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub backend: &'a Backend,
    pub timeout: Duration,
    pub response_body: u64,
    pub idempotent: bool,
    pub duration: &'a Histogram,
}

/// Sends a call and reads the whole reply, within the operation's `timeout` and `response_body`.
pub async fn execute(
    to: Destination<'_>,
    request: &Request,
    lease: &mut Lease<'_>,
) -> Result<Reply, Failure> {
    let limit = to.response_body;
    let mut attempts = Attempts::begin(to, request).await?;
    loop {
        let mut exchange = attempts.open().await?;
        let reply = exchange.complete(&request.body, limit, lease);
        match timeout_at(attempts.deadline(), reply).await {
            Ok(Ok(reply)) => {
                attempts.finish(exchange).await;
                return Ok(reply);
            }
            Ok(Err(failure)) => attempts.try_again_after(failure)?,
            Err(_) => return Err(attempts.with_history(exchange.failure(attempts.timed_out()))),
        }
    }
}

/// The attempts at one call. They share one backend slot and one deadline.
pub struct Attempts<'a> {
    to: Destination<'a>,
    request: &'a Request,
    slot: Slot<'a>,
    admitted: Instant,
    deadline: Instant,
    /// How far the first attempt got, once it has failed.
    first: Option<Outcome>,
}

impl<'a> Attempts<'a> {
    /// Starts the operation's `timeout`, and waits for a slot.
    pub async fn begin(to: Destination<'a>, request: &'a Request) -> Result<Self, Failure> {
        let timeout = to.timeout;
        let deadline = Instant::now() + timeout;
        let slot = timeout_at(deadline, to.backend.admit())
            .await
            .map_err(|_| Failure::not_sent(FailureKind::TimedOut(timeout)))??;
        Ok(Self::until(deadline, to, request, slot))
    }

    /// Starts the timeout of a call that has had its wait already.
    pub fn in_slot(to: Destination<'a>, request: &'a Request, slot: Slot<'a>) -> Self {
        Self::until(Instant::now() + to.timeout, to, request, slot)
    }

    fn until(deadline: Instant, to: Destination<'a>, request: &'a Request, slot: Slot<'a>) -> Self {
        Self {
            to,
            request,
            slot,
            admitted: Instant::now(),
            deadline,
            first: None,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn timeout(&self) -> Duration {
        self.to.timeout
    }

    pub fn timed_out(&self) -> FailureKind {
        FailureKind::TimedOut(self.timeout())
    }

    /// Starts an attempt. A second one gets a new connection, as the idle ones may all be dead.
    pub async fn open(&self) -> Result<Exchange, Failure> {
        let opening = async {
            match self.first {
                None => self.slot.open(self.request).await,
                Some(_) => self.slot.open_fresh(self.request).await,
            }
        };
        timeout_at(self.deadline, opening)
            .await
            .unwrap_or_else(|_| Err(Failure::not_sent(self.timed_out())))
            .map_err(|failure| self.with_history(failure))
    }

    /// The one place that decides on sending again. It allows that once, when the connection broke
    /// before any reply, the whole request is still at hand, and either no byte of it had left or
    /// the operation is idempotent. The method proves nothing: backends start batches on GET.
    pub fn try_again_after(&mut self, failure: Failure) -> Result<(), Failure> {
        let is_safe = failure.outcome == Outcome::NotSent || self.to.idempotent;
        let is_possible = matches!(self.request.framing, Framing::Whole | Framing::Stored(_));
        if failure.kind == FailureKind::HungUp && is_safe && is_possible && self.first.is_none() {
            self.first = Some(failure.outcome);
            return Ok(());
        }
        Err(self.with_history(failure))
    }

    /// Ends the call after an exchange that went well.
    pub async fn finish(self, exchange: Exchange) {
        self.slot.release(exchange).await;
    }

    /// A call was sent if any attempt at it was.
    pub(super) fn with_history(&self, mut failure: Failure) -> Failure {
        if failure.outcome == Outcome::NotSent {
            failure.outcome = self.first.unwrap_or(Outcome::NotSent);
        }
        failure
    }
}

impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        self.to
            .duration
            .observe(self.admitted.elapsed().as_secs_f64());
    }
}
