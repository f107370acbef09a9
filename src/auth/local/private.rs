//! Files that only their owner can read, and that a crash leaves whole or absent.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for writing, and keeps what it holds.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600).open(path)
}

/// Creates a file, unless another process has done so first.
pub(super) fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    with_temporary(path, content, |temporary, _| {
        match fs::hard_link(temporary, path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            // Some shared folders have no links.
            Err(_) => fs::rename(temporary, path),
            linked => linked,
        }
    })
}

/// Replaces a file. It keeps its owner and mode, so that the gateway can still read it after `sudo`.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    with_temporary(path, content, |temporary, file| {
        if let Ok(old) = path.metadata() {
            fchown(file, Some(old.uid()), Some(old.gid()))?;
            file.set_permissions(old.permissions())?;
        }
        fs::rename(temporary, path)
    })
}

pub(super) fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

fn with_temporary(
    path: &Path,
    content: &[u8],
    publish: impl FnOnce(&Path, &File) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = path.with_added_extension(format!("{:016x}", rand::random::<u64>()));
    let published = open(&temporary).and_then(|mut file| {
        file.write_all(content)?;
        file.sync_all()?;
        publish(&temporary, &file)
    });
    // It is gone already if it was renamed.
    let _ = fs::remove_file(&temporary);
    published?;
    File::open(folder_of(path))?.sync_all()
}
