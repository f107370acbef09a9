//! Bodies that are long, slow, early or cut short.

use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::harness::{Folder, Gateway, Latch, Mock, TEST_TIMEOUT, gzip, pattern, until};

const CHUNKED: &str = "Transfer-Encoding: chunked";
const CHUNKED_OK: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// Sends each chunk back as it comes.
fn chunk_echo() -> Mock {
    Mock::raw(|connection| {
        connection.read_head().unwrap();
        connection.send(CHUNKED_OK);
        while let Some(chunk) = connection.read_chunk() {
            connection.send_chunk(&chunk);
        }
    })
}

#[test]
fn both_directions_stream_at_once() {
    let gateway = Gateway::before(&chunk_echo(), "");
    let mut connection = gateway.connect();
    connection.send_head("POST /api", &[CHUNKED]);
    connection.send_chunk(b"one");
    assert_eq!(connection.read_head().unwrap().status(), 200);
    assert_eq!(connection.read_chunk().unwrap(), b"one");
    for chunk in [&b"two"[..], b""] {
        connection.send_chunk(chunk);
        assert_eq!(connection.read_chunk().unwrap(), chunk);
    }
}

#[test]
fn a_body_larger_than_every_buffer_is_echoed_in_constant_memory() {
    const MIB: usize = 1 << 20;
    let gateway = Gateway::before(
        &chunk_echo(),
        "limits: { request_body: 1GiB, response_body: 1KB }",
    );
    let resident = || gateway.metric("process_resident_memory_bytes").unwrap() as usize;
    let before = resident();
    let mut connection = gateway.connect();
    connection.send_head("POST /api", &[CHUNKED]);
    let mut writer = connection.writer();
    spawn(move || {
        let piece = pattern(MIB);
        (0..128).all(|_| writer.send_chunk(&piece)) && writer.send_chunk(b"")
    });

    // A gateway that did not push back would take it all in during this pause.
    sleep(Duration::from_millis(400));
    let mut peak = resident();
    connection.read_head().unwrap();
    let (expected, mut received) = (pattern(MIB).repeat(2), 0);
    while let Some(chunk) = connection.read_chunk().filter(|chunk| !chunk.is_empty()) {
        assert!(chunk == expected[received % MIB..][..chunk.len()]);
        received += chunk.len();
    }
    peak = peak.max(resident());
    assert_eq!(received, 128 * MIB);
    assert!(
        peak < before + 32 * MIB,
        "memory went from {before} to {peak}"
    );
}

#[test]
fn an_early_reply_gets_through_an_upload_that_the_backend_never_reads() {
    for hangs_up in [false, true] {
        let backend = Mock::raw(move |connection| {
            connection.read_head().unwrap();
            connection.reply(403, &[], "no uploads");
            if !hangs_up {
                sleep(TEST_TIMEOUT);
            }
        });
        let gateway = Gateway::before(&backend, "limits: { request_body: 1GiB }");
        let mut connection = gateway.connect();
        connection.send_head("POST /api", &["Content-Length: 100000000"]);
        let mut writer = connection.writer();
        spawn(move || (0..100).all(|_| writer.send(vec![0; 1_000_000])));
        let reply = connection.read_reply();
        assert_eq!((reply.status(), reply.text()), (403, "no uploads"));
        assert_eq!(reply.header("connection"), Some("close"));
    }
}

#[test]
fn a_stream_outlives_the_timeout_while_bytes_keep_coming() {
    let backend = Mock::start(|_, connection| {
        connection.send(CHUNKED_OK);
        for _ in 0..12 {
            sleep(Duration::from_millis(100));
            connection.send_chunk(b"x");
        }
        connection.send_chunk(b"");
    });
    let reply = Gateway::before(&backend, "limits: { timeout: 800ms }").get("/api");
    assert_eq!((reply.body.len(), reply.whole), (12, true));
}

#[test]
fn a_reply_that_is_cut_short_or_stalls_never_looks_whole() {
    let backend = Mock::start(|request, connection| {
        match request.call() {
            "GET /sized" => connection.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"),
            _ => connection.send(CHUNKED_OK) && connection.send_chunk(b"part"),
        };
        if request.call() != "GET /stalled" {
            connection.hang_up();
        }
    });
    let gateway = Gateway::before(&backend, "limits: { timeout: 500ms }");
    for (path, reason) in [
        ("sized", "reply_truncated"),
        ("chunked", "reply_truncated"),
        ("stalled", "backend_timeout"),
    ] {
        let reply = gateway.get(&format!("/api/{path}"));
        assert_eq!((reply.text(), reply.whole), ("part", false));
        assert_eq!(gateway.reason(&reply), reason);
    }
}

#[test]
fn an_upload_that_its_caller_abandons_never_looks_whole() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    connection.send_head("POST /api", &[CHUNKED]);
    connection.send_chunk(b"part");
    until("the backend is called", || backend.connections() == 1);
    connection.hang_up();
    assert!(!backend.request(0).whole);
    assert_eq!(gateway.logged("reason", "caller_left")["status"], 499);
}

