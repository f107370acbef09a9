//! What protects a fragile backend: its concurrency limit and queue, several addresses, and the
//! circuit breaker.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use jsonwebtoken::Algorithm::HS256;
use serde_json::json;

use crate::harness::{Authority, Folder, ISSUER, Latch, Mock, SECRET, Signer, closed_port, until};

fn folder_for(backend: &str, more: &str) -> Folder {
    Folder::new().file(
        "api.yaml",
        format!("auth: none\nbackend: {{ {backend} }}\n{more}"),
    )
}

#[test]
fn a_backend_capped_at_four_never_sees_five_under_ten_times_that() {
    let (busy, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let backend = Mock::start(move |_, connection| {
        seen.fetch_max(busy.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10));
        busy.fetch_sub(1, SeqCst);
        connection.reply(200, &[], "");
    });
    let operations = "operations: { direct: {}, stored: { job: {} } }";
    let gateway = folder_for(
        &format!("url: '{}', concurrency: 4, queue: 8", backend.url()),
        operations,
    )
    .serve_with(&[".", "--threads", "2"]);
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let caller = |number: usize| {
            let calls = (0..10).filter_map(|_| match number % 10 {
                0 => Some(gateway.request("POST /api/stored", &[], b"").status()),
                // Hanging up does not free a slot that the backend is still using.
                1 => {
                    let mut impatient = gateway.connect();
                    impatient.send_head("POST /api/direct", &[]);
                    std::thread::sleep(Duration::from_millis(5));
                    None
                }
                _ => Some(gateway.request("POST /api/direct", &[], b"").status()),
            });
            calls.collect::<Vec<_>>()
        };
        let callers: Vec<_> = (0..40)
            .map(|number| scope.spawn(move || caller(number)))
            .collect();
        callers
            .into_iter()
            .flat_map(|caller| caller.join().unwrap())
            .collect()
    });
    assert_eq!(most.load(SeqCst), 4);
    assert!(
        statuses.contains(&503) && statuses.iter().all(|status| [200, 503].contains(status)),
        "{statuses:?}"
    );
}

