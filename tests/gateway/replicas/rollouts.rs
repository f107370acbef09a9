//! Replicas whose policies differ for a while.

use super::*;
use crate::jobs::{Kind, Site};

fn with_login(backend: &Mock, more: &str) -> String {
    let (url, login) = (backend.url(), "{ basic: { username: u, password: p } }");
    format!(
        "auth: none\nbackend: {{ url: '{url}', concurrency: 1, login: {login} }}\noperations: {{ {POLLED} }}\n{more}"
    )
}

fn without_the_api(backend: &Mock) -> Folder {
    let policy = format!("auth: none\nbackend: {{ url: '{}' }}", backend.url());
    Folder::new().file("other.yaml", policy)
}

#[test]
fn jobs_and_events_wait_for_the_policy_that_their_new_replica_lacks() {
    let (schema, latch, receiver) = (Schema::new(), Latch::default(), Mock::echo());
    let (backend, url, secret) = (backend(&latch), receiver.url(), "A".repeat(32));
    let notify = format!("job: {{ notify: {{ url: '{url}', secret: whsec_{secret} }} }}");
    let policy = with_login(&backend, &notify);
    let new = || {
        schema
            .attach(Folder::new().file("api.yaml", &policy), LONG)
            .serve()
    };
    let (leaving, successor) = (
        new(),
        schema.attach(without_the_api(&backend), LONG).serve(),
    );
    let polled = accepted(&leaving.request("POST /api/batch", &[ASYNC], b"polled"));
    backend.request(1);
    let held = submit(&leaving, "held");
    until("the call has left", || posted(&backend).len() == 2);
    let [queued, unwanted] = ["queued", "unwanted"].map(|body| submit(&leaving, body));
    leaving.terminate();
    until("all three are held", || {
        successor
            .log()
            .iter()
            .filter(|line| line["event"] == "job_held")
            .count()
            == 3
    });
    assert_eq!(delete(&successor, &unwanted).json()["status"], "cancelled");
    successor.logged("event", "notify_failed");
    assert_eq!(successor.get(&queued).json()["status"], "queued");

    successor.save("api.yaml", &policy);
    successor.signal("HUP");
    assert_eq!(output(&successor, &queued).text(), "queued");
    latch.open();
    assert_eq!(
        [
            output(&successor, &polled).text(),
            output(&successor, &held).text()
        ],
        ["done", "held"]
    );
    until("every event has come", || receiver.requests().len() == 4);
    assert_eq!(posted(&backend), ["polled", "held", "queued"]);
    assert!(
        backend
            .requests()
            .iter()
            .all(|it| it.header("authorization").is_some())
    );
}

#[test]
fn an_embedded_store_adopts_under_the_policy_in_force() {
    let site = Site::on(Kind::Embedded);
    let backend = Mock::start(|_, connection| connection.hang_up());
    let policy = with_login(&backend, "");
    let first = site.serve(Folder::new().file("api.yaml", &policy));
    let [early, late] = ["early", "late"].map(|body| submit(&first, body));
    for job in [&early, &late] {
        assert_eq!(ended(&first, job)["status"], "unknown");
    }
    drop(first);

    let gateway = site.serve(without_the_api(&backend));
    let retry = |job: &str| {
        assert!(site.operate(&["settle", id_of(job), "--as", "retry"]).1);
        ended(&gateway, job)["error"]["outcome"].clone()
    };
    assert_eq!(retry(&early), "not_sent");
    gateway.save("api.yaml", &policy);
    gateway.signal("HUP");
    until("it has the API", || gateway.get("/api/run").status() != 404);
    assert_eq!(retry(&late), "unknown");
    assert_eq!(
        posted(&backend).iter().filter(|it| *it == "late").count(),
        2
    );
}
