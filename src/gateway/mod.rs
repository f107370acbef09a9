//! The running gateway. `stages` is the way of a request through it, and the place to start.

mod admin;
mod admitted;
mod answer;
mod auth_api;
mod body;
mod cached;
mod certificates;
mod connection;
mod cors;
mod direct;
mod docs;
mod errors;
mod http1;
mod http2;
mod inbound;
mod inner;
mod job_face;
mod job_input;
mod jobs_api;
mod live;
mod path;
mod prefer;
mod refusal;
mod relay;
mod reload;
mod server;
mod soap_face;
mod stages;
mod stored;
mod validate;
mod whole;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

pub use reload::Loader;
pub use server::{Server, StartError};

use crate::backend::Endpoint;
use crate::call::Upstream;
use crate::catalog::{Catalog, Notify};
use crate::inputs::Inputs;
use crate::jobs::store::Quotas;
use crate::jobs::{Jobs, Surroundings};
use crate::limits::{Budget, Caller};
use crate::telemetry::log::{self, Access};
use crate::telemetry::metrics::{METRICS, OperationMetrics};
use connection::{BadHead, Handler};
use inbound::Inbound;
use live::Live;
use refusal::Stop;
use stages::Progress;

/// The status that is recorded for a caller that left before any reply, as nginx has it.
const CALLER_LEFT: u16 = 499;

/// What serves callers.
struct Gateway {
    /// A request keeps the one that it started with.
    live: ArcSwap<Live>,
    budget: Budget,
    jobs: Arc<Jobs>,
    /// For requests that reach no operation.
    unrouted: OperationMetrics,
}

impl Gateway {
    fn new(catalog: Catalog, inputs: &Inputs) -> Result<Self, StartError> {
        let (limits, folder) = (catalog.settings.limits, &catalog.settings.data);
        let quotas = Quotas {
            unfinished_per_caller: limits.jobs_per_caller,
            bytes: limits.job_bytes,
        };
        let jobs = Jobs::open(
            folder.clone(),
            catalog.job_operations().next().is_some(),
            quotas,
            limits.cached,
        );
        Ok(Self {
            jobs: jobs.map_err(|error| StartError::Store {
                folder: folder.clone(),
                error,
            })?,
            live: ArcSwap::new(Arc::new(Live::new(catalog, inputs, &[])?)),
            budget: Budget::new(limits.buffered, limits.buffered_per_caller),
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

impl Surroundings for Gateway {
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

impl Handler for Gateway {
    async fn handle(&self, inbound: &mut Inbound<'_>, head: Result<(), BadHead>) {
        let started = Instant::now();
        let live = self.live.load_full();
        inbound.see_through(&live.catalog.settings.trusted_proxies);
        let mut progress = Progress::default();
        let served = match head {
            Ok(()) => stages::run(self, &live, inbound, &mut progress).await,
            Err(bad) => Err(bad.into()),
        };
        let stop = inbound.conclude(served).await.err();

        let duration = started.elapsed();
        let status = inbound
            .status()
            .map_or(CALLER_LEFT, |status| status.as_u16());
        let problem = stop.as_ref().and_then(Stop::problem);
        let metrics = progress.metrics.unwrap_or(&self.unrouted);
        metrics.count_request(status, duration);
        if let Some(problem) = problem {
            metrics.count_refusal(problem.code);
        }
        if live.catalog.settings.access_log {
            let (issuer, subject) = match progress.identity.as_ref().map(|who| &who.caller) {
                Some(Caller::Subject { issuer, subject }) => (Some(&**issuer), Some(&**subject)),
                _ => (None, None),
            };
            let (bytes_in, bytes_out) = inbound.body_sizes();
            log::access(&Access {
                request_id: inbound.id.as_str(),
                client: inbound.client.as_str(),
                client_cert: inbound
                    .client
                    .certificate
                    .as_ref()
                    .map(|cert| &*cert.subject),
                method: inbound.try_head().map(|head| head.method.as_str()),
                path: inbound.try_head().map(|head| head.uri.path()),
                api: progress.api,
                operation: progress.operation,
                issuer,
                subject,
                status,
                duration_ms: duration.as_micros() as f64 / 1000.0,
                bytes_in,
                bytes_out,
                code: problem.map(|problem| problem.code.name()),
                reason: stop.as_ref().map(Stop::reason),
                outcome: problem.and_then(|problem| problem.outcome),
                cause: problem.and_then(|problem| problem.cause.as_deref()),
            });
        }
    }
}
