//! Logs schema drift: where replies depart from their schema. Each location is logged once an hour,
//! since a backend that has changed drifts in every reply.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::log;

const INTERVAL: Duration = Duration::from_secs(3600);
/// How many locations one operation logs in an interval. A backend can send any number of new
/// names.
const MAX_LOCATIONS: usize = 256;

/// When each location of each operation was logged, by their hashes. It outlives reloads and jobs.
static LOGGED: LazyLock<Mutex<HashMap<u64, HashMap<u64, Instant>>>> = LazyLock::new(Mutex::default);
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Logs the locations that have not been logged lately. Each is a kind of drift and its path.
pub(super) fn log_new<'p>(
    api: &str,
    operation: &str,
    locations: impl Iterator<Item = (&'static str, &'p str)>,
) {
    for (kind, path) in locations {
        if is_due(
            HASHER.hash_one((api, operation)),
            HASHER.hash_one((kind, path)),
        ) {
            log::drift(&log::Drift {
                api,
                operation,
                kind,
                path,
            });
        }
    }
}

fn is_due(operation: u64, location: u64) -> bool {
    let now = Instant::now();
    let is_recent = |time: &Instant| now.duration_since(*time) < INTERVAL;
    let mut logged = LOGGED.lock();
    if !logged.contains_key(&operation) {
        logged.retain(|_, locations| locations.values().any(is_recent));
    }
    let locations = logged.entry(operation).or_default();
    if locations.get(&location).is_some_and(is_recent) {
        return false;
    }
    locations.retain(|_, time| is_recent(time));
    locations.len() < MAX_LOCATIONS && locations.insert(location, now).is_none()
}
