//! Calls whose replies are read whole, as SOAP's are.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::harness::{Gateway, Message, Mock, gzip};
use crate::soap::{Contract, JSON, Service, envelope};

fn contract() -> Contract {
    Contract::of(r#"<element name="a" type="string"/>"#)
}

fn before(backend: &Mock, more: &str) -> Gateway {
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}' }}\nsoap: {{ wsdl: api.wsdl }}\n{more}",
        backend.url()
    );
    contract().folder().file("api.yaml", policy).serve()
}

fn request(text: &str) -> String {
    format!(r#"{{"a":"{text}"}}"#)
}

fn post(gateway: &Gateway, text: &str) -> Message {
    gateway.request("POST /api/call", &[JSON], request(text).as_bytes())
}

#[test]
fn a_call_leaves_with_its_exact_length_though_it_came_in_chunks() {
    let service = contract().serve();
    service.post(&request(""));
    let overhead = service.last_request().body.len();
    for size in [65_535, 65_536, 65_537, 5 << 20] {
        let json = request(&"a".repeat(size - overhead));
        let mut connection = service.gateway.connect();
        connection.send_head("POST /api/call", &[JSON, "Transfer-Encoding: chunked"]);
        for chunk in json.as_bytes().chunks(50_000).chain([&b""[..]]) {
            connection.send_chunk(chunk);
        }
        assert!(connection.read_reply().text() == json);
        let sent = service.last_request();
        assert_eq!(
            (
                sent.header("content-length"),
                sent.header("transfer-encoding")
            ),
            (Some(&*size.to_string()), None)
        );
    }
}

#[test]
fn a_reply_is_measured_after_decompression() {
    let answer = |service: &Service, size: usize| {
        let reply = envelope("", "<t:m/>");
        service.given(
            200,
            &["Content-Encoding: gzip"],
            gzip((" ".repeat(size - reply.len()) + &reply).as_bytes()),
        )
    };
    let limited = contract().serve_with("", "limits: { response_body: 100KB }");
    assert_eq!(answer(&limited, 100_000).text(), "{}");
    let too_large = answer(&limited, 100_001);
    assert_eq!(
        too_large.problem(502, "backend_invalid_reply")["outcome"],
        "answered"
    );
    assert_eq!(limited.gateway.reason(&too_large), "reply_too_large");

    let budgeted = Service::start(
        contract()
            .folder()
            .file("gateway.yaml", "limits: { buffered_per_caller: 1MB }"),
        "",
        "",
    );
    assert_eq!(
        answer(&budgeted, 2_000_000).problem(503, "overloaded")["outcome"],
        "answered"
    );
}

#[test]
fn a_reply_that_is_cut_short_or_stalls_is_a_failure_and_is_not_asked_for_again() {
    let backend = Mock::start(|request, connection| {
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n");
        if request.text().contains("<a>cut</a>") {
            connection.hang_up();
        }
    });
    let gateway = before(&backend, "idempotent: true\nlimits: { timeout: 2s }");
    for (how, status, code) in [
        ("cut", 502, "backend_invalid_reply"),
        ("stall", 504, "backend_timeout"),
    ] {
        assert_eq!(
            post(&gateway, how).problem(status, code)["outcome"],
            "answered"
        );
    }
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn only_an_idempotent_call_is_sent_again() {
    for idempotent in [false, true] {
        let failed = AtomicBool::new(false);
        let backend = Mock::start(move |request, connection| match failed.swap(true, SeqCst) {
            false => connection.hang_up(),
            true => connection.reply(200, &[], &request.body),
        });
        let reply = post(
            &before(&backend, &format!("idempotent: {idempotent}")),
            &"a".repeat(1 << 20),
        );
        match idempotent {
            true => assert_eq!(reply.status(), 200),
            false => assert_eq!(
                reply.problem(502, "backend_unreachable")["outcome"],
                "unknown"
            ),
        }
        assert_eq!(backend.requests().len(), 1 + usize::from(idempotent));
    }
}
