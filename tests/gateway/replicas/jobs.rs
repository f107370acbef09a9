//! Any replica serves any job, and takes over from one that has died.

use super::*;
use crate::jobs::{as_user, guarded};

#[test]
fn any_replica_waits_on_serves_cancels_and_deletes_any_job() {
    let latch = Latch::default();
    let backend = backend(&latch);
    let [a, b, c] = replicas(&Schema::new(), LONG, || narrow(&backend));
    let held = submit(&a, "held");
    backend.request(0);
    let queued = submit(&a, "queued");
    assert_eq!(b.get(&held).json()["status"], "running");
    assert_eq!(delete(&b, &queued).json()["status"], "cancelled");

    let mut waiting = b.connect();
    waiting.send_head(&format!("GET {held}/output"), &["Prefer: wait=15"]);
    latch.open();
    assert_eq!(waiting.read_reply().text(), "held");

    let large = accepted(&a.request("POST /api/run", &[ASYNC], &pattern(3_000_000)));
    for (job, body) in [(&held, b"held".to_vec()), (&large, pattern(3_000_000))] {
        assert!([&a, &b, &c].iter().all(|it| output(it, job).body == body));
        assert_eq!(delete(&c, job).status(), 204);
        for replica in [&a, &b, &c] {
            replica
                .get(&format!("{job}/output"))
                .problem(404, "not_found");
        }
    }
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn one_key_makes_one_call_and_numbers_count_across_replicas() {
    let (backend, ann) = (Mock::echo(), as_user("ann"));
    let all: [_; 3] = replicas(&Schema::new(), LONG, || guarded(&backend.url(), RUN, ""));
    let mut callers = Vec::from_iter((0..30).map(|index| all[index % 3].connect()));
    for (index, caller) in callers.iter_mut().enumerate() {
        caller.send_head(
            "POST /api/run",
            &[&ann, &format!("Idempotency-Key: {}", index / 6)],
        );
    }
    assert!(callers.iter_mut().all(|it| it.read_reply().status() == 200));
    let list = all[0].request("GET /jobs", &[&ann], b"").json();
    let numbers = list["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| &job["number"]);
    assert_eq!(Vec::from_iter(numbers), [5, 4, 3, 2, 1]);
    assert_eq!(backend.requests().len(), 5);
}

/// A polled job, a call in flight and a queued job, all held by this replica.
fn load(replica: &Gateway, backend: &Mock) -> [String; 3] {
    let polled = accepted(&replica.request("POST /api/batch", &[ASYNC], b"polled"));
    backend.request(1);
    let held = submit(replica, "held");
    until("the call has left", || posted(backend).len() == 2);
    [polled, held, submit(replica, "queued")]
}

#[test]
fn a_killed_or_frozen_replicas_jobs_are_taken_over_and_none_runs_twice() {
    for signal in ["KILL", "STOP"] {
        let latch = Latch::default();
        let backend = backend(&latch);
        let [lost, successor] = replicas(&Schema::new(), SHORT, || narrow(&backend));
        let jobs = load(&lost, &backend);
        let mut waiting = lost.connect();
        waiting.send_head(&format!("GET {}", jobs[2]), &["Prefer: wait=15"]);
        lost.signal(signal);
        assert_eq!(output(&successor, &jobs[2]).text(), "queued");
        latch.open();
        let statuses = || {
            jobs.each_ref()
                .map(|job| ended(&successor, job)["status"].clone())
        };
        assert_eq!(statuses(), ["succeeded", "unknown", "succeeded"]);
        assert_eq!(successor.metric("foregate_jobs_adopted_total"), Some(3.0));

        if signal == "STOP" {
            lost.signal("CONT");
            lost.logged("event", "job_fenced");
            lost.await_metric("foregate_leases_lost_total", 1.0);
            assert_eq!(waiting.read_reply().json()["status"], "succeeded");
            // It goes behind the queued job, which has had its chance by then.
            assert_eq!(output(&lost, &submit(&lost, "after")).text(), "after");
            assert_eq!(statuses(), ["succeeded", "unknown", "succeeded"]);
        }
        assert_eq!(
            Vec::from_iter(posted(&backend).iter().filter(|it| *it != "after")),
            ["polled", "held", "queued"]
        );
    }
}

#[test]
fn a_replica_that_shuts_down_hands_over_at_once_and_finishes_its_call() {
    let latch = Latch::default();
    let backend = backend(&latch);
    let [mut leaving, successor] = replicas(&Schema::new(), LONG, || narrow(&backend));
    let [polled, held, queued] = load(&leaving, &backend);
    leaving.terminate();
    assert_eq!(output(&successor, &queued).text(), "queued");
    latch.open();
    assert_eq!(
        [
            output(&successor, &polled).text(),
            output(&successor, &held).text()
        ],
        ["done", "held"]
    );
    assert!(leaving.exit_status().success());
    assert_eq!(posted(&backend), ["polled", "held", "queued"]);
}

#[test]
fn each_event_is_delivered_by_one_replica() {
    let (backend, receiver) = (Mock::echo(), Mock::echo());
    let (url, secret) = (receiver.url(), "A".repeat(32));
    let policy = format!("job: {{ notify: {{ url: '{url}', secret: whsec_{secret} }} }}\n{RUN}");
    let all: [_; 3] = replicas(&Schema::new(), LONG, || {
        Folder::with_api(&backend.url(), &policy)
    });
    for replica in all.iter().cycle().take(12) {
        assert_eq!(replica.request("POST /api/run", &[], b"").status(), 200);
    }
    all[0].await_metric("foregate_notifications_pending", 0.0);
    assert_eq!(receiver.requests().len(), 12);
}

#[test]
fn a_large_output_passes_through_replicas_in_pieces() {
    const SIZE: usize = 64 << 20;
    let backend = Mock::start(|_, connection| connection.reply(200, &[], pattern(SIZE)));
    let [a, b] = replicas(&Schema::new(), LONG, || {
        Folder::with_api(&backend.url(), RUN)
    });
    let before = [&a, &b].map(Gateway::peak_memory);
    assert!(output(&b, &submit(&a, "")).body == pattern(SIZE));
    for (replica, before) in [&a, &b].into_iter().zip(before) {
        let growth = replica.peak_memory() - before;
        assert!(growth < SIZE * 3 / 4, "it grew by {growth} bytes");
    }
}
