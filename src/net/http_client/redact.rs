//! Keeps the gateway's credentials out of a reply. Backends echo them in error pages and in links.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memchr::memmem;
use pingora::http::ResponseHeader;

use super::{ReplyHead, Secrets};

/// How many bytes before a piece are kept: enough for a `\uXXXX` escape, and for a fault's tag.
const LOOK_BEHIND: usize = 6;
/// How many bytes after digits show whether their number goes on.
const LOOK_AHEAD: usize = 2;

/// Masks the secrets in one reply, as it streams. No length changes.
pub(super) struct SecretRedactor {
    secrets: Arc<Secrets>,
    head: Option<ResponseHeader>,
    is_error: bool,
    /// The last bytes that were passed on, and then an end that may be the start of a secret.
    held: Vec<u8>,
    /// How many of `held` were passed on.
    passed: usize,
    /// The syntax at the end of what was passed on.
    syntax: Syntax,
    /// The redactor for the body once it is decompressed.
    decoded: Option<Box<SecretRedactor>>,
}

impl SecretRedactor {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self {
            secrets,
            head: None,
            is_error: false,
            held: Vec::new(),
            passed: 0,
            syntax: Syntax::Start,
            decoded: None,
        }
    }

    /// The redactor for the reply's body after it has been decompressed.
    pub fn decoded(&mut self) -> &mut Self {
        self.decoded.get_or_insert_with(|| {
            Box::new(Self {
                is_error: self.is_error,
                ..Self::new(self.secrets.clone())
            })
        })
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.secrets.clone()
    }

    pub fn head(&self) -> Option<&ResponseHeader> {
        self.head.as_ref()
    }

    /// Keeps a masked copy of the reply's head, for [`Self::head`], if it has anything to mask.
    pub fn take_head(&mut self, head: &ReplyHead) {
        self.is_error = !head.status.is_success();
        let secrets = &self.secrets;
        let shows_one = |bytes: &[u8]| {
            (secrets.texts(self.is_error)).any(|text| text.finder.find(bytes).is_some())
        };
        let has_header = |name: &http::HeaderName| head.values(name.as_str()).next().is_some();
        if !shows_one(head.text()) && !secrets.headers.iter().any(has_header) {
            return;
        }
        let mut redacted = head.mapped().clone();
        if shows_one(head.reason().as_bytes()) {
            (redacted.set_reason_phrase(None)).expect("the usual phrase is valid");
        }
        let head = head.mapped();
        // A login reads these in a 401, which no caller then gets.
        let is_read = |name: &_| {
            head.status == http::StatusCode::UNAUTHORIZED
                && [http::header::WWW_AUTHENTICATE, super::PERSISTENT_AUTH].contains(name)
        };
        for name in secrets.headers.iter().filter(|name| !is_read(name)) {
            redacted.remove_header(name);
        }
        for name in head.headers.keys() {
            if redacted
                .headers
                .get_all(name)
                .iter()
                .any(|value| shows_one(value.as_bytes()))
            {
                redacted.remove_header(name);
                for value in head.headers.get_all(name) {
                    let mut value = value.as_bytes().to_vec();
                    let whole = 0..value.len();
                    mask(secrets, self.is_error, &mut value, whole, Syntax::Other);
                    redacted
                        .append_header(name, value)
                        .expect("it was a header before");
                }
            }
        }
        self.head = Some(redacted);
    }

    /// Masks the next piece, and returns as much of the body as can be passed on.
    pub fn take_piece(&mut self, piece: Bytes, is_last: bool) -> Bytes {
        if self.secrets.is_empty() {
            return piece;
        }
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(&piece);
        self.is_error = self.is_error || self.opens_fault(&bytes);
        let end = if is_last {
            bytes.len()
        } else {
            self.undecided_from(&bytes)
        };
        let ready = self.passed..end;
        mask(
            &self.secrets,
            self.is_error,
            &mut bytes,
            ready.clone(),
            self.syntax,
        );
        if self.secrets.texts(true).any(|text| text.is_numeric) {
            self.syntax = self.syntax.after(&bytes[ready.clone()]);
        }
        self.passed = end.min(LOOK_BEHIND);
        self.held = bytes[end - self.passed..].to_vec();
        Bytes::from(bytes).slice(ready)
    }

    /// Masks a whole body, such as one that came compressed.
    pub fn whole_body(&self, body: Bytes) -> Bytes {
        let mut bytes = Vec::from(body);
        let is_error = self.is_error || self.opens_fault(&bytes);
        mask_whole(&self.secrets, is_error, &mut bytes);
        bytes.into()
    }

    /// Whether a SOAP fault begins here, which some backends send under 200.
    fn opens_fault(&self, bytes: &[u8]) -> bool {
        let matters = self.secrets.texts(true).count() > self.secrets.texts(false).count();
        let is_tag = |start| {
            matches!(bytes[..start], [.., b'<' | b':'])
                && matches!(bytes[start + 5..], [b'>' | b' ', ..])
        };
        matters && memmem::find_iter(bytes, "Fault").any(is_tag)
    }

    /// The offset of a suffix that may be the start of a secret, depending on what comes next.
    fn undecided_from(&self, bytes: &[u8]) -> usize {
        let starts = self.secrets.texts(self.is_error).filter_map(|text| {
            let needle = text.finder.needle();
            let needed = needle.len() + if text.is_numeric { LOOK_AHEAD } else { 0 };
            let earliest = (bytes.len() + 1).saturating_sub(needed).max(self.passed);
            (earliest..bytes.len())
                .find(|&start| bytes[start..].iter().zip(needle).all(|(a, b)| a == b))
        });
        starts.min().unwrap_or(bytes.len())
    }
}

