//! The same topics by POST and by Server-Sent Events.

use super::*;
use crate::harness;

const EVENT: &str = r#""event":{"opCode":"UPSERT","value":[{"id":9007199254740993,"price":1.10}]}"#;

fn post(gateway: &Gateway, topic: &str, scope: &str, body: &str) -> harness::Message {
    let authorization = format!("Authorization: {}", bearer(scope));
    gateway.request(
        &format!("POST /api{topic}"),
        &[&authorization, "Content-Type: application/json"],
        body.as_bytes(),
    )
}

#[test]
fn a_post_is_published_and_gives_what_the_provider_said() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let exchange = |body: String, script: fn(&mut Socket)| {
        std::thread::scope(|scope| {
            let reply = scope.spawn(|| post(&gateway, ORDERS, "write", &body));
            let mut behind = provider.accept();
            let message = behind.text();
            script(&mut behind);
            (message, reply.join().unwrap())
        })
    };
    let (message, reply) = exchange(format!("{{{EVENT}}}"), |behind| {
        behind.send(r#"{"rows": 1.0}"#);
        behind.closed();
    });
    let own = format!(r#""publishOptions":{{"async":false}},"authorization":"{BACKEND_BASIC}""#);
    assert_eq!(
        message,
        format!(r#"{{"messageType":"PUBLISH","topic":"{ORDERS}",{EVENT},{own}}}"#)
    );
    assert_eq!(
        (reply.status(), reply.text()),
        (202, r#"{"reply":{"rows":1.0}}"#)
    );

    let (_, reply) = exchange(
        format!(r#"{{{EVENT},"publishOptions":{{"async":"true"}}}}"#),
        |behind| assert_eq!(behind.closed().0, 1000),
    );
    assert_eq!((reply.status(), reply.text()), (202, r#"{"reply":null}"#));

    let (_, reply) = exchange(format!("{{{EVENT}}}"), |behind| {
        // A greeting does not show that it has read anything.
        behind.send("hello");
        behind
            .inner
            .get_ref()
            .shutdown(std::net::Shutdown::Both)
            .unwrap()
    });
    assert_eq!(
        reply.problem(502, "backend_unreachable")["outcome"],
        "unknown"
    );
    assert!(provider.is_untouched());
}

#[test]
fn a_post_that_the_provider_never_reads_times_out() {
    let provider = Provider::start();
    let gateway = provider.folder("limits: { timeout: 1s }", "").serve();
    assert_eq!(
        post(&gateway, ORDERS, "write", &format!("{{{EVENT}}}")).problem(504, "backend_timeout")["outcome"],
        "unknown"
    );
}

#[test]
fn requests_pass_the_same_guards_as_messages() {
    let provider = Provider::start();
    let gateway = provider.folder("limits: { request_body: 1KB }", "").serve();
    let (good, reader) = (format!("{{{EVENT}}}"), token(json!({"scope": "read"})));
    post(&gateway, ORDERS, "read", &good).problem(403, "forbidden");
    post(&gateway, PRICES, "write", &good).problem(403, "forbidden");
    post(&gateway, ORDERS, "write", &" ".repeat(1001)).problem(413, "payload_too_large");
    for (body, pointer) in [
        (good.replace("UPSERT", "MERGE"), "/event/opCode"),
        (format!(r#"{{{EVENT},"topic":"/a/b/c"}}"#), "/topic"),
        ("[]".into(), "/event"),
    ] {
        assert_eq!(
            post(&gateway, ORDERS, "write", &body).problem(400, "invalid_request")["errors"][0]["pointer"],
            pointer
        );
    }
    gateway
        .get(&format!("/api{PRICES}"))
        .problem(401, "unauthenticated");
    gateway
        .get_as(&reader, "/api/default/payroll/salaries")
        .problem(403, "forbidden");
    for target in [
        "/default/trades",
        "/default/trades?sql=DROP+TABLE+x",
        "/default/trades/a%3Fb",
        "/default/trades/a?base=1&base=0",
        "/default/trades/a?topic=x",
        "/default/trades/a?lossy=1",
    ] {
        gateway
            .get_as(&reader, &format!("/api{target}"))
            .problem(400, "invalid_request");
    }
    assert!(provider.is_untouched());
}

#[test]
fn each_frame_is_one_event_until_the_backend_drops() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let mut events = Events::open(
        &gateway,
        "/api/default/trades?sql=SELECT+*+FROM+prices&base=true",
        &bearer("read"),
    );
    let mut behind = provider.accept();
    let expected = json!({"messageType": "SUBSCRIBE", "topic": "/default/trades", "subscribeOptions": {"base": "true"}, "sql": "SELECT * FROM prices"});
    assert_eq!(
        behind.json(),
        with(expected, "authorization", BACKEND_BASIC)
    );
    behind.send("a\r\n\nevent: problem\rb");
    behind.inner.send(Message::binary(vec![255])).unwrap();
    drop(behind);
    assert_eq!(
        events.block().unwrap(),
        "data: a\ndata: \ndata: event: problem\ndata: b"
    );
    assert_eq!(events.block().unwrap(), "event: binary\ndata: /w==");
    let last = events.block().unwrap();
    assert!(
        last.starts_with("event: problem\ndata: {") && last.contains("backend_unreachable"),
        "{last}"
    );
    assert_eq!(events.block(), None);
}

#[test]
fn a_subscription_ends_with_its_caller_or_with_the_wait_that_it_asked_for() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    drop(Events::open(
        &gateway,
        &format!("/api{PRICES}"),
        &bearer("read"),
    ));
    let mut behind = provider.accept();
    behind.json();
    assert_eq!(behind.closed().0, 1001);

    let mut connection = gateway.connect();
    let authorization = format!("Authorization: {}", bearer("read"));
    for _ in 0..2 {
        let reply =
            connection.request("GET /jobs/events", &[&authorization, "Prefer: wait=0"], b"");
        assert_eq!(
            (reply.whole, reply.text()),
            (
                true,
                "data: {\"messageType\":\"SUBSCRIBED\",\"topic\":\"/jobs\"}\n\n"
            )
        );
    }
    assert_eq!(
        connection
            .request("HEAD /jobs/events", &[&authorization], b"")
            .status(),
        200
    );
}
