//! What is true of the embedded store alone.

use super::*;
use crate::harness::{Latch, Mock, pattern, until};

#[test]
fn a_full_disk_gives_503_and_loses_nothing() {
    let (site, latch) = (Site::on(STORE), Latch::default());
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
    let queued_id = queued.trim_start_matches("/jobs/");
    until("both replies are waiting for the disk", || {
        gateway
            .log()
            .iter()
            .filter(|line| {
                line["message"]
                    .as_str()
                    .is_some_and(|text| text.contains("is waiting") && !text.contains(queued_id))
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
    Folder::with_api("http://backend.invalid", RUN).refusal(&["--data", site.data()])
}

#[test]
fn a_store_that_is_in_use_newer_or_without_its_key_stops_the_start() {
    let (site, backend) = (Site::on(STORE), Latch::default().backend());
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN));
    submit(&gateway, "");
    assert!(refusal_to_start(&site).contains("another gateway is using it"));
    drop(gateway);

    std::fs::write(site.path().join("jobs.key"), [0; 32]).unwrap();
    assert!(refusal_to_start(&site).contains("jobs.key is missing or is another store's"));
    rusqlite::Connection::open(site.path().join("jobs.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(refusal_to_start(&site).contains("its store has format 99"));
}

#[test]
fn a_gateway_without_jobs_writes_nothing() {
    let site = Site::on(STORE);
    let gateway = site.serve(Folder::with_api("http://backend.invalid", ""));
    gateway
        .get(&format!("/jobs/open_{}", "0".repeat(32)))
        .problem(404, "not_found");
    assert_eq!(site.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_holder_that_was_presumed_dead_can_neither_start_nor_end_its_job() {
    use foregate::internals::{JobOutcome, Sqlite, Store, StoreError};
    let (site, backend) = (Site::on(STORE), Latch::default().backend());
    submit(&site.serve(Folder::with_api(&backend.url(), RUN)), "");

    let [first, second] = [(); 2].map(|()| Sqlite::open(site.path()).unwrap());
    let stale = first.adopt(1).await.unwrap().remove(0).lease;
    assert!(second.adopt(1).await.unwrap().is_empty());
    first.release(&stale).await.unwrap();
    let current = second.adopt(1).await.unwrap().remove(0).lease;
    assert!(matches!(first.start(&stale).await, Err(StoreError::Fenced)));
    assert!(matches!(
        first
            .end(&stale, JobOutcome::failed(String::new()).into_ending(""))
            .await,
        Err(StoreError::Fenced)
    ));
    assert!(second.start(&current).await.unwrap().is_some());
}

#[test]
fn the_store_is_found_through_the_policy_folder() {
    let folder =
        Folder::with_api("http://backend.invalid", RUN).file("gateway.yaml", "data: state");
    let said = String::from_utf8(folder.run(&["jobs", "--dir", "."]).stderr).unwrap();
    assert!(
        said.contains("state cannot be used: it holds no job store"),
        "{said}"
    );
}

#[tokio::test]
async fn a_cancel_sent_to_the_successor_reaches_the_process_that_holds_the_job() {
    use foregate::internals::{Sqlite, Store, StoreEvent};
    use std::sync::Arc;
    let (site, backend) = (Site::on(STORE), Latch::default().backend());
    let job = submit(&site.serve(Folder::with_api(&backend.url(), RUN)), "");

    let [old, new] = [(); 2].map(|()| Arc::new(Sqlite::open(site.path()).unwrap()));
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    old.listen(Arc::new(move |event| drop(sender.send(event))));
    assert!(new.request_cancel(id_of(&job)).await.unwrap());
    let event = tokio::time::timeout(crate::harness::TEST_TIMEOUT, events.recv()).await;
    assert!(matches!(event, Ok(Some(StoreEvent::Cancel(id))) if id == id_of(&job)));
}

#[test]
fn a_gateway_that_is_alone_writes_no_change_records() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let policy = "operations: { run: { job: { keep: 1s } } }";
    let gateway = site.serve(Folder::with_api(&backend.url(), policy));
    let first = submit(&gateway, "");
    until("it has had time to look for company", || {
        gateway.get(&first).status() == 404
    });
    submit(&gateway, "");
    let db = rusqlite::Connection::open(site.path().join("jobs.sqlite")).unwrap();
    let rows = db.query_row("SELECT count(*) FROM news", [], |row| row.get::<_, i64>(0));
    assert_eq!(rows.unwrap(), 0);
}
