//! Jobs, while two processes have one data folder.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::harness::{Latch, Schema, pattern};

const ASYNC: &str = "Prefer: respond-async";

/// Where the job of a 202 is.
#[track_caller]
fn accepted(reply: &Message) -> String {
    assert_eq!(reply.status(), 202, "{}", reply.text());
    reply.header("location").unwrap().to_owned()
}

fn output(gateway: &Upgradable, job: &str) -> Message {
    let call = format!("GET {job}/output");
    gateway.connect().request(&call, &["Prefer: wait=15"], b"")
}

#[test]
fn every_job_runs_once_under_load() {
    run_jobs_under_load(|folder| folder);
}

#[test]
fn every_job_runs_once_under_load_on_postgres() {
    run_jobs_under_load(|folder| Schema::new().attach(folder, "15s"));
}

fn run_jobs_under_load(with_store: impl Fn(Folder) -> Folder) {
    let backend = Mock::echo();
    let folder = Folder::with_api(&backend.url(), "operations: { run: { job: {} } }");
    let gateway = Upgradable::serve(with_store(folder), &[]);
    let (numbers, jobs) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let callers = (0..3).map(|_| {
        let (mut send, numbers, jobs) = (keeping_alive(gateway.address), &numbers, &jobs);
        Box::new(move || {
            // Some are large enough for a file, which the new process must not take for a leftover.
            let number = numbers.fetch_add(1, SeqCst);
            let padding = pattern(if number % 8 == 0 { 300_000 } else { 0 });
            let body = [format!("{number} ").into_bytes(), padding].concat();
            let job = accepted(&send("POST /api/run", &[ASYNC], &body));
            jobs.lock().unwrap().push((job, body));
        }) as Box<dyn FnMut() + Send>
    });
    under_load(callers.collect(), || {
        for _ in 0..3 {
            let enough = numbers.load(SeqCst) + 20;
            until("jobs are accepted", || numbers.load(SeqCst) > enough);
            await_end(gateway.upgrade());
        }
    });

    let jobs = jobs.into_inner().unwrap();
    for (job, body) in &jobs {
        let reply = output(&gateway, job);
        assert!(
            reply.status() == 200 && reply.body == *body,
            "{job}: {}",
            reply.line
        );
    }
    let sent = backend.requests();
    let distinct = BTreeSet::from_iter(sent.iter().map(|request| &request.body));
    assert_eq!((sent.len(), distinct.len()), (jobs.len(), jobs.len()));
}

#[test]
fn a_long_call_stays_with_the_old_process_while_waiting_jobs_move() {
    hold_a_call_through_upgrades(|folder| folder);
}

#[test]
fn a_long_call_stays_with_the_old_process_on_postgres() {
    hold_a_call_through_upgrades(|folder| Schema::new().attach(folder, "15s"));
}

fn hold_a_call_through_upgrades(with_store: impl Fn(Folder) -> Folder) {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |request, connection| {
        if request.text() == "long" {
            held.wait();
        }
        connection.reply(200, &[], &request.body);
    });
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}\noperations: {{ run: {{ job: {{}} }} }}",
        backend.url()
    );
    let folder = Folder::new()
        .file("api.yaml", policy)
        .file("gateway.yaml", "limits: { drain_timeout: 1ms }");
    let gateway = Upgradable::serve(with_store(folder), &[]);
    let submit = |body: &str| {
        let key = format!("Idempotency-Key: {body}");
        accepted(
            &gateway
                .connect()
                .request("POST /api/run", &[ASYNC, &key], body.as_bytes()),
        )
    };
    let long = submit("long");
    backend.request(0);
    let queued = submit("queued");

    let old = gateway.upgrade();
    assert_eq!(output(&gateway, &queued).text(), "queued");
    await_end(gateway.upgrade());
    assert_eq!(gateway.get(&long).json()["status"], "running");
    assert_eq!(submit("long"), long);

    latch.open();
    assert_eq!(output(&gateway, &long).text(), "long");
    await_end(old);
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn the_call_of_an_old_process_that_dies_is_unknown() {
    let backend = Latch::default().backend();
    let gateway = Upgradable::before(&backend, "operations: { run: { job: {} } }");
    let job = accepted(&gateway.connect().request("POST /api/run", &[ASYNC], b""));
    backend.request(0);
    signal(gateway.upgrade(), "KILL");
    until("it is unknown", || {
        gateway.get(&job).json()["status"] == "unknown"
    });
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn polling_goes_on_in_the_new_process() {
    let latch = Latch::default();
    let done = latch.clone();
    let backend = Mock::start(move |_, connection| {
        connection.reply(
            200,
            &[],
            format!(r#"{{"id": 7, "done": {}}}"#, done.is_open()),
        );
    });
    let poll = "{ id: response.body.id, status: 'GET /batch/{id}', every: 20ms, done: response.body.done, succeeded: response.body.done }";
    let gateway = Upgradable::before(
        &backend,
        &format!("operations: {{ run: {{ job: {{ poll: {poll} }} }} }}"),
    );
    let job = accepted(&gateway.connect().request("POST /api/run", &[ASYNC], b""));
    backend.request(1);
    await_end(gateway.upgrade());
    latch.open();
    assert_eq!(output(&gateway, &job).json()["done"], true);
    assert_eq!(
        backend
            .calls()
            .iter()
            .filter(|call| call.starts_with("POST"))
            .count(),
        1
    );
}

#[test]
fn the_folder_stays_closed_to_any_other_gateway() {
    let gateway = Upgradable::before(&Mock::echo(), "operations: { run: { job: {} } }");
    await_end(gateway.upgrade());
    let other = gateway.folder.run(&[
        "serve",
        ".",
        "--listen",
        "127.0.0.1:0",
        "--admin",
        "127.0.0.1:0",
    ]);
    let errors = String::from_utf8(other.stderr).unwrap();
    assert!(errors.contains("another gateway is using it"), "{errors}");
}
