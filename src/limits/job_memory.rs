//! The memory that unfinished jobs hold while they wait. They may take half of the budget, and one caller's
//! half of a caller's share, so that the rest is there for the work that lets them end.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Budget, OverBudget};

/// What a job's task takes, without its stored call.
const TASK_BYTES: u64 = 6 * 1024;

#[derive(Default)]
pub(super) struct JobUsage {
    total: u64,
    by_caller: HashMap<Arc<str>, u64>,
}

/// One job's part of the [`Budget`], given back on drop.
pub struct JobMemory {
    budget: Budget,
    caller: Arc<str>,
    held: u64,
}

impl JobMemory {
    /// For a job that has been accepted already, and so cannot be refused.
    pub fn adopt(budget: &Budget, caller: &str) -> Self {
        let mut memory = Self {
            budget: budget.clone(),
            caller: caller.into(),
            held: 0,
        };
        memory.keep(0);
        memory
    }

    /// For a new job whose stored call has this size, without its body.
    pub fn admit(budget: &Budget, caller: &str, call_size: usize) -> Result<Self, OverBudget> {
        let mut memory = Self::adopt(budget, caller);
        memory.keep(call_size);
        let ((total, per_caller), ledger) = (budget.limits(), budget.ledger());
        let refusal = match ledger.jobs.by_caller[caller] > per_caller / 2 {
            true => Some(OverBudget::Caller),
            false => (ledger.jobs.total > total / 2).then_some(OverBudget::Process),
        };
        drop(ledger);
        refusal.map_or(Ok(memory), Err)
    }

    /// Notes the size of the job's stored call, whose variables it may keep in memory.
    pub fn keep(&mut self, call_size: usize) {
        self.set(TASK_BYTES + call_size as u64);
    }

    fn set(&mut self, bytes: u64) {
        let change = bytes as i64 - std::mem::replace(&mut self.held, bytes) as i64;
        let mut ledger = self.budget.ledger();
        ledger.add(change);
        let jobs = &mut ledger.jobs;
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
