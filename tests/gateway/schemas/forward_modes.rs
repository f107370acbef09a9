//! A schema is enforced in every forwarding mode, however the body comes.

use super::{JSON, pointers};
use crate::harness::{Gateway, Message, Mock, gzip};

pub const MODES: [&str; 3] = ["direct", "cached", "stored"];

pub fn in_every_mode(input: &str) -> String {
    format!(
        "limits: {{ request_body: 1GB }}\noperations:\n  direct: {{ input: &input {input} }}\n  \
         cached: {{ input: *input, cache: {{ ttl: 1m, shared: true }} }}\n  stored: {{ input: *input, job: {{}} }}"
    )
}

pub fn in_chunks(gateway: &Gateway, call: &str, content_type: &str, body: &[u8]) -> Message {
    let mut connection = gateway.connect();
    connection.send_head(call, &[content_type, "Transfer-Encoding: chunked"]);
    for chunk in body.chunks(body.len() / 7 + 1).chain([&b""[..]]) {
        connection.send_chunk(chunk);
    }
    connection.read_reply()
}

#[test]
fn a_body_is_checked_whole_whether_it_is_large_chunked_or_compressed() {
    let backend = Mock::echo();
    let input = "{ query: { properties: { n: { type: integer } } }, body: { type: object, properties: { last: { type: integer } } } }";
    let gateway = Gateway::before(&backend, &in_every_mode(input));
    let body = |size: usize, last: &str| {
        format!(r#"{{"pad":"{}","last":{last}}}"#, "a".repeat(size)).into_bytes()
    };
    let calls = MODES.map(|way| format!("POST /api/{way}"));
    let zipped = [JSON, "Content-Encoding: gzip"];
    for call in &calls {
        for invalid in [body(1, "1.5"), body(600_000, "1.5")] {
            assert_eq!(
                pointers(&gateway.request(call, &[JSON], &invalid)),
                ["/last"]
            );
            assert_eq!(
                pointers(&in_chunks(&gateway, call, JSON, &invalid)),
                ["/last"]
            );
            assert_eq!(
                pointers(&gateway.request(call, &zipped, &gzip(&invalid))),
                ["/last"]
            );
        }
        assert_eq!(pointers(&in_chunks(&gateway, call, JSON, b"")), [""]);
        assert_eq!(
            pointers(&gateway.request(&format!("{call}?n=x"), &[JSON], b"{}")),
            ["/n"]
        );
    }
    assert_eq!(backend.connections(), 0);
    for call in &calls {
        for size in [1, 600_000] {
            assert!(gateway.request(call, &[JSON], &body(size, "1")).body == body(size, "1"));
            assert!(in_chunks(&gateway, call, JSON, &body(size, "2")).body == body(size, "2"));
            assert_eq!(
                gateway
                    .request(call, &zipped, &gzip(&body(size, "3")))
                    .status(),
                200
            );
            let sent = backend.requests().pop().unwrap();
            let is_coded = sent.header("content-encoding").is_some();
            assert!(
                sent.body
                    == if is_coded {
                        gzip(&body(size, "3"))
                    } else {
                        body(size, "3")
                    }
            );
        }
    }
}

#[test]
fn continue_is_sent_once_and_only_after_the_head_has_passed() {
    let backend = Mock::echo();
    let gateway = Gateway::before(
        &backend,
        &in_every_mode("{ query: { required: [n] }, body: { type: object } }"),
    );
    for way in MODES {
        let headers = [JSON, "Expect: 100-continue", "Transfer-Encoding: chunked"];
        let mut connection = gateway.connect();
        connection.send_head(&format!("POST /api/{way}"), &headers);
        assert_eq!(pointers(&connection.read_reply()), ["/n"]);
        let mut connection = gateway.connect();
        connection.send_head(&format!("POST /api/{way}?n=1"), &headers);
        assert_eq!(connection.read_head().unwrap().status(), 100);
        connection.send_chunk(b"{}");
        connection.send_chunk(b"");
        assert_eq!(connection.read_reply().text(), "{}");
    }
}

#[test]
fn a_reply_that_breaks_its_schema_still_gets_through() {
    let gateway = Gateway::before(
        &Mock::echo(),
        "operations: { a: { output: { body: { type: object } } } }",
    );
    assert_eq!(
        gateway.request("POST /api/a", &[], b"[1.10]").text(),
        "[1.10]"
    );
}
