//! A backend that cannot be reached, and the operator's retry of the jobs that gave up on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::harness::{Latch, Mock, ReservedPort, pattern, until};

const BRIEF: &str = "operations: { run: { job: { timeout: 300ms } } }";

fn bodies(backend: &Mock) -> Vec<String> {
    Vec::from_iter((backend.requests().iter()).map(|request| request.text().to_owned()))
}

fn with_backend(url: &str, keys: &str, more: &str) -> Folder {
    let policy = format!("auth: none\nbackend: {{ url: '{url}', {keys} }}\n{more}");
    Folder::new().file("api.yaml", policy)
}

#[test]
fn accepted_jobs_wait_for_a_closed_port_and_are_each_sent_once() {
    for keys in [
        "concurrency: 2, queue: 0",
        "breaker: { failures: 2, rest: 200ms }",
    ] {
        let port = ReservedPort::new();
        let gateway = with_backend(&port.url, keys, RUN).serve_on(STORE);
        let jobs = Vec::from_iter((0..40).map(|number| submit(&gateway, &number.to_string())));
        gateway.logged("event", "job_waiting");
        let cancelled = submit(&gateway, "cancelled");
        let reply = gateway.request(&format!("DELETE {cancelled}"), &[], b"");
        assert_eq!(reply.json()["status"], "cancelled");
        assert_eq!(gateway.get(&jobs[0]).json()["status"], "queued");

        let backend = port.echo();
        for (number, job) in jobs.iter().enumerate() {
            assert_eq!(output(&gateway, job).text(), number.to_string());
        }
        assert_eq!(backend.requests().len(), 40);
    }
}

#[test]
fn a_job_waits_for_a_login_and_for_a_session_that_cannot_be_renewed_yet() {
    let [can_log_in, is_valid] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let (open, valid) = (can_log_in.clone(), is_valid.clone());
    let backend = Mock::start(move |request, connection| match request.call() {
        "POST /login" if open.load(SeqCst) => {
            valid.store(true, SeqCst);
            connection.reply(200, &[], r#"{"token": "MARKED-token"}"#)
        }
        "POST /login" => connection.reply(503, &[], ""),
        _ if valid.load(SeqCst) => connection.reply(200, &[], &request.body),
        _ => connection.reply(401, &[], ""),
    });
    let login = "login: { session: { open: POST /login, token: response.body.token, send: { header: X-Token }, expired: response.status == 401 } }";
    let gateway = with_backend(&backend.url(), login, RUN).serve_on(STORE);
    for body in ["no session", "an expired session"] {
        can_log_in.store(false, SeqCst);
        is_valid.store(false, SeqCst);
        let job = submit(&gateway, body);
        until("the job is waiting", || {
            let is_waiting = |line: &Value| line["event"] == "job_waiting";
            (gateway.log().iter()).any(|it| is_waiting(it) && it.to_string().contains(id_of(&job)))
        });
        assert_eq!(gateway.get(&job).json()["status"], "queued");
        can_log_in.store(true, SeqCst);
        assert_eq!(output(&gateway, &job).text(), body);
    }
}

#[test]
fn a_waiting_job_outlasts_a_reload_and_a_crash() {
    let (site, port) = (Site::on(STORE), ReservedPort::new());
    let gateway = site.serve(Folder::with_api(&port.url, RUN));
    let job = submit(&gateway, "kept");
    gateway.logged("event", "job_waiting");
    let policy = format!("auth: none\nbackend: {{ url: '{}' }}\npath: /new", port.url);
    gateway.save("api.yaml", policy);
    gateway.signal("HUP");
    until("it has reloaded", || gateway.get("/new").status() == 502);
    drop(gateway);

    let gateway = site.serve(Folder::with_api(&port.url, RUN));
    gateway.logged("event", "job_waiting");
    let backend = port.echo();
    assert_eq!(output(&gateway, &job).text(), "kept");
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn restarts_do_not_begin_the_wait_anew() {
    let (site, port) = (Site::on(STORE), ReservedPort::new());
    let policy = "operations: { run: { job: { timeout: 3s } } }";
    let serve = || site.serve(Folder::with_api(&port.url, policy));
    let mut gateway = serve();
    let job = submit(&gateway, "");
    // Each gateway lives only until its first attempt has failed.
    until("the job has given up", || {
        if gateway.log().iter().any(|it| it["event"] == "job_waiting") {
            gateway.terminate();
            gateway.exit_status();
            gateway = serve();
        }
        gateway.get(&job).json()["status"] == "failed"
    });
}

#[test]
fn a_caller_who_is_still_waiting_is_told_at_once_and_no_operator_can_send_its_call() {
    let (site, port) = (Site::on(STORE), ReservedPort::new());
    let gateway = site.serve(Folder::with_api(&port.url, RUN));
    let reply = gateway.request("POST /api/run", &[], b"");
    assert_eq!(
        reply.problem(502, "backend_unreachable")["outcome"],
        "not_sent"
    );
    let (said, _) = site.operate(&["settle", "--status", "failed", "--as", "retry"]);
    assert_eq!(said, "Settled 0 of 1 failed jobs\n");
}

#[test]
fn a_202_to_a_repeated_key_makes_the_job_wait_too() {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |request, connection| match request.call() {
        "POST /login" if !held.is_open() => {
            held.wait();
            connection.reply(503, &[], "")
        }
        _ => connection.reply(200, &[], r#"{"token": "MARKED-token"}"#),
    });
    let login = "login: { session: { open: POST /login, token: response.body.token, send: { header: X-Token } } }";
    let gateway = with_backend(&backend.url(), login, RUN).serve_on(STORE);
    let mut first = gateway.connect();
    first.send_head("POST /api/run", &["Idempotency-Key: k"]);
    backend.request(0);
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC, "Idempotency-Key: k"], b""));
    latch.open();
    assert_eq!(ended(&gateway, &job)["status"], "succeeded");
    assert_eq!(first.read_reply().status(), 200);
}

