//! The running gateway. `stages` is the way of a request through it, and the place to start.

mod admin;
mod admitted;
mod answer;
mod auth_api;
mod body;
mod browsers;
mod cached;
mod certificates;
mod connection;
mod cors;
mod direct;
mod docs;
mod errors;
mod head;
mod http1;
mod http2;
mod inbound;
mod inner;
mod job_face;
mod job_input;
mod jobs_api;
mod live;
mod outlet;
mod path;
mod prefer;
mod record;
mod refusal;
mod relay;
mod reload;
mod server;
mod soap_face;
mod stages;
mod start_error;
mod stored;
mod stream;
mod traces;
mod validate;
mod whole;
mod work;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

pub use reload::Loader;
pub use server::*;
pub use start_error::StartError;

use crate::backend::Endpoint;
use crate::call::Upstream;
use crate::catalog::{Catalog, Notify};
use crate::inputs::TrackedFiles;
use crate::jobs::store::Quotas;
use crate::jobs::{CurrentConfig, Jobs};
use crate::limits::{Budget, tune_allocator};
use crate::moving;
use crate::replicas::{Shared, block_on};
use crate::telemetry::metrics::{METRICS, OperationMetrics};
use live::RuntimeState;

/// What serves callers.
struct Gateway {
    /// A request keeps the one that it started with.
    live: ArcSwap<RuntimeState>,
    /// Told after each swap of `live`, for the sockets that outlast a catalog.
    reloaded: tokio::sync::watch::Sender<()>,
    budget: Budget,
    exporter: Option<traces::Exporter>,
    jobs: Arc<Jobs>,
    /// For requests that reach no operation.
    unrouted: OperationMetrics,
}

impl Gateway {
    fn new(catalog: Catalog, inputs: &TrackedFiles) -> Result<Self, StartError> {
        let settings = &catalog.settings;
        let (limits, folder) = (settings.limits, settings.data.clone());
        tune_allocator(limits.buffered);
        let shared = Shared::join(settings.store.as_ref(), settings.redis.as_ref(), &folder)?;
        if let Some(database) = &shared.database {
            block_on(moving::check_nothing_is_left(&folder, database))?;
        }
        let quotas = Quotas {
            unfinished_per_caller: limits.jobs_per_caller,
            bytes: limits.job_bytes,
        };
        let budget = Budget::new(limits.buffered, limits.buffered_per_caller);
        let has_jobs = catalog.job_operations().next().is_some();
        let jobs = match shared.database.clone() {
            Some(database) => Jobs::shared(folder.clone(), database, quotas, budget.clone()),
            None => Jobs::open(
                folder.clone(),
                has_jobs,
                quotas,
                budget.clone(),
                limits.cached,
            ),
        };
        let jobs = jobs.map_err(|error| StartError::Store {
            folder: folder.clone(),
            error,
        })?;
        let live = RuntimeState::first(catalog, inputs, shared)?;
        // Only now, since no move can end while the folder is locked.
        if live.catalog.settings.store.is_none() {
            moving::check_not_moved(&folder)?;
        }
        Ok(Self {
            jobs,
            exporter: live
                .catalog
                .settings
                .tracing
                .clone()
                .map(traces::Exporter::start),
            live: ArcSwap::new(Arc::new(live)),
            reloaded: Default::default(),
            budget,
            unrouted: OperationMetrics::new("", ""),
        })
    }

    /// Brings the gauges that are read from elsewhere up to date.
    async fn refresh_gauges(&self) {
        let live = self.live.load_full();
        METRICS
            .cached_bytes
            .set((live.cache.bytes() + self.jobs.cached_bytes()) as i64);
        let operations: Vec<_> = live
            .catalog
            .job_operations()
            .map(|(api, operation)| (api.name.as_str(), operation.name.as_str()))
            .collect();
        self.jobs.refresh_gauges(&operations).await;
    }
}

impl CurrentConfig for Gateway {
    fn backend(&self, api: &str, endpoint: &Endpoint) -> Option<Arc<Upstream>> {
        self.live.load().upstream_at(api, endpoint)
    }

    fn connect_timeout(&self) -> Duration {
        self.live.load().catalog.settings.limits.connect_timeout
    }

    fn notify(&self, api: &str, operation: &str) -> Option<Notify> {
        let live = self.live.load();
        let (_, found) = live
            .catalog
            .job_operations()
            .find(|found| found.0.name == api && found.1.name == operation)?;
        found.job.as_ref()?.notify.clone()
    }
}
