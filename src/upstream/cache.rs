//! The reply cache. It reuses successful replies, and merges concurrent misses into one backend call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use moka::Expiry;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::BufferedResponse;
use crate::config::catalog::CacheSettings;
use crate::formats::cacheability::Cacheability;
use crate::formats::digest::Digest;
use crate::problem::Problem;

const EVICT_AT_ONCE: usize = 64 * 1024;

pub type Fetched = Result<Arc<BufferedResponse>, Problem>;

/// The result of a cache lookup.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lookup {
    Hit {
        ttl: Duration,
        /// The reply's age in seconds.
        age: u64,
    },
    Miss {
        stored: bool,
    },
    /// The request shared another request's backend call.
    Merged,
}

impl Lookup {
    /// The hit on a reply that the gateway has held this long, unless it has expired.
    pub fn hit(answer: &BufferedResponse, held: Duration, ttl: Duration) -> Option<Self> {
        Some(Self::Hit {
            ttl: answer.cacheability.lifetime(ttl).checked_sub(held)?,
            age: answer.cacheability.age_after(held),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hit { .. } => "hit",
            Self::Miss { .. } => "miss",
            Self::Merged => "merged",
        }
    }

    /// `Cache-Status`, and a hit's `Age`.
    pub fn headers(self) -> Vec<(&'static str, HeaderValue)> {
        let mut headers = vec![("Cache-Status", self.header_value())];
        if let Self::Hit { age, .. } = self {
            headers.push(("Age", age.into()));
        }
        headers
    }

    /// `Cache-Status`, as in RFC 9211.
    pub fn header_value(self) -> HeaderValue {
        match self {
            Self::Hit { ttl, .. } => {
                HeaderValue::try_from(format!("foregate; hit; ttl={}", ttl.as_secs()))
                    .expect("it is ASCII")
            }
            Self::Miss { stored: true } => HeaderValue::from_static("foregate; fwd=miss; stored"),
            Self::Miss { stored: false } => HeaderValue::from_static("foregate; fwd=miss"),
            Self::Merged => HeaderValue::from_static("foregate; fwd=miss; collapsed"),
        }
    }
}

#[derive(Clone)]
enum Content {
    /// A reply, and the time at which it was stored.
    Reply(Arc<BufferedResponse>, Instant),
    /// The id of a job. Its output is looked up each time, so that it expires with the job.
    Job(Arc<str>),
}

#[derive(Clone)]
struct Entry {
    content: Content,
    expires: Instant,
}

pub struct Cache {
    entries: moka::sync::Cache<Digest, Entry>,
    /// The calls in flight, by key. One whose reply may not be shared ends with no value.
    flights: Mutex<HashMap<Digest, watch::Receiver<Option<Fetched>>>>,
}

enum Role<'c> {
    Leader(Flight<'c>),
    Follower(watch::Receiver<Option<Fetched>>),
}

/// A leader's entry among the calls in flight. It is removed on drop, so that no follower waits for ever.
struct Flight<'c> {
    cache: &'c Cache,
    key: Digest,
    result: watch::Sender<Option<Fetched>>,
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.cache.flights.lock().remove(&self.key);
    }
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        let weight = |_: &Digest, entry: &Entry| match &entry.content {
            Content::Reply(answer, _) => answer.weight(),
            Content::Job(_) => 256,
        };
        Self {
            entries: moka::sync::Cache::builder()
                .max_capacity(bytes)
                .weigher(weight)
                .expire_after(PerEntryExpiry)
                .build(),
            flights: Mutex::default(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.entries.run_pending_tasks();
        self.entries.weighted_size()
    }

    /// Returns the cached reply, or else that of `fetch`, which one request makes for all with this key. The outer
    /// error concerns that request alone, so the others then fetch for themselves.
    pub async fn get_or_fetch<
        E,
        F: Future<Output = Result<Result<BufferedResponse, Problem>, E>>,
    >(
        &self,
        key: Digest,
        settings: CacheSettings,
        fetch: impl FnOnce() -> F,
    ) -> Result<(Fetched, Lookup), E> {
        if let Some(hit) = self.reply(key, settings) {
            return Ok(hit);
        }
        let flight = match self.join(key) {
            // The previous leader may have finished between the lookup and the join.
            Role::Leader(_) if let Some(hit) = self.reply(key, settings) => return Ok(hit),
            Role::Leader(flight) => Some(flight),
            Role::Follower(mut leader) => match leader
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|fetched| fetched.clone())
            {
                Some(fetched) => return Ok((fetched, Lookup::Merged)),
                None => None,
            },
        };
        let fetched = Box::pin(fetch()).await?;
        let is_for_others = Cacheability::of_result(&fetched).allows_reuse(settings.shared);
        let fetched = fetched.map(Arc::new);
        let stored = fetched
            .as_ref()
            .ok()
            .filter(|answer| is_for_others && answer.status.is_success())
            .filter(|answer| Some(answer.weight().into()) <= self.entries.policy().max_capacity());
        if let Some(answer) = stored {
            let now = Instant::now();
            self.entries.insert(
                key,
                Entry {
                    content: Content::Reply(answer.clone(), now),
                    expires: now + answer.cacheability.lifetime(settings.ttl),
                },
            );
        }
        // moka evicts later, and meanwhile large replies would pile up past its capacity.
        if stored.is_some_and(|answer| answer.size() > EVICT_AT_ONCE) {
            self.entries.run_pending_tasks();
        }
        let stored = stored.is_some();
        if let Some(flight) = flight.filter(|_| is_for_others) {
            flight.result.send_replace(Some(fetched.clone()));
        }
        Ok((fetched, Lookup::Miss { stored }))
    }

    /// The job whose output last answered this key.
    pub fn job(&self, key: Digest) -> Option<Arc<str>> {
        match self.entries.get(&key)?.content {
            Content::Job(id) => Some(id),
            Content::Reply(..) => None,
        }
    }

    pub fn remember_job(&self, key: Digest, id: &str, ttl: Duration) {
        self.entries.insert(
            key,
            Entry {
                content: Content::Job(id.into()),
                expires: Instant::now() + ttl,
            },
        );
    }

    fn reply(&self, key: Digest, settings: CacheSettings) -> Option<(Fetched, Lookup)> {
        let Content::Reply(answer, stored) = self.entries.get(&key)?.content else {
            return None;
        };
        let hit = Lookup::hit(&answer, stored.elapsed(), settings.ttl)?;
        Some((Ok(answer), hit))
    }

    fn join(&self, key: Digest) -> Role<'_> {
        let mut flights = self.flights.lock();
        if let Some(leader) = flights.get(&key) {
            return Role::Follower(leader.clone());
        }
        let (result, receiver) = watch::channel(None);
        flights.insert(key, receiver);
        Role::Leader(Flight {
            cache: self,
            key,
            result,
        })
    }
}

/// Expires each entry at its own time.
struct PerEntryExpiry;

impl Expiry<Digest, Entry> for PerEntryExpiry {
    fn expire_after_create(&self, _: &Digest, entry: &Entry, now: Instant) -> Option<Duration> {
        Some(entry.expires.saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        key: &Digest,
        entry: &Entry,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, entry, now)
    }
}
