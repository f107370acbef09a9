//! `Idempotency-Key`.

use super::*;
use crate::harness::{Latch, Mock, closed_port};

const KEY: &str = "Idempotency-Key: k-1";

#[test]
fn one_key_makes_one_call_however_many_send_it_at_once() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = STORE.before(&backend, RUN);
    let send = || accepted(&gateway.request("POST /api/run", &[ASYNC, KEY], b"input"));
    let jobs = std::thread::scope(|threads| {
        [(); 16]
            .map(|()| threads.spawn(send))
            .map(|thread| thread.join().unwrap())
    });
    assert!(jobs.iter().all(|job| *job == jobs[0]));

    latch.open();
    let again = gateway.request(
        "POST /api/run",
        &["Idempotency-Key: \"k-1\"", "User-Agent: another"],
        b"input",
    );
    assert_eq!(
        (again.text(), again.header("idempotent-replayed")),
        ("done", Some("true"))
    );
    for (call, body) in [("POST /api/run", "other"), ("POST /api/run?more", "input")] {
        gateway
            .request(call, &[KEY], body.as_bytes())
            .problem(422, "idempotency_conflict");
    }
    assert_eq!(
        (
            backend.requests().len(),
            backend.request(0).header("idempotency-key")
        ),
        (1, None)
    );
}

#[test]
fn a_key_covers_the_headers_that_reach_the_backend() {
    let backend = Mock::echo();
    let policy = "operations: { run: { job: {}, request: { headers: { X-Dropped: null } } } }";
    let gateway = guarded(&backend.url(), policy, "").serve_on(STORE);
    let send = |token: &str, headers: &[&str]| {
        let token = bearer(json!({"sub": "ann", "jti": token}));
        gateway.request("POST /api/run", &[headers, &[KEY, &token]].concat(), b"pay")
    };
    send(
        "old",
        &["X-Tenant: t1", "Cookie: s=1", "X-Correlation-Id: 1"],
    );
    for other in [
        &["X-Tenant: t2", "Cookie: s=1"][..],
        &["X-Tenant: t1", "Cookie: s=2"],
        &["X-Tenant: t1", "Cookie: s=1", "X-Value-Date: 2024-01-01"],
        &[],
    ] {
        send("old", other).problem(422, "idempotency_conflict");
    }
    let retry = [
        "cookie: s=1",
        "x-tenant: t1",
        "X-Dropped: any",
        "X-Correlation-Id: 2",
        "X-B3-TraceId: 2",
        "traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        "Date: Sun, 06 Nov 1994 08:49:37 GMT",
        "X-Retry-Count: 1",
        "Accept: */*",
        "Prefer: wait=5",
    ];
    assert_eq!(
        send("new", &retry).header("idempotent-replayed"),
        Some("true")
    );
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn a_key_that_came_with_no_header_conflicts_with_one() {
    let backend = Mock::echo();
    let policy = r#"operations: { run: { job: {}, request: { headers: { X-Ref: "request.headers['x-trace-id']" } } } }"#;
    let gateway = STORE.before(&backend, policy);
    let send = |header| gateway.request("POST /api/run", &[KEY, header], b"");
    send("X-Trace-Id: 1");
    assert_eq!(
        send("X-Trace-Id: 2").header("idempotent-replayed"),
        Some("true")
    );
    send("X-Tenant: t2").problem(422, "idempotency_conflict");
}

#[test]
fn a_key_is_one_callers_for_one_operation() {
    let backend = Mock::echo();
    let gateway = guarded(
        &backend.url(),
        "job: {}\noperations: { run: {}, other: {} }",
        "",
    )
    .serve_on(STORE);
    for (call, who, body) in [
        ("POST /api/run", "ann", "1"),
        ("POST /api/run", "bob", "2"),
        ("POST /api/other", "ann", "3"),
    ] {
        assert_eq!(
            gateway
                .request(call, &[KEY, &as_user(who)], body.as_bytes())
                .text(),
            body
        );
    }
    let long = format!("Idempotency-Key: {}", "k".repeat(256));
    for headers in [&[&*long][..], &["Idempotency-Key: \"\""], &[KEY, KEY]] {
        gateway
            .request(
                "POST /api/run",
                &[headers, &[&as_user("ann")]].concat(),
                b"",
            )
            .problem(400, "invalid_request");
    }
}

#[test]
fn a_key_outlives_a_restart_and_its_jobs_deletion() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let serve = || site.serve(Folder::with_api(&backend.url(), RUN));
    let first = serve().request("POST /api/run", &[KEY], b"input");
    let gateway = serve();
    let again = gateway.request("POST /api/run", &[KEY], b"input");
    assert_eq!(
        (&again.body, again.header("content-location")),
        (&first.body, first.header("content-location"))
    );

    forget_job_of(&gateway, &first);
    gateway
        .request("POST /api/run", &[KEY], b"input")
        .problem(409, "job_gone");
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn a_call_that_never_left_frees_its_key() {
    let (site, backend, (closed, _socket)) = (Site::on(STORE), Mock::echo(), closed_port());
    let reply =
        site.serve(Folder::with_api(&closed, RUN))
            .request("POST /api/run", &[KEY], b"input");
    assert_eq!(
        reply.problem(502, "backend_unreachable")["outcome"],
        "not_sent"
    );
    assert_eq!(
        site.serve(Folder::with_api(&backend.url(), RUN))
            .request("POST /api/run", &[KEY], b"input")
            .text(),
        "input"
    );
}

#[test]
fn a_form_is_the_same_input_under_another_boundary() {
    let backend = Mock::echo();
    let gateway = STORE.before(&backend, RUN);
    let send = |boundary: &str, file: &str| {
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=file\r\n\r\n{}\r\n--{boundary}--\r\n",
            file.repeat(100_000)
        );
        gateway.request(
            "POST /api/run",
            &[
                KEY,
                &format!("Content-Type: multipart/form-data; boundary={boundary}"),
            ],
            body.as_bytes(),
        )
    };
    assert!(send("first", "a,b\n").body == send("a-second-one", "a,b\n").body);
    send("first", "a,c\n").problem(422, "idempotency_conflict");
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn a_pass_through_leaves_the_key_to_its_backend() {
    let backend = Mock::echo();
    let gateway = STORE.before(&backend, "");
    (0..2).for_each(|_| drop(gateway.request("POST /api", &[KEY], b"")));
    assert_eq!(backend.request(1).header("idempotency-key"), Some("k-1"));
}

#[test]
fn keys_and_events_count_towards_job_bytes_after_their_jobs_have_gone() {
    let (closed, _socket) = closed_port();
    let notify = format!(
        "{{ notify: {{ url: '{closed}', secret: whsec_{} }} }}",
        "A".repeat(32)
    );
    for (job, headers) in [("{}", &["Idempotency-Key: k"][..]), (&notify, &[])] {
        let (site, backend) = (Site::on(STORE), Mock::echo());
        let gateway = site.serve(Folder::with_api(
            &backend.url(),
            &format!("operations: {{ run: {{ job: {job} }} }}"),
        ));
        let reply = gateway.request("POST /api/run", headers, b"");
        forget_job_of(&gateway, &reply);
        assert!(gateway.metric("foregate_stored_job_bytes").unwrap() > 0.0);
    }
}
