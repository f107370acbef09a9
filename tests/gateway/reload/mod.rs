//! Reloading by SIGHUP, `--watch` and `soap.refresh`.

mod kept_state;
mod refresh;
mod watch;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::harness::{Folder, Gateway, Latch, Mock, eventually, until};

fn api(url: &str, more: &str) -> String {
    format!("auth: none\nbackend: {{ url: '{url}' }}\n{more}")
}

/// Answers with the method and target that it was called by.
fn mirror() -> Mock {
    Mock::start(|request, connection| connection.reply(200, &[], request.call()))
}

fn messages(gateway: &Gateway, event: &str) -> Vec<String> {
    let lines = gateway
        .log()
        .into_iter()
        .filter(|line| line["event"] == event);
    lines
        .map(|line| line["message"].as_str().unwrap().to_owned())
        .collect()
}

/// The message of the next such event after `cause`.
#[track_caller]
fn next(gateway: &Gateway, event: &str, cause: impl FnOnce()) -> String {
    let seen = messages(gateway, event).len();
    cause();
    eventually(event, || messages(gateway, event).get(seen).cloned())
}

#[track_caller]
pub fn reload(gateway: &Gateway) -> String {
    next(gateway, "reloaded", || gateway.signal("HUP"))
}

#[track_caller]
fn fail_to_reload(gateway: &Gateway) -> String {
    next(gateway, "reload_failed", || gateway.signal("HUP"))
}

fn reloads(result: &str) -> String {
    format!(r#"foregate_reloads_total{{result="{result}"}}"#)
}

#[test]
fn a_reload_adds_changes_and_removes_apis_on_open_connections() {
    let backend = mirror();
    let gateway = Folder::with_api(&backend.url(), "")
        .file("old.yaml", api(&backend.url(), ""))
        .file("same.yaml", api(&backend.url(), ""))
        .serve();
    let mut connection = gateway.connect();
    assert_eq!(connection.request("GET /api/a", &[], b"").text(), "GET /a");
    assert_eq!(gateway.get("/openapi/old.json").status(), 200);

    gateway.save("api.yaml", api(&format!("{}/v2", backend.url()), ""));
    std::fs::rename(
        gateway.path().join("old.yaml"),
        gateway.path().join("new.yaml"),
    )
    .unwrap();
    assert_eq!(
        reload(&gateway),
        "SIGHUP: added new; changed api; removed old"
    );
    assert_eq!(
        connection.request("GET /api/a", &[], b"").text(),
        "GET /v2/a"
    );
    let statuses = ["/new", "/openapi/new.json", "/old", "/openapi/old.json"]
        .map(|path| gateway.get(path).status());
    assert_eq!(statuses, [200, 200, 404, 404]);
    gateway.await_metric(&reloads("ok"), 1.0);
}

#[test]
fn one_broken_file_leaves_every_old_policy_serving() {
    let backend = mirror();
    let gateway = Gateway::before(&backend, "");
    assert_eq!(gateway.metric(&reloads("failed")), Some(0.0));
    gateway.save("api.yaml", api(&format!("{}/v2", backend.url()), ""));
    gateway.save("other.yaml", api(&backend.url(), "limts: {}"));
    let why = fail_to_reload(&gateway);
    assert!(
        why.contains("other.yaml:3") && why.contains("did you mean `limits`"),
        "{why}"
    );
    gateway.await_metric(&reloads("failed"), 1.0);
    assert_eq!(gateway.get("/api/a").text(), "GET /a");
    assert_eq!(gateway.admin("/readyz").status(), 200);

    gateway.save("other.yaml", api(&backend.url(), ""));
    reload(&gateway);
    assert_eq!(gateway.get("/api/a").text(), "GET /v2/a");
}

#[test]
fn settings_that_need_a_restart_are_named_and_the_rest_apply() {
    let gateway = Gateway::before(&mirror(), "");
    gateway.save(
        "gateway.yaml",
        "data: elsewhere\nlimits: { connections: 5 }",
    );
    let why = fail_to_reload(&gateway);
    assert!(
        why.ends_with("a change to `data`, `limits.connections` needs a restart"),
        "{why}"
    );

    // The command line has overridden the first two.
    gateway.save("gateway.yaml", "listen: 127.0.0.1:1\nthreads: 9\ntrusted_proxies: [127.0.0.1]\nlimits: { connect_timeout: 1s }");
    reload(&gateway);
    gateway.request("GET /api", &["X-Forwarded-For: 192.0.2.7"], b"");
    gateway.logged("client", "192.0.2.7");
}

#[test]
fn a_first_job_operation_needs_a_store_that_opens() {
    let backend = mirror();
    let gateway = Folder::with_api(&backend.url(), "")
        .file("data", "a file, not a folder")
        .serve();
    gateway.save("api.yaml", api(&backend.url(), "job: {}"));
    assert!(fail_to_reload(&gateway).contains("job store"));
    std::fs::remove_file(gateway.path().join("data")).unwrap();
    reload(&gateway);
    assert_eq!(gateway.get("/api/a").text(), "GET /a");
}

#[test]
fn a_request_in_flight_ends_under_its_own_policy() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = Gateway::before(&backend, "");
    let mut connection = gateway.connect();
    connection.send_head("GET /api", &[]);
    backend.request(0);
    gateway.save("api.yaml", api(&backend.url(), "path: /moved"));
    reload(&gateway);
    latch.open();
    assert_eq!(connection.read_reply().text(), "done");
    connection
        .request("GET /api", &[], b"")
        .problem(404, "not_found");
}

