//! Any multipart reply is either refused, or becomes valid JSON, and any bytes survive as an MTOM part.
//! The input's first line is the content type.
#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use foregate_fuzz::contracts::OPERATIONS;
use foregate_fuzz::formats::json;
use foregate_fuzz::oracles;
use foregate_fuzz::soap::Received;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (first_line, body) = input.split_at(memchr::memchr(b'\n', input).map_or(0, |end| end + 1));
    let content_type = String::from_utf8_lossy(first_line.trim_ascii());
    for operation in OPERATIONS.iter().step_by(2) {
        if let Ok(received) = operation.read_reply(&content_type, body, oracles::LIMIT) {
            oracles::valid_json(&received);
        }
    }

    let (mtom, sent) = (
        &OPERATIONS[1],
        format!(r#"{{"bytes":["{}"]"#, BASE64_STANDARD.encode(input)),
    );
    let request = sent.clone() + "}";
    let outgoing = mtom
        .write_request(json::parse(request.as_bytes()).unwrap(), "urn:to")
        .unwrap();
    let received = mtom.read_reply(&outgoing.content_type, &outgoing.body, oracles::LIMIT);
    assert!(
        matches!(received, Ok(Received::Json { bytes, .. }) if bytes.starts_with(sent.as_bytes()))
    );
});
