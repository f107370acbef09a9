//! How a login stands: its credentials, and when it may next be tried.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Credential;
use crate::backend::{Failure, FailureKind};

/// Fixed credentials may be refused this often in a row, since some backends answer 401 for a
/// resource that is merely forbidden.
const REFUSALS_TOLERATED: u32 = 3;

/// Why a login gave no credentials.
pub(super) struct Setback {
    /// For the log. It holds nothing that was sent or issued.
    pub cause: String,
    /// Whether it may have counted against the account.
    pub is_refusal: bool,
}

impl Setback {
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

pub(super) struct Standing {
    /// Kept when it is of no more use, for its refresh token.
    last: Option<Arc<Credential>>,
    /// Failed logins since the last good one, and those of them that were refusals.
    failures: u32,
    refusals: u32,
    /// The end of the rest, and why it began.
    rest: Option<(Instant, String)>,
    /// Calls in a row whose fixed credentials were refused.
    refused_calls: u32,
    /// Tokens in a row that the backend never accepted.
    barren: u32,
}

/// 1, 2, 4 seconds and so on, to half a minute.
fn after_failures(count: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(count - 1).min(30))
}

/// 10 and 40 seconds and so on, to a quarter of an hour.
fn after_refusals(count: u32) -> Duration {
    Duration::from_secs(4u64.saturating_pow(count - 1).saturating_mul(10).min(900))
}

impl Standing {
    pub fn new(fixed: Option<Credential>) -> Self {
        Self {
            last: fixed.map(Arc::new),
            failures: 0,
            refusals: 0,
            rest: None,
            refused_calls: 0,
            barren: 0,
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

    /// Whether fixed credentials were accepted when they were last sent.
    pub fn is_trusted(&self) -> bool {
        self.refused_calls == 0
            && self
                .last
                .as_ref()
                .is_some_and(|credential| credential.was_accepted())
    }

    pub fn may_try(&self) -> bool {
        self.rest
            .as_ref()
            .is_none_or(|(end, _)| *end <= Instant::now())
    }

    /// A token that is still good serves through a rest.
    pub fn check_rest(&self, can_expire: bool) -> Result<(), Failure> {
        match &self.rest {
            Some((end, cause)) if !(self.may_try() || can_expire && self.usable().is_some()) => {
                Err(
                    Failure::not_sent(FailureKind::LoginResting(*end - Instant::now()))
                        .because(cause),
                )
            }
            _ => Ok(()),
        }
    }

    pub fn replace(&mut self, credential: Arc<Credential>) {
        (self.last, self.rest, self.failures, self.refusals) = (Some(credential), None, 0, 0);
    }

    /// Starts a rest, and returns its length.
    pub fn set_back(&mut self, setback: &Setback) -> Duration {
        self.failures += 1;
        self.refusals += u32::from(setback.is_refusal);
        let rest = if setback.is_refusal {
            after_refusals(self.refusals)
        } else {
            after_failures(self.failures)
        };
        self.rest = Some((Instant::now() + rest, setback.cause.clone()));
        rest
    }

    pub fn accepted(&mut self, credential: &Credential) {
        credential.mark_accepted();
        self.barren = 0;
        if std::mem::take(&mut self.refused_calls) > 0 {
            (self.rest, self.failures, self.refusals) = (None, 0, 0);
        }
    }

    /// Counts a refusal of fixed credentials, and says whether a rest should begin.
    pub fn count_refusal(&mut self) -> bool {
        self.refused_calls = self.refused_calls.saturating_add(1);
        self.refused_calls >= REFUSALS_TOLERATED && self.may_try()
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
            if self.barren > 0 && credential.age() < after_failures(self.barren) {
                return false;
            }
            self.barren += 1;
        }
        credential.mark_refused();
        true
    }
}
