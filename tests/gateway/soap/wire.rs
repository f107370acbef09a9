//! Character sets and compression.

mod picky;

use std::io::Read;

use super::{JSON, Service, assert_unreadable, envelope};
use crate::harness::gzip;

fn service() -> Service {
    Service::of(r#"<element name="a" type="string"/>"#)
}

fn reply(declaration: &str, text: &str) -> String {
    declaration.to_owned() + &envelope("", &format!("<t:m><a>{text}</a></t:m>"))
}

#[test]
fn a_reply_is_read_in_the_character_set_that_it_declares() {
    let service = service();
    let latin1 = |text: String| Vec::from_iter(text.chars().map(|c| c as u8));
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(text.encode_utf16().flat_map(bytes))
    };
    let japanese = encoding_rs::SHIFT_JIS
        .encode(&reply("", "注文"))
        .0
        .into_owned();
    for (parameter, body, text) in [
        ("; charset=ISO-8859-1", latin1(reply("", "é")), "é"),
        (
            "",
            latin1(reply("<?xml version='1.0' encoding='ISO-8859-1'?>", "é")),
            "é",
        ),
        (
            "; charset=\"utf-8\"",
            reply("<?xml version='1.0' encoding='utf-16'?>", "é").into(),
            "é",
        ),
        ("; charset=ISO-8859-1", reply("\u{feff}", "é").into(), "é"),
        ("; charset=", reply("\r\n", "é").into(), "é"),
        (
            "; charset=utf-16",
            utf16(reply("\u{feff}", "😀"), u16::to_be_bytes),
            "😀",
        ),
        (
            "; charset=utf-16le",
            utf16(reply("", "😀"), u16::to_le_bytes),
            "😀",
        ),
        (";Charset=Shift_JIS", japanese, "注文"),
    ] {
        let reply = service.given(200, &[&format!("Content-Type: text/xml{parameter}")], body);
        assert_eq!(reply.json()["a"], text, "{parameter}: {}", reply.text());
    }
    assert_unreadable(
        &service.given(200, &[], latin1(reply("", "é"))),
        "not valid UTF-8",
    );
    assert_unreadable(
        &service.given(
            200,
            &["Content-Type: text/xml; charset=klingon"],
            reply("", "a"),
        ),
        "klingon",
    );
}

#[test]
fn messages_may_be_compressed() {
    let (service, plain) = (service(), reply("", "a"));
    let mut deflated = Vec::new();
    flate2::read::ZlibEncoder::new(plain.as_bytes(), flate2::Compression::fast())
        .read_to_end(&mut deflated)
        .unwrap();
    for (coding, body) in [("gzip", gzip(plain.as_bytes())), ("deflate", deflated)] {
        let reply = service.given(200, &[&format!("Content-Encoding: {coding}")], body);
        assert_eq!(
            (reply.text(), reply.header("content-encoding")),
            (r#"{"a":"a"}"#, None)
        );
    }
    let request = gzip("\u{feff}{\"a\":\r\n\"é\"}".as_bytes());
    assert_eq!(
        service
            .gateway
            .request(
                "POST /api/call",
                &[JSON, "Content-Encoding: gzip"],
                &request
            )
            .text(),
        r#"{"a":"é"}"#
    );
}
