//! Many messages, and slow readers.

use std::io::ErrorKind;
use std::time::Duration;

use super::*;

/// Writes until nothing more has been taken for a while, and says how many messages that was.
fn fill(socket: &mut Socket, message: impl Fn(u64) -> String) -> u64 {
    socket
        .inner
        .get_ref()
        .set_write_timeout(Some(Duration::from_millis(700)))
        .unwrap();
    let is_blocked = |number| match socket.inner.send(Message::text(message(number))) {
        Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => true,
        sent => sent.map(|()| false).unwrap(),
    };
    let last = (0..20_000)
        .position(is_blocked)
        .expect("the gateway takes no end of bytes");
    socket
        .inner
        .get_ref()
        .set_write_timeout(Some(TEST_TIMEOUT))
        .unwrap();
    last as u64 + 1
}

fn row(number: u64) -> String {
    format!("{number:016000}")
}

#[test]
fn a_million_messages_arrive_complete_and_in_order() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let sender = std::thread::spawn(move || {
        (0..1_000_000).for_each(|number| {
            behind
                .inner
                .write(Message::text(number.to_string()))
                .unwrap()
        });
        behind.inner.flush().unwrap();
        behind
    });
    (0..1_000_000).for_each(|number| assert_eq!(caller.text(), number.to_string()));
    sender.join().unwrap();
}

#[test]
fn a_subscriber_that_stops_reading_holds_back_its_own_backend_and_loses_nothing() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let ((mut slow, mut behind_slow), (mut other, mut behind_other)) =
        (provider.subscriber(&gateway), provider.subscriber(&gateway));
    let count = fill(&mut behind_slow, row);
    assert!(gateway.metric("foregate_buffered_bytes").unwrap() <= 256.0 * 1024.0);
    for number in 0..100 {
        behind_other.send(row(number));
        assert_eq!(other.text(), row(number));
    }
    let rest = std::thread::spawn(move || behind_slow.inner.flush().map(|()| behind_slow).unwrap());
    (0..count).for_each(|number| assert!(slow.text() == row(number)));
    rest.join().unwrap();
}

#[test]
fn a_backend_that_stops_reading_holds_back_its_publisher_and_loses_nothing() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let padding = json!({"x": row(0)});
    let count = fill(&mut caller, |id| {
        with(publish(ORDERS, id), "publishOptions", padding.clone()).to_string()
    });
    let rest = std::thread::spawn(move || caller.inner.flush().map(|()| caller).unwrap());
    (0..count).for_each(|id| assert!(behind.text().contains(&format!(r#"{{"id":{id}}}"#))));
    rest.join().unwrap();
}

#[test]
fn a_subscriber_that_never_reads_again_is_let_go() {
    let provider = Provider::start();
    let gateway = provider.folder("", "limits: { body_idle: 1s }").serve();
    let (_stalled, mut behind) = provider.subscriber(&gateway);
    std::thread::spawn(move || while behind.inner.send(Message::text(row(0))).is_ok() {});
    assert_eq!(
        gateway.logged("event", "stream_closed")["reason"],
        "caller_stalled"
    );
    gateway.await_metric("foregate_buffered_bytes", 0.0);
}

#[test]
fn a_large_message_is_charged_to_its_caller_and_the_backends_has_a_limit() {
    let provider = Provider::start();
    let gateway = provider
        .folder(
            "limits: { response_body: 1KB }",
            "limits: { buffered_per_caller: 1MB }",
        )
        .serve();
    let mut caller = Socket::as_caller(&gateway, "/api", &bearer(""));
    caller.send("x".repeat(2_000_000));
    caller.told("overloaded", 1013);

    let (mut caller, mut behind) = provider.subscriber(&gateway);
    behind.send("x".repeat(1001));
    assert_eq!(behind.closed().0, 1009);
    caller.told("backend_invalid_reply", 1011);
}
