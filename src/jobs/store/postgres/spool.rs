//! Temporary files for large bodies on their way to and from the database. Replicas on one machine
//! may share a data folder, so each locks a subfolder of its own.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub(super) struct Spool {
    pub path: PathBuf,
    _lock: File,
}

impl Spool {
    /// Creates this process's subfolder, and removes those of processes that have ended.
    pub fn open(data: &Path) -> io::Result<Self> {
        let (all, mut private) = (data.join("spool"), DirBuilder::new());
        private.recursive(true).mode(0o700).create(&all)?;
        let parent_lock = File::open(&all)?;
        parent_lock.lock()?;
        for entry in fs::read_dir(&all)? {
            let path = entry?.path();
            if File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(path);
            }
        }
        let path = all.join(format!("{:016x}", rand::random::<u64>()));
        private.create(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }
}
