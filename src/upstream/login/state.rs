//! How a login stands: its credentials, and when it may next be tried.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Credential;
use super::calls::{Accepted, Call, Likeness, Refused};
use crate::net::http_client::{Failure, FailureKind};

/// Fixed credentials may be refused this often in a row, since some backends answer 401 for a
/// resource that is merely forbidden.
const REFUSALS_TOLERATED: u32 = 3;
/// How long a caller's forbidden calls are remembered.
const FORBIDDEN_MEMORY: Duration = Duration::from_secs(60);
/// A token that has not been accepted for this long may have expired, whatever call it is refused for.
const ACCEPTANCE_LASTS: Duration = Duration::from_secs(10);

/// Why a login gave no credentials.
pub(super) struct LoginError {
    /// For the log. It holds nothing that was sent or issued.
    pub cause: String,
    /// Whether it may have counted against the account.
    pub is_refusal: bool,
}

impl LoginError {
    pub fn refused(cause: String) -> Self {
        Self {
            cause,
            is_refusal: true,
        }
    }

    pub fn failed(cause: String) -> Self {
        Self {
            cause,
            is_refusal: false,
        }
    }

    /// For an answer outside 2xx.
    pub fn of_status(status: http::StatusCode, cause: String) -> Self {
        let is_refusal = status.is_client_error() && !matches!(status.as_u16(), 404 | 408 | 429);
        Self { cause, is_refusal }
    }

    pub fn name(&self) -> &'static str {
        if self.is_refusal { "refused" } else { "failed" }
    }
}

pub(super) struct LoginState {
    /// Kept when it is of no more use, for its refresh token.
    last: Option<Arc<Credential>>,
    /// Failed logins since the last good one, and those of them that were refusals.
    failures: u32,
    refusals: u32,
    /// The end of the rest, and why it began.
    backoff: Option<(Instant, String)>,
    accepted: Accepted,
    /// When credentials were last issued or accepted.
    confirmed: Instant,
    streak: Streak,
    /// By caller, the calls that were refused with a new token too, and when they are forgotten.
    forbidden: HashMap<Option<u64>, (Refused, Instant)>,
    /// Tokens in a row that the backend never accepted.
    unaccepted_tokens: u32,
}

/// The calls that were refused since credentials were last issued or accepted.
#[derive(Default)]
struct Streak {
    count: u32,
    callers: Vec<u64>,
    calls: Refused,
    /// Those that were sent in spite of a backoff, since they stood apart from the earlier ones.
    exemptions: u32,
}

/// 1, 2, 4 seconds and so on, to half a minute.
fn after_failures(count: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(count - 1).min(30))
}

/// 10 and 40 seconds and so on, to a quarter of an hour.
fn after_refusals(count: u32) -> Duration {
    Duration::from_secs(4u64.saturating_pow(count - 1).saturating_mul(10).min(900))
}

impl LoginState {
    pub fn new(fixed: Option<Credential>) -> Self {
        Self {
            last: fixed.map(Arc::new),
            failures: 0,
            refusals: 0,
            backoff: None,
            accepted: Accepted::new(),
            confirmed: Instant::now(),
            streak: Streak::default(),
            forbidden: HashMap::new(),
            unaccepted_tokens: 0,
        }
    }

    pub fn last(&self) -> Option<Arc<Credential>> {
        self.last.clone()
    }

    pub fn take_if(&mut self, condition: bool) -> Option<Arc<Credential>> {
        self.last.take_if(|_| condition)
    }

    pub fn usable(&self) -> Option<&Arc<Credential>> {
        self.last
            .as_ref()
            .filter(|credential| credential.is_alive())
    }

    /// Whether this call may carry fixed credentials with no trial: they have been accepted, and no
    /// refusal since then bears on it.
    pub fn is_trusted_for(&self, call: &Call) -> bool {
        (self.streak.count == 0 || (self.may_try() && self.is_apart_from_streak(call)))
            && self
                .last
                .as_ref()
                .is_some_and(|credential| credential.was_accepted())
    }

    /// Whether the refusals so far may be those of other callers, or of other resources. Each wrong
    /// guess counts against the account, so a second one needs a better reason and there is no third.
    fn is_apart_from_streak(&self, call: &Call) -> bool {
        let Streak {
            callers,
            calls,
            exemptions,
            ..
        } = &self.streak;
        let is_new_caller = call.caller.is_some_and(|caller| !callers.contains(&caller));
        let likeness = || calls.compare(call, &self.accepted);
        match (exemptions, callers.len()) {
            (_, 0 | 1) if is_new_caller => true,
            (0, 2) if is_new_caller => true,
            (0, _) => likeness() > Likeness::Like,
            (1, 2..) => likeness() == Likeness::Proven,
            _ => false,
        }
    }

