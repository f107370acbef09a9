//! The admin port: metrics, health and readiness.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::{Method, StatusCode};
use tokio::runtime::Handle;

use super::connection::{BadHead, Handler};
use super::head::reply_head;
use super::inbound::Downstream;
use super::refusal::RequestError;
use super::{Gateway, browsers};
use crate::catalog::NoRoute;
use crate::telemetry::metrics;

const TEXT: &str = "text/plain; charset=utf-8";

pub(super) struct Admin {
    gateway: Arc<Gateway>,
    runtimes: Vec<Handle>,
    draining: AtomicBool,
}

impl Admin {
    pub fn new(gateway: Arc<Gateway>, runtimes: Vec<Handle>) -> Self {
        let draining = AtomicBool::new(false);
        Self {
            gateway,
            runtimes,
            draining,
        }
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    async fn serve(&self, inbound: &mut Downstream<'_>) -> Result<(), RequestError> {
        let (status, content_type, body) = match inbound.head().uri.path() {
            "/metrics" => {
                let live = self.gateway.live.load_full();
                inbound.apply_forwarded(&live.catalog.settings.trusted_proxies);
                browsers::admit_to_admin(&live.catalog.settings, inbound)?;
                self.gateway.refresh_gauges().await;
                let tasks = self
                    .runtimes
                    .iter()
                    .map(|runtime| runtime.metrics().num_alive_tasks());
                metrics::METRICS.tasks.set(tasks.sum::<usize>() as i64);
                (
                    StatusCode::OK,
                    metrics::CONTENT_TYPE,
                    metrics::render().into(),
                )
            }
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => match self.why_not_ready() {
                None => (StatusCode::OK, TEXT, "ready\n".into()),
                Some(why) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, why.into()),
            },
            _ => return Err(NoRoute::NotFound.into()),
        };
        if !matches!(inbound.head().method, Method::GET | Method::HEAD) {
            let allow = "GET, HEAD".to_owned();
            return Err(NoRoute::MethodNotAllowed { allow }.into());
        }
        inbound
            .reply(reply_head(status, Some(content_type)), body)
            .await
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        if self.draining.load(Relaxed) {
            return Some("shutting down\n");
        }
        let live = self.gateway.live.load();
        let is_waiting = live.issuers_not_ready().next().is_some();
        is_waiting.then_some("waiting for an issuer's signing keys\n")
    }
}

impl Handler for Admin {
    async fn handle(&self, inbound: &mut Downstream<'_>, head: Result<(), BadHead>) {
        let served = match head {
            Ok(()) => self.serve(inbound).await,
            Err(bad) => Err(bad.into()),
        };
        // Probes and scrapes are neither counted nor logged.
        let _ = inbound.conclude(served).await;
    }
}
