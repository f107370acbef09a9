use super::*;
use crate::harness::{Latch, Mock, closed_port, gzip};
use crate::jobs::{ASYNC, accepted, as_user, ended, guarded, output};
use crate::soap::envelope;

const ROWS: usize = 20_000;

fn soap_api(backend: &Mock, more: &str) -> Folder {
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}' }}\nsoap: {{ wsdl: api.wsdl }}\n{more}",
        backend.url()
    );
    rows_contract().folder().file("api.yaml", policy)
}

fn rows_reply() -> String {
    envelope("", &format!("<t:m>{}</t:m>", xml_rows(ROWS)))
}

#[test]
fn jobs_whose_replies_do_not_fit_together_take_turns_and_all_succeed() {
    const CALLS: usize = 8;
    let (latch, reply) = (Latch::default(), rows_reply());
    let (held, compressed) = (latch.clone(), gzip(reply.as_bytes()));
    let backend = Mock::start(move |request, connection| {
        held.wait();
        match request.text().contains("<id>1</id>") {
            true => connection.reply(200, &["Content-Encoding: gzip"], &compressed),
            false => connection.reply(200, &[], &reply),
        }
    });
    let policy = format!("operations: {{ call: {{ response: {RENAME} }} }}");
    let gateway = serve(soap_api(&backend, &policy), "buffered: 4MiB");
    std::thread::scope(|scope| {
        let calls = Vec::from_iter((0..CALLS).map(|n| {
            let (key, gateway) = (format!("Idempotency-Key: {n}"), &gateway);
            let body = format!(r#"{{"row":[{{"id":{}}}]}}"#, n % 2);
            scope.spawn(move || gateway.request("POST /api/call", &[JSON, &key], body.as_bytes()))
        }));
        backend.request(CALLS - 1);
        latch.open();
        for call in calls {
            assert_body(&call.join().unwrap(), &renamed_rows(ROWS));
        }
    });
    assert_eq!(backend.requests().len(), CALLS);
    gateway.await_metric(BUFFERED, 0.0);
}

#[test]
fn a_job_whose_reply_can_never_fit_is_unknown() {
    let backend = Mock::start(|_, connection| connection.reply(200, &[], rows_reply()));
    for (keys, buffered) in [
        ("", "1MiB"),
        ("response: { body: response.body.row == null }", "4MiB"),
    ] {
        let policy = format!("operations: {{ call: {{ job: {{}}, {keys} }} }}");
        let gateway = serve(
            soap_api(&backend, &policy),
            &format!("buffered: {buffered}"),
        );
        let job = accepted(&gateway.request("POST /api/call", &[JSON, ASYNC], b"{}"));
        let job = ended(&gateway, &job);
        assert_eq!(job["status"], "unknown", "{job}");
        crate::soap::assert_holds(&job["error"].to_string(), "bytes of memory");
        gateway.await_metric(BUFFERED, 0.0);
    }
}

#[test]
fn a_polled_job_reads_large_replies_within_the_budget() {
    let backend = Mock::start(|request, connection| {
        let state = if request.call() == "GET /status/7" {
            "done"
        } else {
            "new"
        };
        let rows = json_rows(ROWS).replacen('{', &format!(r#"{{"id":7,"state":"{state}","#), 1);
        connection.reply(200, &[JSON], rows);
    });
    let poll = "id: response.body.id, status: 'GET /status/{id}', done: response.body.state == 'done', every: 50ms";
    let policy = format!(
        "operations: {{ run: {{ job: {{ poll: {{ {poll} }} }}, response: {{ select: /row/5 }} }} }}"
    );
    let gateway = serve(Folder::with_api(&backend.url(), &policy), "buffered: 4MiB");
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC], b""));
    assert_body(&output(&gateway, &job), r#"{"id":5,"name":"é5"}"#);
    gateway.await_metric(BUFFERED, 0.0);
}

#[test]
fn waiting_jobs_are_charged_and_one_caller_cannot_fill_the_budget_with_them() {
    let (url, _closed) = closed_port();
    let gateway = serve(
        guarded(&url, "operations: { run: { job: {} } }", ""),
        "buffered: 256KiB",
    );
    let submit = |user: &str, key: usize| {
        let key = format!("Idempotency-Key: {key}");
        gateway.request("POST /api/run", &[ASYNC, &as_user(user), &key], b"")
    };
    let taken = (0..100)
        .take_while(|key| submit("many", *key).status() == 202)
        .count();
    assert!((5..30).contains(&taken), "{taken}");
    assert!(gateway.metric(BUFFERED) > Some(0.0));
    let refused = submit("many", taken);
    refused.problem(503, "overloaded");
    assert_eq!(gateway.reason(&refused), "caller_buffer_full");
    assert_eq!(
        submit("many", 0).header("idempotent-replayed"),
        Some("true")
    );
    accepted(&submit("other", 0));
}

#[test]
fn polled_jobs_whose_status_can_never_fit_end_as_unknown_together() {
    let backend = Mock::start(|request, connection| match request.call() {
        "GET /status/7" => connection.reply(200, &[JSON], json_rows(ROWS)),
        _ => connection.reply(200, &[], "7"),
    });
    let poll = "id: response.body, status: 'GET /status/{id}', done: size(response.body.row) > 0, every: 50ms";
    let policy = format!("operations: {{ run: {{ job: {{ poll: {{ {poll} }} }} }} }}");
    let gateway = serve(Folder::with_api(&backend.url(), &policy), "buffered: 4MiB");
    for job in [(); 6].map(|()| crate::jobs::submit(&gateway, "")) {
        let job = ended(&gateway, &job);
        assert_eq!(job["status"], "unknown", "{job}");
        crate::soap::assert_holds(&job["error"].to_string(), "bytes of memory");
    }
    assert_eq!(backend.requests().len(), 12);
}