#[test]
fn a_hundred_reloads_under_load_drop_nothing_and_leave_nothing_behind() {
    let (backend, spare) = (Mock::echo(), Mock::echo());
    let keys = Mock::start(|_, connection| connection.reply(200, &[], r#"{"keys": []}"#));
    // Each round has an API, an issuer and an operation of its own, and changes the backend of `api`.
    let files = |round: usize| {
        let (url, spare) = (backend.url(), spare.url());
        [
            (
                "gateway.yaml".to_owned(),
                format!(
                    "access_log: false\nissuers: {{ round{round}: {{ issuer: a, jwks: '{}' }} }}",
                    keys.url()
                ),
            ),
            (
                format!("round{round}.yaml"),
                format!(
                    "auth: {{ issuer: round{round}, audience: a }}\nbackend: {{ url: ['{url}', '{spare}'], breaker: {{}} }}"
                ),
            ),
            (
                "api.yaml".to_owned(),
                format!(
                    "auth: none\nbackend: {{ url: '{url}/{}', concurrency: {} }}\noperations: {{ round{round}: {{ route: POST /a }}, job: {{ job: {{}} }} }}",
                    round / 2,
                    2 + round % 3
                ),
            ),
        ]
    };
    let folder = files(0).iter().fold(Folder::new(), |folder, (name, text)| {
        folder.file(name, text)
    });
    let gateway = folder.serve_with(&[".", "--threads", "2"]);
    until("it is ready", || gateway.admin("/readyz").status() == 200);
    let tasks = || gateway.metric("foregate_tasks").unwrap();
    let tasks_before = tasks();

    let (is_over, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    let deadline = std::time::Instant::now() + 6 * crate::harness::TEST_TIMEOUT;
    std::thread::scope(|scope| {
        for (call, reconnects) in [
            ("POST /api/a", false),
            ("POST /api/a", false),
            ("POST /api/a", true),
            ("POST /api/job", false),
        ] {
            let (gateway, is_over, answered) = (&gateway, &is_over, &answered);
            scope.spawn(move || {
                let mut connection = gateway.connect();
                while !is_over.load(SeqCst) && std::time::Instant::now() < deadline {
                    let reply = connection.request(call, &[], b"load");
                    assert_eq!((reply.status(), reply.text()), (200, "load"));
                    answered.fetch_add(1, SeqCst);
                    if reconnects {
                        connection = gateway.connect();
                    }
                }
            });
        }
        for round in 1..=100 {
            std::fs::remove_file(gateway.path().join(format!("round{}.yaml", round - 1))).unwrap();
            files(round)
                .iter()
                .for_each(|(name, text)| gateway.save(name, text));
            let before = answered.load(SeqCst);
            reload(&gateway);
            gateway
                .get(&format!("/round{round}"))
                .problem(401, "unauthenticated");
            until("more calls are answered", || answered.load(SeqCst) > before);
        }
        is_over.store(true, SeqCst);
    });
    gateway.await_metric(&reloads("ok"), 100.0);
    assert_eq!(
        backend
            .requests()
            .iter()
            .filter(|request| request.body == b"load")
            .count(),
        answered.into_inner()
    );

    let round = regex::Regex::new(r"round\d+").unwrap();
    until("only the last round has series", || {
        let page = gateway.admin("/metrics");
        round
            .find_iter(page.text())
            .map(|found| found.as_str())
            .collect::<BTreeSet<_>>()
            == ["round100"].into()
    });
    until("there are no more tasks than at the start", || {
        tasks() <= tasks_before
    });
}
