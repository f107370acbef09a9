//! Bodies of any size: a small one in memory, and a large one in a file.

mod copy;
mod digest;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncReadExt;

pub use copy::BodyCopy;
pub use digest::{Digest, Hasher};
pub use writer::Writer;

/// The most that is kept in memory, and the size of the pieces that a file is read in.
pub const PIECE: usize = 256 * 1024;

#[derive(Debug, Clone)]
pub struct Body {
    pub size: u64,
    pub digest: Digest,
    pub place: Place,
}

#[derive(Debug, Clone)]
pub enum Place {
    Memory(Bytes),
    File(Arc<SpoolFile>),
}

/// A file that is removed with its last handle, unless a store has taken it over.
#[derive(Debug)]
pub struct SpoolFile {
    path: PathBuf,
    is_kept: AtomicBool,
}

impl SpoolFile {
    pub fn kept(path: PathBuf) -> Self {
        Self {
            path,
            is_kept: true.into(),
        }
    }

    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for SpoolFile {
    fn drop(&mut self) {
        if !self.is_kept.load(Relaxed) {
            // One that stays behind is cleared away when the store is next opened.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self {
            size: bytes.len() as u64,
            digest: Digest::of(&bytes),
            place: Place::Memory(bytes),
        }
    }
}

impl Body {
    pub fn in_memory(&self) -> Option<&Bytes> {
        match &self.place {
            Place::Memory(bytes) => Some(bytes),
            Place::File(_) => None,
        }
    }

    pub async fn open(&self) -> io::Result<Reader> {
        let source = match &self.place {
            Place::Memory(bytes) => Source::Memory(bytes.clone()),
            Place::File(file) => Source::File(tokio::fs::File::open(file.path()).await?),
        };
        Ok(Reader {
            source,
            left: self.size,
        })
    }
}

pub struct Reader {
    source: Source,
    left: u64,
}

enum Source {
    Memory(Bytes),
    File(tokio::fs::File),
}

impl Reader {
    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    /// The next piece. A file that has lost its end is an error, and never a shorter body.
    pub async fn next(&mut self) -> io::Result<Bytes> {
        let wanted = self.left.min(PIECE as u64) as usize;
        self.left -= wanted as u64;
        match &mut self.source {
            Source::Memory(bytes) => Ok(bytes.split_to(wanted)),
            Source::File(file) => {
                let mut piece = BytesMut::zeroed(wanted);
                file.read_exact(&mut piece).await?;
                Ok(piece.freeze())
            }
        }
    }
}
