//! `foregate jobs`, beside a running gateway.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::harness::Mock;

#[test]
fn an_operator_finds_unknown_jobs_and_settles_them() {
    let (site, calls) = (Site::on(STORE), AtomicUsize::new(0));
    let backend = Mock::start(move |request, connection| {
        if calls.fetch_add(1, SeqCst) < 3 {
            connection.hang_up()
        } else {
            connection.reply(200, &[], &request.body)
        }
    });
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN));
    let jobs = ["a", "b", "c"].map(|body| submit(&gateway, body));
    jobs.iter()
        .for_each(|job| drop(output(&gateway, job).problem(502, "backend_unreachable")));
    assert_eq!(
        gateway.metric(r#"foregate_jobs{api="api",operation="run",status="unknown"}"#),
        Some(3.0)
    );

    let ids = jobs.each_ref().map(|job| id_of(job));
    let (table, _) = site.operate(&["list", "--status", "unknown"]);
    assert_eq!(
        Vec::from_iter(table.lines().skip(1).map(|line| &line[..37])),
        [ids[2], ids[1], ids[0]]
    );
    let shown: Value = serde_json::from_str(&site.operate(&["show", ids[0]]).0).unwrap();
    assert_eq!(
        (&shown["caller"], shown["request_id"].as_str().map(str::len)),
        (&json!({"address": "127.0.0.1"}), Some(32))
    );

    assert!(site.operate(&["settle", ids[0], "--as", "succeeded"]).1);
    assert!(
        site.operate(&[
            "settle",
            ids[1],
            "--as",
            "failed",
            "--message",
            "rolled back"
        ])
        .1
    );
    assert!(site.operate(&["settle", ids[2], "--as", "retry"]).1);
    assert_eq!(
        (
            output(&gateway, &jobs[0]).status(),
            &ended(&gateway, &jobs[0])["error"]
        ),
        (204, &json!(null))
    );
    assert_eq!(
        output(&gateway, &jobs[1]).problem(422, "job_failed")["detail"],
        "rolled back"
    );
    assert_eq!(
        (
            output(&gateway, &jobs[2]).text(),
            &*site.operate(&["output", ids[2]]).0
        ),
        ("c", "c")
    );

    let (said, succeeded) = site.operate(&["settle", ids[2], "--as", "retry"]);
    assert!(!succeeded && said.contains("only an unknown one"));
    assert_eq!(backend.requests().len(), 4);
}

#[test]
fn an_operator_is_told_which_batch_to_look_for() {
    let site = Site::on(STORE);
    let backend = Mock::start(|request, connection| {
        connection.reply(
            if request.call() == "GET /status" {
                500
            } else {
                200
            },
            &[],
            &request.body,
        )
    });
    let policy = "operations: { run: { job: { poll: { id: response.body, status: GET /status, every: 1ms, patience: 1ms, done: 'true' } } } }";
    let gateway = site.serve(Folder::with_api(&backend.url(), policy));
    for batch in ["123456789012345678901234567890", r#""b-7""#] {
        let job = submit(&gateway, batch);
        assert_eq!(ended(&gateway, &job)["status"], "unknown");
        let shown: Value = serde_json::from_str(&site.operate(&["show", id_of(&job)]).0).unwrap();
        assert_eq!(shown["batch"], batch.trim_matches('"'));

        let (said, succeeded) = site.operate(&[
            "settle",
            id_of(&job),
            "--as",
            "succeeded",
            "--message",
            "unseen",
        ]);
        assert!(!succeeded && said.contains("--as failed"), "{said}");
    }
}
