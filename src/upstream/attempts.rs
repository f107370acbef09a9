//! Sends a prepared call, at most once unless a retry is safe.

use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use pingora::http::ResponseHeader;
use prometheus::Histogram;
use tokio::time::Instant;

use super::Upstream;
use super::login::{AttemptCredential, Call, Legs, Login, Principal, Refusal, Sealer, with_fault};
use super::mock;
use super::span::CallSpan;
use crate::config::catalog::SoapOperation;
use crate::limits::{Caller, MemoryReservation, within};
use crate::net::http_client::{
    Backend, Endpoint, Exchange, Failure, FailureKind, Framing, Permit, QueueKey, Reply, Request,
    Tried,
};
use crate::problem::Outcome;
use crate::storage::spool::Body;
use crate::telemetry::capture::{self, Mask, Tap, trail};
use crate::telemetry::diagnosis::BackendCall;

/// The backend that a call goes to, and the limits that apply to it.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub backend: &'a Backend,
    pub login: Option<&'a Arc<Login>>,
    /// The SOAP operation, whose faults may be refusals of the login.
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
    let (reply, exchange) = attempts.run(&mut InMemory(reservation)).await?;
    exchange.release();
    Ok(reply)
}

/// A way to send a call and to take its reply: in memory, through a spool, streamed, or as a handshake.
pub trait Attempt: Send {
    type Output: Send;

    /// Whether the reply goes to the caller unread, so that the gateway cannot fail a good one later. Such an
    /// attempt must call [`Attempts::tap_error`] when the reply's head comes.
    const IS_RELAYED: bool = false;

    /// Sends the call once. It must show the reply to [`Attempts::observe_response`].
    fn make(
        &mut self,
        attempts: &mut Attempts<'_>,
        exchange: &mut Exchange,
    ) -> impl Future<Output = Result<Self::Output, Failure>> + Send;
}

/// Sends a body from memory, and reads the reply into memory.
struct InMemory<'r, 'b>(&'r mut MemoryReservation<'b>);

impl Attempt for InMemory<'_, '_> {
    type Output = Reply;

    async fn make(
        &mut self,
        attempts: &mut Attempts<'_>,
        exchange: &mut Exchange,
    ) -> Result<Reply, Failure> {
        let (body, limit) = (&attempts.request.body, attempts.to.response_body);
        let deadline = attempts.deadline;
        let completed = within(|| deadline, pin!(exchange.complete(body, limit, self.0))).await;
        let reply = completed.ok_or_else(|| exchange.failure(attempts.timed_out()))??;
        if attempts.opens_reply() {
            return Box::pin(attempts.open_reply(exchange, reply, None)).await;
        }
        attempts.observe_response(&reply.head, &reply.body)?;
        Ok(reply)
    }
}

/// The attempts at one call. They share one backend permit and one deadline.
pub struct Attempts<'a> {
    to: Destination<'a>,
    request: &'a Request,
    /// The backend permit. It is released while a login is awaited, since the login may need one.
    permit: Option<Permit<'a>>,
    admitted: Instant,
    deadline: Instant,
    tried: Tried,
    /// The first exchange, if it was opened ahead.
    connected: Option<Box<Exchange>>,
    /// The credentials of the current attempt.
    sent_with: Option<AttemptCredential>,
    /// The handshake, under a login that authenticates the connection.
    legs: Option<Box<Legs>>,
    /// What decrypts and verifies the reply to the current attempt, under WS-Security.
    sealer: Option<Box<Sealer>>,
    /// The request's body, if that is stored.
    stored: Option<&'a Body>,
    /// Whether the whole body is available for a retry.
    is_repeatable: bool,
    /// The outcome of the attempt whose connection broke, if one did.
    broken: Option<Outcome>,
    was_refused: bool,
    refusal: Option<Refusal>,
    /// A hash of who the call is for, where there is a login.
    caller: Option<u64>,
    principal: Option<Principal<'a>>,
    /// When a job's caller stops waiting, and gets 202.
    promised_from: Option<std::time::Instant>,
    span: Option<Box<CallSpan>>,
    /// How many attempts have begun, and the status of the last one's reply.
    count: u32,
    status: Option<StatusCode>,
    is_relayed: bool,
    is_poll: bool,
}

