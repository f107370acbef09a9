//! Why a call is not taken as a job.

use crate::jobs::store::QuotaExceeded;

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("this Idempotency-Key was used with another input")]
    KeyConflict,
    #[error("this Idempotency-Key's call has been made, and its job has been deleted")]
    JobGone,
    #[error("the caller has {0} jobs that have not ended, which is the limit")]
    TooManyJobs(u64),
    #[error("the caller has {0} calls waiting for their jobs, which is the limit")]
    TooManyWaiting(usize),
    #[error(transparent)]
    NoRoom(QuotaExceeded),
    #[error("what a job keeps of its request may have {0} bytes at most")]
    TooMuchToKeep(usize),
}
