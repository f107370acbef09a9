//! The gateway's login to one backend. There is one in flight at most, shared by all who wait for
//! it, and one that fails is not tried again for a while, so that it cannot lock the account.

mod calls;
mod consent;
mod credential;
mod oauth2;
mod refusal;
mod session;
mod state;
mod ws_security;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::header::WWW_AUTHENTICATE;
use parking_lot::Mutex;
use pingora::http::ResponseHeader;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use calls::Call;
pub use consent::{ConsentStore, Consents};
pub use oauth2::redeem_code;
pub use refusal::ENOUGH_TO_JUDGE;

use crate::config::catalog::{LoginMethod, LoginSettings, Session};
use crate::net::http_client::{Backend, Failure, FailureKind, UnsupportedSchemes};
use crate::problem::Outcome;
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;
use credential::Credential;
use state::{LoginError, LoginState};

/// For each of a login's own calls.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 1 << 20;
/// A refusal comes quickly. A first call that takes longer than this holds up no others.
const TRIAL: Duration = Duration::from_secs(1);
/// How long a job that seems forbidden waits for another call to prove that the token is still good.
const PROOF_WAIT: Duration = Duration::from_secs(1);

pub struct Login {
    api: String,
    pub settings: Arc<LoginSettings>,
    backend: Arc<Backend>,
    shared: Arc<Shared>,
}

/// What outlasts a reload that leaves the login's settings as they were.
struct Shared {
    state: Mutex<LoginState>,
    /// Held by the login in flight, or by the call that tries fixed credentials out.
    in_flight: Arc<tokio::sync::Mutex<()>>,
    consent: ConsentStore,
}

/// The credentials of one attempt at a call.
pub struct AttemptCredential {
    pub(super) credential: Arc<Credential>,
    signed: Instant,
    /// The token that the call was refused with, if it is being sent again.
    refused: Option<Arc<Credential>>,
    /// Whether it is a dropped token, used because no new one can be had.
    is_fallback: bool,
    _trial: Option<OwnedMutexGuard<()>>,
}

impl AttemptCredential {
    fn new(credential: Arc<Credential>) -> Self {
        Self {
            credential,
            signed: Instant::now(),
            refused: None,
            is_fallback: false,
            _trial: None,
        }
    }

    pub(super) fn into_refusal(self) -> Refusal {
        Refusal {
            token: self.credential,
            time: Instant::now(),
        }
    }
}

/// The credentials that a call was refused with, and when.
#[derive(Clone)]
pub struct Refusal {
    token: Arc<Credential>,
    time: Instant,
}

impl Login {
    pub(super) fn new(
        api: &str,
        settings: Arc<LoginSettings>,
        backend: Arc<Backend>,
        consent: ConsentStore,
        earlier: Option<&Self>,
    ) -> Arc<Self> {
        let same = earlier.filter(|earlier| earlier.settings.origin == settings.origin);
        let shared = same
            .map(|earlier| earlier.shared.clone())
            .unwrap_or_else(|| {
                Arc::new(Shared {
                    state: Mutex::new(LoginState::new(Credential::fixed(&settings))),
                    // Two logins at once could use one refresh token twice.
                    in_flight: earlier
                        .map_or_else(Arc::default, |earlier| earlier.shared.in_flight.clone()),
                    consent,
                })
            });
        Arc::new(Self {
            api: api.to_owned(),
            settings,
            backend,
            shared,
        })
    }

    pub(super) fn has_session_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Fails if no call can be made now. While there are credentials, `obtain` decides for each.
    pub(super) fn check_available(&self) -> Result<(), Failure> {
        let standing = self.shared.state.lock();
        match standing.last() {
            Some(last) if last.is_within_lifetime() => Ok(()),
            _ => standing.check_available(),
        }
    }

    /// Credentials that can be used with no wait. Those that will soon expire are renewed meanwhile.
    pub(super) fn ready_credential(self: &Arc<Self>, call: &Call<'_>) -> Option<AttemptCredential> {
        let standing = self.shared.state.lock();
        let credential = standing.usable()?.clone();
        if !self.settings.can_expire() {
            return standing
                .is_trusted_for(call)
                .then(|| AttemptCredential::new(credential));
        }
        if credential.is_due()
            && standing.may_try()
            && let Ok(turn) = self.shared.in_flight.clone().try_lock_owned()
        {
            self.start_renewal(turn);
        }
        Some(AttemptCredential::new(credential))
    }

    /// Whether no login has succeeded since the refusal.
    pub(super) fn still_has_token_of(&self, refusal: &Refusal) -> bool {
        let last = self.shared.state.lock().last();
        last.is_some_and(|last| Arc::ptr_eq(&last, &refusal.token))
    }

