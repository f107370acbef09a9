//! The running gateway. `stages` is the way of a request through it, and the place to start.

mod admin;
mod body;
mod connection;
mod docs;
mod inbound;
mod live;
mod path;
mod refusal;
mod relay;
mod server;
mod stages;

use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;

pub use server::{Server, StartError};

use crate::catalog::Catalog;
use crate::limits::{Budget, Caller};
use crate::telemetry::log::{self, Access};
use crate::telemetry::metrics::OperationMetrics;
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
    /// For requests that reach no operation.
    unrouted: OperationMetrics,
}

impl Gateway {
    fn new(catalog: Catalog) -> Self {
        let limits = catalog.settings.limits;
        Self {
            live: ArcSwap::new(Arc::new(Live::new(catalog))),
            budget: Budget::new(limits.buffered, limits.buffered_per_caller),
            unrouted: OperationMetrics::new("", ""),
        }
    }
}

impl Handler for Gateway {
    async fn handle(&self, inbound: &mut Inbound<'_>, head: Result<(), BadHead>) {
        let started = Instant::now();
        let live = self.live.load_full();
        let mut progress = Progress::default();
        let served = match head {
            Ok(()) => stages::run(&live, &self.budget, inbound, &mut progress).await,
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
