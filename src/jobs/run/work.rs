//! Runs a job's translating and mapping within the budget. Its reply is safe on disk, so it can wait for memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::time::sleep;

use super::Run;
use crate::jobs::JobPlan;
use crate::jobs::store::StoreError;
use crate::limits::{Caller, Load, MemoryReservation, Shortage};
use crate::problem::{Outcome, Problem};
use crate::storage::spool::Body;

const LONGEST_WAIT: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(100);

impl Run {
    /// Runs `work` on the body's bytes, and returns its result with the reservation that this is charged to. A job
    /// holds no memory while it waits, so jobs cannot deadlock.
    pub(super) async fn within_budget<T: Send + 'static>(
        &self,
        plan: &Arc<JobPlan>,
        load: Load,
        body: Option<&Body>,
        work: impl Fn(&JobPlan, Bytes) -> T + Send + Sync + 'static,
    ) -> Result<(T, MemoryReservation<'static>), Problem> {
        let (budget, caller) = (&self.jobs.budget, Caller::of_jobs(&self.work.job.caller));
        let (started, time) = (Instant::now(), plan.stored.call_timeout);
        let (plan, body) = (plan.clone(), body.cloned());
        let work = Arc::new(move || {
            let bytes = body.as_ref().map_or(Ok(Bytes::new()), Body::read_blocking);
            bytes.map(|bytes| work(&plan, bytes))
        });
        let mut is_retry = false;
        loop {
            // One at a time, or two that do not fit together would keep stopping each other.
            let only_retry = match is_retry {
                true => Some(self.jobs.retrying.lock().await),
                false => None,
            };
            let (mut reservation, work) =
                (budget.reservation(&caller).with_time(time), work.clone());
            let exhausted = match reservation.run(load, move || work()).await {
                Ok(Ok(value)) => return Ok((value, reservation.split_off())),
                Ok(Err(unread)) => {
                    let problem = Problem::from(StoreError::from(unread));
                    return Err(problem.with_outcome(Outcome::Answered));
                }
                Err(exhausted) => exhausted,
            };
            if !matches!(exhausted.shortage, Shortage::Budget(_))
                || started.elapsed() > LONGEST_WAIT
            {
                return Err(exhausted.into());
            }
            drop((reservation, only_retry));
            is_retry = true;
            sleep(PAUSE.mul_f64(rand::random_range(0.5..1.5))).await;
        }
    }
}
