//! A catalog, and the state that runs beside it: pools, limiters, keys and metric handles. All of
//! it is found by position, never by name.

use std::sync::{Arc, OnceLock};

use super::docs::Docs;
use super::jobs_api::Action;
use super::{StartError, auth_api};
use crate::auth::local::{self, LocalIssuer};
use crate::auth::{Issuer, KeySource};
use crate::backend::Endpoint;
use crate::cache::Cache;
use crate::call::Upstream;
use crate::catalog::{Api, Catalog, Found};
use crate::jobs::Program;
use crate::limits::RateLimiter;
use crate::telemetry::metrics::OperationMetrics;

pub(super) struct Live {
    pub catalog: Arc<Catalog>,
    pub docs: Docs,
    pub cache: Cache,
    /// Made when first used, since most gateways have no jobs.
    jobs_metrics: [OnceLock<OperationMetrics>; 4],
    auth_metrics: [OnceLock<OperationMetrics>; auth_api::Endpoint::NAMES.len()],
    issuers: Vec<Arc<Issuer>>,
    local: Option<LocalIssuer>,
    apis: Vec<ApiState>,
    /// Each limiter once, though operations may share it.
    limiters: Vec<Arc<RateLimiter>>,
}

struct ApiState {
    upstream: Arc<Upstream>,
    operations: Vec<OperationState>,
}

pub(super) struct OperationState {
    pub metrics: Arc<OperationMetrics>,
    program: OnceLock<Arc<Program>>,
    pub limiter: Option<Arc<RateLimiter>>,
}

impl Live {
    /// `local` is from [`local_issuer`].
    pub fn new(catalog: Catalog, local: Option<LocalIssuer>) -> Self {
        let catalog = Arc::new(catalog);
        let connect_timeout = catalog.settings.limits.connect_timeout;
        let mut limiters = Vec::new();
        let apis = catalog.apis.iter().map(|api| ApiState {
            upstream: Upstream::new(api, connect_timeout, &catalog.settings.data, None),
            operations: operation_states(api, &mut limiters),
        });
        let issuers = catalog
            .issuers
            .iter()
            .map(|settings| match (&settings.keys, &local) {
                (KeySource::Local(_), Some(local)) => Issuer::of_local(settings.clone(), local),
                _ => Issuer::new(settings.clone()),
            });
        Self {
            apis: apis.collect(),
            issuers: issuers.map(Arc::new).collect(),
            local,
            auth_metrics: Default::default(),
            limiters,
            cache: Cache::new(catalog.settings.limits.cached),
            jobs_metrics: Default::default(),
            docs: Docs::new(catalog.clone()),
            catalog,
        }
    }

    pub fn state_of(&self, found: &Found<'_, '_>) -> (&Upstream, &OperationState) {
        let api = &self.apis[found.api_index];
        (&api.upstream, &api.operations[found.operation_index])
    }

    /// How the operation's jobs run.
    pub fn program(&self, found: &Found<'_, '_>) -> &Arc<Program> {
        let api = &self.apis[found.api_index];
        let state = &api.operations[found.operation_index];
        state.program.get_or_init(|| {
            Arc::new(Program::of(
                found.api,
                found.operation,
                api.upstream.clone(),
                state.metrics.clone(),
            ))
        })
    }

    /// The API's backend, if it is at the same origin as `endpoint`.
    pub fn upstream_at(&self, api: &str, endpoint: &Endpoint) -> Option<Arc<Upstream>> {
        let index = self
            .catalog
            .apis
            .iter()
            .position(|known| known.name == api)?;
        Some(self.apis[index].upstream.clone()).filter(|upstream| upstream.backend.is_at(endpoint))
    }

    pub fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.apis.iter().map(|api| &api.upstream)
    }

    pub fn jobs_metrics(&self, action: Action) -> &OperationMetrics {
        self.jobs_metrics[action as usize]
            .get_or_init(|| OperationMetrics::new("jobs", Action::NAMES[action as usize]))
    }

    pub fn auth_metrics(&self, endpoint: auth_api::Endpoint) -> &OperationMetrics {
        let name = auth_api::Endpoint::NAMES[endpoint as usize];
        self.auth_metrics[endpoint as usize].get_or_init(|| OperationMetrics::new("auth", name))
    }

    pub fn issuers(&self) -> &[Arc<Issuer>] {
        &self.issuers
    }

    pub fn local(&self) -> Option<&LocalIssuer> {
        self.local.as_ref()
    }

    /// The issuers that some operation names. The others are never fetched or waited for.
    pub fn issuers_in_use(&self) -> impl Iterator<Item = &Arc<Issuer>> {
        let is_used = |index| {
            let mut operations = self.catalog.apis.iter().flat_map(|api| &api.operations);
            operations.any(|op| {
                op.auth
                    .as_ref()
                    .is_some_and(|rule| rule.issuers.contains(&index))
            })
        };
        let issuers = self.issuers.iter().enumerate();
        issuers.filter_map(move |(index, issuer)| is_used(index).then_some(issuer))
    }

    /// Closes this thread's idle backend connections.
    pub fn close_idle(&self) {
        self.upstreams().for_each(|upstream| upstream.close_idle());
    }

    pub fn evict_idle_callers(&self) {
        self.limiters.iter().for_each(|limiter| limiter.evict());
    }
}

/// The catalog's built-in issuer. One that is `running` hands on its key and its throttle.
pub(super) fn local_issuer(
    catalog: &Catalog,
    running: Option<&LocalIssuer>,
) -> Result<Option<LocalIssuer>, StartError> {
    let data = &catalog.settings.data;
    let opened = catalog
        .local_issuer()
        .cloned()
        .map(|settings| match running {
            Some(running) => Ok(running.with_settings(settings)),
            None => LocalIssuer::open(settings, data),
        });
    opened.transpose().map_err(|error| StartError::Issuer {
        folder: data.join(local::FOLDER),
        error,
    })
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
        let metrics = Arc::new(OperationMetrics::new(&api.name, &operation.name));
        OperationState {
            metrics,
            limiter,
            program: OnceLock::new(),
        }
    });
    states.collect()
}
