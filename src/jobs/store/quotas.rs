//! Quotas on what a store accepts, and each caller's share of them.

/// The limits on one caller's unfinished jobs, and on the bytes in the whole store.
#[derive(Debug, Clone, Copy)]
pub struct Quotas {
    pub unfinished_per_caller: u64,
    pub bytes: u64,
}

/// The stored bytes that a caller's new job is checked against.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// All callers' bytes, less what any has beyond the largest share. Outputs are stored whatever
    /// their size, and one caller's must not shut the others out.
    pub counted: u64,
    pub own: u64,
}

/// Why a job's input does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum QuotaExceeded {
    #[error("the job store holds as many bytes as it may")]
    Store,
    #[error(
        "this caller's jobs hold as many bytes as one caller's may; delete some that have ended"
    )]
    Share,
}

impl Quotas {
    /// The share of a caller who is alone in the store.
    pub fn largest_share(self) -> u64 {
        share_of(self.bytes)
    }

    /// Checks that `size` more bytes fit. A caller may fill two thirds of the space that the others
    /// leave, so some is always left for the next. One who has nothing stored may use any free
    /// space, up to the largest share.
    pub fn check(self, usage: Usage, size: u64) -> Result<(), QuotaExceeded> {
        if usage.counted.saturating_add(size) > self.bytes {
            return Err(QuotaExceeded::Store);
        }
        let share = match usage.own {
            0 => self.largest_share(),
            own => {
                let free = self.bytes - usage.counted;
                share_of(free.saturating_add(own.min(self.largest_share())))
            }
        };
        match usage.own.saturating_add(size) > share {
            true => Err(QuotaExceeded::Share),
            false => Ok(()),
        }
    }
}

fn share_of(space: u64) -> u64 {
    space / 3 * 2
}