    /// Waits for credentials, for a call that may have been refused once already.
    pub(super) async fn obtain(
        self: &Arc<Self>,
        call: &Call<'_>,
        refusal: Option<Refusal>,
    ) -> Result<AttemptCredential, Failure> {
        if !self.settings.can_expire() {
            return self.wait_for_trial(call).await;
        }
        let forbidden = || {
            let kind = FailureKind::Refused {
                may_mend: false,
                schemes: UnsupportedSchemes::default(),
            };
            Failure::new(kind, Outcome::Answered)
        };
        // A guess that the call is forbidden must not end an accepted job, so it takes proof.
        if let Some(Refusal { token, time }) = refusal.as_ref().filter(|_| call.is_promised) {
            if !token.was_refused() {
                let proof = timeout_at(*time + PROOF_WAIT, token.accepted_after(*time)).await;
                if proof.is_ok() && self.shared.state.lock().is_forbidden(call) {
                    return Err(forbidden());
                }
            }
            token.set_refused(true);
        }
        let refused = refusal.map(|refusal| refusal.token);
        let mut pass = match self.token().await {
            Err(failure) if refused.is_none() && !call.is_stored() => {
                return self.fallback(call).ok_or(failure);
            }
            token => AttemptCredential::new(token?),
        };
        if let Some(refused) = refused {
            // One goes first, so that a crowd of forbidden calls is not sent twice.
            let turn = timeout(TRIAL, refused.resend.clone().lock_owned())
                .await
                .ok();
            if !call.is_promised && self.shared.state.lock().is_forbidden(call) {
                return Err(forbidden());
            }
            pass._trial = turn.filter(|_| !refused.has_expired());
            pass.refused = Some(refused);
        }
        Ok(pass)
    }

    /// For when a login has failed: the token that it was to replace, which may only have been
    /// refused for another caller's forbidden call. Some backends allow no second session.
    fn fallback(&self, call: &Call<'_>) -> Option<AttemptCredential> {
        let token = self.shared.state.lock().dropped_token_for(call)?;
        Some(AttemptCredential {
            is_fallback: true,
            ..AttemptCredential::new(token)
        })
    }

    /// Fixed credentials that are in doubt go with one call at a time.
    async fn wait_for_trial(&self, call: &Call<'_>) -> Result<AttemptCredential, Failure> {
        self.shared.state.lock().check_available_for(call)?;
        let turn = timeout(TRIAL, self.shared.in_flight.clone().lock_owned()).await;
        let standing = self.shared.state.lock();
        standing.check_available_for(call)?;
        let credential = standing
            .usable()
            .expect("fixed credentials are never dropped");
        Ok(AttemptCredential {
            _trial: turn.ok().filter(|_| !standing.is_trusted_for(call)),
            ..AttemptCredential::new(credential.clone())
        })
    }

    /// Waits for a token, and logs in if no one else is doing so.
    async fn token(self: &Arc<Self>) -> Result<Arc<Credential>, Failure> {
        let usable = || self.shared.state.lock().usable().cloned();
        if let Some(credential) = usable() {
            return Ok(credential);
        }
        let turn = self.shared.in_flight.clone().lock_owned().await;
        if let Some(credential) = usable() {
            return Ok(credential);
        }
        self.shared.state.lock().check_available()?;
        let renewed = self.start_renewal(turn).await;
        renewed.unwrap_or_else(|_| Err(Failure::not_sent(FailureKind::NoLogin)))
    }

    /// In a task of its own, so that a caller's leaving cannot lose a token that has been issued.
    fn start_renewal(
        self: &Arc<Self>,
        turn: OwnedMutexGuard<()>,
    ) -> tokio::task::JoinHandle<Result<Arc<Credential>, Failure>> {
        let login = self.clone();
        tokio::spawn(async move {
            let renewed = login.renew().await;
            drop(turn);
            renewed
        })
    }

    async fn renew(&self) -> Result<Arc<Credential>, Failure> {
        let (last, started) = (self.shared.state.lock().last(), Instant::now());
        let renewed = match &self.settings.method {
            LoginMethod::OAuth2(settings) => {
                oauth2::renew(settings, &self.shared.consent, last.as_deref()).await
            }
            LoginMethod::Session(settings) => session::renew(self, settings, last.as_deref()).await,
            _ => unreachable!("only these expire"),
        };
        let made =
            renewed.and_then(|issued| Credential::issued(&self.settings.carrier, issued, started));
        let result = made.as_ref().err().map_or("succeeded", LoginError::name);
        METRICS
            .backend_logins
            .with_label_values(&[&self.api, result])
            .inc();
        match made {
            Ok(credential) => {
                let credential = Arc::new(credential);
                self.shared.state.lock().replace(credential.clone());
                // Some backends answer a second login with the session that they have.
                let is_over = |last: &Arc<Credential>| {
                    !credential.issued.continues_last
                        && last.issued.token != credential.issued.token
                };
                if let Some(last) = last.filter(is_over) {
                    self.close_when_unused(last);
                }
                Ok(credential)
            }
            Err(setback) => Err(self.start_backoff(&mut self.shared.state.lock(), &setback)),
        }
    }