impl<'a> Attempts<'a> {
    /// Starts the operation's `timeout`, and waits for a backend permit.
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
        let permit = within(|| deadline, entering).await;
        let permit = permit.ok_or(Failure::not_sent(FailureKind::TimedOut(to.timeout)))??;
        let mut attempts = Self::with_permit(to, request, permit);
        attempts.deadline = deadline;
        Ok(attempts)
    }

    /// Starts the timeout of a call that has its permit already.
    pub fn with_permit(to: Destination<'a>, request: &'a Request, permit: Permit<'a>) -> Self {
        let admitted = Instant::now();
        Self {
            to,
            request,
            permit: Some(permit),
            admitted,
            deadline: admitted + to.timeout,
            tried: Tried::default(),
            connected: None,
            sent_with: None,
            sealer: None,
            stored: None,
            legs: None,
            is_repeatable: matches!(request.framing, Framing::Whole | Framing::Stored(_)),
            broken: None,
            was_refused: false,
            refusal: None,
            caller: None,
            principal: None,
            promised_from: None,
            span: None,
            count: 0,
            status: None,
            is_relayed: false,
            is_poll: false,
        }
    }

    /// Names the caller, so that its refusals are not held against other callers. The name is the job store's, so
    /// that a caller's jobs and direct calls count together.
    pub fn for_caller<N: Hash>(mut self, name: impl FnOnce() -> N) -> Self {
        self.caller = self.to.login.map(|_| Call::caller_hash(name()));
        self
    }

    /// Gives the caller to a login that acts for it.
    pub fn on_behalf_of(mut self, principal: Option<Principal<'a>>) -> Self {
        self.principal = principal;
        self
    }

    /// Marks the call as a job's, whose caller has 202 from the given time on.
    pub fn promised_from(mut self, time: Option<std::time::Instant>) -> Self {
        self.promised_from = time;
        self
    }

    /// Marks the call as one that follows a job's batch, which names its span.
    pub fn for_poll(mut self) -> Self {
        self.is_poll = true;
        self
    }

    /// Gives the body of a stored request, for a login that signs or encrypts it.
    pub fn with_body(mut self, body: &'a Body) -> Self {
        self.stored = Some(body);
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
            principal: self.principal,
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

    /// Whether a streamed body should be copied, to be sent again after a new login or a challenge. The caller must make that copy
    /// if this returns true.
    pub fn wants_copy(&mut self) -> bool {
        let is_wanted = !self.is_repeatable
            && self
                .to
                .login
                .is_some_and(|login| login.settings.may_send_again());
        self.is_repeatable |= is_wanted;
        is_wanted
    }

    /// The one retry loop. Returns the result of the first attempt that succeeds, with its exchange.
    pub async fn run<A: Attempt>(
        &mut self,
        attempt: &mut A,
    ) -> Result<(A::Output, Exchange), Failure> {
        self.is_relayed = A::IS_RELAYED;
        loop {
            let connected = (self.connected.take())
                .and_then(|mut exchange| exchange.is_still_open().then_some(exchange));
            let mut exchange = match connected {
                Some(exchange) => *exchange,
                None => self.open().await?,
            };
            let made = attempt.make(self, &mut exchange).await;
            self.status = exchange.status();
            let failure = match made {
                Ok(value) => return Ok((value, exchange)),
                Err(failure) => failure,
            };
            if let Some(legs) = self.legs.as_mut().filter(|legs| legs.was_challenged()) {
                // The legs of a handshake are one attempt.
                self.count -= 1;
                legs.keep(exchange);
                continue;
            }
            self.tap_late(&mut exchange);
            if let Some(tap) = &mut exchange.tap {
                tap.failure = Some(failure.kind.reason());
            }
            if exchange.is_done() {
                exchange.release();
            }
            self.try_again_after(failure)?;
        }
    }

    /// Logs in and connects ahead of [`run`](Self::run), without sending anything.
    pub async fn connect(&mut self) -> Result<(), Failure> {
        self.connected = Some(Box::new(self.open().await?));
        Ok(())
    }

    async fn open(&mut self) -> Result<Exchange, Failure> {
        let late = Failure::not_sent(self.timed_out());
        let deadline = self.deadline;
        (self.count, self.status) = (self.count + 1, None);
        let opened = within(|| deadline, pin!(self.log_in_and_connect())).await;
        opened.unwrap_or(Err(late)).map_err(|failure| {
            let settings = &self.to.backend.settings;
            let to = Some(&settings.endpoint).filter(|_| settings.others.is_empty());
            if let Some(mut tap) = self.tap(self.request, to, self.admitted) {
                tap.request.forget_body();
                tap.failure = Some(failure.kind.reason());
            }
            self.give_up(failure)
        })
    }

    /// Starts a copy of an attempt, unless it is one of a login's own calls.
    fn tap(&self, request: &Request, to: Option<&Endpoint>, started: Instant) -> Option<Box<Tap>> {
        self.to.duration?;
        let Backend { api, settings, .. } = self.to.backend;
        let of_login = (request.signed.as_ref()).and_then(|signed| signed.secrets.as_ref());
        let secrets = of_login.or(settings.secrets.as_ref());
        let secrets = secrets.map(|secrets| secrets.clone() as Arc<dyn Mask>);
        let head = request.describe(&settings.endpoint, to);
        Some(Tap::new(api, started.into_std(), head, secrets))
    }

    /// Starts the copy of a relayed attempt whose reply is an error. Most are not, and are never copied.
    pub fn tap_error(&self, exchange: &mut Exchange) {
        if exchange
            .status()
            .is_some_and(|status| status.as_u16() >= 400)
        {
            self.tap_late(exchange);
        }
    }

    fn tap_late(&self, exchange: &mut Exchange) {
        if exchange.tap.is_none()
            && let Some(mut tap) = self.tap(self.request, Some(exchange.endpoint()), self.admitted)
        {
            // Any other body has been copied from the start.
            tap.request.extend(&self.request.body, true);
            exchange.start_tap(tap);
        }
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
        let (span, traced) = CallSpan::start(request, self.is_poll).unzip();
        self.span = span;
        // After one connection has broken, the idle ones may be dead too.
        let (request, may_reuse) = (traced.as_deref().unwrap_or(request), self.broken.is_none());
        let mut exchange = match self
            .to
            .login
            .filter(|_| request.connection_login().is_some())
        {
            Some(login) => {
                let call = self.call();
                let legs = self.legs.get_or_insert_with(|| Legs::new(login));
                Box::pin(legs.open(&call, request, may_reuse, &mut self.tried)).await?
            }
            None if mock::is_on() => Box::pin(mock::open(self.to, request)).await?,
            None => (self.to.backend.open(request, may_reuse, &mut self.tried)).await?,
        };
        if let Some(span) = &mut self.span {
            span.connected(exchange.endpoint());
        }
        let can_tap_late = self.is_relayed
            && self.request.framing == Framing::Whole
            && signed.is_none()
            && !capture::is_running();
        if !can_tap_late {
            exchange.tap = self.tap(request, Some(exchange.endpoint()), Instant::now());
        }
        Ok(exchange)
    }

    async fn sign(&mut self, login: &Arc<Login>) -> Result<Box<Request>, Failure> {
        self.sent_with = None;
        let call = &self.call();
        let at_hand = self.refusal.is_none().then(|| login.ready_credential(call));
        let sent_with = match at_hand.flatten() {
            Some(sent_with) => sent_with,
            None => {
                self.permit = None;
                // Fixed credentials only wait for their turn here.
                let logs_in = login.settings.can_expire();
                self.span = logs_in.then(|| CallSpan::of_login(self.request)).flatten();
                let sent_with = login.obtain(call, self.refusal.clone()).await?;
                self.span = None;
                self.permit = Some(self.to.backend.limiter.wait(QueueKey::First).await);
                sent_with
            }
        };
        let credential = &self.sent_with.insert(sent_with).credential;
        let mut signed =
            Box::new(credential.sign(self.request, &self.to.backend.settings.endpoint)?);
        self.sealer = (login.secure(&mut signed, credential, self.to.soap, self.stored)).await?;
        Ok(signed)
    }

    /// Whether the reply must go to [`open_reply`](Self::open_reply), in place of
    /// [`observe_response`](Self::observe_response).
    pub(super) fn opens_reply(&self) -> bool {
        self.sealer.is_some()
    }

    /// Decrypts and verifies a reply, and then masks and observes it. `stored` is its whole body, if that went to a
    /// spool.
    pub(super) async fn open_reply(
        &mut self,
        exchange: &mut Exchange,
        mut reply: Reply,
        stored: Option<Body>,
    ) -> Result<Reply, Failure> {
        let sealer = self.sealer.take().expect("the reply is to be opened");
        let as_it_came = (!reply.head.status.is_success()).then(|| reply.body.clone());
        let opened = sealer.open(&mut reply, stored).await;
        reply.body = exchange.mask(reply.body);
        // A server does not sign its refusal of the gateway's credentials, which need not even be an envelope.
        let dropped = as_it_came.filter(|_| reply.body.is_empty());
        self.observe_response(&reply.head, dropped.as_ref().unwrap_or(&reply.body))?;
        opened.map_err(|failure| with_fault(failure, &reply, self.to.soap))?;
        Ok(reply)
    }

    /// Whether [`observe_response`](Self::observe_response) needs the start of the body of a reply with this
    /// status.
    pub fn reads_body_of(&self, status: StatusCode) -> bool {
        self.to
            .login
            .is_some_and(|login| login.reads_body_of(status))
    }

    /// As [`observe_response`](Self::observe_response), for a reply that is relayed. Only a login needs a map of its headers.
    pub fn observe_relayed(&mut self, exchange: &Exchange, body: &[u8]) -> Result<(), Failure> {
        match (self.to.login, exchange.status()) {
            (None, Some(status)) => self.observe_status(status),
            _ => self.observe_response(exchange.head(), body)?,
        }
        Ok(())
    }

    fn observe_status(&mut self, status: StatusCode) {
        if let Some(span) = &mut self.span {
            span.answered(status);
        }
        if let Some(breaker) = &self.to.backend.breaker {
            breaker.record(!matches!(status.as_u16(), 502..=504));
        }
    }

    /// Reports a reply to the span, the circuit breaker and the login. Fails if the reply refuses the call's
    /// credentials.
    pub fn observe_response(&mut self, head: &ResponseHeader, body: &[u8]) -> Result<(), Failure> {
        self.observe_status(head.status);
        let (Some(login), sent_with) = (self.to.login, self.sent_with.take()) else {
            return Ok(());
        };
        let call = &self.call();
        if let Some(legs) = &mut self.legs {
            legs.observe_response(call, head)?;
        }
        let result = login.observe_response(sent_with.as_ref(), call, head, body);
        self.refusal = sent_with
            .filter(|_| result.is_err())
            .map(AttemptCredential::into_refusal);
        result
    }

    /// The one place that decides on a retry. The whole request must still be available. A retry is allowed once
    /// when the backend refused credentials that a new login may replace. It is also allowed once when the
    /// connection broke before any reply, if no byte had been sent or the operation is idempotent. The method
    /// proves nothing, since legacy backends start batches on GET.
    fn try_again_after(&mut self, failure: Failure) -> Result<(), Failure> {
        self.span.iter_mut().for_each(|span| span.failed(&failure));
        let is_safe = failure.outcome == Outcome::NotSent || self.to.idempotent;
        match failure.kind {
            _ if !self.is_repeatable => return Err(self.give_up(failure)),
            FailureKind::HungUp if is_safe && self.broken.is_none() => {
                self.broken = Some(failure.outcome)
            }
            FailureKind::Refused {
                may_recover: true, ..
            } if !self.was_refused => self.was_refused = true,
            _ => return Err(self.give_up(failure)),
        }
        Ok(())
    }

    /// Records the call's final failure, and corrects its outcome for the earlier attempts.
    fn give_up(&mut self, mut failure: Failure) -> Failure {
        self.span.iter_mut().for_each(|span| span.failed(&failure));
        if let Some(breaker) = &self.to.backend.breaker
            && failure.kind.is_an_outage()
            && self.permit.is_some()
        {
            breaker.record(false);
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
            let elapsed = self.admitted.elapsed();
            duration.observe(elapsed.as_secs_f64());
            trail::end_call(BackendCall {
                status: self.status.map(|status| status.as_u16()),
                duration: elapsed,
                attempts: self.count,
            });
        }
    }
}
