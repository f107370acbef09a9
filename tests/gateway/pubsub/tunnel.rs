//! Other WebSockets, through a plain HTTP API.

use tungstenite::protocol::CloseFrame;

use super::*;
use crate::harness::{Mock, now};

fn before(url: &str, more: &str) -> Gateway {
    let api = format!(
        "auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{url}/chat' }}\n{more}"
    );
    Folder::new()
        .file("gateway.yaml", issuers())
        .file("api.yaml", api)
        .serve()
}

#[test]
fn the_handshake_is_guarded_and_messages_pass_as_they_are() {
    let provider = Provider::start();
    let gateway = before(&provider.url, "limits: { request_body: 1KB }");
    assert_eq!(
        Socket::try_open(&gateway, "/api/room", &[]).err(),
        Some(401)
    );
    assert!(provider.is_untouched());

    let offer = format!("chat.v2, bearer, {}", token(json!({})));
    let headers = [
        ("sec-websocket-protocol", &*offer),
        ("sec-websocket-extensions", "permessage-deflate"),
        ("x-room", "1"),
    ];
    let mut caller = Socket::try_open(&gateway, "/api/room?a=1", &headers).unwrap();
    let mut behind = provider.accept();
    assert_eq!(
        ["target", "sec-websocket-protocol", "x-room"].map(|name| &behind.head[name]),
        ["/chat/room?a=1", "chat.v2", "1"]
    );
    assert!(
        !behind.head.contains_key("sec-websocket-extensions")
            && caller.head["sec-websocket-protocol"] == "chat.v2"
    );

    caller.send("not JSON");
    behind.inner.send(Message::binary(vec![0; 70_000])).unwrap();
    assert_eq!(
        (behind.text(), caller.next()),
        ("not JSON".into(), Message::binary(vec![0; 70_000]))
    );
    behind
        .inner
        .close(Some(CloseFrame {
            code: 4000.into(),
            reason: "bye".into(),
        }))
        .unwrap();
    assert_eq!(caller.closed(), (4000, "bye".into()));

    let mut caller = Socket::as_caller(&gateway, "/api", &bearer(""));
    assert!(!provider.accept().head.contains_key("authorization"));
    assert_eq!(caller.closed().0, 1011);

    let (mut caller, mut behind) = (
        Socket::as_caller(&gateway, "/api", &bearer("")),
        provider.accept(),
    );
    caller.send("x".repeat(1001));
    assert_eq!((behind.closed().0, caller.closed().0), (1001, 1009));
}

#[test]
fn a_frame_that_comes_with_the_backends_101_is_not_lost() {
    let backend = Mock::start(|request, connection| {
        let accept = tungstenite::handshake::derive_accept_key(
            request.header("sec-websocket-key").unwrap().as_bytes(),
        );
        let head = format!(
            "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nContent-Length: 0\r\nSec-WebSocket-Accept: {accept}\r\n\r\n"
        );
        connection.send([head.as_bytes(), b"\x81\x02hi"].concat());
    });
    assert_eq!(
        Socket::as_caller(&before(&backend.url(), ""), "/api", &bearer("")).text(),
        "hi"
    );
}

#[test]
fn a_backend_that_does_not_switch_leaves_the_connection_to_http() {
    let backend = Mock::start(|_, connection| connection.reply(404, &[], "no such room"));
    let gateway = before(&backend.url(), "");
    let authorization = format!("Authorization: {}", bearer(""));
    let handshake = [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
        &authorization,
    ];
    let mut connection = gateway.connect();
    assert_eq!(
        connection.request("GET /api", &handshake, b"").text(),
        "no such room"
    );
    connection
        .request("GET /api", &[], b"")
        .problem(401, "unauthenticated");

    connection.send(format!(
        "GET /api HTTP/1.1\r\nHost: localhost\r\n{}\r\n\r\nearly",
        handshake.join("\r\n")
    ));
    connection.read_reply().problem(400, "invalid_request");
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn it_closes_when_its_token_expires() {
    let provider = Provider::start();
    let gateway = before(&provider.url, "");
    let mut caller = Socket::as_caller(
        &gateway,
        "/api",
        &format!("Bearer {}", token(json!({"exp": now() + 3}))),
    );
    provider.accept().closed();
    assert_eq!(caller.closed(), (1008, "the token has expired".into()));
}
