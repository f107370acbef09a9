//! One caller learns nothing of another's jobs.

use serde_json::json;

use super::*;
use crate::harness::{Mock, until};

/// A problem without what differs from request to request.
fn shape(reply: Message) -> (u16, Vec<String>, Value) {
    let mut problem = reply.json();
    problem["request_id"].take();
    (
        reply.status(),
        reply.headers.iter().map(|(name, _)| name.clone()).collect(),
        problem,
    )
}

#[test]
fn another_callers_job_looks_like_one_that_never_was() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), RUN, "").serve_on(STORE);
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC, &ann], b"ann's"));
    ended_as(&gateway, &job, &[&ann]);
    // Now it is in memory too.
    let own = gateway.request(&format!("GET {job}/output"), &[&ann], b"");
    let known = format!("If-None-Match: {}", own.header("etag").unwrap());

    let never = format!("/jobs/job_{}", "0".repeat(32));
    for (method, suffix) in [("GET", ""), ("GET", "/output"), ("DELETE", "")] {
        for (headers, status) in [
            (&[bob.as_str(), &known, "Prefer: wait=15"][..], 404),
            (&[], 401),
            (&["Authorization: Bearer x"], 401),
        ] {
            let [real, absent] = [&job, &never].map(|job| {
                shape(gateway.request(&format!("{method} {job}{suffix}"), headers, b""))
            });
            assert_eq!((real.0, &real), (status, &absent));
        }
    }
    let with_open_prefix = job.replace("job_", "open_");
    gateway.get(&with_open_prefix).problem(404, "not_found");
    assert_eq!(
        gateway.request("GET /jobs", &[&bob], b"").json(),
        json!({"jobs": [], "next": null})
    );
    assert_eq!(
        gateway.request("POST /api/run", &[ASYNC, &bob], b"").json()["number"],
        1
    );
    assert_eq!(
        gateway
            .request(&format!("GET {job}/output"), &[&ann], b"")
            .text(),
        "ann's"
    );
}

#[test]
fn the_same_subject_at_another_issuer_is_another_caller() {
    let backend = Mock::echo();
    let issuers = format!(
        "issuers:\n  corp: {{ issuer: '{ISSUER}', secret: '{SECRET}' }}\n  other: {{ issuer: other, secret: '{SECRET}' }}"
    );
    let gateway = guarded(&backend.url(), RUN, "")
        .file("gateway.yaml", issuers)
        .serve_on(STORE);
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC, &as_user("ann")], b""));
    let namesake = bearer(json!({"sub": "ann", "iss": "other"}));
    gateway
        .request(&format!("GET {job}"), &[&namesake], b"")
        .problem(404, "not_found");
    assert_eq!(
        gateway.request("GET /jobs", &[&namesake], b"").json()["jobs"],
        json!([])
    );
}

#[test]
fn a_job_keeps_the_rule_that_it_was_accepted_under() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let writer = bearer(json!({"scope": "write"}));
    let gateway = site.serve(guarded(
        &backend.url(),
        "operations: { run: { job: {}, auth: { scopes: [write] } } }",
        "",
    ));
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC, &writer], b"kept"));
    ended_as(&gateway, &job, &[&writer]);
    drop(gateway);

    // The operation is now open to all, and the issuer has another name.
    let renamed = format!("issuers: {{ renamed: {{ issuer: '{ISSUER}', secret: '{SECRET}' }} }}");
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN).file("gateway.yaml", renamed));
    let get = |headers: &[&str]| gateway.request(&format!("GET {job}/output"), headers, b"");
    get(&[]).problem(401, "unauthenticated");
    for (token, status, code) in [
        (bearer(json!({})), 403, "forbidden"),
        (
            bearer(json!({"scope": "write", "aud": "other"})),
            401,
            "unauthenticated",
        ),
    ] {
        get(&[&token]).problem(status, code);
        assert_eq!(
            gateway.request("GET /jobs", &[&token], b"").json()["jobs"],
            json!([])
        );
    }
    assert_eq!(get(&[&writer]).text(), "kept");
}

