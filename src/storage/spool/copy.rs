//! A copy of a body that is passing through, in case it must be sent again.

use std::io::{self, SeekFrom};

use bytes::{Bytes, BytesMut};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use super::PIECE;

/// A replayable copy of a streamed body. Its start is in an unnamed file, which not even a crash leaves
/// behind, and its end in memory.
#[derive(Default)]
pub struct BodyCopy {
    file: Option<File>,
    on_disk: u64,
    tail: Vec<u8>,
    /// How much of it the current attempt has sent.
    position: u64,
    is_whole: bool,
    /// Whether the current attempt has sent its end, which may be an empty piece.
    has_ended: bool,
}

impl BodyCopy {
    /// Adds a piece that is being sent. All earlier pieces must have been sent.
    pub async fn push(&mut self, piece: &[u8], is_last: bool) -> io::Result<()> {
        (self.is_whole, self.has_ended) = (is_last, is_last);
        self.tail.extend_from_slice(piece);
        self.position += piece.len() as u64;
        if self.tail.len() > PIECE {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(
                    tokio::task::spawn_blocking(tempfile::tempfile)
                        .await??
                        .into(),
                ),
            };
            file.write_all(&self.tail).await?;
            file.flush().await?;
            self.on_disk += self.tail.len() as u64;
            self.tail.clear();
        }
        Ok(())
    }

    /// Goes back to the start, for another attempt.
    pub async fn rewind(&mut self) -> io::Result<()> {
        (self.position, self.has_ended) = (0, false);
        match &mut self.file {
            Some(file) => file.seek(SeekFrom::Start(0)).await.map(drop),
            None => Ok(()),
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.position < self.size() || self.is_whole && !self.has_ended
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn size(&self) -> u64 {
        self.on_disk + self.tail.len() as u64
    }

    /// The next piece that [is unsent](Self::has_unsent).
    pub async fn next(&mut self) -> io::Result<Bytes> {
        let piece = match self.file.as_mut().filter(|_| self.position < self.on_disk) {
            Some(file) => {
                let mut piece =
                    BytesMut::zeroed((self.on_disk - self.position).min(PIECE as u64) as usize);
                file.read_exact(&mut piece).await?;
                piece.freeze()
            }
            None => Bytes::copy_from_slice(&self.tail),
        };
        self.position += piece.len() as u64;
        self.has_ended = self.is_whole && self.position == self.size();
        Ok(piece)
    }
}
