//! A rate limiter that counts only failures. governor cannot check a limit without charging it.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A token bucket for each key: it may fail `burst` times, and then once in each `interval`. A key is
/// forgotten when its bucket is full again, so memory is bounded by the rate at which failures can
/// happen.
pub(super) struct FailureLimiter<K> {
    burst: u32,
    interval: Duration,
    buckets: Mutex<Buckets<K>>,
}

struct Buckets<K> {
    /// When each key's bucket is full again.
    full_at: HashMap<K, Instant>,
    /// The number of keys at which the full buckets are next removed.
    sweep_at: usize,
}

impl<K: Hash + Eq> FailureLimiter<K> {
    pub fn new(burst: u32, interval: Duration) -> Self {
        let buckets = Buckets {
            full_at: HashMap::new(),
            sweep_at: 0,
        };
        Self {
            burst,
            interval,
            buckets: Mutex::new(buckets),
        }
    }

    /// How long until the key may try again. `None` is now.
    pub fn wait(&self, key: &K, now: Instant) -> Option<Duration> {
        let debt = self.buckets.lock().full_at.get(key)?.duration_since(now);
        debt.checked_sub(self.interval * (self.burst - 1))
            .filter(|wait| !wait.is_zero())
    }

    /// Counts one failure.
    pub fn charge(&self, key: K, now: Instant) {
        let mut buckets = self.buckets.lock();
        if buckets.full_at.len() >= buckets.sweep_at {
            buckets.full_at.retain(|_, full_at| *full_at > now);
            buckets.sweep_at = 2 * buckets.full_at.len() + 64;
        }
        let full_at = buckets.full_at.entry(key).or_insert(now);
        *full_at = now.max(*full_at) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn an_allowance_runs_out_and_comes_back_one_failure_at_a_time() {
        let (limiter, start) = (FailureLimiter::new(3, SECOND), Instant::now());
        for _ in 0..3 {
            assert_eq!(limiter.wait(&1, start), None);
            limiter.charge(1, start);
        }
        assert_eq!(limiter.wait(&1, start), Some(SECOND));
        assert_eq!(limiter.wait(&2, start), None);
        assert_eq!(limiter.wait(&1, start + SECOND), None);
        limiter.charge(1, start + SECOND);
        assert_eq!(limiter.wait(&1, start + SECOND), Some(SECOND));
    }

    #[test]
    fn full_buckets_are_forgotten() {
        let (limiter, start) = (FailureLimiter::new(3, SECOND), Instant::now());
        (0..10_000).for_each(|key| limiter.charge(key, start + SECOND * key));
        assert!(limiter.buckets.lock().full_at.len() < 100);
    }
}
