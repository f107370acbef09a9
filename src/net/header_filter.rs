//! Removes the headers that hold a control character from a backend's reply.
//!
//! Pingora refuses a whole reply for one, after the backend has done the work, so they are removed
//! before it reads them.

/// Headers without which the body would be misread. If one is damaged, the reply is left to fail.
const ESSENTIAL: [&str; 7] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "transfer-encoding",
    "upgrade",
];
/// Headers without which a cache could reuse what it must not. If one is damaged, the reply becomes
/// `no-store`.
const LIMITS_REUSE: [&str; 4] = ["cache-control", "expires", "pragma", "vary"];
/// Pingora's own limit. A longer head is passed on, for it to refuse.
const LONGEST_HEAD: usize = 1 << 20;

/// Holds a reply's bytes back until its head is whole. A clean head that comes in one piece is not copied.
#[derive(Debug, Default)]
pub struct HeadFilter {
    is_expecting: bool,
    /// The start of a head.
    held: Vec<u8>,
    /// What has been filtered and not yet read.
    ready: Vec<u8>,
}

impl HeadFilter {
    /// Notes that the next bytes start a reply.
    pub fn expect_reply(&mut self) {
        self.is_expecting = true;
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.ready.is_empty()
    }

    /// Whether the bytes that have just come may be read as they are. Otherwise it keeps them.
    /// No bytes mean the end of the stream.
    pub fn passes(&mut self, bytes: &[u8]) -> bool {
        if !self.is_expecting {
            return true;
        }
        if self.held.is_empty() && (bytes.is_empty() || is_clean_final_head(bytes)) {
            self.is_expecting = false;
            return true;
        }
        // The blank line may start in the bytes before these.
        let mut searched = self.held.len().saturating_sub(2);
        self.held.extend_from_slice(bytes);
        let mut done = 0;
        while self.is_expecting {
            let rest = &self.held[done..];
            match head_length(&rest[searched..]).map(|length| searched + length) {
                Some(length) => {
                    self.is_expecting = is_interim(rest);
                    filter(&rest[..length], &mut self.ready);
                    (done, searched) = (done + length, 0);
                }
                None if bytes.is_empty() || !may_be_head(rest) => self.is_expecting = false,
                None => break,
            }
        }
        self.held.drain(..done);
        if !self.is_expecting {
            self.ready.extend(std::mem::take(&mut self.held));
        }
        false
    }

    /// Takes up to `limit` of the bytes that it has kept and filtered.
    pub fn take(&mut self, limit: usize) -> Option<Vec<u8>> {
        (!self.ready.is_empty()).then(|| {
            let rest = self.ready.split_off(limit.min(self.ready.len()));
            std::mem::replace(&mut self.ready, rest)
        })
    }
}

fn is_clean_final_head(bytes: &[u8]) -> bool {
    !is_interim(bytes) && head_length(bytes).is_some_and(|length| !is_damaged(&bytes[..length]))
}

/// Whether this is a 1xx reply, after which another head comes.
fn is_interim(head: &[u8]) -> bool {
    let status = head.trim_ascii_start().get("HTTP/1.1 ".len()..);
    status.is_some_and(|status| status.starts_with(b"1") && !status.starts_with(b"101"))
}

fn may_be_head(start: &[u8]) -> bool {
    let mut pairs = start.trim_ascii_start().iter().zip(b"HTTP/1.");
    start.len() <= LONGEST_HEAD && pairs.all(|(found, expected)| found == expected)
}

/// The length of a whole head, with the blank line that ends it.
fn head_length(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|end| match bytes[end + 1..] {
        [b'\n', ..] => Some(end + 2),
        [b'\r', b'\n', ..] => Some(end + 3),
        _ => None,
    })
}

/// Whether whole lines hold a control character besides tabs and their ends. It has no early exit, so that it vectorises.
fn is_damaged(lines: &[u8]) -> bool {
    let pairs = lines.iter().zip(lines.iter().skip(1));
    pairs.fold(false, |found, (&byte, &next)| {
        let is_layout = (byte == b'\t') | (byte == b'\n') | ((byte == b'\r') & (next == b'\n'));
        found | (byte.is_ascii_control() & !is_layout)
    })
}

fn filter(head: &[u8], out: &mut Vec<u8>) {
    // A line that starts with white space continues the header before it.
    let mut fields = head.chunk_by(|byte, next| *byte != b'\n' || matches!(next, b' ' | b'\t'));
    let status_line = fields.next().unwrap_or_default();
    match status_line.get(.."HTTP/1.1 200 ".len()) {
        Some(without_reason) if is_damaged(status_line) && !hides(status_line, &ESSENTIAL) => {
            out.extend(without_reason.iter().chain(b"\r\n"))
        }
        _ => out.extend_from_slice(status_line),
    }
    for field in fields {
        if !is_damaged(field) || !field.contains(&b':') || is_or_hides(field, &ESSENTIAL) {
            out.extend_from_slice(field);
        } else if is_or_hides(field, &LIMITS_REUSE) {
            out.extend_from_slice(b"Cache-Control: no-store\r\n");
        }
    }
}

fn is_or_hides(field: &[u8], names: &[&str]) -> bool {
    has_name(field, names) || hides(field, names)
}

/// Whether one of these headers follows a control character, which its writer may have meant as a line's end.
fn hides(field: &[u8], names: &[&str]) -> bool {
    let mut pieces = field.split(u8::is_ascii_control).skip(1);
    pieces.any(|piece| has_name(piece, names))
}

fn has_name(field: &[u8], names: &[&str]) -> bool {
    let Some(colon) = memchr::memchr(b':', field) else {
        return false;
    };
    let name = field[..colon].iter().filter(|byte| byte.is_ascii_graphic());
    let name = name.map(u8::to_ascii_lowercase);
    names.iter().any(|known| name.clone().eq(known.bytes()))
}
