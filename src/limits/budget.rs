//! The memory that buffered bodies may take, in the whole process and for one caller.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Caller;
use crate::telemetry::metrics::METRICS;

/// What a request may hold uncharged. The cap on connections bounds the sum of these, and small
/// requests, which are most, never touch the shared ledger.
const FREE: u64 = 16 * 1024;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverBudget {
    #[error("the gateway holds as many bytes of bodies as it may")]
    Process,
    #[error("this caller's requests hold as many bytes of bodies as one caller's may")]
    Caller,
}

pub struct Budget {
    total: u64,
    per_caller: u64,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    total: u64,
    by_caller: HashMap<Caller, u64>,
}

impl Budget {
    pub fn new(total: u64, per_caller: u64) -> Self {
        Self {
            total,
            per_caller,
            ledger: Mutex::default(),
        }
    }

    pub fn lease<'a>(&'a self, caller: &'a Caller) -> Lease<'a> {
        Lease {
            budget: self,
            caller,
            held: 0,
        }
    }
}

/// One request's share of the [`Budget`], given back on drop.
pub struct Lease<'a> {
    budget: &'a Budget,
    caller: &'a Caller,
    held: u64,
}

impl Lease<'_> {
    pub fn grow(&mut self, bytes: usize) -> Result<(), OverBudget> {
        let held = self.held + bytes as u64;
        let more = charge(held) - charge(self.held);
        if more > 0 {
            let mut ledger = self.budget.ledger.lock();
            let callers = ledger.by_caller.get(self.caller).copied().unwrap_or(0) + more;
            if callers > self.budget.per_caller {
                return Err(OverBudget::Caller);
            }
            if ledger.total + more > self.budget.total {
                return Err(OverBudget::Process);
            }
            ledger.total += more;
            ledger.by_caller.insert(self.caller.clone(), callers);
            METRICS.buffered_bytes.add(more as i64);
        }
        self.held = held;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let charged = charge(self.held);
        if charged == 0 {
            return;
        }
        let mut ledger = self.budget.ledger.lock();
        ledger.total -= charged;
        if let Some(callers) = ledger.by_caller.get_mut(self.caller) {
            *callers -= charged;
            if *callers == 0 {
                ledger.by_caller.remove(self.caller);
            }
        }
        METRICS.buffered_bytes.sub(charged as i64);
    }
}

fn charge(held: u64) -> u64 {
    if held > FREE { held } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_cannot_take_the_whole_budget() {
        let budget = Budget::new(150_000, 100_000);
        let (a, b) = (
            Caller::at([10, 0, 0, 1].into()),
            Caller::at([10, 0, 0, 2].into()),
        );
        let mut first = budget.lease(&a);
        first.grow(100_000).unwrap();
        assert_eq!(budget.lease(&a).grow(20_000), Err(OverBudget::Caller));
        assert_eq!(budget.lease(&a).grow(1_000), Ok(()));
        assert_eq!(budget.lease(&b).grow(50_000), Ok(()));
        assert_eq!(budget.lease(&b).grow(50_001), Err(OverBudget::Process));

        drop(first);
        let ledger = budget.ledger.lock();
        assert_eq!((ledger.total, ledger.by_caller.len()), (0, 0));
    }
}
