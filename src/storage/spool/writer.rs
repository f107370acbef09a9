//! Writes a body piece by piece, and syncs it to disk before it is reported as stored.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::{Body, BodyLocation, PIECE, SYNCS, SpoolFile, TRANSFERS};
use crate::formats::digest::Hasher;

/// Writes one body. After an error nothing is lost, and the same call may be made again.
pub struct Writer {
    folder: PathBuf,
    file: Option<Arc<(File, Arc<SpoolFile>)>>,
    /// What has been taken and is not in the file yet.
    pending: BytesMut,
    written: u64,
    /// The hash of what is in the file. Hashing is done with the writing, since it would hold up the
    /// worker.
    hasher: Hasher,
}

impl Writer {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            file: None,
            pending: BytesMut::new(),
            written: 0,
            hasher: Hasher::default(),
        }
    }

    pub fn size(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// Takes a piece. Memory stays bounded if [`spill`](Self::spill) follows.
    pub fn push(&mut self, piece: &[u8]) {
        self.pending.extend_from_slice(piece);
    }

    /// Moves what has been taken to the file, once there is enough of it.
    pub async fn spill(&mut self) -> io::Result<()> {
        if self.pending.len() > PIECE {
            self.write_pending().await
        } else {
            Ok(())
        }
    }

    /// Ends the body, and syncs it if it is in a file.
    pub async fn finish(&mut self) -> io::Result<Body> {
        self.spill().await?;
        let location = match self.file.clone() {
            None => BodyLocation::Memory(Bytes::copy_from_slice(&self.pending)),
            Some(open) => {
                self.write_pending().await?;
                let (folder, file) = (self.folder.clone(), open.1.clone());
                // The folder too, or a power cut could leave the file without its name.
                SYNCS
                    .run(move || {
                        open.0
                            .sync_all()
                            .and_then(|()| File::open(folder)?.sync_all())
                    })
                    .await?;
                BodyLocation::File(file)
            }
        };
        let mut hasher = self.hasher.clone();
        hasher.update(&self.pending);
        Ok(Body {
            size: self.size(),
            digest: hasher.finish(),
            location,
        })
    }

    async fn write_pending(&mut self) -> io::Result<()> {
        let open = match &self.file {
            Some(open) => open.clone(),
            None => {
                let path = self.folder.join(hex::encode(rand::random::<[u8; 16]>()));
                let created = TRANSFERS.run(move || {
                    let file = OpenOptions::new()
                        .write(true)
                        .create_new(true)
                        .mode(0o600)
                        .open(&path)?;
                    io::Result::Ok((
                        file,
                        Arc::new(SpoolFile {
                            path,
                            is_kept: false.into(),
                        }),
                    ))
                });
                self.file.insert(Arc::new(created.await?)).clone()
            }
        };
        let (piece, offset) = (self.pending.split().freeze(), self.written);
        let (copy, mut hasher) = (piece.clone(), self.hasher.clone());
        let write = move || {
            hasher.update(&copy);
            open.0.write_all_at(&copy, offset).map(|()| hasher)
        };
        match TRANSFERS.run(write).await {
            Ok(hasher) => (self.hasher, self.written) = (hasher, offset + piece.len() as u64),
            Err(error) => {
                self.pending.extend_from_slice(&piece);
                return Err(error);
            }
        }
        Ok(())
    }
}
