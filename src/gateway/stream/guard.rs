//! Who is at the other end of a connection, for as long as it lasts, and what they may do.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use tokio::time::Instant;

use super::refusal::Refusal;
use super::stranger::UnauthenticatedPermit;
use crate::auth::local::Grant;
use crate::auth::offer::OfferedToken;
use crate::auth::{self, Denied, Identity, InvalidToken, KeySource};
use crate::catalog::RouteMatch;
use crate::edge::Client;
use crate::gateway::live::RuntimeState;
use crate::limits::{Caller, RateLimiter, StreamPermit, TooManyStreams};
use crate::problem::{Code, Problem};
use crate::streams::{Message, Topic};
use crate::telemetry::metrics::OperationMetrics;

pub(super) static JOB_EVENTS_METRICS: LazyLock<OperationMetrics> =
    LazyLock::new(|| OperationMetrics::new("jobs", "events"));

/// Longer than any connection lasts, and short enough to add to an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Guard {
    /// The API and the operation, by position in the catalog. `None` is the gateway's own route for jobs.
    post: Option<(usize, usize)>,
    client: Client,
    address: Caller,
    pass: Option<Authorization>,
    /// What the caller last gave, where the backend is to get that.
    forwarded: Option<String>,
    /// The scopes that subscriptions were allowed for. A later token needs them too.
    relied_on: Vec<String>,
    stranger: Option<UnauthenticatedPermit>,
    /// Held from the moment that the connection is to stay open.
    pub permit: Option<StreamPermit>,
}

/// Credentials that have been verified.
struct Authorization {
    authorization: String,
    /// For Basic credentials, one that the built-in issuer gave for them.
    token: String,
    identity: Arc<Identity>,
    expires: Instant,
}

impl Guard {
    pub fn new(found: Option<RouteMatch<'_, '_>>, client: &Client) -> Self {
        Self {
            post: found.map(|found| (found.api_index, found.operation_index)),
            client: client.clone(),
            address: Caller::at(client.address),
            pass: None,
            forwarded: None,
            relied_on: Vec::new(),
            stranger: None,
            permit: None,
        }
    }

