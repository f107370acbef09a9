//! A request that has passed every guard, and the way that it reaches its backend.

use super::body::Upload;
use super::inbound::Downstream;
use super::live::{OperationState, RuntimeState};
use super::prefer::IDEMPOTENCY_KEY;
use super::refusal::RequestError;
use crate::auth::Identity;
use crate::backend::Request;
use crate::call::{Attempts, Destination, Upstream};
use crate::catalog::{CacheSettings, OperationKind, RouteMatch};
use crate::limits::{Caller, MemoryReservation};
use crate::spool::{Digest, Hasher};

pub(super) struct Admitted<'a> {
    pub live: &'a RuntimeState,
    pub found: RouteMatch<'a, 'a>,
    pub upstream: &'a Upstream,
    pub state: &'a OperationState,
    pub caller: &'a Caller,
    /// `None` under `auth: none`.
    pub identity: Option<&'a Identity>,
    pub upload: Upload,
    pub lease: MemoryReservation<'a>,
}

pub(super) enum ForwardMode {
    /// Through the job store.
    Job,
    Cached(CacheSettings),
    /// Its reply is held, to be mapped or paged.
    Buffered,
    Streaming,
}

impl<'a> Admitted<'a> {
    pub fn forward_mode(&self, inbound: &Downstream<'_>) -> ForwardMode {
        let operation = self.found.operation;
        // A pass-through leaves the key to its backend.
        let is_keyed = matches!(operation.kind, OperationKind::Soap(_))
            && operation.paging.is_none()
            && inbound.head().headers.contains_key(IDEMPOTENCY_KEY);
        match self.cache(inbound) {
            _ if operation.job.is_some() || is_keyed => ForwardMode::Job,
            Some(settings) => ForwardMode::Cached(settings),
            None if operation.paging.is_some() => ForwardMode::Buffered,
            None if operation
                .response()
                .is_some_and(|mapping| mapping.needs_body() || operation.kind.soap().is_some()) =>
            {
                ForwardMode::Buffered
            }
            None => ForwardMode::Streaming,
        }
    }

    pub fn cache(&self, inbound: &Downstream<'_>) -> Option<CacheSettings> {
        let RouteMatch {
            operation, route, ..
        } = self.found;
        operation.cache_for(route, &inbound.head().method)
    }

    pub fn destination(&self) -> Destination<'a> {
        let operation = self.found.operation;
        Destination {
            backend: &self.upstream.backend,
            login: self.upstream.login.as_ref(),
            soap: operation.kind.soap(),
            timeout: operation.limits.timeout,
            response_body: operation.limits.response_body,
            idempotent: operation.idempotent,
            duration: Some(&self.state.metrics.backend_duration),
        }
    }

    /// Waits for a turn at the backend. A caller that leaves gives up its place, and its call is never sent.
    pub async fn begin<'r>(
        &self,
        inbound: &mut Downstream<'_>,
        request: &'r Request,
    ) -> Result<Attempts<'r>, RequestError>
    where
        'a: 'r,
    {
        tokio::select! {
            biased;
            attempts = Attempts::begin(self.upstream, self.destination(), request, self.caller) => Ok(attempts?.for_caller(|| self.caller_name())),
            Err(stop) = inbound.read_body_or_hang_up(false) => Err(stop),
        }
    }

    pub fn caller_name(&self) -> std::borrow::Cow<'a, str> {
        caller_name(self.identity, self.caller)
    }

    /// A digest of this operation, of `parts`, and of the caller unless `shared`.
    pub fn key(&self, shared: bool, parts: &[&[u8]]) -> Digest {
        let mut hasher = Hasher::default();
        hasher
            .field(&self.found.api.name)
            .field(&self.found.operation.name)
            .field(&*if shared {
                "".into()
            } else {
                self.caller_name()
            });
        parts.iter().fold(&mut hasher, Hasher::field);
        hasher.finish()
    }
}

/// The caller in words that mean the same under any policy, as the job store knows it.
pub(super) fn caller_name<'a>(
    identity: Option<&'a Identity>,
    caller: &Caller,
) -> std::borrow::Cow<'a, str> {
    match (identity, caller) {
        (Some(identity), _) => identity.lasting_name.as_str().into(),
        (None, Caller::Address(address)) => address.to_string().into(),
        (None, Caller::Subject { .. }) => unreachable!("a subject comes from an identity"),
    }
}
