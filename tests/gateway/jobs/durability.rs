//! Crashes, shutdown, changed policies and disks that fail.

use super::*;
use crate::harness::{Latch, Mock, pattern, until};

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
        let (site, latch) = (Site::new(), Latch::default());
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
    let gateway = guarded(&backend.url(), RUN, "").serve();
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
    let (site, latch) = (Site::new(), Latch::default());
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
    let (site, latch, new_backend) = (Site::new(), Latch::default(), Mock::echo());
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

#[test]
fn a_full_disk_gives_503_and_loses_nothing() {
    let (site, latch) = (Site::new(), Latch::default());
    let held = latch.clone();
    let backend = Mock::start(move |request, connection| {
        if request.text() != "early" {
            held.wait();
        }
        connection.reply(
            200,
            &[],
            if request.text() == "large" {
                pattern(2_000_000)
            } else {
                request.body.clone()
            },
        );
    });
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 2 }}\n{RUN}",
        backend.url()
    );
    let gateway = site.serve(Folder::new().file("api.yaml", policy));
    let early = submit(&gateway, "early");
    ended(&gateway, &early);
    let (small, large) = (submit(&gateway, "small"), submit(&gateway, "large"));
    backend.request(2);
    let queued = submit(&gateway, "queued");

    gateway.limit_file_size(Some(0));
    for size in [1, 1_000_000] {
        let reply = gateway.request("POST /api/run", &[ASYNC], &pattern(size));
        reply.problem(503, "overloaded");
        assert_eq!(
            (gateway.reason(&reply), reply.header("retry-after")),
            ("store_unavailable".into(), Some("1"))
        );
    }
    latch.open();
    until("both replies are waiting for the disk", || {
        gateway
            .log()
            .iter()
            .filter(|line| {
                line["message"]
                    .as_str()
                    .is_some_and(|text| text.contains("is waiting"))
            })
            .count()
            == 2
    });
    assert_eq!(output(&gateway, &early).text(), "early");
    assert_eq!(
        (
            &gateway.get(&queued).json()["status"],
            backend.requests().len()
        ),
        (&"queued".into(), 3)
    );

    gateway.limit_file_size(None);
    assert_eq!(
        [
            output(&gateway, &small).text(),
            output(&gateway, &queued).text()
        ],
        ["small", "queued"]
    );
    assert!(output(&gateway, &large).body == pattern(2_000_000));
    assert_eq!(backend.requests().len(), 4);
}

#[track_caller]
fn refusal_to_start(site: &Site) -> String {
    let output = Folder::with_api("http://backend.invalid", RUN).run(&[
        "serve",
        ".",
        "--listen",
        "127.0.0.1:0",
        "--admin",
        "127.0.0.1:0",
        "--data",
        site.data(),
    ]);
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_store_that_is_in_use_newer_or_without_its_key_stops_the_start() {
    let (site, backend) = (Site::new(), Latch::default().backend());
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN));
    submit(&gateway, "");
    assert!(refusal_to_start(&site).contains("another gateway is using it"));
    drop(gateway);

    std::fs::write(site.0.path().join("jobs.key"), [0; 32]).unwrap();
    assert!(refusal_to_start(&site).contains("jobs.key is missing or is another store's"));
    rusqlite::Connection::open(site.0.path().join("jobs.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(refusal_to_start(&site).contains("its store has format 99"));
}

#[test]
fn a_gateway_without_jobs_writes_nothing() {
    let site = Site::new();
    let gateway = site.serve(Folder::with_api("http://backend.invalid", ""));
    gateway
        .get(&format!("/jobs/open_{}", "0".repeat(32)))
        .problem(404, "not_found");
    assert_eq!(site.0.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_holder_that_was_taken_for_dead_can_neither_start_nor_end_its_job() {
    use foregate::jobs::Verdict;
    use foregate::jobs::store::{Store, StoreError, sqlite::Sqlite};
    let (site, backend) = (Site::new(), Latch::default().backend());
    submit(&site.serve(Folder::with_api(&backend.url(), RUN)), "");

    let [first, second] = [(); 2].map(|()| Sqlite::open(site.0.path()).unwrap());
    let stale = first.adopt(1).await.unwrap().remove(0).lease;
    assert!(second.adopt(1).await.unwrap().is_empty());
    first.release(&stale).await.unwrap();
    let current = second.adopt(1).await.unwrap().remove(0).lease;
    assert!(matches!(first.start(&stale).await, Err(StoreError::Fenced)));
    assert!(matches!(
        first
            .end(&stale, Verdict::failed(String::new()).into_ending(""))
            .await,
        Err(StoreError::Fenced)
    ));
    assert!(second.start(&current).await.unwrap().is_some());
}
