//! Limits how often passwords may be guessed. Names that have no account are counted like any other.

mod shared;

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use moka::sync::Cache;

pub(super) use self::shared::SharedAttempt;
use crate::auth::failure_limiter::FailureLimiter;
use crate::limits::Caller;

/// How many failures may come at once, and how often one may after that.
type Allowance = (u32, Duration);

const BY_PAIR: Allowance = (10, Duration::from_secs(60));
const BY_ADDRESS: Allowance = (50, Duration::from_secs(2));
const BY_NAME: Allowance = (200, Duration::from_secs(6));
const KNOWN_KEPT: u64 = 100_000;
const KNOWN_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// Counts failed logins by name, by address, and by the pair of both.
pub(super) struct Throttle {
    by_pair: FailureLimiter<Attempt>,
    by_address: FailureLimiter<Caller>,
    /// It refills faster than `by_pair` lets a few addresses drain it.
    by_name: FailureLimiter<u64>,
    /// The pairs that have logged in before. Only their own failures can throttle them.
    known: Cache<Attempt, ()>,
    hasher: RandomState,
}

/// A name and where it was tried from. The name is hashed: it may be long, or a misplaced password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Attempt {
    name: u64,
    from: Caller,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            by_pair: FailureLimiter::new(BY_PAIR.0, BY_PAIR.1),
            by_address: FailureLimiter::new(BY_ADDRESS.0, BY_ADDRESS.1),
            by_name: FailureLimiter::new(BY_NAME.0, BY_NAME.1),
            known: Cache::builder()
                .max_capacity(KNOWN_KEPT)
                .time_to_live(KNOWN_LIFETIME)
                .build(),
            hasher: RandomState::new(),
        }
    }

    pub fn attempt(&self, name: &str, from: &Caller) -> Attempt {
        Attempt {
            name: self.hasher.hash_one(name),
            from: from.clone(),
        }
    }

    /// How long until the attempt may be made. `None` is now.
    pub fn wait(&self, attempt: &Attempt, now: Instant) -> Option<Duration> {
        let (own, shared) = (
            self.by_pair.wait(attempt, now),
            self.shared_wait(attempt, now),
        );
        match own.is_none() && self.known.contains_key(attempt) {
            true => None,
            false => own.max(shared),
        }
    }

    /// Counts a failure. Returns the wait that an unknown pair would have been told, so that the reply
    /// is the same for both.
    pub fn failed(&self, attempt: Attempt, now: Instant) -> Option<Duration> {
        let wait = self.shared_wait(&attempt, now);
        if wait.is_none() {
            self.by_address.charge(attempt.from.clone(), now);
            self.by_name.charge(attempt.name, now);
        }
        self.by_pair.charge(attempt, now);
        wait
    }

    pub fn succeeded(&self, attempt: Attempt) {
        self.known.insert(attempt, ());
    }

    fn shared_wait(&self, attempt: &Attempt, now: Instant) -> Option<Duration> {
        let by_address = self.by_address.wait(&attempt.from, now);
        by_address.max(self.by_name.wait(&attempt.name, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(throttle: &Throttle, name: &str, host: u8) -> Attempt {
        throttle.attempt(name, &Caller::at([192, 0, 2, host].into()))
    }

    /// Whether the guess was let through.
    fn guess(throttle: &Throttle, name: &str, host: u8, now: Instant) -> bool {
        let attempt = attempt(throttle, name, host);
        throttle.wait(&attempt, now).is_none() && throttle.failed(attempt, now).is_none()
    }

    #[test]
    fn a_few_addresses_cannot_lock_an_account_however_long_they_try() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        for second in 0..7200 {
            let now = start + Duration::from_secs(second);
            (1..=10).for_each(|host| _ = guess(&throttle, "ops", host, now));
            assert_eq!(throttle.wait(&attempt(&throttle, "ops", 99), now), None);
        }
    }

    #[test]
    fn many_addresses_get_few_guesses_and_do_not_stop_a_known_one() {
        let (throttle, now) = (Throttle::new(), Instant::now());
        throttle.succeeded(attempt(&throttle, "ops", 0));
        let guesses = (1..=255).filter(|&host| guess(&throttle, "ops", host, now));
        assert_eq!(guesses.count(), 200);
        assert_eq!(throttle.wait(&attempt(&throttle, "ops", 0), now), None);
        assert!(guess(&throttle, "other", 255, now));
    }

    #[test]
    fn one_address_gets_few_guesses_over_many_names_and_cannot_tell_a_known_one() {
        let (throttle, now) = (Throttle::new(), Instant::now());
        let known = attempt(&throttle, "ops", 1);
        throttle.succeeded(known.clone());
        let guesses = (0..100).filter(|name| guess(&throttle, &name.to_string(), 1, now));
        assert_eq!(guesses.count(), 50);
        assert_eq!(throttle.wait(&known, now), None);
        let told_to_others = throttle.wait(&attempt(&throttle, "nobody", 1), now);
        assert_eq!(throttle.failed(known, now), told_to_others);
    }
}
