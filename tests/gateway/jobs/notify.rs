//! `job.notify`. A third party's library checks the signature in tests/interop.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::harness::Mock;

fn folder(backend: &Mock, receiver: &Mock) -> Folder {
    let notify = format!(
        "{{ url: '{}/hook?to=ops', secret: whsec_{} }}",
        receiver.url(),
        "A".repeat(32)
    );
    Folder::with_api(
        &backend.url(),
        &format!("operations: {{ run: {{ job: {{ notify: {notify} }} }} }}"),
    )
}

#[test]
fn an_event_is_sent_again_under_its_id_after_a_refusal_and_a_crash() {
    let (site, backend, has_refused) = (Site::on(STORE), Mock::echo(), AtomicBool::new(false));
    let receiver = Mock::start(move |_, connection| {
        connection.reply(
            if has_refused.swap(true, SeqCst) {
                204
            } else {
                503
            },
            &[],
            "",
        )
    });
    let gateway = site.serve(folder(&backend, &receiver));
    let job = submit(&gateway, "private");
    let document = ended(&gateway, &job);
    gateway.logged("event", "notify_failed");
    // This write follows the event's rescheduling, so that is on disk too.
    gateway.request(&format!("DELETE {job}"), &[], b"");
    drop(gateway);

    let gateway = site.serve(folder(&backend, &receiver));
    let (first, second) = (receiver.request(0), receiver.request(1));
    assert_eq!(
        (first.call(), first.header("webhook-id"), &first.body),
        (
            "POST /hook?to=ops",
            second.header("webhook-id"),
            &second.body
        )
    );
    assert_eq!(
        second.json(),
        json!({"type": "job.succeeded", "timestamp": document["finished"], "data": document})
    );
    assert!(
        second
            .header("webhook-signature")
            .unwrap()
            .starts_with("v1,")
    );
    gateway.await_metric("foregate_notifications_pending", 0.0);
}

#[test]
fn a_receiver_that_is_gone_is_not_tried_again() {
    let (backend, receiver) = (
        Mock::start(|_, connection| connection.reply(500, &[], "")),
        Mock::start(|_, connection| connection.reply(410, &[], "")),
    );
    let gateway = folder(&backend, &receiver).serve_on(STORE);
    submit(&gateway, "");
    assert_eq!(receiver.request(0).json()["type"], "job.failed");
    gateway.await_metric(
        r#"foregate_notifications_total{api="api",operation="run",result="abandoned"}"#,
        1.0,
    );
    gateway.await_metric("foregate_notifications_pending", 0.0);
}
