//! The jobs that this replica holds: taking them over, giving them up, and checking the database's
//! list of them against its own.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Postgres, digest, job};
use crate::jobs::store::{Lease, Result, StoreEvent, Work};
use crate::telemetry::metrics::METRICS;

const AUDIT_EVERY: Duration = Duration::from_secs(10);
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// Few enough for the rows to fit in a socket's buffers, so that a replica which freezes as they
/// are sent does not keep them locked.
const ADOPTED_AT_ONCE: usize = 100;

#[derive(Default)]
pub(super) struct Held {
    /// Each job's fence, or `None` while it is being submitted.
    fences: Mutex<HashMap<String, Option<i64>>>,
    is_in_doubt: AtomicBool,
    audits: Chore,
    tidying: Chore,
    /// Those that are to be given up, and the turn of whoever sends them all.
    leaving: Mutex<Vec<Lease>>,
    sending: tokio::sync::Mutex<()>,
}

/// Keeps an audit from giving up a job that is being submitted.
pub(super) struct Claim<'a>(&'a Held, &'a Lease);

#[derive(Default)]
struct Chore(Mutex<Option<Instant>>);

impl Chore {
    fn is_due(&self, every: Duration) -> bool {
        let mut last = self.0.lock();
        last.take_if(|last| last.elapsed() >= every);
        last.is_none() && last.replace(Instant::now()).is_none()
    }
}

impl Held {
    pub fn claim<'a>(&'a self, lease: &'a Lease) -> Claim<'a> {
        self.fences.lock().insert(lease.id.clone(), None);
        Claim(self, lease)
    }

    pub fn has(&self, id: &str) -> bool {
        self.fences.lock().contains_key(id)
    }

    pub fn forget(&self, lease: &Lease) {
        self.remove(&lease.id, Some(lease.fence));
    }

    /// Brings the next audit forward.
    pub fn doubt(&self) {
        self.is_in_doubt.store(true, SeqCst);
    }

    pub fn is_time_to_tidy(&self) -> bool {
        self.tidying.is_due(TIDY_EVERY)
    }

    fn remove(&self, id: &str, fence: Option<i64>) -> bool {
        let mut fences = self.fences.lock();
        fences.get(id) == Some(&fence) && fences.remove(id).is_some()
    }
}

impl Claim<'_> {
    pub fn confirm(self) {
        if let Some(fence @ None) = self.0.fences.lock().get_mut(&self.1.id) {
            *fence = Some(self.1.fence);
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.remove(&self.1.id, None);
    }
}

impl Postgres {
    /// Stops the jobs that others have taken, frees those that came by a commit which was never
    /// acknowledged, and passes on any cancelling that went unheard.
    pub(super) async fn audit(&self) -> Result<()> {
        let held = &self.held;
        if !(held.is_in_doubt.swap(false, SeqCst) | held.audits.is_due(AUDIT_EVERY)) {
            return Ok(());
        }
        let mut unlisted = held.fences.lock().clone();
        let sql =
            "SELECT id, fence, cancel_requested FROM jobs WHERE holder = $1 AND finished IS NULL";
        let rows = self.database.query(sql, &[&self.database.holder()]).await;
        let mut strays = Vec::new();
        for row in rows.inspect_err(|_| held.doubt())? {
            let (id, fence): (String, i64) = (row.get(0), row.get(1));
            let known = held.fences.lock().get(&id).copied();
            if known != Some(None) && known != Some(Some(fence)) {
                strays.push(Lease { id, fence });
            } else if unlisted.remove(&id).is_some() && row.get(2) {
                self.tell(StoreEvent::Cancel(id));
            }
        }
        for (id, fence) in unlisted {
            if let Some(fence) = fence.filter(|_| held.remove(&id, fence)) {
                self.tell(StoreEvent::Lost(Lease { id, fence }));
            }
        }
        self.free(&strays).await
    }

    pub(super) async fn take_orphans(&self, limit: usize) -> Result<Vec<Work>> {
        // `+ 0` keeps the planner from walking through every job that has ended.
        let sql = "WITH adopted AS (
                       UPDATE jobs SET holder = $1, fence = fence + 1
                       WHERE EXISTS (SELECT FROM holders WHERE id = $1 AND expires > store_ms())
                       AND seq = ANY (ARRAY (
                           SELECT seq FROM jobs WHERE finished IS NULL AND (holder IS NULL OR holder <> ALL (ARRAY (SELECT id FROM holders)))
                           ORDER BY seq + 0 LIMIT $2 FOR UPDATE SKIP LOCKED))
                       RETURNING seq, document(jobs), fence, terms, batch, cancel_requested)
                   SELECT * FROM adopted ORDER BY seq";
        let mut adopted = Vec::new();
        while adopted.len() < limit {
            let wanted = (limit - adopted.len()).min(ADOPTED_AT_ONCE);
            let values = (self.database.holder(), wanted as i64);
            let rows = self.database.query(sql, &[&values.0, &values.1]).await;
            let rows = rows.inspect_err(|_| self.held.doubt())?;
            for row in &rows {
                let job = job(row.get(1))?;
                adopted.push(Work {
                    lease: Lease {
                        id: job.id.clone(),
                        fence: row.get(2),
                    },
                    job,
                    terms: digest(row.get(3))?,
                    batch: row.get(4),
                    cancel_requested: row.get(5),
                });
            }
            if rows.len() < wanted {
                break;
            }
        }
        if !adopted.is_empty() {
            let leases = adopted.iter().map(|work| &work.lease);
            let fences = leases.map(|lease| (lease.id.clone(), Some(lease.fence)));
            self.held.fences.lock().extend(fences);
            METRICS.jobs_adopted.inc_by(adopted.len() as u64);
            // A cancelling may come before their tasks can hear of it.
            self.held.doubt();
        }
        Ok(adopted)
    }

    /// At shutdown thousands come at once, and share a few statements.
    pub(super) async fn give_up(&self, lease: &Lease) -> Result<()> {
        self.held.forget(lease);
        self.held.leaving.lock().push(lease.clone());
        let _turn = self.held.sending.lock().await;
        let leaving = std::mem::take(&mut *self.held.leaving.lock());
        self.free(&leaving).await
    }

    async fn free(&self, leases: &[Lease]) -> Result<()> {
        if leases.is_empty() {
            return Ok(());
        }
        let sql = "UPDATE jobs SET holder = NULL FROM unnest($1::text[], $2::bigint[]) AS given (id, fence)
                   WHERE jobs.id = given.id AND jobs.fence = given.fence AND finished IS NULL";
        let (ids, fences): (Vec<_>, Vec<_>) = leases.iter().map(|it| (&it.id, it.fence)).unzip();
        let freed = self.database.query(sql, &[&ids, &fences]).await;
        Ok(freed.map(drop).inspect_err(|_| self.held.doubt())?)
    }
}
