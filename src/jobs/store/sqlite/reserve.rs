//! A file that reserves disk space. SQLite must write in order to delete, so without it a store
//! that had filled its disk could never end, expire or delete a job, and would stay full.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::storage::spool::PIECE;

/// The reserve's full size. Half of it holds a checkpoint: SQLite's 4MB of log, and one more
/// transaction.
const FULL_SIZE: u64 = 16 * 1024 * 1024;

/// What a write is for, which decides how much of the reserve it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Admit,
    Update,
    Free,
}

pub(super) struct Reserve {
    path: PathBuf,
    size: AtomicU64,
}

impl Reserve {
    pub fn open(path: PathBuf) -> Self {
        let size = path.metadata().map_or(0, |file| file.len()).into();
        let reserve = Self { path, size };
        reserve.refill();
        reserve
    }

    pub fn is_filled(&self) -> bool {
        self.size.load(Relaxed) >= FULL_SIZE
    }

    /// Frees as much of the reserve as this purpose may use. False if there is no more to free.
    pub fn release(&self, purpose: Purpose) -> bool {
        let kept = match purpose {
            Purpose::Admit => return false,
            Purpose::Update => FULL_SIZE / 2,
            Purpose::Free => 0,
        };
        let shorten = || {
            OpenOptions::new()
                .write(true)
                .open(&self.path)?
                .set_len(kept)
        };
        let is_released = self.size.load(Relaxed) > kept && shorten().is_ok();
        if is_released {
            self.size.store(kept, Relaxed);
        }
        is_released
    }

    /// Grows the file back, as far as the disk allows.
    pub fn refill(&self) {
        let fill = || -> io::Result<()> {
            let mut file = OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.path)?;
            self.size.store(file.metadata()?.len(), Relaxed);
            // Zeros would take no space on a disk that compresses.
            let mut noise = vec![0; PIECE];
            aws_lc_rs::rand::fill(&mut noise).map_err(|_| io::ErrorKind::Other)?;
            while !self.is_filled() {
                self.size.fetch_add(file.write(&noise)? as u64, Relaxed);
            }
            Ok(())
        };
        if !self.is_filled() {
            let _ = fill();
        }
    }
}
