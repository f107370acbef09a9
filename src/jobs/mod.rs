//! Durable jobs. A job is on disk before its caller hears of it, and `running` before its call leaves.
//!
//! [`Jobs`] takes them in and answers for them, `run` carries one to its end, and `upkeep` picks
//! up those that an earlier process left.

mod ending;
mod feed;
mod headers;
mod job;
mod notify;
mod program;
mod run;
pub mod store;
mod upkeep;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::ending::{Ending, Verdict};
pub use self::feed::{Feed, Watch, Watcher};
pub use self::job::{Access, Job, JobError, JobList, Status, Time};
pub use self::program::{Program, StoredCall};
use self::store::sqlite::{OpenError, Sqlite};
use self::store::{Ended, Quotas, Store, StoreError, Submission, Submitted, Work};
pub use self::upkeep::Surroundings;
use crate::telemetry::log;

/// How often the store is asked about a job that this process is not running.
const ASK_STORE_EVERY: Duration = Duration::from_millis(200);
/// An output that no one asks for leaves memory after this long.
const OUTPUT_IDLE: Duration = Duration::from_secs(300);

pub struct Jobs {
    folder: PathBuf,
    pub quotas: Quotas,
    pub feed: Arc<Feed>,
    store: OnceCell<Arc<dyn Store>>,
    /// Whether there is a store to look into before any call has needed one.
    is_in_use: bool,
    running_here: Mutex<HashMap<String, watch::Sender<Signals>>>,
    outputs: Cache<String, Arc<Ended>>,
    /// Counts deletions, so that an output which was read before one is not cached after it.
    deletions: AtomicU64,
    /// The bytes of uploads that are on their way to the store.
    arriving: AtomicU64,
    has_events: Notify,
    /// Each job's task holds a receiver, so the channel closes with the last of them.
    stopping: watch::Sender<bool>,
}

/// What passes between a job's task and the requests that concern it.
#[derive(Default)]
struct Signals {
    cancel: bool,
    ended: Option<Arc<Ended>>,
}

impl Jobs {
    /// Opens the store now if it exists or `is_needed`, and otherwise when a call first needs it.
    pub fn open(
        folder: PathBuf,
        is_needed: bool,
        quotas: Quotas,
        cache_bytes: u64,
    ) -> Result<Arc<Self>, OpenError> {
        let exists = Sqlite::exists(&folder);
        let store = match (is_needed || exists)
            .then(|| Sqlite::open(&folder))
            .transpose()
        {
            // Other APIs can be served meanwhile, and jobs get 503 until the disk is mended.
            Err(error) if exists && error.is_the_disk() => {
                log::event("store_failed", &error.to_string());
                None
            }
            opened => opened?,
        };
        let weight = |_: &String, ended: &Arc<Ended>| ended.answer.weight().saturating_add(512);
        Ok(Arc::new(Self {
            folder,
            quotas,
            feed: Arc::default(),
            store: OnceCell::new_with(store.map(|store| Arc::new(store) as Arc<dyn Store>)),
            is_in_use: is_needed || exists,
            running_here: Mutex::default(),
            outputs: Cache::builder()
                .max_capacity(cache_bytes)
                .weigher(weight)
                .time_to_idle(OUTPUT_IDLE)
                .build(),
            deletions: AtomicU64::new(0),
            arriving: AtomicU64::new(0),
            has_events: Notify::new(),
            stopping: watch::Sender::new(false),
        }))
    }

    pub async fn store(&self) -> store::Result<&Arc<dyn Store>> {
        let open = async || {
            let folder = self.folder.clone();
            let opened = tokio::task::spawn_blocking(move || {
                Sqlite::open(&folder).map_err(|error| format!("{}: {error}", folder.display()))
            });
            let store = opened
                .await
                .unwrap_or_else(|error| Err(error.to_string()))
                .map_err(StoreError::Unavailable)?;
            Ok(Arc::new(store) as Arc<dyn Store>)
        };
        self.store.get_or_try_init(|| Box::pin(open())).await
    }

    /// The store, unless there has never been a job. Asking about jobs does not make one.
    pub async fn store_if_any(&self) -> store::Result<Option<&Arc<dyn Store>>> {
        if self.is_in_use || self.store.initialized() {
            self.store().await.map(Some)
        } else {
            Ok(None)
        }
    }

    /// Stores a job and starts it. The future must be run to its end, or the job waits for a restart.
    pub async fn submit(
        self: &Arc<Self>,
        program: &Arc<Program>,
        mut submission: Submission,
    ) -> store::Result<Submitted> {
        let store = self.store().await?;
        submission.documents = program.unsaved_documents();
        let submitted = store.submit(submission).await?;
        if let Submitted::New(job, lease) = &submitted {
            program.mark_saved();
            self.feed.changed(job);
            let work = Work {
                job: job.clone(),
                lease: lease.clone(),
                terms: program.digest,
                batch: None,
                cancel_requested: false,
            };
            run::spawn(self, store, Ok(program.clone()), work);
        }
        Ok(submitted)
    }

