//! A catalog, and the state that runs beside it: pools, limiters, keys and metric handles. All of
//! it is found by position, never by name.

use std::sync::Arc;

use super::docs::Docs;
use crate::auth::{Issuer, Rule};
use crate::backend::Backend;
use crate::catalog::{Api, Catalog, Found};
use crate::limits::RateLimiter;
use crate::telemetry::metrics::OperationMetrics;

pub(super) struct Live {
    pub catalog: Arc<Catalog>,
    pub docs: Docs,
    issuers: Vec<Arc<Issuer>>,
    apis: Vec<ApiState>,
    /// Each limiter once, though operations may share it.
    limiters: Vec<Arc<RateLimiter>>,
}

struct ApiState {
    backend: Backend,
    operations: Vec<OperationState>,
}

pub(super) struct OperationState {
    pub metrics: OperationMetrics,
    pub limiter: Option<Arc<RateLimiter>>,
}

impl Live {
    pub fn new(catalog: Catalog) -> Self {
        let catalog = Arc::new(catalog);
        let connect_timeout = catalog.settings.limits.connect_timeout;
        let mut limiters = Vec::new();
        let apis = catalog.apis.iter().map(|api| ApiState {
            backend: Backend::new(&api.name, &api.backend, connect_timeout),
            operations: operation_states(api, &mut limiters),
        });
        let issuers = catalog.issuers.iter().cloned();
        Self {
            apis: apis.collect(),
            issuers: issuers.map(Issuer::new).map(Arc::new).collect(),
            limiters,
            docs: Docs::new(catalog.clone()),
            catalog,
        }
    }

    pub fn state_of(&self, found: &Found<'_, '_>) -> (&Backend, &OperationState) {
        let api = &self.apis[found.api_index];
        (&api.backend, &api.operations[found.operation_index])
    }

    pub fn issuer(&self, rule: &Rule) -> &Issuer {
        &self.issuers[rule.issuer]
    }

    /// The issuers that some operation names. The others are never fetched or waited for.
    pub fn issuers_in_use(&self) -> impl Iterator<Item = &Arc<Issuer>> {
        let is_used = |index| {
            let mut operations = self.catalog.apis.iter().flat_map(|api| &api.operations);
            operations.any(|op| op.auth.as_ref().is_some_and(|rule| rule.issuer == index))
        };
        let issuers = self.issuers.iter().enumerate();
        issuers.filter_map(move |(index, issuer)| is_used(index).then_some(issuer))
    }

    /// Closes this thread's idle backend connections.
    pub fn close_idle(&self) {
        self.apis.iter().for_each(|api| api.backend.close_idle());
    }

    pub fn evict_idle_callers(&self) {
        self.limiters.iter().for_each(|limiter| limiter.evict());
    }
}

fn operation_states(api: &Api, limiters: &mut Vec<Arc<RateLimiter>>) -> Vec<OperationState> {
    let mut shared = None;
    let states = api.operations.iter().map(|operation| {
        let limiter = operation.limits.rate.map(|rate| {
            let mut new = || limiters.push_mut(Arc::new(RateLimiter::new(rate))).clone();
            if operation.has_own_rate {
                new()
            } else {
                shared.get_or_insert_with(new).clone()
            }
        });
        let metrics = OperationMetrics::new(&api.name, &operation.name);
        OperationState { metrics, limiter }
    });
    states.collect()
}
