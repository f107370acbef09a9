//! Reaching a backend, failing to, and never calling it twice.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{
    Authority, Folder, Gateway, Latch, Mock, TEST_TIMEOUT, closed_port, pattern, until,
};

/// Hangs up on the requests with these indexes, after reading them.
fn hanging_up_on(indexes: &'static [usize]) -> Mock {
    let count = AtomicUsize::new(0);
    Mock::start(
        move |request, connection| match indexes.contains(&count.fetch_add(1, SeqCst)) {
            true => connection.hang_up(),
            false => connection.reply(200, &[], &request.body),
        },
    )
}

#[test]
fn a_call_that_was_read_is_not_sent_again_even_as_a_get_on_a_reused_connection() {
    let backend = hanging_up_on(&[1]);
    let gateway = Gateway::before(&backend, "");
    assert_eq!(gateway.get("/api/warm").status(), 200);
    let problem = gateway
        .get("/api/start")
        .problem(502, "backend_unreachable");
    assert_eq!(problem["outcome"], "unknown");
    assert_eq!(backend.calls(), ["GET /warm", "GET /start"]);
    assert_eq!(backend.connections(), 1);
}

#[test]
fn an_idempotent_call_is_sent_again_once_if_its_body_is_at_hand() {
    let backend = hanging_up_on(&[0, 2, 3, 4]);
    let gateway = Gateway::before(&backend, "idempotent: true");
    assert_eq!(
        gateway.request("POST /api/a", &[], b"again").text(),
        "again"
    );
    assert_eq!(
        gateway.get("/api/b").problem(502, "backend_unreachable")["outcome"],
        "unknown"
    );
    gateway
        .request("POST /api/c", &[], &pattern(1 << 20))
        .problem(502, "backend_unreachable");
    assert_eq!(
        backend.calls(),
        ["POST /a", "POST /a", "GET /b", "GET /b", "POST /c"]
    );
}

#[test]
fn a_connection_that_the_backend_closed_while_idle_is_not_used() {
    let closed = Latch::default();
    let signal = closed.clone();
    let backend = Mock::start(move |_, connection| {
        connection.reply(200, &[], "ok");
        sleep(Duration::from_millis(20));
        connection.hang_up();
        signal.open();
    });
    let gateway = Gateway::before(&backend, "");
    assert_eq!(gateway.get("/api").status(), 200);
    closed.wait();
    assert_eq!(gateway.request("POST /api", &[], b"once").status(), 200);
    assert_eq!((backend.connections(), backend.requests().len()), (2, 2));
}

#[test]
fn the_gateway_closes_idle_backend_connections_first() {
    let closed = Latch::default();
    let signal = closed.clone();
    let backend = Mock::start(move |_, connection| {
        connection.reply(200, &[], "ok");
        if connection.is_closed() {
            signal.open();
        }
    });
    let gateway = Gateway::before(&backend, "");
    assert_eq!(gateway.get("/api").status(), 200);
    until("the idle connection is closed", || closed.is_open());
}

#[test]
fn bytes_past_the_end_of_a_reply_never_reach_the_next_caller() {
    let backend = Mock::start(|_, connection| {
        let reply = |body| format!("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{body}");
        connection.send(reply("yours") + &reply("stray"));
    });
    let gateway = Gateway::before(&backend, "");
    assert_eq!(
        [gateway.get("/api").text(), gateway.get("/api").text()],
        ["yours"; 2]
    );
}

#[test]
fn a_refused_connection_is_not_sent() {
    let (url, _socket) = closed_port();
    let gateway = Folder::with_api(&url, "").serve();
    let reply = gateway.get("/api");
    assert_eq!(
        reply.problem(502, "backend_unreachable")["outcome"],
        "not_sent"
    );
    assert!(
        gateway.logged("reason", "backend_connect")["cause"]
            .as_str()
            .unwrap()
            .contains("refused")
    );
}

#[test]
fn a_silent_or_trickling_backend_meets_one_deadline() {
    let backend = Mock::start(|request, connection| {
        if request.call() == "GET /trickle" {
            connection.send("HTTP/1.1 200 OK\r\nX-Slow: ");
            while connection.send("x") {
                sleep(Duration::from_millis(20));
            }
        }
    });
    let gateway = Gateway::before(&backend, "idempotent: true\nlimits: { timeout: 300ms }");
    for path in ["/api/silent", "/api/trickle"] {
        assert_eq!(
            gateway.get(path).problem(504, "backend_timeout")["outcome"],
            "unknown"
        );
    }
    assert_eq!(backend.calls(), ["GET /silent", "GET /trickle"]);
}

#[test]
fn replies_that_are_not_usable_http_are_refused_and_not_logged() {
    for garbage in [
        "PRIVATE garbage\r\n\r\n".to_owned(),
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nPRIVATE".to_owned(),
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n".to_owned(),
        "HTTP/1.1 101 Switching Protocols\r\n\r\n".to_owned(),
        "HTTP/1.1 102 Processing\r\n\r\n".repeat(100),
    ] {
        let backend = Mock::start(move |_, connection| _ = connection.send(&garbage));
        let gateway = Gateway::before(&backend, "");
        gateway.get("/api").problem(502, "backend_invalid_reply");
        assert!(
            !gateway
                .logged("reason", "reply_malformed")
                .to_string()
                .contains("PRIVATE")
        );
    }
}