    pub fn found<'a>(&self, live: &'a RuntimeState) -> Option<RouteMatch<'a, 'static>> {
        let (api_index, operation_index) = self.post?;
        let api = &live.catalog.apis[api_index];
        let operation = &api.operations[operation_index];
        Some(RouteMatch {
            api,
            operation,
            route: &operation.routes[0],
            api_index,
            operation_index,
            path: "",
        })
    }

    pub fn metrics<'a>(&self, live: &'a RuntimeState) -> &'a OperationMetrics {
        self.found(live).map_or(&JOB_EVENTS_METRICS, |found| {
            &live.state_of(&found).1.metrics
        })
    }

    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.pass.as_ref().map(|pass| &pass.identity)
    }

    pub fn caller(&self) -> &Caller {
        self.identity()
            .map_or(&self.address, |identity| &identity.caller)
    }

    pub fn expires(&self) -> Option<Instant> {
        self.pass.as_ref().map(|pass| pass.expires)
    }

    pub fn needs_token(&self, live: &RuntimeState) -> bool {
        self.found(live)
            .is_none_or(|found| found.operation.auth.is_some())
    }

    fn forwards(&self, live: &RuntimeState) -> bool {
        self.found(live)
            .is_some_and(|found| found.api.forwards_credentials())
    }

    /// Whether the caller has given what the API asks for.
    pub fn is_let_in(&self, live: &RuntimeState) -> bool {
        match self.needs_token(live) {
            true => self.pass.is_some(),
            false => self.forwarded.is_some() || !self.forwards(live),
        }
    }

    /// Lets a socket wait for its credentials, if it has none and there is room.
    pub fn await_credentials(&mut self, live: &RuntimeState) -> Result<(), Refusal> {
        if !self.is_let_in(live) {
            let stranger = UnauthenticatedPermit::admit(
                live.catalog.settings.descriptors().public.connections,
            );
            self.stranger = Some(stranger.ok_or(Refusal::TooManyStrangers)?);
        }
        Ok(())
    }

    /// Counts the connection among its caller's streams, or among its address's until it has authenticated.
    pub fn stay_open(&mut self, live: &RuntimeState) -> Result<(), TooManyStreams> {
        self.permit = Some(live.admit_stream(self.caller())?);
        Ok(())
    }

    /// Whose guaranteed-delivery sessions its messages name. `None` where only the provider knows the caller.
    pub fn subscriber(&self, live: &RuntimeState) -> Option<&str> {
        match self.identity() {
            Some(identity) => Some(&identity.lasting_name),
            None => (!self.forwards(live)).then(|| self.client.as_str()),
        }
    }

    /// What a message carries to the backend.
    pub fn for_backend<'a>(&'a self, live: &'a RuntimeState) -> Option<&'a str> {
        let own = || {
            Some(
                &*self
                    .found(live)?
                    .api
                    .stream
                    .as_ref()?
                    .authorization
                    .as_ref()?
                    .0,
            )
        };
        self.forwarded.as_deref().or_else(own)
    }

    /// Takes the credentials of a request, if it has any.
    pub async fn read(&mut self, live: &RuntimeState, headers: &HeaderMap) -> Result<(), Problem> {
        let mut values = headers.get_all(AUTHORIZATION).iter();
        let authorization = match (values.next(), values.next()) {
            (Some(value), None) => Some(String::from_utf8_lossy(value.as_bytes()).into_owned()),
            (None, _) => OfferedToken::read(headers)
                .token
                .map(|token| format!("Bearer {token}")),
            _ => return Err(Denied::from(InvalidToken::Several).into()),
        };
        match authorization {
            Some(authorization) => self.present(live, &authorization).await,
            None => Ok(()),
        }
    }

    /// Takes credentials. If they are refused, those given before still stand.
    pub async fn present(
        &mut self,
        live: &RuntimeState,
        authorization: &str,
    ) -> Result<(), Problem> {
        let forwards = self.forwards(live);
        let is_settled = match &self.pass {
            Some(pass) if pass.authorization == authorization => true,
            // With a token for the gateway, Basic credentials are for the backend alone.
            Some(pass) => forwards && is_basic(authorization) && !is_basic(&pass.authorization),
            None => !self.needs_token(live),
        };
        if !is_settled {
            let pass = Box::pin(self.verify(live, authorization)).await?;
            if let Some(permit) = &mut self.permit {
                let per_caller = live.catalog.settings.streams_per_caller();
                permit.transfer(&pass.identity.caller, per_caller)?;
            }
            self.pass = Some(pass);
        }
        if forwards && self.forwarded.as_deref() != Some(authorization) {
            self.forwarded = Some(authorization.to_owned());
        }
        self.stranger = None;
        Ok(())
    }

    /// Counts a request or a message against the caller's rate.
    pub async fn count(&self, live: &RuntimeState) -> Result<(), Problem> {
        match self.limiter(live) {
            Some(limiter) => Ok(limiter.admit(self.caller()).await?),
            None => Ok(()),
        }
    }

    /// The jobs topic has the rate of an API that takes the token: one with jobs if there is any.
    fn limiter<'a>(&'a self, live: &'a RuntimeState) -> Option<&'a RateLimiter> {
        if let Some(found) = self.found(live) {
            return live.state_of(&found).1.limiter.as_deref();
        }
        let operations = live.operations_for(self.identity()?);
        let (_, state) = operations.min_by_key(|(operation, state)| {
            (
                operation.job.is_none(),
                state.limiter.is_none(),
                operation.has_own_rate,
            )
        })?;
        state.limiter.as_deref()
    }

    pub fn authorize(&mut self, live: &RuntimeState, message: &Message<'_>) -> Result<(), Problem> {
        let scopes = self
            .pass
            .as_ref()
            .map_or(&[][..], |pass| &pass.identity.scopes);
        match self.found(live).and_then(|found| found.api.stream.as_ref()) {
            Some(stream) => Ok(message.authorize(&stream.rules, scopes, &mut self.relied_on)?),
            None if message.topic == Topic::Jobs => {
                Ok(message.authorize(&Default::default(), scopes, &mut self.relied_on)?)
            }
            None => Err(Refusal::OnlyJobs.into()),
        }
    }

    /// Fails once the token has expired, or its issuer no longer stands by it. Basic credentials
    /// are put to the accounts again whenever a token for them would have expired.
    pub async fn recheck(&mut self, live: &RuntimeState) -> Result<(), Problem> {
        let Some(pass) = &self.pass else {
            return Ok(());
        };
        match (
            pass.expires <= Instant::now(),
            is_basic(&pass.authorization),
        ) {
            (true, true) => self.pass = Some(self.verify(live, &pass.authorization).await?),
            (true, false) => return Err(Denied::from(InvalidToken::Expired).into()),
            (false, _) => match self.identify(live, &pass.token).await {
                // An issuer that cannot be asked has taken nothing back.
                Err(problem) if problem.code != Code::Overloaded => return Err(problem),
                _ => {}
            },
        }
        Ok(())
    }

    /// Moves to a new catalog, unless that has changed or removed the API.
    pub fn follow(&mut self, old: &RuntimeState, new: &RuntimeState) -> bool {
        let Some(found) = self.found(old) else {
            return true;
        };
        let name = &found.api.name;
        let index = new.catalog.apis.iter().position(|api| api.name == *name);
        let index = index.filter(|_| old.revision(name) == new.revision(name));
        index
            .map(|index| self.post = Some((index, found.operation_index)))
            .is_some()
    }

    async fn verify(
        &self,
        live: &RuntimeState,
        authorization: &str,
    ) -> Result<Authorization, Problem> {
        let token = match (
            after_scheme(authorization, "Bearer"),
            after_scheme(authorization, "Basic"),
        ) {
            (Some(token), _) => token.to_owned(),
            (_, Some(credentials)) => self.log_in(live, credentials).await?,
            _ => return Err(Refusal::Anonymous.into()),
        };
        let identity = self.identify(live, &token).await?;
        if self
            .identity()
            .is_some_and(|known| known.lasting_name != identity.lasting_name)
        {
            return Err(Refusal::OtherCaller.into());
        }
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs_f64();
        let left = (identity.expires - now).clamp(0.0, FOREVER.as_secs_f64());
        Ok(Authorization {
            authorization: authorization.to_owned(),
            token,
            identity,
            expires: Instant::now() + Duration::from_secs_f64(left),
        })
    }

    fn takes_issuer(&self, live: &RuntimeState, index: usize) -> bool {
        let rule = self
            .found(live)
            .and_then(|found| found.operation.auth.as_ref());
        rule.is_none_or(|rule| rule.issuers.contains(&index))
    }

    async fn identify(&self, live: &RuntimeState, token: &str) -> Result<Arc<Identity>, Problem> {
        let is_named = |index| self.takes_issuer(live, index);
        let identity =
            auth::verify(live.issuers(), is_named, token.as_bytes(), &self.client).await?;
        if let Some(rule) = self
            .found(live)
            .and_then(|found| found.operation.auth.as_ref())
        {
            identity.check_audience(&rule.audience)?;
            rule.authorize(&identity)?;
        } else if live.operations_for(&identity).next().is_none() {
            return Err(Denied::from(InvalidToken::Audience).into());
        }
        identity.check_scopes(&self.relied_on)?;
        Ok(identity)
    }

    /// The token that a login with these credentials would give.
    async fn log_in(&self, live: &RuntimeState, credentials: &str) -> Result<String, Problem> {
        let index = live
            .catalog
            .issuers
            .iter()
            .position(|issuer| matches!(issuer.keys, KeySource::Local(_)));
        let local = live
            .local()
            .filter(|_| index.is_some_and(|index| self.takes_issuer(live, index)));
        let local = local.ok_or(Refusal::NoAccounts)?;
        let decoded = BASE64_STANDARD
            .decode(credentials)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let (name, password) = decoded
            .as_deref()
            .and_then(|text| text.split_once(':'))
            .ok_or(Refusal::BadBasic)?;
        let account = local.check_password(name, password, &self.address).await?;
        Ok(local.issue(&Grant::from(&account), local.settings.access_ttl))
    }
}

fn after_scheme<'t>(authorization: &'t str, scheme: &str) -> Option<&'t str> {
    let (given, rest) = authorization.trim_start().split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}

fn is_basic(authorization: &str) -> bool {
    after_scheme(authorization, "Basic").is_some()
}
