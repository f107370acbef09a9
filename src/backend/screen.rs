//! Keeps the gateway's credentials out of a reply. Backends echo them in error pages and in links.

use bytes::Bytes;
use http::header::SET_COOKIE;
use http::{HeaderName, HeaderValue};
use memchr::memmem::Finder;
use pingora::http::ResponseHeader;

/// A shorter one could stand in a reply by chance, and a value must not change for that.
const SHORTEST_SECRET: usize = 12;

#[derive(Default)]
pub struct Secrets {
    texts: Vec<Finder<'static>>,
    /// Headers that would let their reader in, whatever they hold.
    pub headers: Vec<HeaderName>,
}

impl Secrets {
    pub fn add(&mut self, text: &str) {
        if text.len() >= SHORTEST_SECRET
            && self
                .texts
                .iter()
                .all(|known| known.needle() != text.as_bytes())
        {
            self.texts.push(Finder::new(text).into_owned());
            // One may lie within another.
            self.texts
                .sort_by_key(|text| std::cmp::Reverse(text.needle().len()));
        }
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.texts.iter().any(|text| text.find(bytes).is_some())
    }

    /// Overwrites each with as many asterisks, so that no length changes.
    pub fn mask(&self, bytes: &mut [u8]) {
        for text in &self.texts {
            let mut done = 0;
            while let Some(found) = text.find(&bytes[done..]) {
                let start = done + found;
                done = start + text.needle().len();
                bytes[start..done].fill(b'*');
            }
        }
    }

    pub(super) fn screen_head(&self, head: &ResponseHeader) -> ResponseHeader {
        let mut screened = head.clone();
        screened.remove_header(&SET_COOKIE);
        self.headers
            .iter()
            .for_each(|name| drop(screened.remove_header(name)));
        let shows_one = |value: &HeaderValue| self.are_in(value.as_bytes());
        for name in head.headers.keys() {
            if screened.headers.get_all(name).iter().any(shows_one) {
                screened.remove_header(name);
                for value in head.headers.get_all(name) {
                    let mut value = value.as_bytes().to_vec();
                    self.mask(&mut value);
                    screened
                        .append_header(name, value)
                        .expect("it was a header before");
                }
            }
        }
        screened
    }

    /// The next piece of a body. `held` keeps back an end that may be the start of a secret.
    pub(super) fn screen_piece(&self, held: &mut Vec<u8>, piece: Bytes, is_last: bool) -> Bytes {
        if self.texts.is_empty() {
            return piece;
        }
        let mut bytes = std::mem::take(held);
        bytes.extend_from_slice(&piece);
        self.mask(&mut bytes);
        if !is_last {
            let earliest = bytes.len().saturating_sub(self.texts[0].needle().len());
            let begins_one = |start: &usize| {
                self.texts
                    .iter()
                    .any(|text| text.needle().starts_with(&bytes[*start..]))
            };
            if let Some(start) = (earliest..bytes.len()).find(begins_one) {
                *held = bytes.split_off(start);
            }
        }
        bytes.into()
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_pieces_are_cut() {
        let mut secrets = Secrets::default();
        secrets.add("abab-0123456789");
        secrets.add("short");
        let body = b"ababab-0123456789abab-0123456789 short abab-01";
        for size in 1..=body.len() {
            let (mut held, mut out) = (Vec::new(), Vec::new());
            for (index, piece) in body.chunks(size).enumerate() {
                let is_last = (index + 1) * size >= body.len();
                out.extend(secrets.screen_piece(&mut held, Bytes::copy_from_slice(piece), is_last));
            }
            assert_eq!(
                str::from_utf8(&out).unwrap(),
                format!("ab{} short abab-01", "*".repeat(30))
            );
        }
    }
}
