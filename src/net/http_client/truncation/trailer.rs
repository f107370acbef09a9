//! Finds the bytes that stand near the end of a multipart message, a PDF, a ZIP archive or a PNG.

use memchr::memmem;

use super::End;

/// Each format's first bytes, its trailer, and how much may follow that.
const FILES: [(&[u8], &[u8], usize); 3] = [
    (b"%PDF-", b"%%EOF", 1024),
    // The end of the central directory, whose comment may have 65,535 bytes.
    (b"PK\x03\x04", b"PK\x05\x06", 65_553),
    (b"\x89PNG", b"IEND\xAE\x42\x60\x82", usize::MAX),
];

/// Tracks where a format's end marker was last seen.
pub(super) struct Trailer {
    marker: Vec<u8>,
    most_after: usize,
    /// How many bytes have come since the last marker.
    after: Option<usize>,
    /// The last bytes, in which a marker may have begun.
    tail: Vec<u8>,
}

impl Trailer {
    /// The closing delimiter of a multipart message (RFC 2046, 5.1.1).
    pub fn of_multipart(boundary: &str) -> Self {
        Self::new(format!("--{boundary}--").into(), usize::MAX)
    }

    pub fn of_file(start: &[u8]) -> Option<Self> {
        let (_, marker, most_after) = FILES.iter().find(|(first, ..)| start.starts_with(first))?;
        Some(Self::new(marker.to_vec(), *most_after))
    }

    fn new(marker: Vec<u8>, most_after: usize) -> Self {
        Self {
            marker,
            most_after,
            after: None,
            tail: Vec::new(),
        }
    }

    pub fn follow(&mut self, piece: &[u8]) {
        self.tail.extend_from_slice(piece);
        self.after = match memmem::rfind(&self.tail, &self.marker) {
            Some(start) => Some(self.tail.len() - start - self.marker.len()),
            None => self.after.map(|after| after.saturating_add(piece.len())),
        };
        self.tail
            .drain(..self.tail.len().saturating_sub(self.marker.len()));
    }

    pub fn end(&self) -> End {
        match self.after {
            Some(after) if after <= self.most_after => End::Whole,
            // The marker may belong to an earlier revision of a PDF, or to an archive within this one.
            Some(_) => End::Unsure,
            None => End::Cut,
        }
    }
}
