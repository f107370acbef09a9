//! Writes HTTP/1 messages into a connection's queue.
//!
//! Pingora's sessions could write them, but only from an owned copy of the head
//! in two hash maps. For the upstream request alone, that adds 8% to the CPU of a pass-through call.

use std::io::Write;

/// Writes one header line.
pub fn header(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.reserve(name.len() + value.len() + 4);
    out.extend_from_slice(name);
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

pub fn content_length(out: &mut Vec<u8>, length: u64) {
    header(
        out,
        b"Content-Length",
        itoa::Buffer::new().format(length).as_bytes(),
    );
}

/// The error for a body that is longer or shorter than its head said, which would desynchronise the
/// connection.
#[derive(Debug)]
pub struct WrongLength;

/// A body's framing, and the encoder for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Body {
    /// The message has none, whatever its head says.
    None,
    /// So many bytes are still to come.
    Sized(u64),
    Chunked,
    UntilClose,
}

impl Body {
    /// Ends the head, with the header that chunks need.
    pub fn begin(self, out: &mut Vec<u8>) {
        if self == Self::Chunked {
            header(out, b"Transfer-Encoding", b"chunked");
        }
        out.extend_from_slice(b"\r\n");
    }

    pub fn write(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<(), WrongLength> {
        match self {
            Self::None => {}
            // An empty chunk would be the last.
            Self::Chunked if piece.is_empty() => {}
            Self::Chunked => {
                write!(out, "{:X}\r\n", piece.len()).expect("a Vec takes every write");
                out.extend_from_slice(piece);
                out.extend_from_slice(b"\r\n");
            }
            Self::Sized(left) => {
                *left = left.checked_sub(piece.len() as u64).ok_or(WrongLength)?;
                out.extend_from_slice(piece);
            }
            Self::UntilClose => out.extend_from_slice(piece),
        }
        Ok(())
    }

    pub fn end(&mut self, out: &mut Vec<u8>) -> Result<(), WrongLength> {
        match std::mem::replace(self, Self::None) {
            Self::Sized(1..) => return Err(WrongLength),
            Self::Chunked => out.extend_from_slice(b"0\r\n\r\n"),
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_keeps_to_its_framing() {
        let (mut chunked, mut out) = (Body::Chunked, Vec::new());
        for piece in ["0123456789abcdef!", "", "z"] {
            chunked.write(piece.as_bytes(), &mut out).unwrap();
        }
        chunked.end(&mut out).unwrap();
        assert_eq!(out, b"11\r\n0123456789abcdef!\r\n1\r\nz\r\n0\r\n\r\n");

        assert!(Body::Sized(1).write(b"ab", &mut out).is_err());
        assert!(Body::Sized(1).end(&mut out).is_err());
    }
}
