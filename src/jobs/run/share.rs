//! Each caller's share of a backend's `concurrency`.
//!
//! A job may hold a backend permit for hours, so a fair queue alone would not let another caller in.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// One caller's jobs leave one permit in this many to other callers, rounded down.
const LEAVE_ONE_IN: usize = 8;

/// An API and a caller.
type Key = (String, String);

#[derive(Default)]
pub(in crate::jobs) struct Shares(Mutex<HashMap<Key, Share>>);

struct Share {
    semaphore: Arc<Semaphore>,
    size: usize,
    /// The jobs that hold a permit or wait for one.
    users: usize,
}

/// One job's part of a share, given back on drop.
pub(super) struct Permit<'a> {
    shares: &'a Shares,
    key: Key,
    is_held: bool,
}

impl Shares {
    /// Waits for a permit. `concurrency` is asked again after the wait, since a reload may have changed it.
    pub(super) async fn acquire(
        &self,
        api: &str,
        caller: &str,
        concurrency: impl Fn() -> usize,
    ) -> Permit<'_> {
        let key = (api.to_owned(), caller.to_owned());
        let semaphore = {
            let mut shares = self.0.lock();
            let share = shares.entry(key.clone()).or_insert_with(|| Share {
                semaphore: Arc::new(Semaphore::new(0)),
                size: 0,
                users: 0,
            });
            share.users += 1;
            share.resize(concurrency());
            share.semaphore.clone()
        };
        let mut permit = Permit {
            shares: self,
            key,
            is_held: false,
        };
        let acquired = semaphore.acquire().await;
        acquired.expect("it is never closed").forget();
        permit.is_held = true;
        if let Some(share) = self.0.lock().get_mut(&permit.key) {
            share.resize(concurrency());
        }
        permit
    }
}

impl Share {
    fn resize(&mut self, concurrency: usize) {
        let size = match concurrency / LEAVE_ONE_IN {
            // The backend's own cap is the only one.
            0 => Semaphore::MAX_PERMITS,
            left => (concurrency - left).min(Semaphore::MAX_PERMITS),
        };
        if size > self.size {
            self.semaphore.add_permits(size - self.size);
            self.size = size;
        } else {
            self.size -= self.semaphore.forget_permits(self.size - size);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut shares = self.shares.0.lock();
        match shares.get_mut(&self.key) {
            Some(share) if share.users > 1 => {
                share.users -= 1;
                share.semaphore.add_permits(self.is_held.into());
            }
            _ => drop(shares.remove(&self.key)),
        }
    }
}
