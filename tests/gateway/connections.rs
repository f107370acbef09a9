//! Callers' connections: heads, framing, keep-alive and their limits.

use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::harness::{Folder, Gateway, Latch, Mock, pattern};

fn with_limits(backend: &Mock, limits: &str) -> Gateway {
    let folder = Folder::with_api(&backend.url(), "");
    folder
        .file("gateway.yaml", format!("limits: {{ {limits} }}"))
        .serve()
}

#[test]
fn headers_may_take_32_kib_and_no_more() {
    let gateway = Gateway::before(&Mock::echo(), "");
    let send = |size: usize| {
        let (start, end) = (
            "POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\nX-Pad: ",
            "\r\n\r\n",
        );
        let mut connection = gateway.connect();
        connection.send(format!(
            "{start}{}{end}body",
            "x".repeat(size - start.len() - end.len())
        ));
        connection.read_reply()
    };
    assert_eq!(send(32_768).text(), "body");
    for size in [32_769, 2_000_000] {
        send(size).problem(431, "headers_too_large");
    }
    gateway
        .request("GET /api", &["A: b"; 300], b"")
        .problem(431, "headers_too_large");
}

#[test]
fn headers_that_trickle_meet_one_deadline() {
    let gateway = with_limits(&Mock::echo(), "header_timeout: 300ms");
    let (mut silent, mut slow) = (gateway.connect(), gateway.connect());
    slow.send("GET /api HTTP/1.1\r\nX-Slow: ");
    let mut writer = slow.writer();
    spawn(move || {
        while writer.send("x") {
            sleep(Duration::from_millis(20));
        }
    });
    slow.read_reply().problem(408, "request_timeout");
    assert!(slow.is_closed() && silent.is_closed());
}

#[test]
fn an_idle_connection_lasts_for_keep_alive_and_not_for_the_header_timeout() {
    let backend = Mock::echo();
    let gateway = with_limits(&backend, "header_timeout: 300ms");
    let mut connection = gateway.connect();
    connection.request("GET /api", &[], b"");
    sleep(Duration::from_millis(400));
    assert_eq!(
        connection
            .request("GET /api", &["Connection: close"], b"")
            .status(),
        200
    );
    assert!(connection.is_closed());

    let gateway = with_limits(&backend, "keep_alive: 100ms");
    let mut connection = gateway.connect();
    assert_eq!(
        connection
            .request("GET /api", &[], b"")
            .header("connection"),
        Some("keep-alive")
    );
    assert!(connection.is_closed());
}

#[test]
fn malformed_requests_get_a_problem_and_a_close() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    for request in [
        &b"\x16\x03\x01 not HTTP at all\r\n\r\n"[..],
        b"GET /api HTTP/1.1\r\n\r\n",
        b"GET /api HTTP/1.1\r\nHost: localhost\r\nHost: b\r\n\r\n",
        b"GET api HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /api?\xff HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /api HTTP/1.1\r\nHost: localhost\r\nBad Name: 1\r\n\r\n",
        b"CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\n",
        b"POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1, 1\r\n\r\na",
        b"POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n",
        b"POST /api HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        b"POST /api HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\nGET /api HTTP/1.1\r\n\r\n",
    ] {
        let mut connection = gateway.connect();
        connection.send(request);
        connection.read_reply().problem(400, "invalid_request");
        assert!(connection.is_closed(), "{}", request.escape_ascii());
    }
    assert_eq!(backend.connections(), 0);
}

#[test]
fn a_request_with_two_framings_is_the_last_on_its_connection() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    connection.send(
        "POST /api/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n\
         1\r\nx\r\n0\r\n\r\nGET /api/smuggled HTTP/1.1\r\nHost: localhost\r\n\r\n",
    );
    assert_eq!(connection.read_reply().text(), "x");
    assert!(connection.is_closed());
    assert_eq!(backend.calls(), ["POST /a"]);
    assert_eq!(backend.request(0).header("transfer-encoding"), None);
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |request, connection| {
        held.wait();
        connection.reply(200, &[], &request.body);
    });
    let gateway = Gateway::before(&backend, "");
    let post =
        |body| format!("POST /api HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n{body}");
    let mut connection = gateway.connect();
    connection.send(post("1") + &post("2"));
    backend.request(0);
    connection.send(post("3"));
    latch.open();
    assert_eq!(
        [(); 3].map(|()| connection.read_reply().text().to_owned()),
        ["1", "2", "3"]
    );
}

#[test]
fn connections_past_the_cap_are_told_so_and_the_admin_port_still_answers() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = with_limits(&backend, "connections: 2");
    let mut busy = [gateway.connect(), gateway.connect()];
    for connection in &mut busy {
        connection.send_head("GET /api", &[]);
    }
    backend.request(1);
    gateway.await_metric("foregate_connections", 2.0);
    gateway.get("/api").problem(503, "overloaded");
    latch.open();
    drop(busy);
    gateway.await_metric("foregate_connections", 0.0);
    assert_eq!(gateway.get("/api").status(), 200);
}

#[test]
fn a_line_break_after_a_body_starts_no_request() {
    let gateway = with_limits(&Mock::echo(), "header_timeout: 200ms");
    let mut connection = gateway.connect();
    for (with_body, later) in [("\r\n", ""), ("", "\r\n")] {
        connection.send_head("POST /api", &["Content-Length: 2"]);
        connection.send(format!("hi{with_body}"));
        assert_eq!(connection.read_reply().text(), "hi");
        connection.send(later);
        sleep(Duration::from_millis(400));
    }
    assert_eq!(connection.request("GET /api", &[], b"").status(), 200);
}

#[test]
fn unread_input_does_not_cost_the_last_reply_its_end() {
    let body = pattern(1_000_000);
    let backend = Mock::start({
        let body = body.clone();
        move |_, connection| connection.reply(200, &[], &body)
    });
    let gateway = Gateway::before(&backend, "cache: { ttl: 1m, shared: true }");
    let mut connection = gateway.connect();
    connection.send_head("GET /api", &["Connection: close"]);
    connection.read_head().unwrap();
    connection.send("\r\n");
    let mut received = Vec::new();
    while let piece @ [_, ..] = &connection.read_up_to(16_384)[..] {
        received.extend_from_slice(piece);
        sleep(Duration::from_millis(2));
    }
    assert!(received == body, "{} bytes came", received.len());
}

#[test]
fn close_counts_on_any_connection_line() {
    const LINES: [&str; 2] = ["Connection: keep-alive", "Connection: close"];
    let backend = Mock::start(|_, connection| connection.reply(200, &LINES, "ok"));
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    connection.request("GET /api", &[], b"");
    let reply = connection.request("GET /api", &LINES, b"");
    assert_eq!(reply.header("connection"), Some("close"));
    assert_eq!(backend.connections(), 2);
}
