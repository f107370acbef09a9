//! Delays an adopted job during a rollout. A new policy reaches replicas one by one, so a job may be adopted by one
//! that cannot run it yet.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Halt, Run};
use crate::jobs::JobPlan;
use crate::telemetry::log;

const GRACE: Duration = Duration::from_secs(15 * 60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl Run {
    /// Holds the job until this replica's policy has what its calls need, or the grace has passed.
    pub(super) async fn await_policy(&self, plan: &JobPlan) -> Result<(), Halt> {
        let Some(policy) = self
            .rollout
            .as_deref()
            .filter(|it| !plan.ensure_upstream(*it))
        else {
            return Ok(());
        };
        let (id, api) = (&self.work.job.id, &self.work.job.api);
        let message =
            format!("{id} is waiting for a policy with the backend and login that `{api}` had");
        log::event("job_held", &message);
        let give_up = Instant::now() + GRACE;
        while !plan.ensure_upstream(policy) && Instant::now() < give_up {
            self.unless_interrupted(sleep(LOOK_AGAIN_AFTER)).await?;
        }
        Ok(())
    }
}