#[test]
fn calls_past_the_cap_queue_and_those_past_the_queue_are_refused() {
    let latch = Latch::default();
    let (backend, other) = (latch.backend(), Mock::echo());
    let api = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 2, queue: 1 }}
operations:
  patient: {{ route: GET /patient }}
  hasty: {{ route: GET /hasty, limits: {{ timeout: 50ms }} }}",
        backend.url()
    );
    let gateway = Folder::with_api(&other.url(), "")
        .file("slow.yaml", api)
        .serve_with(&[".", "--threads", "2"]);
    let start = || {
        let mut connection = gateway.connect();
        connection.send_head("GET /slow/patient", &[]);
        connection
    };
    let queue_is = |length| gateway.await_metric(r#"foregate_backend_queue{api="slow"}"#, length);
    let running = [start(), start()];
    backend.request(1);

    assert_eq!(
        gateway.get("/slow/hasty").problem(504, "backend_timeout")["outcome"],
        "not_sent"
    );
    let leaver = start();
    queue_is(1.0);
    drop(leaver);
    queue_is(0.0);

    let queued = start();
    queue_is(1.0);
    let refused = gateway.get("/slow/patient");
    assert_eq!(refused.problem(503, "overloaded")["outcome"], "not_sent");
    assert_eq!(refused.header("retry-after"), Some("1"));
    assert_eq!(
        (gateway.get("/api").status(), backend.requests().len()),
        (200, 2)
    );

    latch.open();
    for mut connection in running.into_iter().chain([queued]) {
        assert_eq!(connection.read_reply().text(), "done");
    }
    assert_eq!(backend.requests().len(), 3);
}

fn https_api(host: &str, backend: &Mock, ca: &str) -> String {
    format!(
        "auth: none\nbackend: {{ url: 'https://{host}:{}', {ca} }}",
        backend.address.port()
    )
}

#[test]
fn https_is_verified_by_name_or_by_address() {
    let authority = Authority::new();
    for host in ["localhost", "127.0.0.1"] {
        let backend = Mock::https(authority.server(host), |request, connection| {
            connection.reply(200, &[], &request.body);
        });
        let folder = Folder::new().file("ca.pem", authority.pem());
        let gateway = folder
            .file("api.yaml", https_api(host, &backend, "ca: ca.pem"))
            .serve();
        for body in [pattern(10), pattern(1 << 20)] {
            assert!(gateway.request("POST /api", &[], &body).body == body);
        }
        assert_eq!(backend.connections(), 1);
    }
}

#[test]
fn a_wrong_name_or_unknown_authority_is_refused_though_another_api_trusts_the_server() {
    let authority = Authority::new();
    let backend = Mock::https(authority.server("localhost"), |_, connection| {
        connection.reply(200, &[], "")
    });
    let gateway = Folder::new()
        .file("ca.pem", authority.pem())
        .file("other.pem", Authority::new().pem())
        .file("good.yaml", https_api("localhost", &backend, "ca: ca.pem"))
        .file("name.yaml", https_api("127.0.0.1", &backend, "ca: ca.pem"))
        .file(
            "other.yaml",
            https_api("localhost", &backend, "ca: other.pem"),
        )
        .file("system.yaml", https_api("localhost", &backend, ""))
        .serve();
    assert_eq!(gateway.get("/good").status(), 200);
    for path in ["/name", "/other", "/system"] {
        let reply = gateway.get(path);
        assert_eq!(
            reply.problem(502, "backend_unreachable")["outcome"],
            "not_sent"
        );
        assert_eq!(gateway.reason(&reply), "backend_tls");
    }
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn without_a_ca_the_systems_authorities_are_trusted() {
    let authority = Authority::new();
    let backend = Mock::https(authority.server("localhost"), |_, connection| {
        connection.reply(200, &[], "")
    });
    let folder = Folder::new()
        .file("system.pem", authority.pem())
        .env("SSL_CERT_FILE", "system.pem");
    let gateway = folder
        .file("api.yaml", https_api("localhost", &backend, ""))
        .serve();
    assert_eq!(gateway.get("/api").status(), 200);
}

#[test]
fn without_the_systems_authorities_http_still_works_and_https_is_refused() {
    let plain = Mock::echo();
    let secure = Mock::https(Authority::new().server("localhost"), |_, connection| {
        connection.reply(200, &[], "")
    });
    let gateway = Folder::with_api(&plain.url(), "")
        .file("secure.yaml", https_api("localhost", &secure, ""))
        .env("SSL_CERT_FILE", "missing.pem")
        .serve();
    assert_eq!(gateway.get("/api").status(), 200);
    assert_eq!(gateway.reason(&gateway.get("/secure")), "backend_tls");
}

#[test]
fn a_handshake_that_hangs_meets_the_connect_timeout() {
    let backend = Mock::raw(|_| sleep(TEST_TIMEOUT));
    let folder = Folder::new().file("gateway.yaml", "limits: { connect_timeout: 200ms }");
    let gateway = folder
        .file("api.yaml", https_api("127.0.0.1", &backend, ""))
        .serve();
    assert_eq!(
        gateway.get("/api").problem(502, "backend_unreachable")["outcome"],
        "not_sent"
    );
}