    pub fn may_try(&self) -> bool {
        self.backoff
            .as_ref()
            .is_none_or(|(end, _)| *end <= Instant::now())
    }

    /// Fails while there is no token and no login may be tried.
    pub fn check_available(&self) -> Result<(), Failure> {
        self.check_available_unless(|| self.usable().is_some())
    }

    /// Fails while fixed credentials are not to be sent with such a call.
    pub fn check_available_for(&self, call: &Call) -> Result<(), Failure> {
        self.check_available_unless(|| self.is_apart_from_streak(call))
    }

    fn check_available_unless(&self, is_exempt: impl FnOnce() -> bool) -> Result<(), Failure> {
        match &self.backoff {
            Some((end, cause)) if !self.may_try() && !is_exempt() => Err(Failure::not_sent(
                FailureKind::LoginBackoff(*end - Instant::now()),
            )
            .because(cause)),
            _ => Ok(()),
        }
    }

    pub fn replace(&mut self, credential: Arc<Credential>) {
        self.last = Some(credential);
        self.end_backoff();
        (self.confirmed, self.streak) = (Instant::now(), Streak::default());
    }

    /// Starts a rest, and returns its length.
    pub fn start_backoff(&mut self, setback: &LoginError) -> Duration {
        self.failures += 1;
        self.refusals += u32::from(setback.is_refusal);
        let rest = if setback.is_refusal {
            after_refusals(self.refusals)
        } else {
            after_failures(self.failures)
        };
        self.backoff = Some((Instant::now() + rest, setback.cause.clone()));
        rest
    }

    pub fn accepted(&mut self, call: &Call) {
        self.accepted.add(call);
        (self.unaccepted_tokens, self.confirmed) = (0, Instant::now());
        self.streak = Streak::default();
    }

    pub fn end_backoff(&mut self) {
        (self.backoff, self.failures, self.refusals) = (None, 0, 0);
    }

    /// The token that was dropped, if the refusals of it may have been those of other calls alone.
    pub fn dropped_token_for(&self, call: &Call) -> Option<Arc<Credential>> {
        let may_be_good =
            |token: &Arc<Credential>| token.was_refused() && token.is_within_lifetime();
        let token = self.last().filter(may_be_good)?;
        self.is_apart_from_streak(call).then_some(token)
    }

    /// Counts a refusal, and says whether a rest should begin if the credentials are fixed.
    pub fn count_refusal(&mut self, call: &Call) -> bool {
        let was_exempt = !self.may_try() && self.is_apart_from_streak(call);
        let Streak {
            count,
            callers,
            calls,
            exemptions,
        } = &mut self.streak;
        *exemptions += u32::from(was_exempt);
        *count = count.saturating_add(1);
        calls.add(call, &mut self.accepted);
        callers.extend(call.caller.filter(|caller| !callers.contains(caller)));
        callers.truncate(REFUSALS_TOLERATED as usize);
        *count >= REFUSALS_TOLERATED && self.may_try()
    }

    /// Notes a call that a new token did not help.
    pub fn note_forbidden(&mut self, call: &Call) {
        let now = Instant::now();
        self.forbidden.retain(|_, (_, until)| now < *until);
        let entry = self.forbidden.entry(call.caller);
        let (calls, until) = entry.or_insert_with(|| (Refused::default(), now));
        calls.add(call, &mut self.accepted);
        *until = now + FORBIDDEN_MEMORY;
    }

    /// Whether a refusal of this call is the call's own, and says nothing of the token.
    pub fn is_forbidden(&self, call: &Call) -> bool {
        self.confirmed.elapsed() < ACCEPTANCE_LASTS
            && self
                .forbidden
                .get(&call.caller)
                .is_some_and(|(calls, until)| {
                    Instant::now() < *until
                        && calls.compare(call, &self.accepted) == Likeness::Like
                        && !calls.are_elsewhere(call, &self.accepted)
                })
    }

    /// Drops a token that was refused, and says whether another may do better. A backend that
    /// refuses every new token must not cause a login for every call.
    pub fn discard(&mut self, credential: &Arc<Credential>) -> bool {
        if !self
            .usable()
            .is_some_and(|usable| Arc::ptr_eq(usable, credential))
        {
            return true;
        }
        if !credential.was_accepted() {
            if self.unaccepted_tokens > 0
                && credential.age() < after_failures(self.unaccepted_tokens)
            {
                return false;
            }
            self.unaccepted_tokens += 1;
        }
        credential.set_refused(true);
        true
    }
}