#[test]
fn one_caller_cannot_keep_the_queue_to_itself_nor_slow_another_api() {
    let (latch, other) = (Latch::default(), Mock::echo());
    let backend = latch.backend();
    let gateway = Folder::new()
        .file("gateway.yaml", format!("issuers: {{ corp: {{ issuer: '{ISSUER}', secret: '{SECRET}' }} }}"))
        .file("api.yaml", format!("auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{}', concurrency: 1, queue: 6 }}", backend.url()))
        .file("other.yaml", format!("auth: none\nbackend: {{ url: '{}' }}", other.url()))
        .serve();
    let call = |name: &str| {
        let mut caller = gateway.connect();
        let token = Signer::hmac(HS256, SECRET).token(json!({"sub": name}));
        caller.send_head(
            &format!("GET /api/{name}"),
            &[&format!("Authorization: Bearer {token}")],
        );
        caller
    };
    let mut greedy: Vec<_> = (0..7).map(|_| call("greedy")).collect();
    gateway.await_metric(r#"foregate_backend_queue{api="api"}"#, 6.0);
    // These come while the backend answers no one.
    let refused = call("greedy").read_reply();
    assert_eq!(
        (
            refused.problem(503, "overloaded")["outcome"].as_str(),
            refused.header("retry-after")
        ),
        (Some("not_sent"), Some("1"))
    );
    assert_eq!(gateway.get("/other").status(), 200);

    let mut modest = call("modest");
    gateway.await_metric(
        r#"foregate_refusals_total{api="api",code="overloaded",operation="pass_through"}"#,
        2.0,
    );
    latch.open();
    assert_eq!(modest.read_reply().status(), 200);
    assert_eq!(
        greedy
            .iter_mut()
            .map(|caller| caller.read_reply())
            .filter(|reply| reply.status() == 200)
            .count(),
        6
    );
    assert!(
        backend.calls()[..3].contains(&"GET /modest".to_owned()),
        "{:?}",
        backend.calls()
    );
}

#[test]
fn calls_are_shared_among_the_addresses_that_take_connections() {
    let (first, second, (closed, _held)) = (Mock::echo(), Mock::echo(), closed_port());
    let urls = format!("url: ['{closed}', '{}', '{}']", first.url(), second.url());
    let gateway = folder_for(&urls, "").serve();
    assert!((0..20).all(|_| gateway.request("POST /api", &[], b"work").text() == "work"));
    assert!(first.calls().len() >= 5 && second.calls().len() >= 5);
    assert_eq!(
        second.request(0).header("host"),
        Some(&*second.address.to_string())
    );
    gateway.await_metric(
        &format!(r#"foregate_backend_up{{address="{closed}",api="api"}}"#),
        0.0,
    );
}

#[test]
fn a_call_that_was_sent_fails_over_only_if_it_is_idempotent() {
    let (broken, good) = (
        Mock::start(|_, connection| connection.hang_up()),
        Mock::echo(),
    );
    let urls = format!(
        "url: ['{}', '{}'], balance: first",
        broken.url(),
        good.url()
    );
    let gateway = folder_for(
        &urls,
        "operations: { once: {}, again: { idempotent: true } }",
    )
    .serve();
    assert_eq!(
        gateway
            .request("POST /api/once", &[], b"")
            .problem(502, "backend_unreachable")["outcome"],
        "unknown"
    );
    assert_eq!(gateway.request("POST /api/again", &[], b"").status(), 200);
    assert_eq!(
        (broken.calls().len(), good.calls()),
        (2, vec!["POST /again".to_owned()])
    );
}

/// A backend that answers 503 while the flag is set.
fn failing_while(is_failing: &Arc<AtomicBool>) -> Mock {
    let is_failing = is_failing.clone();
    Mock::start(move |_, connection| {
        connection.reply(
            if is_failing.load(SeqCst) { 503 } else { 200 },
            &[],
            "ailing",
        )
    })
}

#[test]
fn an_address_that_fails_its_check_is_left_out_until_it_passes() {
    let is_failing = Arc::new(AtomicBool::new(true));
    let (first, second) = (failing_while(&is_failing), Mock::echo());
    let keys = format!(
        "url: ['{}', '{}'], balance: first, health: {{ path: /health, every: 20ms }}",
        first.url(),
        second.url()
    );
    let gateway = folder_for(&keys, "").serve();
    gateway.logged("event", "backend_down");
    until("the second takes the calls", || {
        gateway.get("/api").status() == 200
    });
    is_failing.store(false, SeqCst);
    until("the first takes them again", || {
        gateway.get("/api").text() == "ailing"
    });
    gateway.logged("event", "backend_up");
}

#[test]
fn the_circuit_breaker_stops_calls_to_a_failing_backend() {
    let is_failing = Arc::new(AtomicBool::new(true));
    let backend = failing_while(&is_failing);
    let gateway = folder_for(
        &format!(
            "url: '{}', breaker: {{ failures: 3, rest: 2s }}",
            backend.url()
        ),
        "",
    )
    .serve();
    assert!((0..3).all(|_| gateway.get("/api").text() == "ailing"));
    let refused = gateway.get("/api");
    assert_eq!(refused.problem(503, "overloaded")["outcome"], "not_sent");
    assert_eq!(
        (backend.calls().len(), gateway.reason(&refused)),
        (3, "backend_resting".into())
    );
    assert_eq!(
        gateway.metric(r#"foregate_backend_breaker_open{api="api"}"#),
        Some(1.0)
    );
    is_failing.store(false, SeqCst);
    until("a trial call closes it", || {
        gateway.get("/api").status() == 200
    });
    gateway.await_metric(r#"foregate_backend_breaker_open{api="api"}"#, 0.0);
}

#[test]
fn a_client_certificate_opens_a_backend_that_asks_for_one() {
    let authority = Authority::new();
    let backend = Mock::https(
        authority.server_for_its_clients("127.0.0.1"),
        |_, connection| connection.reply(200, &[], "in"),
    );
    let (cert, key) = authority.client();
    let url = format!("url: 'https://{}', ca: ca.pem", backend.address);
    let gateway = folder_for(&format!("{url}, cert: own.pem, key: own.key"), "")
        .file("bare.yaml", format!("auth: none\nbackend: {{ {url} }}"))
        .file("ca.pem", authority.pem())
        .file("own.pem", cert)
        .file("own.key", key)
        .serve();
    assert_eq!(gateway.get("/api").text(), "in");
    assert_eq!(
        (gateway.get("/bare").status(), backend.calls().len()),
        (502, 1)
    );
}
