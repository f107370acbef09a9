//! Requests per caller per unit of time.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};

use super::Caller;

/// The most callers that one limiter tracks singly.
const MAX_CALLERS: usize = 250_000;

/// `count` requests in each `period`, of which `burst` may come at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RateLimit {
    pub count: NonZeroU32,
    pub period: Duration,
    pub burst: NonZeroU32,
}

#[derive(Debug, thiserror::Error)]
#[error("the caller is past its rate of {} requests in {:?}", limit.count, limit.period)]
pub struct RateLimited {
    pub limit: RateLimit,
    pub retry_after: Duration,
}

pub struct RateLimiter {
    pub limit: RateLimit,
    buckets: DefaultKeyedRateLimiter<Bucket>,
    /// Set while there are too many callers to give each a bucket.
    crowded: AtomicBool,
    hasher: RandomState,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Bucket {
    Own(Caller),
    Shared(u16),
}

impl RateLimiter {
    pub fn new(limit: RateLimit) -> Self {
        let interval = (limit.period / limit.count.get()).max(Duration::from_nanos(1));
        let quota = Quota::with_period(interval).expect("the interval is not zero");
        Self {
            limit,
            buckets: governor::RateLimiter::keyed(quota.allow_burst(limit.burst)),
            crowded: AtomicBool::new(false),
            hasher: RandomState::new(),
        }
    }

    pub async fn admit(&self, caller: &Caller) -> Result<(), RateLimited> {
        self.check(caller)
    }

    fn check(&self, caller: &Caller) -> Result<(), RateLimited> {
        let bucket = if self.crowded.load(Relaxed) {
            Bucket::Shared(self.hasher.hash_one(caller) as u16)
        } else {
            Bucket::Own(caller.clone())
        };
        self.buckets.check_key(&bucket).map_err(|wait| RateLimited {
            limit: self.limit,
            retry_after: wait.wait_time_from(self.buckets.clock().now()),
        })
    }

    /// Forgets callers whose buckets have refilled, which governor never does unasked.
    pub fn evict(&self) {
        self.buckets.retain_recent();
        self.buckets.shrink_to_fit();
        self.crowded
            .store(self.buckets.len() > MAX_CALLERS, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::Ipv4Addr;

    fn limiter(period: Duration) -> RateLimiter {
        RateLimiter::new(RateLimit {
            count: NonZeroU32::MIN,
            period,
            burst: NonZeroU32::MIN,
        })
    }

    fn caller(number: usize) -> Caller {
        Caller::at(Ipv4Addr::from_bits(number as u32).into())
    }

    #[test]
    fn callers_whose_buckets_have_refilled_are_forgotten() {
        let limiter = limiter(Duration::from_millis(1));
        limiter.check(&caller(1)).unwrap();
        std::thread::sleep(Duration::from_millis(5));
        limiter.evict();
        assert_eq!(limiter.buckets.len(), 0);
    }

    #[test]
    fn a_crowd_shares_buckets_and_is_still_limited() {
        let limiter = limiter(Duration::from_secs(3600));
        for number in 0..=MAX_CALLERS {
            limiter.check(&caller(number)).unwrap();
        }
        limiter.evict();
        let newcomers = MAX_CALLERS + 1..MAX_CALLERS + 70_000;
        let admitted = newcomers.filter(|&n| limiter.check(&caller(n)).is_ok());
        assert!((1..=1 << 16).contains(&admitted.count()));
        assert!(limiter.buckets.len() <= MAX_CALLERS + 1 + (1 << 16));
    }
}
