//! Background work: adopting orphaned jobs, expiry and the gauges.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::restored::Restored;
use super::{CurrentConfig, Jobs, run, store};
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

const INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the query for the gauges: a scrape must show that the store is down, not wait for it.
const STATS_TIMEOUT: Duration = Duration::from_secs(2);
const ADOPT_BATCH: usize = 1000;

impl Jobs {
    /// Adopts and expires jobs and delivers notifications, until shutdown.
    pub async fn run_maintenance(self: Arc<Self>, config: Arc<dyn CurrentConfig>) {
        tokio::select! {
            () = self.stopping() => {}
            _ = async { tokio::join!(self.adopt_and_expire(&config), self.send_events(&*config)) } => {}
        }
    }

    async fn adopt_and_expire(self: &Arc<Self>, config: &Arc<dyn CurrentConfig>) {
        let (mut restored, mut was_failing) = (Restored::default(), false);
        let mut adopted = Vec::new();
        loop {
            let round = async {
                let Some(store) = self.store_if_any().await? else {
                    return Ok(());
                };
                loop {
                    // Adopted jobs stay in `adopted` across a failure, since no other process will
                    // take them now.
                    adopted.extend(store.adopt(ADOPT_BATCH).await?);
                    let is_last = adopted.len() < ADOPT_BATCH;
                    for work in &adopted {
                        restored.load(work.plan_digest, &**store, &**config).await?;
                    }
                    adopted.drain(..).for_each(|work| {
                        let rollout = self.is_shared.then(|| config.clone());
                        run::spawn(
                            self,
                            store,
                            restored.plan(work.plan_digest),
                            work,
                            rollout,
                            None,
                        )
                    });
                    if is_last {
                        break;
                    }
                }
                // A long expiry must not hold up the next adoption.
                let started = Instant::now();
                while store.expire().await? && started.elapsed() < 5 * INTERVAL {}
                store::Result::Ok(())
            };
            let failure = round.await.err();
            if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                log::event("store_failed", &error.to_string());
            }
            was_failing = failure.is_some();
            restored.end_round();
            sleep(INTERVAL).await;
        }
    }

    /// Sets the gauges from the store. They keep their last values while it cannot be read.
    pub async fn refresh_gauges(&self, operations: &[(&str, &str)]) {
        let Some(store) = self.store.get() else {
            return;
        };
        let Ok(Ok(stats)) = timeout(STATS_TIMEOUT, store.stats()).await else {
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
        stats.groups.iter().for_each(|group| {
            set(
                [&group.api, &group.operation, group.status.name()],
                group.count,
                group.oldest.elapsed(),
            )
        });
        METRICS.stored_job_bytes.set(stats.bytes as i64);
        METRICS.notifications_pending.set(stats.events as i64);
    }
}
