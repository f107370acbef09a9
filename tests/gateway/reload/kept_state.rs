//! What a reload keeps, and what it lets go.

use super::{api, mirror, reload};
use crate::harness::{Folder, Gateway, Latch, Mock, until};

#[test]
fn what_a_caller_has_used_of_a_rate_is_kept_until_the_rate_changes() {
    let backend = mirror();
    let gateway = Gateway::before(&backend, "limits: { rate: 1/h }");
    assert_eq!(gateway.get("/api").status(), 200);
    gateway.save(
        "api.yaml",
        api(&backend.url(), "title: New\nlimits: { rate: 1/h }"),
    );
    reload(&gateway);
    assert_eq!(gateway.get("/api").status(), 429);
    gateway.save("api.yaml", api(&backend.url(), "limits: { rate: 2/h }"));
    reload(&gateway);
    assert_eq!(gateway.get("/api").status(), 200);
}

#[test]
fn the_backends_etag_gives_no_304_once_the_mapping_has_changed() {
    let backend = Mock::start(|_, connection| connection.reply(200, &["ETag: \"v1\""], "{}"));
    for way in ["", "job: {}", "cache: { ttl: 1h, shared: true }"] {
        let policy = |title: &str, unit: &str| {
            format!(
                "title: {title}\n{way}\nvars: {{ unit: {unit} }}\nresponse: {{ body: {{ unit: vars.unit }} }}"
            )
        };
        let gateway = Gateway::before(&backend, &policy("A", "kg"));
        for (title, unit, expected) in [
            ("B", "kg", (304, "")),
            ("B", "lb", (200, r#"{"unit":"lb"}"#)),
            ("C", "lb", (200, r#"{"unit":"lb"}"#)),
        ] {
            gateway.save("api.yaml", api(&backend.url(), &policy(title, unit)));
            reload(&gateway);
            let reply = gateway.request("GET /api", &["If-None-Match: \"v1\""], b"");
            assert_eq!((reply.status(), reply.text()), expected, "{way}");
        }
    }
}

#[test]
fn cached_replies_last_as_long_as_their_api_is_the_same() {
    let backend = mirror();
    let gateway = Folder::with_api(
        &format!("{}/${{file:version}}", backend.url()),
        "cache: { ttl: 1h, shared: true }",
    )
    .file("version", "v1")
    .serve();
    gateway.get("/api");
    gateway.save("other.yaml", api(&backend.url(), ""));
    reload(&gateway);
    assert_eq!(
        (gateway.get("/api").text(), backend.requests().len()),
        ("GET /v1", 1)
    );
    gateway.save("version", "v2");
    reload(&gateway);
    assert_eq!(gateway.get("/api").text(), "GET /v2");
}

#[test]
fn a_session_is_kept_until_its_login_changes_and_is_then_closed() {
    let backend = Mock::start(|request, connection| {
        connection.reply(
            200,
            &[],
            format!("{:?}", request.call().trim_start_matches("POST /open/")),
        )
    });
    let policy = |title: &str, user: &str| {
        let session = format!(
            "{{ open: POST /open/{user}, token: response.body, send: {{ header: X-Session }}, close: 'POST /close/{{token}}' }}"
        );
        format!(
            "title: {title}\nauth: none\nbackend: {{ url: '{}', login: {{ session: {session} }} }}",
            backend.url()
        )
    };
    let gateway = Folder::new().file("api.yaml", policy("One", "ann")).serve();
    gateway.get("/api/1");
    gateway.save("api.yaml", policy("Two", "ann"));
    reload(&gateway);
    gateway.get("/api/2");
    gateway.save("api.yaml", policy("Two", "bob"));
    reload(&gateway);
    backend.request(3);
    gateway.get("/api/3");
    assert_eq!(
        backend.calls(),
        [
            "POST /open/ann",
            "GET /1",
            "GET /2",
            "POST /close/ann",
            "POST /open/bob",
            "GET /3"
        ]
    );
}

#[test]
fn jobs_and_the_cap_outlast_a_reload_and_their_own_api() {
    let latch = Latch::default();
    let backend = latch.backend();
    let policy = |more: &str| {
        format!(
            "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}\njob: {{ wait: 0s }}\n{more}",
            backend.url()
        )
    };
    let gateway = Folder::new().file("api.yaml", policy("")).serve();
    let first = gateway.get("/api/1");
    backend.request(0);
    gateway.save("api.yaml", policy("title: New"));
    reload(&gateway);
    let second = gateway.get("/api/2");
    std::fs::rename(
        gateway.path().join("api.yaml"),
        gateway.path().join("other.yaml"),
    )
    .unwrap();
    reload(&gateway);
    assert_eq!(backend.calls(), ["GET /1"]);
    latch.open();
    for job in [first, second] {
        let output = format!("{}/output", job.header("location").unwrap());
        until("the job has ended", || {
            gateway.get(&output).text() == "done"
        });
    }
}
