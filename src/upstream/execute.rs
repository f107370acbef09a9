//! Sending a prepared call, at most once unless it is safe to do otherwise.

use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use pingora::http::ResponseHeader;
use prometheus::Histogram;
use tokio::time::Instant;

use super::Upstream;
use super::login::{AttemptCredential, Call, Login, Refusal};
use super::span::CallSpan;
use crate::config::catalog::SoapOperation;
use crate::limits::{Caller, MemoryReservation, within};
use crate::net::http_client::{
    Backend, Exchange, Failure, FailureKind, Framing, Permit, QueueKey, Reply, Request, Tried,
};
use crate::problem::Outcome;
use crate::telemetry::capture;

/// Where an operation's calls go, and on what terms.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub backend: &'a Backend,
    pub login: Option<&'a Arc<Login>>,
    /// What reads its faults, which may be refusals of the login.
    pub soap: Option<&'a SoapOperation>,
    pub timeout: Duration,
    pub response_body: u64,
    pub idempotent: bool,
    pub duration: Option<&'a Histogram>,
}

/// Sends a call and reads the whole reply, within the operation's `timeout` and `response_body`.
pub async fn execute(
    mut attempts: Attempts<'_>,
    reservation: &mut MemoryReservation<'_>,
) -> Result<Reply, Failure> {
    let (request, limit) = (attempts.request, attempts.to.response_body);
    loop {
        let mut exchange = attempts.open().await?;
        let deadline = attempts.deadline;
        let completed = within(
            || deadline,
            pin!(exchange.complete(&request.body, limit, reservation)),
        )
        .await;
        let failure = match completed {
            Some(Ok(reply)) => {
                exchange.release().await;
                match attempts.observe_response(&reply.head, &reply.body) {
                    Ok(()) => return Ok(reply),
                    Err(refusal) => refusal,
                }
            }
            Some(Err(failure)) => failure,
            None => exchange.failure(attempts.timed_out()),
        };
        attempts.try_again_after(failure)?;
    }
}

/// The attempts at one call. They share one backend slot and one deadline.
pub struct Attempts<'a> {
    to: Destination<'a>,
    request: &'a Request,
    /// Given up while a login is waited for, since that may need one.
    slot: Option<Permit<'a>>,
    admitted: Instant,
    deadline: Instant,
    tried: Tried,
    /// What the current attempt logged in with.
    pass: Option<AttemptCredential>,
    /// Whether the whole body can be had again.
    is_repeatable: bool,
    /// How far the attempt got whose connection broke.
    broken: Option<Outcome>,
    was_refused: bool,
    refusal: Option<Refusal>,
    /// A hash of who the call is for, where there is a login.
    caller: Option<u64>,
    /// When a job's caller stops waiting, and gets 202.
    promised_from: Option<std::time::Instant>,
    span: Option<Box<CallSpan>>,
}

impl<'a> Attempts<'a> {
    /// Starts the operation's `timeout`, and waits for a slot.
    pub async fn begin(
        upstream: &Upstream,
        to: Destination<'a>,
        request: &'a Request,
        caller: &Caller,
    ) -> Result<Self, Failure> {
        upstream.check_available()?;
        let deadline = Instant::now() + to.timeout;
        let entering = pin!(
            to.backend
                .limiter
                .enter(|| QueueKey::Caller(caller.clone()))
        );
        let slot = within(|| deadline, entering).await;
        let slot = slot.ok_or(Failure::not_sent(FailureKind::TimedOut(to.timeout)))??;
        let mut attempts = Self::in_slot(to, request, slot);
        attempts.deadline = deadline;
        Ok(attempts)
    }

    /// Starts the timeout of a call that has had its wait already.
    pub fn in_slot(to: Destination<'a>, request: &'a Request, slot: Permit<'a>) -> Self {
        let admitted = Instant::now();
        Self {
            to,
            request,
            slot: Some(slot),
            admitted,
            deadline: admitted + to.timeout,
            tried: Tried::default(),
            pass: None,
            is_repeatable: matches!(request.framing, Framing::Whole | Framing::Stored(_)),
            broken: None,
            was_refused: false,
            refusal: None,
            caller: None,
            promised_from: None,
            span: None,
        }
    }

    /// Says who the call is for, so that its refusals are not held against other callers. The name
    /// is the job store's, since a caller's jobs and direct calls are one caller's.
    pub fn for_caller<N: Hash>(mut self, name: impl FnOnce() -> N) -> Self {
        self.caller = self.to.login.map(|_| Call::caller_hash(name()));
        self
    }

    /// Says that the call is a job's, whose caller has 202 from then on.
    pub fn promised_from(mut self, time: Option<std::time::Instant>) -> Self {
        self.promised_from = time;
        self
    }

