//! Replies that end only when their connection closes, as they also do when a backend dies.

use crate::harness::{Gateway, Mock, eventually};
use crate::jobs::{ASYNC, RUN, accepted};

/// Sends back the request's body, under the media type in its query, with no length.
fn backend() -> Mock {
    Mock::start(|request, connection| {
        let media = request.call().split_once('?').unwrap().1;
        connection.send(format!("HTTP/1.1 200 OK\r\nContent-Type: {media}\r\n\r\n"));
        connection.send(&request.body);
        connection.hang_up();
    })
}

/// A media type, and a whole body that is plainly unfinished without its last five bytes.
const DOCUMENTS: [(&str, &[u8]); 10] = [
    ("text/xml", b"<rows><row>1</row><rows/></rows>"),
    (
        "application/atom+xml",
        b"<?xml version='1.0'?><a><!-- </a> --><br></a>\n",
    ),
    ("application/xml", b"\xFF\xFE<\0a\0>\0x\0<\0/\0a\0>\0"),
    ("text/plain", b"<?xml version='1.0'?><a><b>1</b></a>"),
    ("application/octet-stream", br#"{"rows": [1, 2, 3]}"#),
    ("application/x-ndjson", b"{\"a\": 1}\n{\"a\": 22222}\n"),
    (
        "multipart/mixed;boundary=b",
        b"--b\r\n\r\npart\r\n--b--\r\n",
    ),
    ("application/pdf", b"%PDF-1.7\n1 0 obj\n%%EOF\n"),
    ("application/zip", b"PK\x03\x04 entries PK\x05\x06\0\0"),
    (
        "image/png",
        b"\x89PNG\r\n\x1A\n chunks IEND\xAE\x42\x60\x82",
    ),
];

#[test]
fn a_plainly_unfinished_reply_is_never_a_succeeded_job() {
    let backend = backend();
    let gateway = Gateway::before(&backend, RUN);
    for (media, whole) in DOCUMENTS {
        for (body, expected) in [(whole, "succeeded"), (&whole[..whole.len() - 5], "unknown")] {
            let job = accepted(&gateway.request(&format!("POST /api/run?{media}"), &[ASYNC], body));
            let status = eventually("the job has ended", || {
                let status = gateway.get(&job).json()["status"].clone();
                (status != "queued" && status != "running").then_some(status)
            });
            assert_eq!(status, expected, "{media}");
        }
    }
}

#[test]
fn a_plainly_unfinished_reply_does_not_look_whole_to_a_direct_caller() {
    let backend = backend();
    let gateway = Gateway::before(&backend, "");
    for (media, whole) in DOCUMENTS {
        let call = format!("POST /api/run?{media}");
        let reply = gateway.request(&call, &[], whole);
        assert!(reply.whole && reply.body == whole, "{media}");
        let reply = gateway.request(&call, &[], &whole[..whole.len() - 5]);
        assert!(!reply.whole || reply.status() == 502, "{media}");
    }
}

#[test]
fn a_reply_that_may_be_cut_is_passed_on_and_never_cached() {
    let policy = "operations:
  plain: { cache: { ttl: 1m, shared: true } }
  mapped: { cache: { ttl: 1m, shared: true }, response: { headers: { Cache-Control: \"'max-age=60'\" } } }
  stored: { cache: { ttl: 1m, shared: true }, job: { wait: 10s } }";
    let backend = backend();
    let gateway = Gateway::before(&backend, policy);
    for operation in ["plain", "mapped", "stored"] {
        for (media, body, calls) in [
            ("text/csv", "id,total\n1,10", 2),
            ("application/x-ndjson", "{}\n{}\n", 2),
            ("application/json", "12", 2),
            ("application/json", "[12]", 1),
            ("text/xml", "<a/>", 1),
        ] {
            let before = backend.calls().len();
            for _ in 0..2 {
                let call = format!("POST /api/{operation}?{media}");
                assert_eq!(gateway.request(&call, &[], body.as_bytes()).text(), body);
            }
            assert_eq!(backend.calls().len() - before, calls, "{operation} {body}");
        }
    }
}
