//! What goes on beside requests: adopting jobs, expiry and the gauges.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::restored::Restored;
use super::{Jobs, run, store};
use crate::config::catalog::Notify;
use crate::net::http_client::Endpoint;
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;
use crate::upstream::Upstream;

const EVERY: Duration = Duration::from_secs(1);
/// A scrape must show that the store is down, and not wait for it.
const TIME_TO_COUNT: Duration = Duration::from_secs(2);
const ADOPTED_AT_ONCE: usize = 1000;

/// What today's policy has for jobs that an earlier one accepted.
pub trait CurrentConfig: Send + Sync + 'static {
    /// The API's backend if it is still at this origin, so that old and new jobs share its `concurrency` and login.
    fn backend(&self, api: &str, endpoint: &Endpoint) -> Option<Arc<Upstream>>;
    fn connect_timeout(&self) -> Duration;
    fn notify(&self, api: &str, operation: &str) -> Option<Notify>;
}

impl Jobs {
    /// Runs until shutdown.
    pub async fn run_maintenance(self: Arc<Self>, surroundings: Arc<dyn CurrentConfig>) {
        tokio::select! {
            () = self.stopping() => {}
            _ = async { tokio::join!(self.tend(&surroundings), self.send_events(&*surroundings)) } => {}
        }
    }

    async fn tend(self: &Arc<Self>, surroundings: &Arc<dyn CurrentConfig>) {
        let (mut restored, mut was_failing) = (Restored::default(), false);
        let mut adopted = Vec::new();
        loop {
            let tended = async {
                let Some(store) = self.store_if_any().await? else {
                    return Ok(());
                };
                loop {
                    // What was adopted stays here through a failure, since no one else will take it now.
                    adopted.extend(store.adopt(ADOPTED_AT_ONCE).await?);
                    let is_last = adopted.len() < ADOPTED_AT_ONCE;
                    for work in &adopted {
                        restored.load(work.terms, &**store, &**surroundings).await?;
                    }
                    adopted.drain(..).for_each(|work| {
                        let rollout = self.is_shared.then(|| surroundings.clone());
                        run::spawn(self, store, restored.plan(work.terms), work, rollout, None)
                    });
                    if is_last {
                        break;
                    }
                }
                // A long expiry must not hold up the next adoption.
                let started = Instant::now();
                while store.expire().await? && started.elapsed() < 5 * EVERY {}
                store::Result::Ok(())
            };
            let failure = tended.await.err();
            if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                log::event("store_failed", &error.to_string());
            }
            was_failing = failure.is_some();
            restored.tidy();
            sleep(EVERY).await;
        }
    }

    /// Sets the gauges from the store. They keep their last values while it cannot be read.
    pub async fn refresh_gauges(&self, operations: &[(&str, &str)]) {
        let Some(store) = self.store.get() else {
            return;
        };
        let Ok(Ok(census)) = timeout(TIME_TO_COUNT, store.census()).await else {
            return;
        };
        METRICS.jobs.reset();
        METRICS.oldest_job_age.reset();
        let set = |labels: [&str; 3], count: u64, age: Duration| {
            METRICS.jobs.with_label_values(&labels).set(count as i64);
            METRICS
                .oldest_job_age
                .with_label_values(&labels)
                .set(age.as_secs_f64());
        };
        for (api, operation) in operations {
            ["queued", "running", "unknown"]
                .into_iter()
                .for_each(|status| set([api, operation, status], 0, Duration::ZERO));
        }
        census.groups.iter().for_each(|group| {
            set(
                [&group.api, &group.operation, group.status.name()],
                group.count,
                group.oldest.elapsed(),
            )
        });
        METRICS.stored_job_bytes.set(census.bytes as i64);
        METRICS.notifications_pending.set(census.events as i64);
    }
}
