//! `cache`, on plain operations and on jobs.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::harness::{Folder, Latch, Mock, gzip, pattern, until};

/// Answers with the number of the call, and with the status and header that the request names.
fn counter() -> Mock {
    let count = AtomicUsize::new(0);
    Mock::start(move |request, connection| {
        let status = request
            .header("x-status")
            .map_or(200, |status| status.parse().unwrap());
        connection.reply(
            status,
            request.header("x-header").as_slice(),
            (count.fetch_add(1, SeqCst) + 1).to_string(),
        );
    })
}

fn cache_status(reply: &Message) -> &str {
    reply.header("cache-status").unwrap()
}

#[test]
fn a_reply_is_reused_for_its_caller_and_its_request_until_it_expires() {
    let backend = counter();
    let gateway = guarded(
        &backend.url(),
        "operations: { read: { route: [GET /a, POST /a], cache: 1h }, brief: { cache: 100ms } }",
        "",
    )
    .serve_on(STORE);
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let first = gateway.request("GET /api/a", &[&ann], b"");
    let again = gateway.request(
        "GET /api/a",
        &[
            &bearer(json!({"sub": "ann", "jti": "new"})),
            "Traceparent: 1",
            "Range: bytes=0-0",
        ],
        b"",
    );
    assert_eq!(
        (first.text(), cache_status(&first)),
        ("1", "foregate; fwd=miss; stored")
    );
    assert_eq!(
        (again.text(), again.header("etag")),
        ("1", first.header("etag"))
    );
    assert!(cache_status(&again).starts_with("foregate; hit; ttl=35"));
    let known = format!("If-None-Match: {}", first.header("etag").unwrap());
    assert_eq!(
        gateway.request("GET /api/a", &[&ann, &known], b"").status(),
        304
    );
    assert_eq!(
        gateway.request("HEAD /api/a", &[&ann], b"").header("etag"),
        first.header("etag")
    );
    gateway.get("/api/a").problem(401, "unauthenticated");
    assert_eq!(
        gateway.metric(r#"foregate_cache_lookups_total{api="api",operation="read",result="hit"}"#),
        Some(3.0)
    );

    let others: [(&str, &[&str], &str); 5] = [
        ("GET /api/a", &[&bob], ""),
        ("GET /api/a?b", &[&ann], ""),
        ("GET /api/a", &[&ann, "Accept-Language: de"], ""),
        ("POST /api/a", &[&ann], "x"),
        ("POST /api/a", &[&ann], "y"),
    ];
    for (index, (call, headers, body)) in others.into_iter().enumerate() {
        assert_eq!(
            gateway.request(call, headers, body.as_bytes()).text(),
            (index + 2).to_string()
        );
    }
    let brief = || gateway.request("POST /api/brief", &[&ann], b"").body;
    let stale = brief();
    until("the entry has expired", || brief() != stale);
}

#[test]
fn an_apis_cache_covers_reads_and_idempotent_operations_alone() {
    let backend = counter();
    let policy = "cache: 1h
operations:
  pay: {}
  queue: { job: {} }
  both: { route: [GET /both, DELETE /both] }
  search: { idempotent: true }
  quote: { cache: { shared: false } }";
    let gateway = guarded(&backend.url(), policy, "").serve_on(STORE);
    let document = gateway.get("/openapi/api.json").json();
    for (method, path, is_cached) in [
        ("POST", "/api/pay", false),
        ("POST", "/api/queue", false),
        ("DELETE", "/api/both", false),
        ("GET", "/api/both", true),
        ("POST", "/api/search", true),
        ("POST", "/api/quote", true),
    ] {
        let call = format!("{method} {path}");
        let [first, second] = [(); 2].map(|()| gateway.request(&call, &[&as_user("ann")], b""));
        assert_eq!(first.text() == second.text(), is_cached, "{call}");
        assert_eq!(second.header("cache-status").is_some(), is_cached, "{call}");
        let description = &document["paths"][path][method.to_lowercase()]["description"];
        assert_eq!(
            description.as_str().unwrap().contains("Cache-Status"),
            is_cached
        );
    }
}

#[test]
fn errors_and_replies_marked_as_private_are_not_reused() {
    let backend = counter();
    let gateway = guarded(&backend.url(), "cache: { ttl: 1h, shared: true }", "").serve_on(STORE);
    let twice = |call: &str, header: &str| {
        ["ann", "bob"].map(|who| gateway.request(call, &[&as_user(who), header], b"").body)
    };
    let [first, second] = twice("GET /api", "X-Status: 200");
    assert_eq!(first, second);
    let unshared = [
        "X-Status: 500",
        "X-Status: 404",
        "X-Status: 302",
        "X-Header: Set-Cookie: s=1",
        "X-Header: Cache-Control: max-age=1, private",
        "X-Header: Cache-Control: no-store",
    ];
    // A route for any method caches reads alone.
    for (call, header) in unshared
        .map(|header| ("GET /api", header))
        .into_iter()
        .chain([("POST /api", "X-Status: 200")])
    {
        let [first, second] = twice(call, header);
        assert_ne!(first, second, "{header}");
    }
}

#[test]
fn concurrent_misses_make_one_call() {
    for policy in ["{}", "{ job: {} }"] {
        let latch = Latch::default();
        let backend = latch.backend();
        let gateway = STORE.before(
            &backend,
            &format!("cache: {{ ttl: 1h, shared: false }}\nidempotent: true\noperations: {{ run: {policy} }}"),
        );
        let mut callers: Vec<_> = (0..20).map(|_| gateway.connect()).collect();
        callers
            .iter_mut()
            .for_each(|caller| caller.send_head("POST /api/run", &[]));
        backend.request(0);
        gateway.await_metric("foregate_connections", 20.0);
        latch.open();
        let replies: Vec<_> = callers
            .iter_mut()
            .map(|caller| caller.read_reply())
            .collect();
        assert!(replies.iter().all(|reply| reply.text() == "done"));
        assert!(
            replies
                .iter()
                .any(|reply| cache_status(reply).ends_with("collapsed"))
        );
        assert_eq!(backend.requests().len(), 1);
    }
}

#[test]
fn misses_stay_merged_when_the_first_caller_hangs_up_in_the_backends_queue() {
    let latch = Latch::default();
    let backend = latch.backend();
    let api = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}\ncache: {{ ttl: 1h, shared: true }}",
        backend.url()
    );
    let gateway = Folder::new().file("api.yaml", api).serve();
    let call = |path: &str| {
        let mut caller = gateway.connect();
        caller.send_head(&format!("GET /api/{path}"), &[]);
        caller
    };
    let _busy = call("busy");
    backend.request(0);
    let first = call("shared");
    gateway.await_metric(r#"foregate_backend_queue{api="api"}"#, 1.0);
    let mut others = [(); 8].map(|()| call("shared"));
    gateway.await_metric("foregate_connections", 10.0);
    drop(first);
    // Nothing shows that the gateway has seen the close.
    std::thread::sleep(std::time::Duration::from_millis(200));
    latch.open();
    assert!(
        others
            .iter_mut()
            .all(|caller| caller.read_reply().text() == "done")
    );
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn compressed_bodies_are_cached_plain() {
    let backend = Mock::start(|request, connection| {
        connection.reply(200, &["Content-Encoding: gzip"], gzip(&request.body))
    });
    let gateway = STORE.before(
        &backend,
        "operations: { run: { cache: { ttl: 1h, shared: true } } }",
    );
    let reply = gateway.request(
        "POST /api/run",
        &["Content-Encoding: gzip"],
        &gzip(b"plain"),
    );
    assert_eq!(
        (
            reply.text(),
            reply.header("content-encoding"),
            backend.request(0).header("content-encoding")
        ),
        ("plain", None, None)
    );
}

#[test]
fn memory_is_bounded_by_bytes() {
    let backend = Mock::start(|_, connection| connection.reply(200, &[], pattern(100_000)));
    let gateway = Folder::with_api(&backend.url(), "cache: { ttl: 1h, shared: true }")
        .file("gateway.yaml", "limits: { cached: 1MB }")
        .serve_on(STORE);
    (0..30).for_each(|index| assert_eq!(gateway.get(&format!("/api/{index}")).body.len(), 100_000));
    assert!((500_000.0..=1_000_000.0).contains(&gateway.metric("foregate_cached_bytes").unwrap()));
}

#[test]
fn a_jobs_output_is_reused_across_restarts_until_the_job_or_the_policy_goes() {
    let (site, backend) = (Site::on(STORE), counter());
    let serve = |job: &str| {
        site.serve(guarded(
            &backend.url(),
            &format!("operations: {{ run: {{ job: {job}, cache: {{ ttl: 1h, shared: true }} }} }}"),
            "",
        ))
    };
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let first = serve("{}").request("POST /api/run", &[&ann], b"");
    let job = first
        .header("content-location")
        .unwrap()
        .trim_end_matches("/output");

    let gateway = serve("{}");
    for _ in 0..2 {
        let hit = gateway.request("POST /api/run", &[&bob, ASYNC], b"");
        assert!(hit.text() == "1" && cache_status(&hit).contains("hit"));
        assert!(
            !format!("{:?}", hit.headers).contains(id_of(job)),
            "bob sees the id of ann's job"
        );
    }
    gateway.request(&format!("DELETE {job}"), &[&ann], b"");
    assert_eq!(gateway.request("POST /api/run", &[&bob], b"").text(), "2");
    let [first, second] = [(); 2].map(|()| {
        gateway
            .request("POST /api/run", &[&bob, "X-Status: 500"], b"")
            .body
    });
    assert_ne!(first, second);
    drop(gateway);
    assert_eq!(
        serve("{ timeout: 5m }")
            .request("POST /api/run", &[&bob], b"")
            .text(),
        "5"
    );
}

#[test]
fn a_shared_cache_never_hands_out_another_callers_running_job() {
    let backend = Latch::default().backend();
    let gateway = guarded(
        &backend.url(),
        "operations: { run: { job: {}, cache: { ttl: 1h, shared: true } } }",
        "",
    )
    .serve_on(STORE);
    let [ann, again, bob] = ["ann", "ann", "bob"]
        .map(|who| accepted(&gateway.request("POST /api/run", &[ASYNC, &as_user(who)], b"")));
    assert!(ann == again && ann != bob);
}

#[test]
fn a_stored_output_is_not_reused_once_the_call_goes_elsewhere() {
    let (site, backend) = (Site::on(STORE), counter());
    let outputs = [
        "POST /v1",
        "POST /v1",
        "POST /v2",
        "PUT /v2",
        "PUT /v2?full=1",
    ]
    .map(|to| {
        let policy = format!(
            "operations: {{ run: {{ to: '{to}', job: {{}}, cache: {{ ttl: 1h, shared: true }} }} }}"
        );
        site.serve(Folder::with_api(&backend.url(), &policy))
            .request("POST /api/run", &[], b"")
            .text()
            .to_owned()
    });
    assert_eq!(outputs, ["1", "1", "2", "3", "4"]);
}

#[test]
fn a_claim_that_chooses_the_output_keeps_callers_apart_in_a_shared_cache() {
    let backend = Mock::start(|request, connection| connection.reply(200, &[], request.call()));
    let policy = "cache: { ttl: 1h, shared: true }
idempotent: true
operations:
  run:
    job: { poll: { id: '1', status: GET /status, every: 1ms, done: 'true', output: 'GET /out/{caller.tenant}' } }";
    let gateway = guarded(&backend.url(), policy, "").serve_on(STORE);
    for (who, tenant, lookup) in [
        ("ann", "a", "miss"),
        ("bob", "b", "miss"),
        ("cat", "a", "hit"),
    ] {
        let reply = gateway.request(
            "POST /api/run",
            &[&bearer(json!({"sub": who, "tenant": tenant}))],
            b"",
        );
        assert_eq!(reply.text(), format!("GET /out/{tenant}"));
        assert!(cache_status(&reply).contains(lookup), "{who}");
    }
}
