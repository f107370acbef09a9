//! Logs where replies depart from their schema: once in a while for each place, since a backend
//! that has changed does so in every reply.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::log;

const INTERVAL: Duration = Duration::from_secs(3600);
/// How many places one operation logs in an interval. A backend can make up names without end.
const MAX_PLACES: usize = 256;

/// When each place of each operation was logged, by their hashes. It outlives reloads and jobs.
static LOGGED: LazyLock<Mutex<HashMap<u64, HashMap<u64, Instant>>>> = LazyLock::new(Mutex::default);
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// `places` are kinds of drift, each with its path.
pub(super) fn log_new<'p>(
    api: &str,
    operation: &str,
    places: impl Iterator<Item = (&'static str, &'p str)>,
) {
    for (kind, path) in places {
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

fn is_due(operation: u64, place: u64) -> bool {
    let now = Instant::now();
    let is_recent = |time: &Instant| now.duration_since(*time) < INTERVAL;
    let mut logged = LOGGED.lock();
    if !logged.contains_key(&operation) {
        logged.retain(|_, places| places.values().any(is_recent));
    }
    let places = logged.entry(operation).or_default();
    if places.get(&place).is_some_and(is_recent) {
        return false;
    }
    places.retain(|_, time| is_recent(time));
    places.len() < MAX_PLACES && places.insert(place, now).is_none()
}
