//! Limits on a request's size, type, time and rate.

use std::thread::{sleep, spawn};
use std::time::Duration;

use jsonwebtoken::Algorithm::HS256;
use serde_json::json;

use crate::auth::{BY_SECRET, guarded};
use crate::harness::{Folder, Gateway, Latch, Mock, Signer, gzip, pattern, until};

const CHUNKED: &str = "Transfer-Encoding: chunked";

#[test]
fn a_declared_size_past_the_limit_is_refused_before_the_backend_is_touched() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "limits: { request_body: 750KB }");
    // The larger is still being sent when it is refused, and the refusal must survive that.
    for size in [750_001, 20_000_000] {
        let problem = gateway
            .request("POST /api", &[], &pattern(size))
            .problem(413, "payload_too_large");
        assert!(problem["detail"].as_str().unwrap().contains("750000 bytes"));
    }
    assert_eq!(backend.connections(), 0);
    assert_eq!(
        gateway
            .request("POST /api", &[], &pattern(750_000))
            .body
            .len(),
        750_000
    );
}

#[test]
fn a_chunked_body_past_the_limit_never_looks_whole_to_the_backend() {
    for (rest, status) in [("5\r\n67890", 200), ("6\r\n67890x", 413), ("zz\r\n", 400)] {
        let backend = Mock::echo();
        let gateway = Gateway::before(&backend, "limits: { request_body: 10 }");
        let mut connection = gateway.connect();
        connection.send_head("POST /api", &[CHUNKED]);
        connection.send_chunk(b"12345");
        until("the backend is called", || backend.connections() == 1);
        connection.send(format!("{rest}\r\n0\r\n\r\n"));
        assert_eq!(connection.read_reply().status(), status);
        assert_eq!(backend.request(0).whole, status == 200);
    }
}

#[test]
fn a_compressed_body_is_measured_decompressed_and_passed_on_as_it_came() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "limits: { request_body: 100KB }");
    let post = |coding, body: &[u8]| {
        gateway.request("POST /api", &[&format!("Content-Encoding: {coding}")], body)
    };
    let fits = gzip(&[0; 100_000]);
    post("gzip", &gzip(&[0; 100_001])).problem(413, "payload_too_large");
    post("gzip", &fits[..fits.len() - 1]).problem(400, "invalid_request");
    post("br", b"opaque").problem(415, "unsupported_media_type");
    assert_eq!(backend.connections(), 0);
    assert_eq!(post("gzip", &fits).body, fits);
    assert_eq!(backend.request(0).header("content-encoding"), Some("gzip"));
}

#[test]
fn a_body_must_have_an_allowed_type_and_a_refusal_keeps_the_connection() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "limits: { content_types: [text/csv, 'image/*'] }");
    let mut connection = gateway.connect();
    for headers in [
        "",
        "Content-Type: text/html\r\n",
        "Content-Type: text/csv\r\nContent-Type: text/html\r\n",
    ] {
        connection.send(format!(
            "POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n{headers}\r\nx"
        ));
        let problem = connection
            .read_reply()
            .problem(415, "unsupported_media_type");
        assert!(
            problem["detail"]
                .as_str()
                .unwrap()
                .contains("text/csv or image/*")
        );
    }
    assert_eq!(
        connection
            .request(
                "POST /api",
                &["Content-Type: Text/CSV; charset=utf-8"],
                b"x"
            )
            .status(),
        200
    );
    assert_eq!(connection.request("POST /api", &[], b"").status(), 200);
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn continue_is_sent_only_after_the_token_and_the_size_have_passed() {
    let backend = Mock::echo();
    let gateway = guarded(&backend, BY_SECRET, "limits: { request_body: 4 }").serve();
    let token = format!(
        "Authorization: Bearer {}",
        Signer::new(HS256).token(json!({}))
    );
    let ask = |headers: &[&str]| {
        let mut connection = gateway.connect();
        connection.send_head("POST /api", &[headers, &["Expect: 100-continue"]].concat());
        (connection.read_reply().status(), connection)
    };
    assert_eq!(ask(&["Content-Length: 4"]).0, 401);
    assert_eq!(ask(&["Content-Length: 5", &token]).0, 413);

    let (status, mut connection) = ask(&["Content-Length: 4", &token]);
    connection.send("body");
    let reply = connection.read_reply();
    assert_eq!(
        (status, reply.text(), reply.header("connection")),
        (100, "body", Some("keep-alive"))
    );
    assert_eq!(backend.request(0).header("expect"), None);
    assert_eq!(connection.request("GET /api", &[&token], b"").status(), 200);
}