#[test]
fn the_list_is_paged_newest_first_and_never_has_an_open_job() {
    let backend = Mock::echo();
    let gateway = guarded(
        &backend.url(),
        "job: {}\noperations: { run: {}, open: { auth: none } }",
        "",
    )
    .serve_on(STORE);
    let ann = as_user("ann");
    (0..5).for_each(|_| assert_eq!(gateway.request("POST /api/run", &[&ann], b"").status(), 200));
    let open = accepted(&gateway.request("POST /api/open", &[ASYNC, &ann], b""));
    assert_eq!(ended(&gateway, &open)["status"], "succeeded");

    let (mut next, mut pages) = (json!("/jobs?limit=2&status=succeeded"), Vec::new());
    while let Some(url) = next.as_str() {
        let page = gateway.request(&format!("GET {url}"), &[&ann], b"").json();
        pages.push(Value::from_iter(
            page["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|job| job["number"].clone()),
        ));
        next = page["next"].clone();
    }
    assert_eq!(json!(pages), json!([[5, 4], [3, 2], [1]]));
    assert_eq!(
        gateway
            .request("GET /jobs?status=failed", &[&ann], b"")
            .json()["jobs"],
        json!([])
    );
    gateway
        .request("GET /jobs?limit=0", &[&ann], b"")
        .problem(400, "invalid_request");
    gateway.get("/jobs").problem(401, "unauthenticated");
    gateway
        .request("GET /jobs/1", &[&ann], b"")
        .problem(404, "not_found");
    gateway
        .request("POST /jobs", &[&ann], b"")
        .problem(405, "method_not_allowed");
}

#[test]
fn the_store_is_private_and_holds_no_token_or_secret() {
    use std::os::unix::fs::PermissionsExt;
    let (site, backend) = (Site::on(STORE), crate::harness::Latch::default().backend());
    let policy = "operations: { run: { to: 'POST /start?key=${KEY}', job: { poll: { id: caller.sub, status: 'GET /s?key=${KEY}', done: request.headers.cookie == '' } } } }";
    let gateway = site.serve(
        guarded(&format!("{}/?code=${{KEY}}", backend.url()), policy, "")
            .env("KEY", "marked-secret"),
    );
    let token = as_user("ann");
    accepted(&gateway.request(
        "POST /api/run",
        &[ASYNC, &token, "Cookie: marked-secret"],
        &crate::harness::pattern(300_000),
    ));
    until("the call has left", || {
        backend.calls() == ["POST /start?code=marked-secret&key=marked-secret"]
    });

    if let Some(schema) = &site.schema {
        assert!(schema.holds("running"));
        assert!(!schema.holds("marked-secret") && !schema.holds(token.rsplit('.').next().unwrap()));
        let spool = site.path().join("spool").metadata().unwrap();
        return assert_eq!(spool.permissions().mode() & 0o077, 0);
    }
    let files = [site.path().to_owned(), site.path().join("bodies")]
        .into_iter()
        .flat_map(|folder| folder.read_dir().unwrap());
    let files: Vec<_> = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect();
    assert!(files.len() >= 4);
    for path in files {
        // The reserve is large, and is made before any call has come.
        if !path.ends_with("reserve") {
            let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
            assert!(
                !content.contains("marked-secret")
                    && !content.contains(token.rsplit('.').next().unwrap()),
                "{path:?}"
            );
        }
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path:?}"
        );
    }
}

#[test]
fn a_filter_that_is_left_empty_hides_nothing() {
    let backend = Mock::echo();
    let (gateway, ann) = (
        guarded(&backend.url(), RUN, "").serve_on(STORE),
        as_user("ann"),
    );
    gateway.request("POST /api/run", &[&ann], b"");
    let listed = gateway
        .request("GET /jobs?status=&api=&limit=", &[&ann], b"")
        .json();
    assert_eq!(listed["jobs"][0]["number"], 1);
}

#[test]
fn a_name_that_no_store_could_hold_matches_nothing() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), RUN, "").serve_on(STORE);
    let long: String = (0..400)
        .map(|_| format!("{:x}", rand::random::<u64>()))
        .collect();
    let odd = bearer(json!({"sub": format!("a\0{long}"), "scope": "b\0", "aud": ["api", "c\0"]}));
    assert_eq!(gateway.request("POST /api/run", &[&odd], b"").status(), 200);
    for (target, count) in [("/jobs", 1), ("/jobs?api=%00", 0)] {
        let list = gateway
            .request(&format!("GET {target}"), &[&odd], b"")
            .json();
        assert_eq!(list["jobs"].as_array().map(Vec::len), Some(count), "{list}");
    }
}
