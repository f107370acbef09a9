//! Counts uploads towards `job_bytes` while they arrive, so that many at once cannot fill the disk.

use std::collections::HashMap;

use super::Jobs;
use super::store::{self, QuotaExceeded, Usage};

/// The store is asked once for each step of an upload.
const STEP: u64 = 1024 * 1024;

/// Bytes of the uploads in progress, by caller.
pub(super) type Arriving = parking_lot::Mutex<HashMap<String, u64>>;

/// One upload, counted until dropped.
pub struct Arrival<'j> {
    jobs: &'j Jobs,
    caller: String,
    bytes: u64,
}

impl Jobs {
    /// Starts counting an upload towards the caller's quota.
    pub fn arrival(&self, caller: String) -> Arrival<'_> {
        Arrival {
            jobs: self,
            caller,
            bytes: 0,
        }
    }
}

impl Arrival<'_> {
    /// Raises the upload's counted size to `size`. Bytes that would exceed a quota are not counted.
    pub async fn grow_to(&mut self, size: u64) -> store::Result<Result<(), QuotaExceeded>> {
        if size < self.bytes + STEP {
            return Ok(Ok(()));
        }
        let (jobs, more) = (self.jobs, size - self.bytes);
        let stored = jobs.store().await?.usage(&self.caller, jobs.quotas).await?;
        let mut arriving = jobs.arriving.lock();
        let usage = Usage {
            counted: stored.counted + arriving.values().sum::<u64>(),
            own: stored.own + arriving.get(&self.caller).unwrap_or(&0),
        };
        Ok(jobs.quotas.check(usage, more).map(|()| {
            *arriving.entry(self.caller.clone()).or_default() += more;
            self.bytes = size;
        }))
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut arriving = self.jobs.arriving.lock();
        match arriving.get_mut(&self.caller) {
            Some(own) if *own > self.bytes => *own -= self.bytes,
            _ => drop(arriving.remove(&self.caller)),
        }
    }
}