    /// The backend's last refusal of the call's credentials.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal.clone()
    }

    /// Resumes a job that was refused and then had to wait for a login, so that it does not carry
    /// the refused token again. A token that others have obtained since may have expired in turn.
    pub fn after(mut self, refusal: Option<Refusal>) -> Self {
        let is_current =
            |refusal: &_| (self.to.login).is_some_and(|login| login.still_has_token_of(refusal));
        self.refusal = refusal.filter(is_current);
        self
    }

    fn call(&self) -> Call<'a> {
        Call {
            caller: self.caller,
            is_promised: (self.promised_from).is_some_and(|time| time <= Instant::now().into_std()),
            request: self.request,
            soap: self.to.soap,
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

    /// Whether a body that is streamed should be copied, to be sent again after a new login.
    /// Asking promises that it then is.
    pub fn wants_copy(&mut self) -> bool {
        let is_wanted = !self.is_repeatable
            && self
                .to
                .login
                .is_some_and(|login| login.settings.can_expire());
        self.is_repeatable |= is_wanted;
        is_wanted
    }

    /// Starts an attempt. Nothing is sent yet.
    pub async fn open(&mut self) -> Result<Exchange, Failure> {
        let late = Failure::not_sent(self.timed_out());
        let deadline = self.deadline;
        let opened = within(|| deadline, pin!(self.log_in_and_connect())).await;
        opened
            .unwrap_or(Err(late))
            .map_err(|failure| self.give_up(failure))
    }

    async fn log_in_and_connect(&mut self) -> Result<Exchange, Failure> {
        let mut signed = match self.to.login.filter(|login| !login.settings.forwards()) {
            Some(login) => Some(Box::pin(self.sign(login)).await?),
            None => None,
        };
        // A login's own calls are not masked, timed or captured.
        let is_for_a_caller = self.to.duration.is_some();
        if let (Some(secrets), true) = (&self.to.backend.settings.secrets, is_for_a_caller) {
            let signed = signed.get_or_insert_with(|| Box::new(self.request.clone()));
            signed.mask_in_reply(secrets);
        }
        if let Some(breaker) = &self.to.backend.breaker {
            breaker
                .admit()
                .map_err(|left| Failure::not_sent(FailureKind::CircuitOpen(left)))?;
        }
        let request = signed.as_deref().unwrap_or(self.request);
        let (span, traced) = CallSpan::start(request).unzip();
        self.span = span;
        // After a break the idle connections may all be dead.
        let (request, may_reuse) = (traced.as_deref().unwrap_or(request), self.broken.is_none());
        let mut exchange = self
            .to
            .backend
            .open(request, may_reuse, &mut self.tried)
            .await?;
        if let Some(span) = &mut self.span {
            span.connected(exchange.endpoint());
        }
        if is_for_a_caller {
            exchange.tap = capture::tap(&self.to.backend.api, || request.describe());
        }
        Ok(exchange)
    }

    async fn sign(&mut self, login: &Arc<Login>) -> Result<Box<Request>, Failure> {
        self.pass = None;
        let call = &self.call();
        let at_hand = self.refusal.is_none().then(|| login.ready_credential(call));
        let pass = match at_hand.flatten() {
            Some(pass) => pass,
            None => {
                self.slot = None;
                let pass = login.obtain(call, self.refusal.clone()).await?;
                self.slot = Some(self.to.backend.limiter.wait(QueueKey::First).await);
                pass
            }
        };
        let signed = pass.credential.sign(
            self.request,
            &self.to.backend.settings.endpoint,
            self.to.soap,
        );
        self.pass = Some(pass);
        signed.map(Box::new)
    }

    /// Whether [`hear`](Self::hear) needs the start of the body of a reply with this status.
    pub fn reads_body_of(&self, status: StatusCode) -> bool {
        self.to
            .login
            .is_some_and(|login| login.reads_body_of(status))
    }

    /// Takes note of a reply. It fails if the reply refuses the credentials that the call carried.
    pub fn observe_response(&mut self, head: &ResponseHeader, body: &[u8]) -> Result<(), Failure> {
        if let Some(span) = &mut self.span {
            span.answered(head.status);
        }
        if let Some(breaker) = &self.to.backend.breaker {
            breaker.note(!matches!(head.status.as_u16(), 502..=504));
        }
        let (Some(login), pass) = (self.to.login, self.pass.take()) else {
            return Ok(());
        };
        let heard = login.observe_response(pass.as_ref(), &self.call(), head, body);
        self.refusal = pass
            .filter(|_| heard.is_err())
            .map(AttemptCredential::into_refusal);
        heard
    }

    /// The one place that decides on sending again. The whole request must still be at hand. It is
    /// allowed once when the backend refused credentials that a login may mend. And it is allowed
    /// once when the connection broke before any reply, if no byte had left or the operation is
    /// idempotent. The method proves nothing: backends start batches on GET.
    pub fn try_again_after(&mut self, failure: Failure) -> Result<(), Failure> {
        self.span.iter_mut().for_each(|span| span.failed(&failure));
        let is_safe = failure.outcome == Outcome::NotSent || self.to.idempotent;
        match failure.kind {
            _ if !self.is_repeatable => return Err(self.give_up(failure)),
            FailureKind::HungUp if is_safe && self.broken.is_none() => {
                self.broken = Some(failure.outcome)
            }
            FailureKind::Refused { may_mend: true, .. } if !self.was_refused => {
                self.was_refused = true
            }
            _ => return Err(self.give_up(failure)),
        }
        Ok(())
    }

    fn give_up(&mut self, mut failure: Failure) -> Failure {
        self.span.iter_mut().for_each(|span| span.failed(&failure));
        if let Some(breaker) = &self.to.backend.breaker
            && failure.kind.is_an_outage()
            && self.slot.is_some()
        {
            breaker.note(false);
        }
        // A call was sent if any attempt at it was, and one that went unanswered may have run.
        if self.broken == Some(Outcome::Unknown)
            && matches!(failure.kind, FailureKind::Refused { .. })
        {
            failure.outcome = Outcome::Unknown;
        } else if failure.outcome == Outcome::NotSent {
            let refused = self.was_refused.then_some(Outcome::Answered);
            failure.outcome = self
                .broken
                .filter(|outcome| *outcome != Outcome::NotSent)
                .or(refused)
                .unwrap_or(Outcome::NotSent);
        }
        failure
    }
}

impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        if let Some(duration) = self.to.duration {
            duration.observe(self.admitted.elapsed().as_secs_f64());
        }
    }
}