#[test]
fn a_body_that_stalls_is_the_callers_timeout_and_not_the_backends() {
    let backend = Mock::echo();
    let operations = "operations: { patient: {}, hasty: { limits: { timeout: 50ms } } }";
    let folder = Folder::with_api(&backend.url(), operations);
    let gateway = folder
        .file("gateway.yaml", "limits: { body_idle: 300ms }")
        .serve();
    for (operation, length, reason) in [
        ("patient", 10, "body_stalled"),
        ("patient", 100_000, "body_stalled"),
        ("hasty", 100_000, "body_too_slow"),
    ] {
        let mut connection = gateway.connect();
        connection.send_head(
            &format!("POST /api/{operation}"),
            &[&format!("Content-Length: {length}")],
        );
        connection.send("start");
        let reply = connection.read_reply();
        reply.problem(408, "request_timeout");
        assert_eq!(gateway.reason(&reply), reason);
        assert!(connection.is_closed());
    }
    assert!(backend.requests().iter().all(|request| !request.whole));
}

#[test]
fn the_rate_is_for_each_caller_and_shared_by_operations_without_their_own() {
    let policy = "
limits: { rate: 1/h, burst: 2 }
operations:
  a: { route: GET /a }
  b: { route: GET /b }
  own: { route: GET /own, limits: { burst: 1 } }
  open: { route: GET /open, auth: none }";
    let backend = Mock::echo();
    let gateway = guarded(&backend, BY_SECRET, policy).serve_with(&[".", "--threads", "2"]);
    let mut serial = 0;
    let mut get = |subject, path| {
        serial += 1;
        gateway.get_as(
            &Signer::new(HS256).token(json!({"sub": subject, "jti": serial})),
            path,
        )
    };
    assert_eq!(
        ["/api/a", "/api/b", "/api/own"].map(|path| get("one", path).status()),
        [200; 3]
    );
    for path in ["/api/a", "/api/b", "/api/own"] {
        let refused = get("one", path);
        refused.problem(429, "rate_limited");
        assert!(
            (3_500..=3_600).contains(
                &refused
                    .header("retry-after")
                    .unwrap()
                    .parse::<u32>()
                    .unwrap()
            )
        );
    }
    assert_eq!(get("two", "/api/a").status(), 200);

    let anonymous = |n| {
        gateway.request(
            "GET /api/open",
            &[&format!("X-Forwarded-For: 192.0.2.{n}")],
            b"",
        )
    };
    assert_eq!([1, 2, 3].map(|n| anonymous(n).status()), [200, 200, 429]);
    assert_eq!(backend.requests().len(), 6);
}

#[test]
fn bodies_held_in_memory_count_against_a_budget_until_their_calls_end() {
    let latch = Latch::default();
    let backend = latch.backend();
    let folder = Folder::with_api(&backend.url(), "");
    let gateway = folder
        .file("gateway.yaml", "limits: { buffered_per_caller: 100KB }")
        .serve();
    let mut first = gateway.connect();
    first.send_head("POST /api", &["Content-Length: 60000"]);
    first.send(pattern(60_000));
    gateway.await_metric("foregate_buffered_bytes", 60_000.0);
    gateway
        .request("POST /api", &[], &pattern(60_000))
        .problem(503, "overloaded");

    latch.open();
    assert_eq!(first.read_reply().status(), 200);
    assert_eq!(
        gateway.request("POST /api", &[], &pattern(60_000)).status(),
        200
    );
    gateway.await_metric("foregate_buffered_bytes", 0.0);
}

#[test]
fn a_body_that_trickles_is_refused_though_it_never_stalls() {
    let backend = Mock::echo();
    let operations = "limits: { timeout: 1h }\noperations: { direct: {}, stored: { job: {} } }";
    let gateway = Folder::with_api(&backend.url(), operations)
        .file("gateway.yaml", "limits: { body_idle: 700ms }")
        .serve();
    let slow =
        [("direct", 10_000), ("direct", 100_000), ("stored", 10_000)].map(|(operation, length)| {
            let mut connection = gateway.connect();
            connection.send_head(
                &format!("POST /api/{operation}"),
                &[&format!("Content-Length: {length}")],
            );
            let mut writer = connection.writer();
            spawn(move || {
                while writer.send("x") {
                    sleep(Duration::from_millis(20));
                }
            });
            connection
        });
    for mut connection in slow {
        connection.read_reply().problem(408, "request_timeout");
    }
    assert!(backend.requests().iter().all(|request| !request.whole));
}

#[test]
fn at_the_cap_a_new_connection_displaces_an_idle_one() {
    let backend = Mock::echo();
    let limits = "limits: { connections: 1, header_timeout: 1h, keep_alive: 1h }";
    let gateway = Folder::with_api(&backend.url(), "")
        .file("gateway.yaml", limits)
        .serve();
    for start in [
        "",
        "GET /api HT",
        "GET /api HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ] {
        gateway.await_metric("foregate_connections", 0.0);
        let mut idle = gateway.connect();
        idle.send(start);
        if start.ends_with('\n') {
            assert_eq!(idle.read_reply().status(), 200);
        }
        gateway.await_metric("foregate_connections", 1.0);
        // This request comes while the idle connection is still within its grace period.
        assert_eq!(gateway.get("/api").status(), 200);
        assert!(idle.is_closed());
    }
}
