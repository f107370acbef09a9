//! Changes to jobs, told as they happen to those who watch a caller.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::Job;

/// Its methods are called on any thread, in order for each job, and must not wait.
pub trait Watcher: Send + Sync {
    /// The job was accepted, or its status changed.
    fn changed(&self, job: &Job);
    /// Its caller deleted the job.
    fn forgotten(&self, job: &Job);
    /// Changes may have gone untold.
    fn missed(&self);
}

#[derive(Default)]
pub struct Feed {
    by_caller: RwLock<HashMap<String, Vec<Arc<dyn Watcher>>>>,
}

/// The watching ends when this is dropped.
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
        self.tell(&job.caller, |watcher| watcher.changed(job));
    }

    pub(super) fn forgotten(&self, job: &Job) {
        self.tell(&job.caller, |watcher| watcher.forgotten(job));
    }

    pub(super) fn missed(&self) {
        let by_caller = self.by_caller.read();
        by_caller
            .values()
            .flatten()
            .for_each(|watcher| watcher.missed());
    }

    fn tell(&self, caller: &str, news: impl Fn(&dyn Watcher)) {
        for watcher in self.by_caller.read().get(caller).into_iter().flatten() {
            news(&**watcher);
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
