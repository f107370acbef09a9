//! Crashes, shutdown and changed policies.

use super::*;
use crate::harness::{Latch, Mock, pattern};

fn one_at_a_time(backend: &Mock, more: &str) -> Folder {
    Folder::new().file(
        "api.yaml",
        format!(
            "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}\n{more}{RUN}",
            backend.url()
        ),
    )
}

fn bodies(backend: &Mock) -> Vec<String> {
    backend
        .requests()
        .iter()
        .map(|request| request.text().to_owned())
        .collect()
}

#[test]
fn after_a_crash_queued_jobs_start_and_a_call_that_had_left_runs_again_only_if_idempotent() {
    for (more, status, calls) in [
        ("", "unknown", &["left", "queued"][..]),
        (
            "idempotent: true\n",
            "succeeded",
            &["left", "left", "queued"],
        ),
    ] {
        let (site, latch) = (Site::on(STORE), Latch::default());
        let backend = latch.backend();
        let gateway = site.serve(one_at_a_time(&backend, more));
        let left = submit(&gateway, "left");
        backend.request(0);
        let queued = submit(&gateway, "queued");
        drop(gateway);

        latch.open();
        let gateway = site.serve(one_at_a_time(&backend, more));
        assert_eq!(
            [
                &ended(&gateway, &left)["status"],
                &ended(&gateway, &queued)["status"]
            ],
            [status, "succeeded"]
        );
        assert_eq!(bodies(&backend), calls);
    }
}

#[test]
fn a_caller_that_hangs_up_does_not_stop_its_job() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = guarded(&backend.url(), RUN, "").serve_on(STORE);
    let ann = as_user("ann");
    let mut connection = gateway.connect();
    connection.send_head("POST /api/run", &[&ann]);
    backend.request(0);
    drop(connection);
    gateway.logged("reason", "caller_left");

    latch.open();
    let job = format!(
        "/jobs/{}",
        gateway.request("GET /jobs", &[&ann], b"").json()["jobs"][0]["id"]
            .as_str()
            .unwrap()
    );
    assert_eq!(ended_as(&gateway, &job, &[&ann])["status"], "succeeded");
}

#[test]
fn shutdown_gives_waiting_callers_their_202_and_stores_the_call_in_flight() {
    let (site, latch) = (Site::on(STORE), Latch::default());
    let backend = latch.backend();
    let mut gateway = site.serve(one_at_a_time(&backend, ""));
    let mut waiting = gateway.connect();
    waiting.send_head("POST /api/run", &[]);
    backend.request(0);
    let queued = submit(&gateway, "queued");

    gateway.terminate();
    let in_flight = accepted(&waiting.read_reply());
    latch.open();
    assert!(gateway.exit_status().success());
    assert_eq!(backend.requests().len(), 1);

    let gateway = site.serve(one_at_a_time(&backend, ""));
    assert_eq!(
        [
            output(&gateway, &in_flight).text(),
            output(&gateway, &queued).text()
        ],
        ["done", "done"]
    );
    assert_eq!(bodies(&backend), ["", "queued"]);
}

#[test]
fn a_job_keeps_its_backend_when_its_api_has_gone() {
    let (site, latch, new_backend) = (Site::on(STORE), Latch::default(), Mock::echo());
    let old_backend = latch.backend();
    let gateway = site.serve(one_at_a_time(&old_backend, ""));
    submit(&gateway, "left");
    old_backend.request(0);
    let queued = accepted(&gateway.request("POST /api/run?a=1", &[ASYNC], &pattern(400_000)));
    drop(gateway);

    latch.open();
    let gateway = site.serve(Folder::with_api(&new_backend.url(), "path: /elsewhere"));
    assert_eq!(output(&gateway, &queued).text(), "done");
    assert!(
        old_backend.request(1).call() == "POST /run?a=1"
            && old_backend.request(1).body == pattern(400_000)
    );
    assert!(new_backend.requests().is_empty());
}
