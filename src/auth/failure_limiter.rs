//! Allowances that only failures use up. governor cannot say whether one is spent without spending.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Each key may fail `burst` times, and then once in each `interval`. A key is forgotten when its
/// allowance is whole again, so memory is bounded by the rate at which failures can happen.
pub(super) struct FailureLimiter<K> {
    burst: u32,
    interval: Duration,
    debts: Mutex<Buckets<K>>,
}

struct Buckets<K> {
    paid_at: HashMap<K, Instant>,
    sweep_at: usize,
}

impl<K: Hash + Eq> FailureLimiter<K> {
    pub fn new(burst: u32, interval: Duration) -> Self {
        let debts = Buckets {
            paid_at: HashMap::new(),
            sweep_at: 0,
        };
        Self {
            burst,
            interval,
            debts: Mutex::new(debts),
        }
    }

    /// How long until the key may try again. `None` is now.
    pub fn wait(&self, key: &K, now: Instant) -> Option<Duration> {
        let debt = self.debts.lock().paid_at.get(key)?.duration_since(now);
        debt.checked_sub(self.interval * (self.burst - 1))
            .filter(|wait| !wait.is_zero())
    }

    pub fn charge(&self, key: K, now: Instant) {
        let mut debts = self.debts.lock();
        if debts.paid_at.len() >= debts.sweep_at {
            debts.paid_at.retain(|_, paid_at| *paid_at > now);
            debts.sweep_at = 2 * debts.paid_at.len() + 64;
        }
        let paid_at = debts.paid_at.entry(key).or_insert(now);
        *paid_at = now.max(*paid_at) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn an_allowance_runs_out_and_comes_back_one_failure_at_a_time() {
        let (ledger, start) = (FailureLimiter::new(3, SECOND), Instant::now());
        for _ in 0..3 {
            assert_eq!(ledger.wait(&1, start), None);
            ledger.charge(1, start);
        }
        assert_eq!(ledger.wait(&1, start), Some(SECOND));
        assert_eq!(ledger.wait(&2, start), None);
        assert_eq!(ledger.wait(&1, start + SECOND), None);
        ledger.charge(1, start + SECOND);
        assert_eq!(ledger.wait(&1, start + SECOND), Some(SECOND));
    }

    #[test]
    fn paid_debts_are_forgotten() {
        let (ledger, start) = (FailureLimiter::new(3, SECOND), Instant::now());
        (0..10_000).for_each(|key| ledger.charge(key, start + SECOND * key));
        assert!(ledger.debts.lock().paid_at.len() < 100);
    }
}