pub(super) fn mask_whole(secrets: &Secrets, is_error: bool, bytes: &mut [u8]) {
    mask(secrets, is_error, bytes, 0..bytes.len(), Syntax::Start);
}

/// Overwrites with asterisks each secret that starts within `range`, before which `syntax` holds.
fn mask(secrets: &Secrets, is_error: bool, bytes: &mut [u8], range: Range<usize>, syntax: Syntax) {
    for text in secrets.texts(is_error) {
        let (mut from, mut scanned, mut syntax) = (range.start, range.start, syntax);
        while let Some(start) = text.finder.find(&bytes[from..]).map(|found| from + found)
            && start < range.end
        {
            let end = start + text.finder.needle().len();
            from = start + 1;
            if text.is_numeric {
                (syntax, scanned) = (syntax.after(&bytes[scanned..start]), start);
            }
            let is_alone = || syntax == Syntax::Start && bytes[end..].trim_ascii().is_empty();
            let is_json_number = text.is_numeric && (syntax == Syntax::Json || is_alone());
            if text.is_numeric
                && is_in_longer_number(&bytes[..start], &bytes[end..], is_json_number)
            {
                continue;
            }
            bytes[start..end].fill(b'*');
            if is_json_number {
                (bytes[start], bytes[end - 1]) = (b'"', b'"');
            }
        }
    }
}

fn is_in_longer_number(before: &[u8], after: &[u8], is_json_number: bool) -> bool {
    let goes_back = match before {
        // The digit belongs to an escape.
        [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => false,
        [.., b'0'..=b'9'] | [.., b'0'..=b'9', b'.'] => true,
        [.., b'-' | b'+' | b'e' | b'E'] => is_json_number,
        _ => false,
    };
    let goes_on = match after {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => true,
        [b'e' | b'E', ..] => is_json_number,
        _ => false,
    };
    goes_back || goes_on
}

/// The syntax at an offset in a message. Outside JSON's strings, a mask needs quotes of its own.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Start,
    Json,
    JsonString,
    JsonEscape,
    Other,
}

impl Syntax {
    fn after(self, bytes: &[u8]) -> Self {
        bytes
            .iter()
            .fold(self, |syntax, byte| match (syntax, byte) {
                (Self::Start, b'{' | b'[') | (Self::JsonString, b'"') => Self::Json,
                // White space and a byte order mark decide nothing.
                (Self::Start, _) if byte.is_ascii_graphic() => Self::Other,
                (Self::Json, b'"') | (Self::JsonEscape, _) => Self::JsonString,
                (Self::JsonString, b'\\') => Self::JsonEscape,
                _ => syntax,
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::http_client::Masked;

    #[test]
    fn a_secret_is_masked_wherever_the_pieces_are_cut() {
        let mut secrets = Secrets::default();
        for secret in [
            "abab-0123456789",
            "short",
            "900719925474",
            "backslash-at-end\\",
        ] {
            secrets.add(secret, Masked::Always);
        }
        secrets.add("only-in-errors", Masked::InErrors);
        let secrets = Arc::new(secrets);
        for (body, masked) in [
            (
                "ababab-0123456789abab-0123456789 short abab-01",
                "ab****************************** short abab-01",
            ),
            (
                r#"[900719925474, "\": 900719925474,", 1900719925474, 900719925474.5, -900719925474]"#,
                r#"["**********", "\": ************,", 1900719925474, 900719925474.5, -900719925474]"#,
            ),
            ("key%20900719925474", "key%20************"),
            (r#"["backslash-at-end\\"]"#, r#"["******************"]"#),
            (
                "only-in-errors <s:Fault>only-in-errors",
                "only-in-errors <s:Fault>**************",
            ),
        ] {
            // A piece that opens a fault is masked as a whole.
            for size in 1..=body.len().min(if body.contains("Fault") { 8 } else { 99 }) {
                let (mut redactor, mut out) = (SecretRedactor::new(secrets.clone()), Vec::new());
                for (index, piece) in body.as_bytes().chunks(size).enumerate() {
                    let is_last = (index + 1) * size >= body.len();
                    out.extend(redactor.take_piece(Bytes::copy_from_slice(piece), is_last));
                }
                assert_eq!(str::from_utf8(&out).unwrap(), masked, "{size}");
            }
        }
    }
}
