//! Tracks which processes run the folder's jobs. During an upgrade there are several, with one
//! instance id.
//!
//! Each locks an empty file, `INSTANCE.HOLDER`. The system releases the lock however the process
//! ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::storage::instance_id;

const HOLDERS: &str = "holders";

/// This process's locks in a data folder.
pub(super) struct HolderLock {
    pub holder: i64,
    /// The lock on the folder itself, which needs no write.
    folder: File,
    /// Whether no other process had the folder open when this one opened it.
    pub is_first: bool,
    holders: PathBuf,
    _own: Option<File>,
}

impl HolderLock {
    /// Locks the folder, or returns `None` if another gateway has it. The first process holds it
    /// exclusively until it calls [`Self::share`].
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        let (folder, holders) = (File::open(path)?, path.join(HOLDERS));
        let holder: i64 = rand::random();
        let register = || {
            let file = File::create(holders.join(format!("{}.{holder}", instance_id::id())))?;
            file.lock().map(|()| file)
        };
        let is_first = was_acquired(folder.try_lock())?;
        let own = if is_first {
            // On a disk that cannot be written there is no file, and so no successor is let in.
            let _ = fs::remove_dir_all(&holders);
            fs::create_dir(&holders).and_then(|()| register()).ok()
        } else if was_acquired(folder.try_lock_shared())?
            && files(&holders)?
                .iter()
                .any(|file| is_of_this_instance(file))
        {
            Some(register()?)
        } else {
            return Ok(None);
        };
        Ok(Some(Self {
            holder,
            folder,
            is_first,
            holders,
            _own: own,
        }))
    }

    pub fn share(&self) -> io::Result<()> {
        self.folder.lock_shared()
    }

    /// The holders whose processes are alive, this one included.
    pub fn living(&self) -> io::Result<Vec<i64>> {
        let mut living = vec![self.holder];
        for file in files(&self.holders)? {
            let holder = file
                .extension()
                .and_then(|text| text.to_str()?.parse::<i64>().ok());
            if holder.is_some() && !was_acquired(File::open(&file)?.try_lock_shared())? {
                living.extend(holder);
            }
        }
        Ok(living)
    }
}

fn was_acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn is_of_this_instance(file: &Path) -> bool {
    file.file_stem()
        .is_some_and(|stem| stem == instance_id::id())
}

fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}
