//! Decompresses a body and enforces its size limit, both as received and as decoded.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use pingora::protocols::http::v1::common::header_value_content_length;

use super::{MemoryReservation, OverBudget};

/// The size of the buffer into which a connection's body is read.
pub const READ_BUFFER: usize = 64 * 1024;
/// Compressed bytes are decoded this many at a time, since each can stand for a thousand.
const COMPRESSED_STEP: usize = 1024;

/// Why a body is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than the limit of {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("the body has an unsupported Content-Encoding; expected gzip, deflate or none")]
    UnsupportedEncoding,
    #[error("the body is not the whole, valid compressed data that its Content-Encoding names")]
    Corrupt,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

/// Decodes a body piece by piece, and stops at the first piece that exceeds the limit.
pub struct BodyDecoder {
    decoder: Decoder,
    /// Bytes received, before decoding. These count too, since gzip can be padded indefinitely.
    received: u64,
    declared: Option<u64>,
}

enum Decoder {
    Identity(Sink),
    Gzip(Box<MultiGzDecoder<Sink>>),
    Deflate(Box<ZlibDecoder<Sink>>),
}

/// Counts the decoded bytes, and buffers them if `kept` is set.
struct Sink {
    size: u64,
    limit: u64,
    kept: Option<Vec<u8>>,
    /// The largest capacity that `kept` can need.
    max_capacity: usize,
    /// The smallest capacity that is allocated for `kept`.
    min_capacity: usize,
}

impl BodyDecoder {
    /// Creates a decoder, unless the headers already say that the body is too large or has an
    /// unsupported encoding.
    pub fn new(headers: &HeaderMap, limit: u64) -> Result<Self, BodyError> {
        let declared = header_value_content_length(headers.get(CONTENT_LENGTH)).map(|n| n as u64);
        if declared.is_some_and(|length| length > limit) {
            return Err(BodyError::TooLarge { limit });
        }
        let sink = Sink {
            size: 0,
            limit,
            kept: None,
            max_capacity: usize::try_from(limit).unwrap_or(usize::MAX),
            min_capacity: 0,
        };
        let mut codings = headers.get_all(CONTENT_ENCODING).iter();
        let coding = codings.next().map(|c| c.as_bytes().to_ascii_lowercase());
        let decoder = match (coding.as_deref(), codings.next()) {
            (None | Some(b"" | b"identity"), None) => Decoder::Identity(Sink {
                max_capacity: declared.map_or(sink.max_capacity, |length| length as usize),
                ..sink
            }),
            (Some(b"gzip" | b"x-gzip"), None) => Decoder::Gzip(MultiGzDecoder::new(sink).into()),
            (Some(b"deflate"), None) => Decoder::Deflate(ZlibDecoder::new(sink).into()),
            _ => return Err(BodyError::UnsupportedEncoding),
        };
        Ok(Self {
            decoder,
            received: 0,
            declared,
        })
    }

    /// Like [`Self::new`], for a backend's reply. Its whole `Content-Length` is reserved at once,
    /// so that several large replies do not each take a part of the budget and then all run out.
    pub fn of_reply(headers: &HeaderMap, limit: u64) -> Result<Self, BodyError> {
        let mut body = Self::new(headers, limit)?;
        if let (Decoder::Identity(sink), Some(_)) = (&mut body.decoder, body.declared) {
            sink.min_capacity = sink.max_capacity;
        }
        Ok(body)
    }

    /// The body's `Content-Length`.
    pub fn declared(&self) -> Option<u64> {
        self.declared
    }

    /// Counts a piece of a body that is streamed through.
    pub fn count(&mut self, piece: &[u8]) -> Result<(), BodyError> {
        self.received += piece.len() as u64;
        let writer: &mut dyn Write = match &mut self.decoder {
            Decoder::Identity(sink) => sink,
            Decoder::Gzip(decoder) => decoder,
            Decoder::Deflate(decoder) => decoder,
        };
        let written = writer.write_all(piece).and_then(|()| writer.flush());
        self.check_result(written)
    }

