//! A request that has passed every guard, and the way that it reaches its backend.

use super::body::Upload;
use crate::auth::Identity;
use crate::config::catalog::{CacheSettings, OperationKind, RouteMatch};
use crate::formats::digest::{Digest, Hasher};
use crate::gateway::forward::ForwardMode;
use crate::gateway::jobs::prefer::IDEMPOTENCY_KEY;
use crate::gateway::state::{OperationState, RuntimeState};
use crate::gateway::transport::{Downstream, RequestError};
use crate::limits::{Caller, MemoryReservation};
use crate::net::http_client::Request;
use crate::upstream::{Attempts, Destination, Upstream};

pub struct Admitted<'a> {
    pub runtime: &'a RuntimeState,
    pub matched: RouteMatch<'a, 'a>,
    pub upstream: &'a Upstream,
    pub state: &'a OperationState,
    pub caller: &'a Caller,
    /// `None` under `auth: none`.
    pub identity: Option<&'a Identity>,
    pub upload: Upload,
    pub reservation: MemoryReservation<'a>,
}

impl<'a> Admitted<'a> {
    pub fn forward_mode(&self, downstream: &Downstream<'_>) -> ForwardMode {
        let operation = self.matched.operation;
        // A pass-through leaves the key to its backend.
        let is_keyed = matches!(operation.kind, OperationKind::Soap(_))
            && operation.paging.is_none()
            && downstream.head().headers.contains_key(IDEMPOTENCY_KEY);
        match self.cache(downstream) {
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

    pub fn cache(&self, downstream: &Downstream<'_>) -> Option<CacheSettings> {
        let RouteMatch {
            operation, route, ..
        } = self.matched;
        operation.cache_for(route, &downstream.head().method)
    }

    pub fn destination(&self) -> Destination<'a> {
        let operation = self.matched.operation;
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
        downstream: &mut Downstream<'_>,
        request: &'r Request,
    ) -> Result<Attempts<'r>, RequestError>
    where
        'a: 'r,
    {
        tokio::select! {
            biased;
            attempts = Attempts::begin(self.upstream, self.destination(), request, self.caller) => Ok(attempts?.for_caller(|| self.caller_name())),
            Err(error) = downstream.read_body_or_hang_up(false) => Err(error),
        }
    }

    pub fn caller_name(&self) -> std::borrow::Cow<'a, str> {
        caller_name(self.identity, self.caller)
    }

    /// A digest of this operation, of `parts`, and of the caller unless `shared`.
    pub fn key(&self, shared: bool, parts: &[&[u8]]) -> Digest {
        let mut hasher = Hasher::default();
        hasher
            .field(&self.matched.api.name)
            .field(&self.matched.operation.name)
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
pub fn caller_name<'a>(
    identity: Option<&'a Identity>,
    caller: &Caller,
) -> std::borrow::Cow<'a, str> {
    match (identity, caller) {
        (Some(identity), _) => identity.lasting_name.as_str().into(),
        (None, Caller::Address(address)) => address.to_string().into(),
        (None, Caller::Subject { .. }) => unreachable!("a subject comes from an identity"),
    }
}
