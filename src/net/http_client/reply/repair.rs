//! Mends the head of a backend's reply before it is parsed: it joins folded lines, and removes the headers that hold a
//! control character. Otherwise one such header would fail a call that the backend has carried out.

use std::borrow::Cow;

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

/// A whole head, mended. One that needs nothing is not copied.
pub(super) fn repaired(head: &[u8]) -> Cow<'_, [u8]> {
    if !any_pair(head, |byte, next| {
        is_stray(byte, next) | is_fold(byte, next)
    }) {
        return Cow::Borrowed(head);
    }
    let mut out = Vec::with_capacity(head.len());
    let mut fields = head.chunk_by(|&byte, &next| byte != b'\n' || is_fold(byte, next));
    let status_line = fields.next().unwrap_or_default();
    match status_line.get(.."HTTP/1.1 200 ".len()) {
        Some(without_reason) if is_damaged(status_line) && !hides(status_line, &ESSENTIAL) => {
            out.extend(without_reason.iter().chain(b"\r\n"))
        }
        _ => out.extend_from_slice(status_line),
    }
    for field in fields {
        let mut lines = field.split_inclusive(|byte| *byte == b'\n');
        let first = lines.next().unwrap_or_default();
        if !is_damaged(field) && first.contains(&b':') {
            out.extend_from_slice(first.trim_ascii_end());
            for more in lines.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty()) {
                out.extend([b' '].iter().chain(more));
            }
            out.extend_from_slice(b"\r\n");
        } else if !is_damaged(field) || !field.contains(&b':') || is_or_hides(field, &ESSENTIAL) {
            out.extend_from_slice(field);
        } else if is_or_hides(field, &LIMITS_REUSE) {
            out.extend_from_slice(b"Cache-Control: no-store\r\n");
        }
    }
    Cow::Owned(out)
}

/// Whether a test holds for some byte and the next. It has no early exit, so that it vectorises.
fn any_pair(lines: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    let pairs = lines.iter().zip(lines.iter().skip(1));
    pairs.fold(false, |found, (&byte, &next)| found | test(byte, next))
}

/// Whether a byte is a control character, besides a tab or a line's end.
fn is_stray(byte: u8, next: u8) -> bool {
    let is_layout = (byte == b'\t') | (byte == b'\n') | ((byte == b'\r') & (next == b'\n'));
    byte.is_ascii_control() & !is_layout
}

/// Whether the next line starts with white space, and so continues the header before it.
fn is_fold(byte: u8, next: u8) -> bool {
    (byte == b'\n') & ((next == b' ') | (next == b'\t'))
}

fn is_damaged(lines: &[u8]) -> bool {
    any_pair(lines, is_stray)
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
