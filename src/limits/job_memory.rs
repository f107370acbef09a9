//! The memory that unfinished jobs hold while they wait. They may take half of the budget, and each
//! caller's may take half of its share, so that the rest is left for the work that lets them end.

use std::sync::Arc;

use super::{Budget, OverBudget};

/// The memory of a job's task, without its stored call.
const TASK_BYTES: u64 = 6 * 1024;

/// One job's share of the [`Budget`], released on drop.
pub struct JobMemory {
    budget: Budget,
    caller: Arc<str>,
    held: u64,
}

impl JobMemory {
    /// Charges a job that has been accepted already, and so cannot be refused.
    pub fn adopt(budget: &Budget, caller: &str) -> Self {
        let mut memory = Self {
            budget: budget.clone(),
            caller: caller.into(),
            held: 0,
        };
        memory.keep(0);
        memory
    }

    /// Charges a new job, or refuses it. `call_size` is that of its stored call, without the body.
    pub fn admit(budget: &Budget, caller: &str, call_size: usize) -> Result<Self, OverBudget> {
        let mut memory = Self::adopt(budget, caller);
        memory.keep(call_size);
        let ((total, per_caller), usage) = (budget.limits(), budget.usage());
        let refusal = match usage.jobs.by_caller[caller] > per_caller / 2 {
            true => Some(OverBudget::Caller),
            false => (usage.jobs.total > total / 2).then_some(OverBudget::Process),
        };
        drop(usage);
        refusal.map_or(Ok(memory), Err)
    }

    /// Charges for the job's stored call, whose variables it may keep in memory.
    pub fn keep(&mut self, call_size: usize) {
        self.set(TASK_BYTES + call_size as u64);
    }

    fn set(&mut self, bytes: u64) {
        let change = bytes as i64 - std::mem::replace(&mut self.held, bytes) as i64;
        let mut usage = self.budget.usage();
        usage.add(change);
        let jobs = &mut usage.jobs;
        jobs.total = jobs.total.saturating_add_signed(change);
        let callers = jobs.by_caller.entry(self.caller.clone()).or_default();
        *callers = callers.saturating_add_signed(change);
        if *callers == 0 {
            jobs.by_caller.remove(&self.caller);
        }
    }
}

impl Drop for JobMemory {
    fn drop(&mut self) {
        self.set(0);
    }
}