    fn start_backoff(&self, standing: &mut LoginState, setback: &LoginError) -> Failure {
        let rest = standing.start_backoff(setback);
        log::event(
            "login_failed",
            &format!(
                "{}: {}; the next attempt is in {rest:?} or later",
                self.api, setback.cause
            ),
        );
        Failure::not_sent(FailureKind::NoLogin).because(&setback.cause)
    }

    pub(super) fn reads_body_of(&self, status: StatusCode) -> bool {
        !status.is_success() && self.settings.expired.is_some()
    }

    /// Fails if the reply refuses the credentials.
    pub(super) fn observe_response(
        &self,
        pass: Option<&AttemptCredential>,
        call: &Call<'_>,
        head: &ResponseHeader,
        body: &[u8],
    ) -> Result<(), Failure> {
        let soap = call.soap;
        let refused = |kind| Failure::new(kind, Outcome::Answered);
        let Some(pass) = pass else {
            // A pass-through's caller gets the backend's own refusal of what it forwarded.
            return match soap.is_some() && head.status == StatusCode::UNAUTHORIZED {
                true => Err(refused(FailureKind::CallerRefused(
                    head.headers.get(WWW_AUTHENTICATE).cloned(),
                ))),
                false => Ok(()),
            };
        };
        let refusal = refusal::find(&self.api, &self.settings, head, body, soap);
        let mut standing = self.shared.state.lock();
        let Some(cause) = refusal else {
            pass.credential.mark_accepted(pass.signed);
            standing.accepted(call);
            pass.refused.iter().for_each(|token| token.mark_expired());
            if pass.is_fallback {
                pass.credential.set_refused(false);
            } else if !self.settings.can_expire() {
                standing.end_backoff();
            }
            return Ok(());
        };
        let is_too_often = standing.count_refusal(call);
        let may_mend = if !self.settings.can_expire() {
            if is_too_often {
                let cause = format!("the backend keeps refusing its credentials, with {cause}");
                self.start_backoff(&mut standing, &LoginError::refused(cause));
            }
            false
        } else if pass.refused.is_some() {
            standing.note_forbidden(call);
            false
        } else {
            !pass.is_fallback
                && !refusal::lacks_scope(head)
                && ((!standing.is_forbidden(call) && standing.discard(&pass.credential))
                    || call.is_promised)
        };
        let schemes = UnsupportedSchemes::of(head);
        Err(refused(FailureKind::Refused { may_mend, schemes }).because(cause))
    }

    pub(super) fn close_idle(&self) {
        let last = self.shared.state.lock().last();
        last.iter()
            .flat_map(|last| &last.issued.address)
            .for_each(|address| address.close_idle());
    }

    /// It waits for a login in flight, whose refresh token must reach the disk.
    pub(super) async fn log_out(&self) {
        let _turn = self.shared.in_flight.lock().await;
        let last = self.shared.state.lock().take_if(self.settings.can_expire());
        if let (Some(last), Some(settings)) = (last, self.session()) {
            session::close(&self.api, &self.backend, settings, &last).await;
        }
    }

    fn session(&self) -> Option<&Session> {
        match &self.settings.method {
            LoginMethod::Session(session) => Some(session),
            _ => None,
        }
    }

    /// Calls that carry it end first.
    fn close_when_unused(&self, credential: Arc<Credential>) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        let (api, backend, settings) = (
            self.api.clone(),
            self.backend.clone(),
            self.settings.clone(),
        );
        runtime.spawn(async move {
            if let LoginMethod::Session(settings) = &settings.method {
                while Arc::strong_count(&credential) > 1 {
                    sleep(Duration::from_millis(100)).await;
                }
                session::close(&api, &backend, settings, &credential).await;
            }
        });
    }
}

/// A reload has changed the login, and the last call under the old one has ended.
impl Drop for Login {
    fn drop(&mut self) {
        if let Some(last) =
            Arc::get_mut(&mut self.shared).and_then(|shared| shared.state.get_mut().take_if(true))
        {
            self.close_when_unused(last);
        }
    }
}