    pub async fn get(&self, id: &str) -> store::Result<Option<Job>> {
        match (self.cached(id), self.store_if_any().await?) {
            (Some(ended), _) => Ok(Some(ended.job.clone())),
            (None, Some(store)) => store.get(id).await,
            (None, None) => Ok(None),
        }
    }

    /// The job and its output, if it has ended.
    pub async fn ended(&self, id: &str) -> store::Result<Option<Arc<Ended>>> {
        if let Some(ended) = self.cached(id) {
            return Ok(Some(ended));
        }
        let (Some(store), deletions) = (self.store_if_any().await?, self.deletions.load(SeqCst))
        else {
            return Ok(None);
        };
        let ended = store.ended(id).await?.map(Arc::new);
        // An operator may yet change an unknown job.
        if let Some(ended) = ended
            .as_ref()
            .filter(|ended| ended.job.status != Status::Unknown)
        {
            self.outputs.insert(id.to_owned(), ended.clone());
            if self.deletions.load(SeqCst) != deletions {
                self.outputs.invalidate(id);
            }
        }
        Ok(ended)
    }

    /// The same, after waiting up to the deadline for it to end.
    pub async fn wait(&self, id: &str, deadline: Instant) -> store::Result<Option<Arc<Ended>>> {
        loop {
            let signals = self
                .running_here
                .lock()
                .get(id)
                .map(watch::Sender::subscribe);
            if let Some(mut signals) = signals {
                match timeout_at(
                    deadline,
                    signals.wait_for(|signals| signals.ended.is_some()),
                )
                .await
                {
                    Ok(Ok(signals)) => return Ok(signals.ended.clone()),
                    Ok(Err(_)) => {}
                    Err(_) => return Ok(None),
                }
            }
            match self.ended(id).await? {
                None if timeout_at(deadline, sleep(ASK_STORE_EVERY)).await.is_ok() => {}
                ended => return Ok(ended),
            }
        }
    }

    /// Asks for a job to be cancelled, and waits up to the deadline for it to end.
    pub async fn cancel(&self, id: &str, deadline: Instant) -> store::Result<Option<Arc<Ended>>> {
        self.store().await?.request_cancel(id).await?;
        loop {
            // Signalled each time, since the job may be between holders.
            if let Some(signals) = self.running_here.lock().get(id) {
                signals.send_modify(|signals| signals.cancel = true);
            }
            match self
                .wait(id, deadline.min(Instant::now() + ASK_STORE_EVERY))
                .await?
            {
                None if Instant::now() < deadline => {}
                ended => return Ok(ended),
            }
        }
    }

    pub async fn forget(&self, job: &Job) -> store::Result<()> {
        self.store().await?.forget(&job.id).await?;
        self.deletions.fetch_add(1, SeqCst);
        self.outputs.invalidate(&job.id);
        self.feed.forgotten(job);
        Ok(())
    }

    /// Counts an upload towards the quota while it arrives, so that many at once cannot fill the disk.
    pub fn arrival(&self) -> Arrival<'_> {
        Arrival {
            jobs: self,
            bytes: 0,
        }
    }

    pub fn cached_bytes(&self) -> u64 {
        self.outputs.run_pending_tasks();
        self.outputs.weighted_size()
    }

    /// Ends when shutdown begins.
    pub async fn stopping(&self) {
        let _ = self
            .stopping
            .subscribe()
            .wait_for(|is_stopping| *is_stopping)
            .await;
    }

    /// Leaves queued and polled jobs for the next process, and ends once the calls in flight are stored.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    fn cached(&self, id: &str) -> Option<Arc<Ended>> {
        self.outputs
            .get(id)
            .filter(|ended| !ended.job.has_expired())
    }
}

pub struct Arrival<'j> {
    jobs: &'j Jobs,
    bytes: u64,
}

impl Arrival<'_> {
    /// Says that the upload has reached, or will reach, this size. False if there is no room for it.
    pub async fn fits(&mut self, size: u64) -> store::Result<bool> {
        const STEP: u64 = 1024 * 1024;
        if size < self.bytes + STEP {
            return Ok(true);
        }
        let more = size - std::mem::replace(&mut self.bytes, size);
        let arriving = self
            .jobs
            .arriving
            .fetch_add(more, SeqCst)
            .saturating_add(more);
        Ok(self
            .jobs
            .store()
            .await?
            .stored_bytes()
            .await?
            .saturating_add(arriving)
            <= self.jobs.quotas.bytes)
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.jobs.arriving.fetch_sub(self.bytes, SeqCst);
    }
}
