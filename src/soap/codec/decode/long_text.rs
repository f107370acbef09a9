//! Strings and base64, which can be most of a message, go to the output with no copy on the way.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::{Decoder, Result};
use crate::formats::json::scan::plain_length;
use crate::formats::json::write;
use crate::formats::xml::Shortcuts;
use crate::soap::codec::{Form, Scalar};
use crate::soap::xsd::simple::{Primitive, WhiteSpace};

/// How many characters of base64 are checked at a time.
const CHUNK: usize = 1024;

impl Decoder<'_, '_> {
    /// Writes the open element's text if it is a value of such a type. Otherwise it is open again.
    pub(super) fn long_text(&mut self, scalar: &Scalar) -> Result<bool> {
        let is_base64 = match scalar.form {
            _ if self.reader.shortcuts == Shortcuts::Never
                || scalar.simple.facets.enumeration.is_some() =>
            {
                return Ok(false);
            }
            Form::Atom(Primitive::String) if scalar.simple.white_space == WhiteSpace::Preserve => {
                false
            }
            Form::Atom(Primitive::Base64) => true,
            _ => return Ok(false),
        };
        let (depth, start) = (self.reader.depth(), self.out.len());
        let (element, out) = (self.reader.open_element_start(), &mut self.out);
        out.push(b'"');
        let child = self.reader.text_in_pieces(|piece| match is_base64 {
            true => push_unspaced(out, piece.as_bytes()),
            false => write::escaped(out, piece),
        })?;
        if child.is_none() && (!is_base64 || finish_base64(out, start + 1)) {
            out.push(b'"');
            return Ok(true);
        }
        out.truncate(start);
        self.reader.reopen(element, depth)?;
        Ok(false)
    }
}

fn push_unspaced(out: &mut Vec<u8>, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let (word, rest) = bytes.split_at(plain_length(bytes, [b' ']).max(1));
        out.extend_from_slice(word.trim_ascii_start());
        bytes = rest;
    }
}

/// Checks the base64 from `start` on, and gives it any padding that it lacks.
fn finish_base64(out: &mut Vec<u8>, start: usize) -> bool {
    let (mut chunks, mut bytes) = (out[start..].chunks(CHUNK), [0; CHUNK / 4 * 3]);
    let last = chunks.next_back().unwrap_or_default();
    let mut decode = |chunk| STANDARD_PAD_INDIFFERENT.decode_slice(chunk, &mut bytes);
    let is_valid = chunks.all(|chunk| decode(chunk) == Ok(CHUNK / 4 * 3)) && decode(last).is_ok();
    out.resize(start + (out.len() - start).next_multiple_of(4), b'=');
    is_valid
}