#[test]
fn a_name_that_never_resolves_fails_the_job_after_its_timeout() {
    let site = Site::on(STORE);
    let gateway = site.serve(Folder::with_api("http://backend.invalid", BRIEF));
    let job = submit(&gateway, "");
    assert_eq!(ended(&gateway, &job)["error"]["outcome"], "not_sent");
    assert!(site.operate(&["settle", id_of(&job), "--as", "retry"]).1);
}

#[test]
fn jobs_that_gave_up_keep_their_inputs_and_are_retried_in_bulk_after_a_restart() {
    let (site, port) = (Site::on(STORE), ReservedPort::new());
    let other = format!("auth: none\nbackend: {{ url: '{}' }}\n{BRIEF}", port.url);
    let gateway = site.serve(Folder::with_api(&port.url, BRIEF).file("other.yaml", other));
    let send = |api: &str, size| {
        accepted(&gateway.request(&format!("POST /{api}/run"), &[ASYNC], &pattern(size)))
    };
    let jobs = [1, 2, 400_000].map(|size| (send("api", size), size));
    let others = [3, 4].map(|size| send("other", size));
    for job in jobs.iter().map(|(job, _)| job).chain(&others) {
        assert_eq!(
            output(&gateway, job).problem(502, "backend_unreachable")["outcome"],
            "not_sent"
        );
        assert_eq!(ended(&gateway, job)["status"], "failed");
    }
    drop(gateway);

    // The policy has lost both APIs, so the jobs need the plans that were stored with them.
    let backend = port.echo();
    let gateway = site.serve(Folder::with_api(&port.url, "path: /elsewhere"));
    output(&gateway, &jobs[0].0).problem(502, "backend_unreachable");
    let (said, _) = site.operate(&[
        "settle", "--status", "failed", "--api", "api", "--as", "retry",
    ]);
    assert!(said.ends_with("Settled 3 of 3 failed jobs\n"), "{said}");
    for (job, size) in &jobs {
        assert!(output(&gateway, job).body == pattern(*size));
    }
    assert_eq!(backend.requests().len(), 3);

    let [third, fourth] = others.each_ref().map(|job| id_of(job));
    assert!(!site.operate(&["settle", third, "--as", "succeeded"]).1);
    let (said, succeeded) =
        site.operate(&["settle", third, id_of(&jobs[0].0), fourth, "--as", "retry"]);
    assert!(!succeeded && said.contains("is succeeded"), "{said}");
    assert_eq!(others.map(|job| output(&gateway, &job).body.len()), [3, 4]);
}

#[test]
fn a_key_runs_once_whether_its_caller_or_the_operator_tries_again_first() {
    let (site, port) = (Site::on(STORE), ReservedPort::new());
    let gateway = site.serve(Folder::with_api(&port.url, BRIEF));
    let send = |key: &str| {
        let header = format!("Idempotency-Key: {key}");
        accepted_or_ended(&gateway.request("POST /api/run", &[ASYNC, &header], key.as_bytes()))
    };
    let [by_caller, by_operator] = ["caller", "operator"].map(send);
    for job in [&by_caller, &by_operator] {
        assert_eq!(ended(&gateway, job)["status"], "failed");
    }

    let backend = port.echo();
    assert_eq!(output(&gateway, &send("caller")).text(), "caller");
    let (said, _) = site.operate(&["settle", "--status", "failed", "--as", "retry"]);
    assert!(said.ends_with("Settled 1 of 2 failed jobs\n"), "{said}");
    assert_eq!(send("operator"), by_operator);
    assert_eq!(output(&gateway, &by_operator).text(), "operator");
    assert_eq!(bodies(&backend), ["caller", "operator"]);
}

fn accepted_or_ended(reply: &Message) -> String {
    match reply.header("content-location") {
        Some(output) => output.trim_end_matches("/output").to_owned(),
        None => accepted(reply),
    }
}
