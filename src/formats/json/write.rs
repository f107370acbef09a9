//! Appends JSON to a buffer. Every item is followed by a comma, which [`close`] takes back.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scan::plain_length;

/// Writes a quoted string.
pub fn string(out: &mut Vec<u8>, text: &str) {
    out.reserve(text.len() + 3);
    out.push(b'"');
    escaped(out, text);
    out.push(b'"');
}

/// Writes a string or a piece of one, without the quotes.
#[inline]
pub fn escaped(out: &mut Vec<u8>, text: &str) {
    let mut bytes = text.as_bytes();
    loop {
        let (plain, rest) = bytes.split_at(plain_length(bytes, *b"\"\\"));
        out.extend_from_slice(plain);
        let [special, rest @ ..] = rest else { return };
        escape(out, *special);
        bytes = rest;
    }
}

fn escape(out: &mut Vec<u8>, byte: u8) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// Writes bytes as a string of base64.
pub fn base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let (start, length) = (out.len() + 1, bytes.len().div_ceil(3) * 4);
    out.resize(start + length + 1, b'"');
    BASE64_STANDARD
        .encode_slice(bytes, &mut out[start..start + length])
        .expect("there is room for it");
}

/// Writes `true` or `false`.
pub fn boolean(out: &mut Vec<u8>, flag: bool) {
    out.extend_from_slice(if flag { b"true" } else { b"false" });
}

/// Writes `"name":`.
pub fn key(out: &mut Vec<u8>, name: &str) {
    string(out, name);
    out.push(b':');
}

/// Writes `"name":"text",`.
pub fn member(out: &mut Vec<u8>, name: &str, text: &str) {
    key(out, name);
    string(out, text);
    out.push(b',');
}

/// Ends an array or object, in place of the comma after its last item.
pub fn close(out: &mut Vec<u8>, bracket: u8) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

/// Opens the object at the end of the buffer again, to add members.
pub fn reopen(out: &mut Vec<u8>) {
    out.pop();
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn strings_are_escaped_as_serde_json_does_it() {
        let (text, mut out) = (String::from_iter('\0'..='\u{100}'), Vec::new());
        super::string(&mut out, &text);
        assert_eq!(out, serde_json::to_vec(&text).unwrap());
    }
}
