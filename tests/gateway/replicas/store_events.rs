//! Watchers are told what other processes do to a caller's jobs. Here the test is the watching
//! process.

use std::sync::{Arc, Mutex};

use foregate::internals::{Database, GatewaySettings as Settings, Job, Jobs, Quotas, Watcher};

use super::relay::Relay;
use super::*;
use crate::jobs::{Kind, Site, as_user, ended_as, guarded};

const QUOTAS: Quotas = Quotas {
    unfinished_per_caller: 1,
    bytes: 1,
};

#[derive(Default)]
struct Recorder(Mutex<Vec<&'static str>>);

impl Watcher for Recorder {
    fn changed(&self, job: &Job) {
        self.0.lock().unwrap().push(job.status.name());
    }

    fn deleted(&self, _: &Job) {
        self.0.lock().unwrap().push("forgotten");
    }

    fn missed(&self) {
        self.0.lock().unwrap().push("missed");
    }
}

impl Recorder {
    #[track_caller]
    fn expect(&self, events: &[&str]) {
        until("the events have come", || {
            self.0.lock().unwrap().len() >= events.len()
        });
        assert_eq!(std::mem::take(&mut *self.0.lock().unwrap()), events);
    }
}

fn hangs_up() -> Mock {
    Mock::start(|_, connection| connection.hang_up())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_change_reaches_another_replica_in_order_and_a_gap_is_reported() {
    let (site, backend) = (Site::on(Kind::Postgres), hangs_up());
    let schema = site.schema.as_ref().unwrap();
    let gateway = schema
        .attach(guarded(&backend.url(), RUN, ""), LONG)
        .serve();
    let relay = Relay::to(schema.port);
    let folder = schema.attach_through(relay.port, Folder::new(), LONG);
    let (data, store) = Settings::storage(folder.path()).unwrap();
    let database = Database::join(&store.unwrap(), &data).await.unwrap();
    let jobs = Jobs::shared(data, database, QUOTAS, budget()).unwrap();
    let recorder = Arc::<Recorder>::default();
    let caller = |subject: &str| json!({"iss": crate::harness::ISSUER, "sub": subject}).to_string();
    let long = "a".repeat(9000);
    let _watches =
        ["ann", &long].map(|subject| jobs.feed.watch(&caller(subject), recorder.clone()));

    let ann = as_user("ann");
    gateway.request("POST /api/run", &[&as_user("bob")], b"");
    let job = accepted(&gateway.request("POST /api/run", &[&ann, ASYNC], b""));
    recorder.expect(&["queued", "running", "unknown"]);
    assert!(site.operate(&["settle", id_of(&job), "--as", "retry"]).1);
    recorder.expect(&["queued", "running", "unknown"]);
    assert!(site.operate(&["settle", id_of(&job), "--as", "failed"]).1);
    gateway.request(&format!("DELETE {job}"), &[&ann], b"");
    recorder.expect(&["failed", "forgotten"]);

    // A job that is too large for a notification is read, as it is by then.
    let job = accepted(&gateway.request("POST /api/run", &[&as_user(&long), ASYNC], b""));
    ended_as(&gateway, &job, &[&as_user(&long)]);
    until("its end is told", || {
        recorder.0.lock().unwrap().get(2) == Some(&"unknown")
    });
    recorder.0.lock().unwrap().clear();

    relay.cut();
    relay.mend();
    recorder.expect(&["missed", "missed"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_embedded_store_reports_an_operators_settlement() {
    let (site, backend) = (Site::on(Kind::Embedded), hangs_up());
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN));
    let job = submit(&gateway, "");
    ended(&gateway, &job);
    drop(gateway);

    let jobs = Jobs::open(site.path().to_owned(), true, QUOTAS, budget(), 0).unwrap();
    let recorder = Arc::<Recorder>::default();
    let _watch = jobs.feed.watch("127.0.0.1", recorder.clone());
    assert!(site.operate(&["settle", id_of(&job), "--as", "failed"]).1);
    jobs.forget(&jobs.get(id_of(&job)).await.unwrap().unwrap())
        .await
        .unwrap();
    recorder.expect(&["failed", "forgotten"]);
}

fn budget() -> foregate::internals::Budget {
    foregate::internals::Budget::new(1 << 30, 1 << 30)
}
