//! A request from its start to its end, and what is recorded of it.

use std::time::Instant;

use super::Gateway;
use super::connection::{BadHead, Handler};
use super::inbound::Inbound;
use super::refusal::Stop;
use super::stages::{self, Progress};
use super::stream;
use crate::telemetry::log::{self, Access};

/// The status that is recorded for a caller that left before any reply, as nginx has it.
const CALLER_LEFT: u16 = 499;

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
        let sequel = inbound.sequel.take().filter(|_| served.is_ok());
        let stop = match sequel {
            Some(_) => None,
            None => inbound.conclude(served).await.err(),
        };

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
            let (issuer, subject) = progress
                .identity
                .as_ref()
                .and_then(|who| who.names())
                .unzip();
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
        if let Some(sequel) = sequel {
            Box::pin(stream::carry_on(self, live, inbound, sequel)).await;
        }
    }
}