#[test]
fn a_caller_that_stops_reading_is_dropped_and_frees_the_backend() {
    let (ended, end) = mpsc::channel();
    let backend = Mock::start(move |_, connection| {
        connection.send(CHUNKED_OK);
        ended
            .send((0..1_000).all(|_| connection.send_chunk(&[0; 1 << 16])))
            .unwrap();
    });
    let folder = Folder::with_api(&backend.url(), "");
    let gateway = folder
        .file("gateway.yaml", "limits: { body_idle: 200ms }")
        .serve();
    let mut connection = gateway.connect();
    connection.send_head("GET /api", &[]);
    gateway.logged("reason", "caller_stalled");
    assert_eq!(end.recv_timeout(TEST_TIMEOUT), Ok(false));
}

#[test]
fn a_caller_that_hangs_up_frees_its_backend_slot_once_the_reply_has_begun() {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |_, connection| {
        held.wait();
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    });
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}",
        backend.url()
    );
    let gateway = Folder::new().file("api.yaml", policy).serve();
    let mut first = gateway.connect();
    first.send_head("GET /api/first", &[]);
    backend.request(0);
    first.hang_up();
    let mut second = gateway.connect();
    second.send_head("GET /api/second", &[]);
    gateway.await_metric(r#"foregate_backend_queue{api="api"}"#, 1.0);
    latch.open();
    assert_eq!(backend.request(1).call(), "GET /second");
}

#[test]
fn json_and_gzip_show_whether_a_reply_that_ends_by_closing_is_whole() {
    const JSON: &[u8] = br#"{"rows": [1, 2, 3]}"#;
    let backend = Mock::start(|request, connection| {
        let (header, body) = match request.text().contains("gzip") {
            true => ("Content-Encoding: gzip", gzip(JSON)),
            false => ("Content-Type: application/json", JSON.to_vec()),
        };
        connection.send(format!("HTTP/1.1 200 OK\r\n{header}\r\n\r\n"));
        connection.send(&body[..body.len() - usize::from(request.text().contains("cut"))]);
        connection.hang_up();
    });
    let operations = "operations: { direct: {}, stored: { job: {} }, \
                      cached: { cache: { ttl: 1h, shared: true } } }";
    let gateway = Gateway::before(&backend, operations);
    for operation in ["direct", "stored", "cached"] {
        let post =
            |how: &str| gateway.request(&format!("POST /api/{operation}"), &[], how.as_bytes());
        for whole in [post("json"), post("gzip")] {
            assert_eq!((whole.status(), whole.whole), (200, true));
        }
        for cut in [post("cut json"), post("cut gzip")] {
            match operation {
                "direct" => assert!(!cut.whole),
                _ => assert_eq!(
                    cut.problem(502, "backend_invalid_reply")["outcome"],
                    "answered"
                ),
            }
        }
    }
}

#[test]
fn an_http_1_0_caller_gets_a_reset_when_a_reply_with_no_length_is_cut_short() {
    let cut = Latch::default();
    let backend = Mock::start({
        let cut = cut.clone();
        move |_, connection| {
            connection.send(CHUNKED_OK);
            connection.send_chunk(b"half");
            cut.wait();
            connection.hang_up();
        }
    });
    for kills_gateway in [true, false] {
        let gateway = Gateway::before(&backend, "");
        let mut connection = gateway.connect();
        connection.send("GET /api HTTP/1.0\r\n\r\n");
        let mut reply = connection.read_head().unwrap();
        assert_eq!(connection.read_up_to(4), b"half");
        match kills_gateway {
            true => drop(gateway),
            false => cut.open(),
        }
        connection.read_body(&mut reply);
        assert!(!reply.whole);
    }
}

#[test]
fn bodies_that_never_pause_still_meet_the_timeout() {
    let flood = "1\r\nx\r\n".repeat(20_000);
    let backend = Mock::raw({
        let flood = flood.clone();
        move |connection| match connection.read_head().unwrap().call() {
            "GET /reply" => {
                connection.send(CHUNKED_OK);
                while connection.send(&flood) {}
            }
            _ => while connection.read_chunk().is_some() {},
        }
    });
    let policy = "limits: { timeout: 300ms, request_body: 1GiB }
operations:
  upload: { route: POST /upload }
  reply: { route: GET /reply, cache: { ttl: 1m, shared: true } }";
    let gateway = Gateway::before(&backend, policy);
    gateway.get("/api/reply").problem(504, "backend_timeout");

    let mut connection = gateway.connect();
    connection.send_head("POST /api/upload", &[CHUNKED]);
    let mut writer = connection.writer();
    spawn(move || while writer.send(&flood) {});
    connection.read_reply().problem(408, "request_timeout");
}
