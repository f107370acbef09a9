//! Broadcasts changes to jobs to the watchers of their caller.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Job;

/// A subscriber to one caller's jobs. Its methods are called on any thread, in order for each job,
/// and must not block.
pub trait Watcher: Send + Sync {
    /// The job was accepted, or its status changed.
    fn changed(&self, job: &Job);
    /// Its caller deleted the job.
    fn deleted(&self, job: &Job);
    /// Some changes may have been missed.
    fn missed(&self);
}

/// The registered watchers, by caller.
#[derive(Default)]
pub struct Feed {
    by_caller: RwLock<HashMap<String, Vec<Arc<dyn Watcher>>>>,
}

/// A watcher's subscription. Dropping it unsubscribes.
pub struct Watch {
    feed: Arc<Feed>,
    caller: String,
    watcher: Arc<dyn Watcher>,
}

impl Feed {
    pub fn watch(self: &Arc<Self>, caller: &str, watcher: Arc<dyn Watcher>) -> Watch {
        let mut by_caller = self.by_caller.write();
        let watchers = by_caller.entry(caller.to_owned()).or_default();
        watchers.push(watcher.clone());
        Watch {
            feed: self.clone(),
            caller: caller.to_owned(),
            watcher,
        }
    }

    pub(super) fn changed(&self, job: &Job) {
        self.broadcast(&job.caller, |watcher| watcher.changed(job));
    }

    pub(super) fn deleted(&self, job: &Job) {
        self.broadcast(&job.caller, |watcher| watcher.deleted(job));
    }

    pub(super) fn missed(&self) {
        let by_caller = self.by_caller.read();
        by_caller
            .values()
            .flatten()
            .for_each(|watcher| watcher.missed());
    }

    fn broadcast(&self, caller: &str, deliver: impl Fn(&dyn Watcher)) {
        for watcher in self.by_caller.read().get(caller).into_iter().flatten() {
            deliver(&**watcher);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut by_caller = self.feed.by_caller.write();
        if let Some(watchers) = by_caller.get_mut(&self.caller) {
            watchers.retain(|watcher| !Arc::ptr_eq(watcher, &self.watcher));
            if watchers.is_empty() {
                by_caller.remove(&self.caller);
            }
        }
    }
}
