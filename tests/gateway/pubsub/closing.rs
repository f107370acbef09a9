//! How connections end.

use tungstenite::protocol::CloseFrame;

use super::*;
use crate::harness::{Mock, closed_port};

fn close_frame(code: u16, reason: &str) -> Option<CloseFrame> {
    Some(CloseFrame {
        code: code.into(),
        reason: reason.into(),
    })
}

#[test]
fn when_the_backend_drops_the_caller_gets_all_that_came_and_is_told() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    behind.send("last");
    // Half a frame must not pass for a message.
    behind.inner.get_mut().write_all(b"\x81\x05la").unwrap();
    drop(behind);
    assert_eq!(caller.text(), "last");
    assert_eq!(
        caller.told("backend_unreachable", 1011)["outcome"],
        "unknown"
    );

    let (mut caller, mut behind) = provider.subscriber(&gateway);
    behind
        .inner
        .close(close_frame(4001, "project stopped"))
        .unwrap();
    assert_eq!(caller.json()["code"], "backend_unreachable");
    assert_eq!(caller.closed(), (4001, "project stopped".into()));
    gateway.await_metric(
        r#"foregate_streams_closed_total{api="api",reason="backend_closed"}"#,
        1.0,
    );
    drop((caller, behind));
    gateway.await_metric(r#"foregate_streams{api="api",transport="websocket"}"#, 0.0);
}

#[test]
fn an_unreachable_backend_fails_the_message_and_not_the_socket() {
    let (url, _port) = closed_port();
    let (refusing, plain) = (Mock::start(|_, it| it.reply(401, &[], "")), Mock::echo());
    let lying = Mock::start(|_, it| {
        it.send("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: x\r\n\r\n");
    });
    for (url, code, cause) in [
        (url, "backend_unreachable", "no connection"),
        (
            refusing.url(),
            "backend_invalid_reply",
            "gateway's credentials",
        ),
        (plain.url(), "backend_invalid_reply", "WebSocket"),
        (lying.url(), "backend_invalid_reply", "WebSocket"),
    ] {
        let gateway = Provider {
            url,
            ..Provider::start()
        }
        .guarded();
        let mut caller = Socket::as_caller(&gateway, "/api", &bearer("write"));
        assert_eq!(
            caller.refused(publish(ORDERS, 1), code, cause)["outcome"],
            "not_sent"
        );
        caller.send(subscribe("/jobs"));
        assert_eq!(caller.json()["messageType"], "SUBSCRIBED");
    }
}

#[test]
fn a_peer_that_does_not_answer_pings_is_disconnected() {
    let provider = Provider::start();
    let gateway = provider.folder("limits: { timeout: 300ms }", "").serve();
    let (mut caller, _frozen) = provider.subscriber(&gateway);
    caller.told("backend_timeout", 1011);

    let gateway = provider.folder("", "limits: { body_idle: 300ms }").serve();
    let (_frozen, mut behind) = provider.subscriber(&gateway);
    assert_eq!(behind.closed().0, 1001);
    assert_eq!(
        gateway.logged("event", "stream_closed")["reason"],
        "caller_silent"
    );
}

#[test]
fn a_caller_that_answers_pings_stays_and_has_its_own_answered() {
    let provider = Provider::start();
    let gateway = provider.folder("", "limits: { body_idle: 1s }").serve();
    let mut caller = Socket::as_caller(&gateway, "/api", &bearer(""));
    for _ in 0..3 {
        assert!(caller.inner.read().unwrap().is_ping());
        caller.inner.flush().unwrap();
    }
    caller.inner.send(Message::Ping("you?".into())).unwrap();
    while caller.inner.read().unwrap() != Message::Pong("you?".into()) {}
}

#[test]
fn a_callers_close_comes_after_all_that_it_published() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    (0..200).for_each(|id| caller.send(publish(ORDERS, id)));
    caller.inner.close(close_frame(1000, "done")).unwrap();
    (0..200).for_each(|id| assert_eq!(behind.json()["event"]["value"][0]["id"], id));
    assert_eq!(
        (behind.closed(), caller.closed()),
        ((1000, "done".into()), (1000, "done".into()))
    );
    let line = gateway.logged("event", "stream_closed");
    assert_eq!(
        [&line["messages_in"], &line["subject"], &line["reason"]],
        [&json!(201), &json!("caller-1"), &json!("caller_closed")]
    );
    assert_eq!(gateway.logged("event", "request")["status"], 101);
}

#[test]
fn a_reload_closes_the_sockets_of_an_api_that_changed_and_no_others() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let reload = |count, file: &str, content: String| {
        gateway.save(file, content);
        gateway.signal("HUP");
        gateway.await_metric(r#"foregate_reloads_total{result="ok"}"#, count);
    };
    reload(
        1.0,
        "aaa.yaml",
        "auth: none\nbackend: { url: 'http://backend.test' }".into(),
    );
    caller.send(publish(ORDERS, 1));
    assert_eq!(behind.json()["topic"], ORDERS);

    let api = std::fs::read_to_string(gateway.path().join("api.yaml")).unwrap();
    reload(2.0, "api.yaml", api.replace("[write]", "[admin]"));
    assert_eq!(behind.closed().0, 1001);
    assert_eq!(caller.told("overloaded", 1012)["sequence"], 2);

    let (mut caller, mut behind) = provider.subscriber(&gateway);
    reload(
        3.0,
        "gateway.yaml",
        issuers().replace("a secret", "another secret"),
    );
    behind.closed();
    caller.told("unauthenticated", 1008);
}

#[test]
fn a_shutdown_closes_every_connection_cleanly_and_at_once() {
    let provider = Provider::start();
    let mut gateway = provider.folder("", "limits: { drain_timeout: 1h }").serve();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let mut events = Events::open(&gateway, "/jobs/events", &bearer(""));
    events.json();
    gateway.terminate();
    assert_eq!(behind.closed().0, 1001);
    caller.told("overloaded", 1001);
    assert_eq!(
        (events.json()["messageType"].as_str(), events.block()),
        (Some("CLOSING"), None)
    );
    drop(caller);
    assert!(gateway.exit_status().success());
}