    /// Counts a piece and buffers what it decodes to, charging the reservation.
    pub async fn keep(
        &mut self,
        piece: &[u8],
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<(), BodyError> {
        // The connection's read buffer fills with the body, and the piece may be a copy of that.
        let buffered = READ_BUFFER.saturating_sub(self.received as usize);
        reservation.grow(2 * piece.len().min(buffered))?;
        for part in self.parts(piece) {
            let before = (self.kept().len(), self.kept().capacity());
            // Memory is charged before it is allocated, where its size is known. It may be all of a
            // large reply's.
            let expected = match &self.decoder {
                Decoder::Identity(sink) => sink.capacity_for(part.len()),
                Decoder::Gzip(_) | Decoder::Deflate(_) => before.1,
            };
            reservation.grow(expected - before.1)?;
            let kept = self.decode(part)?;
            reservation.grow(kept.capacity().saturating_sub(expected))?;
            reservation
                .turn()
                .spend(part.len().max(kept.len() - before.0))
                .await;
        }
        Ok(())
    }

    /// Splits a piece into parts that each decode to a megabyte at most.
    pub fn parts<'p>(&self, piece: &'p [u8]) -> std::slice::Chunks<'p, u8> {
        piece.chunks(match self.decoder {
            Decoder::Identity(_) => usize::MAX,
            Decoder::Gzip(_) | Decoder::Deflate(_) => COMPRESSED_STEP,
        })
    }

    /// Decodes one of a piece's [parts](Self::parts) into the buffer, and returns the whole buffer.
    pub fn decode(&mut self, part: &[u8]) -> Result<&mut Vec<u8>, BodyError> {
        // The sink keeps nothing until it has a buffer.
        self.kept();
        self.count(part)?;
        Ok(self.kept())
    }

    fn kept(&mut self) -> &mut Vec<u8> {
        self.sink().kept.get_or_insert_default()
    }

    /// Checks that the body is complete, and returns what was buffered.
    pub fn finish(&mut self) -> Result<Bytes, BodyError> {
        let finished = match &mut self.decoder {
            Decoder::Gzip(decoder) if self.received > 0 => decoder.try_finish(),
            Decoder::Deflate(decoder) if self.received > 0 => decoder.try_finish(),
            _ => Ok(()),
        };
        self.check_result(finished)?;
        Ok(self.sink().kept.take().unwrap_or_default().into())
    }

    /// Like [`Self::finish`], after [`Self::keep`]. Spare capacity and the read buffer are credited
    /// to the reservation.
    pub fn finish_kept(
        &mut self,
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<Bytes, BodyError> {
        let mut kept = Vec::from(self.finish()?);
        reservation
            .shrink(kept.capacity() - kept.len() + 2 * READ_BUFFER.min(self.received as usize));
        kept.shrink_to_fit();
        Ok(kept.into())
    }

    fn check_result(&mut self, decoded: io::Result<()>) -> Result<(), BodyError> {
        let Sink { size, limit, .. } = *self.sink();
        if size.max(self.received) > limit {
            return Err(BodyError::TooLarge { limit });
        }
        decoded.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => OverBudget::Process.into(),
            _ => BodyError::Corrupt,
        })
    }

    fn sink(&mut self) -> &mut Sink {
        match &mut self.decoder {
            Decoder::Identity(sink) => sink,
            Decoder::Gzip(decoder) => decoder.get_mut(),
            Decoder::Deflate(decoder) => decoder.get_mut(),
        }
    }
}

impl Sink {
    /// The capacity that `kept` will have after taking `more` bytes.
    fn capacity_for(&self, more: usize) -> usize {
        let (length, capacity) =
            (self.kept.as_ref()).map_or((0, 0), |it| (it.len(), it.capacity()));
        let needed = length + more;
        if needed <= capacity || needed as u64 > self.limit {
            return capacity;
        }
        // Spare capacity is charged too, so it grows by less than a `Vec` would.
        let padded = (needed + length / 2)
            .max(self.min_capacity)
            .min(self.max_capacity);
        padded.max(needed)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        if self.size > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let capacity = self.capacity_for(bytes.len());
        if let Some(kept) = &mut self.kept {
            kept.try_reserve_exact(capacity - kept.len())?;
            kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};
    use std::io::Read;

    #[tokio::main(flavor = "current_thread")]
    async fn read(coding: &str, body: &[u8], limit: u64) -> Result<Bytes, BodyError> {
        let mut reservation = MemoryReservation::unlimited();
        let headers = HeaderMap::from_iter([(CONTENT_ENCODING, coding.parse().unwrap())]);
        let mut decoder = BodyDecoder::new(&headers, limit)?;
        for piece in body.chunks(7) {
            decoder.keep(piece, &mut reservation).await?;
        }
        decoder.finish()
    }

    #[test]
    fn compressed_bodies_are_measured_decoded_and_must_be_whole() {
        let plain = vec![b'a'; 100_000];
        let (mut gzip, mut deflate) = (Vec::new(), Vec::new());
        let level = Compression::default();
        GzEncoder::new(&plain[..], level)
            .read_to_end(&mut gzip)
            .unwrap();
        ZlibEncoder::new(&plain[..], level)
            .read_to_end(&mut deflate)
            .unwrap();

        for (coding, body) in [("GZIP", gzip), ("deflate", deflate)] {
            assert_eq!(read(coding, &body, 100_000).unwrap(), plain);
            let too_large = BodyError::TooLarge { limit: 99_999 };
            assert_eq!(read(coding, &body, 99_999), Err(too_large));
            let cut = &body[..body.len() - 3];
            assert_eq!(read(coding, cut, 100_000), Err(BodyError::Corrupt));
            assert_eq!(read(coding, b"", 10).unwrap(), "");
        }
        assert_eq!(read("br", b"x", 10), Err(BodyError::UnsupportedEncoding));
    }
}
