//! In-memory state of jobs: local tasks, waiting requests and cached outputs. Store events keep it
//! current.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::store::{self, Ended, Lease, StoreEvent};
use super::{Feed, Status};

/// How long an unread output stays in the cache.
const OUTPUT_IDLE: Duration = Duration::from_secs(300);

pub(super) struct JobCache {
    feed: Arc<Feed>,
    running_here: Mutex<HashMap<String, watch::Sender<Signals>>>,
    /// Jobs that requests are waiting for, and that another process runs.
    awaited: Mutex<HashMap<String, watch::Sender<()>>>,
    outputs: Option<Cache<String, Arc<Ended>>>,
    /// Counts deletions, so that an output which was read before one is not cached after it.
    deletions: AtomicU64,
}

/// State shared between a job's task and the requests that wait for it or cancel it.
pub(super) struct Signals {
    fence: i64,
    pub cancel: bool,
    /// Whether another task, in this process or another, has taken the job over.
    pub is_lost: bool,
    pub ended: Option<Arc<Ended>>,
}

/// A request's subscription to the end of a job that has no task in this process.
pub(super) struct EndSubscription<'a> {
    owner: &'a JobCache,
    id: &'a str,
    receiver: watch::Receiver<()>,
}

impl JobCache {
    /// With no `cache_bytes`, no output is kept.
    pub fn new(feed: Arc<Feed>, cache_bytes: Option<u64>) -> Self {
        let weight = |_: &String, ended: &Arc<Ended>| ended.answer.weight().saturating_add(512);
        let cache = |bytes| Cache::builder().max_capacity(bytes).weigher(weight);
        Self {
            feed,
            running_here: Mutex::default(),
            awaited: Mutex::default(),
            outputs: cache_bytes.map(|bytes| cache(bytes).time_to_idle(OUTPUT_IDLE).build()),
            deletions: AtomicU64::new(0),
        }
    }

    pub fn apply(&self, event: StoreEvent) {
        match event {
            StoreEvent::Changed(job) => {
                self.feed.changed(&job);
                if job.status.has_ended()
                    && let Some(waiters) = self.awaited.lock().get(&job.id)
                {
                    waiters.send_replace(());
                }
            }
            StoreEvent::Forgotten(job) => {
                self.deletions.fetch_add(1, SeqCst);
                self.outputs.iter().for_each(|all| all.invalidate(&job.id));
                self.feed.deleted(&job);
            }
            StoreEvent::Cancel(id) => self.signal(&id, |signals| signals.cancel = true),
            StoreEvent::Lost(lease) => self.signal(&lease.id, |signals| {
                signals.is_lost |= signals.fence == lease.fence;
            }),
            StoreEvent::Gap => {
                self.deletions.fetch_add(1, SeqCst);
                self.outputs.iter().for_each(Cache::invalidate_all);
                self.feed.missed();
                for waiters in self.awaited.lock().values() {
                    waiters.send_replace(());
                }
            }
        }
    }

    /// Registers a job's task. Of two tasks for one job, the one with the older fence is marked
    /// lost.
    pub fn enter(&self, lease: &Lease, cancel: bool) -> watch::Sender<Signals> {
        let signals = watch::Sender::new(Signals {
            fence: lease.fence,
            cancel,
            is_lost: false,
            ended: None,
        });
        let mut running_here = self.running_here.lock();
        match running_here.get(&lease.id) {
            Some(other) if other.borrow().fence > lease.fence => {
                signals.send_modify(|signals| signals.is_lost = true);
            }
            other => {
                other.inspect(|other| other.send_modify(|other| other.is_lost = true));
                running_here.insert(lease.id.clone(), signals.clone());
            }
        }
        signals
    }

    pub fn leave(&self, id: &str, own: &watch::Sender<Signals>) {
        let mut running_here = self.running_here.lock();
        if running_here.get(id).is_some_and(|it| it.same_channel(own)) {
            running_here.remove(id);
        }
    }

    /// Subscribes to the signals of the job's task, if it runs in this process.
    pub fn signals(&self, id: &str) -> Option<watch::Receiver<Signals>> {
        Some(self.running_here.lock().get(id)?.subscribe())
    }

    fn signal(&self, id: &str, change: impl FnOnce(&mut Signals)) {
        if let Some(signals) = self.running_here.lock().get(id) {
            signals.send_modify(change);
        }
    }

    pub fn await_end<'a>(&'a self, id: &'a str) -> EndSubscription<'a> {
        let mut awaited = self.awaited.lock();
        EndSubscription {
            owner: self,
            id,
            receiver: awaited.entry(id.to_owned()).or_default().subscribe(),
        }
    }

    pub fn cached(&self, id: &str) -> Option<Arc<Ended>> {
        let ended = self.outputs.as_ref()?.get(id)?;
        (!ended.job.has_expired()).then_some(ended)
    }

    /// Caches what `read` finds.
    pub async fn keep(
        &self,
        read: impl Future<Output = store::Result<Option<Ended>>>,
    ) -> store::Result<Option<Arc<Ended>>> {
        let deletions = self.deletions.load(SeqCst);
        let ended = read.await?.map(Arc::new);
        // An operator may yet change an unknown job, or retry one that failed.
        if let (Some(ended), Some(outputs)) = (&ended, &self.outputs)
            && !matches!(ended.job.status, Status::Unknown | Status::Failed)
        {
            outputs.insert(ended.job.id.clone(), ended.clone());
            if self.deletions.load(SeqCst) != deletions {
                outputs.invalidate(&ended.job.id);
            }
        }
        Ok(ended)
    }

    pub fn cached_bytes(&self) -> u64 {
        self.outputs.as_ref().map_or(0, |outputs| {
            outputs.run_pending_tasks();
            outputs.weighted_size()
        })
    }
}

impl EndSubscription<'_> {
    /// Waits until the job may have ended. The caller must check the store.
    pub async fn changed(&mut self) {
        let _ = self.receiver.changed().await;
    }
}

impl Drop for EndSubscription<'_> {
    fn drop(&mut self) {
        // Drop the receiver under the lock, so that the last of several waiters sees the channel
        // closed.
        let mut awaited = self.owner.awaited.lock();
        self.receiver = watch::Sender::default().subscribe();
        if awaited.get(self.id).is_some_and(watch::Sender::is_closed) {
            awaited.remove(self.id);
        }
    }
}
