//! Bodies of any size: a small one in memory, and a large one in a file or a database.

mod copy;
mod seal;
mod writer;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;

use super::blocking::Pool;
use crate::formats::digest::Digest;
use crate::formats::meter;

/// How much of a body in memory is queued for a reader at a time.
const PIECE_BYTES: usize = 128 * 1024;
pub use copy::BodyCopy;
pub use seal::{Seal, write_private};
pub use writer::Writer;

/// The most that is kept in memory, and the size of the pieces that a file is read in.
pub const PIECE: usize = 256 * 1024;

/// The threads that read and write spools, and those that wait for a disk to sync.
static TRANSFERS: Pool = Pool::new(|| 4);
static SYNCS: Pool = Pool::new(|| 4);

/// A stored body, with its size and digest.
#[derive(Debug, Clone)]
pub struct Body {
    pub size: u64,
    pub digest: Digest,
    pub location: BodyLocation,
}

/// Where a body's bytes are.
#[derive(Debug, Clone)]
pub enum BodyLocation {
    Memory(Bytes),
    File(Arc<SpoolFile>),
    Remote(Arc<dyn Pieces>),
}

/// The source of a body that is stored in a database.
#[async_trait]
pub trait Pieces: Send + Sync {
    /// The piece that starts at this byte, which is 0 or the end of another piece.
    async fn piece(&self, start: u64) -> io::Result<Bytes>;
}

impl fmt::Debug for dyn Pieces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A file that is removed with its last handle, unless a store has taken it over.
#[derive(Debug)]
pub struct SpoolFile {
    path: PathBuf,
    is_kept: AtomicBool,
}

impl SpoolFile {
    /// A file that a store already owns.
    pub fn kept(path: PathBuf) -> Self {
        Self {
            path,
            is_kept: true.into(),
        }
    }

    /// Gives the file to a store, so that it is not removed.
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
            // Removing a large file would hold up the worker. One that stays behind is cleared away
            // when the store is next opened.
            let path = std::mem::take(&mut self.path);
            TRANSFERS.spawn(move || std::fs::remove_file(path));
        }
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self {
            size: bytes.len() as u64,
            digest: Digest::of(&bytes),
            location: BodyLocation::Memory(bytes),
        }
    }
}

impl Body {
    pub fn in_memory(&self) -> Option<&Bytes> {
        match &self.location {
            BodyLocation::Memory(bytes) => Some(bytes),
            BodyLocation::File(_) | BodyLocation::Remote(_) => None,
        }
    }

    /// The most that sending it queues for a slow reader, with the piece that is read from a file.
    pub fn memory_to_send(&self) -> usize {
        match &self.location {
            BodyLocation::Memory(bytes) => bytes.len().min(PIECE_BYTES),
            BodyLocation::File(_) | BodyLocation::Remote(_) => 2 * PIECE,
        }
    }

    pub fn file_name(&self) -> Option<&str> {
        match &self.location {
            BodyLocation::File(file) => file.path.file_name()?.to_str(),
            BodyLocation::Memory(_) | BodyLocation::Remote(_) => None,
        }
    }

    /// Copies the body to a file in `folder`, or to memory if it is small.
    pub async fn copy_to(&self, folder: &Path) -> io::Result<Self> {
        let (mut reader, mut writer) = (self.open().await?, Writer::new(folder));
        while !reader.is_done() {
            writer.push(&reader.next().await?);
            writer.spill().await?;
        }
        writer.finish().await
    }

    /// All the bytes of a body that is on this machine. It blocks, and is for work that is metered.
    pub fn read_blocking(&self) -> io::Result<Bytes> {
        match &self.location {
            BodyLocation::Memory(bytes) => Ok(bytes.clone()),
            BodyLocation::File(file) => {
                meter::reserve(self.size as usize);
                let mut bytes = vec![0; self.size as usize];
                File::open(file.path())?.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
            BodyLocation::Remote(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Reads the body into memory.
    pub async fn load(&self) -> io::Result<Self> {
        if self.in_memory().is_some() {
            return Ok(self.clone());
        }
        let (mut reader, mut bytes) = (self.open().await?, Vec::with_capacity(self.size as usize));
        while !reader.is_done() {
            bytes.extend_from_slice(&reader.next().await?);
        }
        Ok(Self {
            location: BodyLocation::Memory(bytes.into()),
            ..*self
        })
    }

    pub async fn open(&self) -> io::Result<Reader> {
        let source = match &self.location {
            BodyLocation::Memory(bytes) => Source::Memory(bytes.clone()),
            BodyLocation::File(file) => {
                let file = file.clone();
                Source::File(
                    Arc::new(TRANSFERS.run(move || File::open(file.path())).await?),
                    0,
                )
            }
            BodyLocation::Remote(pieces) => Source::Remote(pieces.clone(), 0),
        };
        Ok(Reader {
            source,
            left: self.size,
        })
    }
}

/// Reads a body piece by piece.
pub struct Reader {
    source: Source,
    left: u64,
}

enum Source {
    Memory(Bytes),
    /// A file or a database, with the offset of the next piece.
    File(Arc<File>, u64),
    Remote(Arc<dyn Pieces>, u64),
}

impl Reader {
    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    /// The next piece. A file that has lost its end is an error, and never a shorter body.
    pub async fn next(&mut self) -> io::Result<Bytes> {
        let wanted = self.left.min(PIECE as u64) as usize;
        let piece = match &mut self.source {
            Source::Memory(bytes) => bytes.split_to(wanted),
            Source::File(file, start) => {
                let (file, at, mut piece) = (file.clone(), *start, vec![0; wanted]);
                let read = move || file.read_exact_at(&mut piece, at).map(|()| piece);
                let piece = TRANSFERS.run(read).await?;
                *start += wanted as u64;
                piece.into()
            }
            Source::Remote(pieces, start) => {
                let piece = pieces.piece(*start).await?;
                *start += piece.len() as u64;
                piece
            }
        };
        let left = self.left.checked_sub(piece.len() as u64);
        self.left = left.ok_or(io::ErrorKind::InvalidData)?;
        Ok(piece)
    }
}
