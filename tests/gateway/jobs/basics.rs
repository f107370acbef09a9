//! Wait, 202, status, output, cancel and expiry.

use serde_json::json;

use super::*;
use crate::harness::{Latch, Mock, closed_port, pattern, until};

#[test]
fn a_job_that_ends_in_time_gives_the_normal_reply() {
    let backend = Mock::start(|request, connection| {
        connection.reply(
            201,
            &["Content-Type: text/csv", "X-Rows: 1", "Set-Cookie: s=1"],
            &request.body,
        )
    });
    let gateway = STORE.before(&backend, RUN);
    let reply = gateway.request(
        "POST /api/run?a=1",
        &["X-Mode: full", "Accept-Encoding: gzip", "Prefer: wait=9"],
        b"a,b",
    );
    assert_eq!((reply.status(), reply.text()), (201, "a,b"));
    assert_eq!(
        (
            reply.header("content-type"),
            reply.header("x-rows"),
            reply.header("set-cookie")
        ),
        (Some("text/csv"), Some("1"), None)
    );
    assert_eq!(
        gateway
            .get(reply.header("content-location").unwrap())
            .text(),
        "a,b"
    );

    let sent = backend.request(0);
    assert_eq!(
        (
            sent.call(),
            sent.header("x-mode"),
            sent.header("content-length")
        ),
        ("POST /run?a=1", Some("full"), Some("3"))
    );
    assert_eq!(
        (sent.header("accept-encoding"), sent.header("prefer")),
        (None, None)
    );
}

#[test]
fn a_slow_call_gets_202_and_its_output_later() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = STORE.before(&backend, "job: { wait: 50ms }\noperations: { run: {} }");
    let job = accepted(&gateway.request("POST /api/run", &[], b""));
    backend.request(0);

    let running = gateway.get(&job).json();
    let keys: Vec<_> = running.as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        [
            "id",
            "number",
            "api",
            "operation",
            "status",
            "created",
            "started",
            "finished",
            "error"
        ]
    );
    assert_eq!(
        [
            &running["api"],
            &running["operation"],
            &running["status"],
            &running["finished"]
        ],
        [
            &json!("api"),
            &json!("run"),
            &json!("running"),
            &json!(null)
        ]
    );
    gateway
        .get(&format!("{job}/output"))
        .problem(409, "job_not_finished");
    assert_eq!(
        gateway.metric(r#"foregate_jobs{api="api",operation="run",status="running"}"#),
        Some(1.0)
    );
    assert!(
        gateway.metric(
            r#"foregate_oldest_job_age_seconds{api="api",operation="run",status="running"}"#
        ) > Some(0.0)
    );

    let mut long_poll = gateway.connect();
    long_poll.send_head(&format!("GET {job}"), &["Prefer: wait=15"]);
    latch.open();
    assert_eq!(long_poll.read_reply().json()["status"], "succeeded");

    let reply = output(&gateway, &job);
    assert_eq!((reply.status(), reply.text()), (200, "done"));
    let known = format!(
        "If-None-Match: \"other\", W/{}",
        reply.header("etag").unwrap()
    );
    assert_eq!(
        gateway
            .request(&format!("GET {job}/output"), &[&known], b"")
            .status(),
        304
    );
    assert_eq!(
        gateway
            .metric(r#"foregate_jobs_ended_total{api="api",operation="run",status="succeeded"}"#),
        Some(1.0)
    );
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn prefer_shortens_the_wait_and_cannot_lengthen_it() {
    let backend = Latch::default().backend();
    let gateway = STORE.before(
        &backend,
        "operations: { run: { job: { wait: 1h } }, brief: { job: { wait: 0s } } }",
    );
    let reply = gateway.request(
        "POST /api/run",
        &["Prefer: handling=lenient, RESPOND-ASYNC"],
        b"",
    );
    accepted(&reply);
    assert_eq!(reply.header("preference-applied"), Some("respond-async"));
    accepted(&gateway.request("POST /api/run", &["Prefer: wait=0"], b""));
    let job = accepted(&gateway.request("POST /api/brief", &["Prefer: wait=3600"], b""));
    assert!(
        gateway
            .request(&format!("GET {job}"), &["Prefer: wait=1"], b"")
            .json()["finished"]
            .is_null()
    );
}

#[test]
fn each_kind_of_failure_has_its_status_and_its_output() {
    let backend = Mock::start(|request, connection| match request.text() {
        "error" => connection.reply(500, &[], "broken"),
        "hang up" => connection.hang_up(),
        "large" => connection.reply(200, &[], pattern(2000)),
        _ => Latch::default().wait(),
    });
    let gateway = STORE.before(
        &backend,
        "limits: { response_body: 1KB }\noperations: { run: { job: { timeout: 1s } } }",
    );
    let [error, hang_up, large, stall] =
        ["error", "hang up", "large", "stall"].map(|body| submit(&gateway, body));

    assert_eq!(ended(&gateway, &error)["status"], "failed");
    assert_eq!(
        (
            output(&gateway, &error).status(),
            output(&gateway, &error).text()
        ),
        (500, "broken")
    );
    for (job, status, http, code) in [
        (hang_up, "unknown", 502, "backend_unreachable"),
        (large, "unknown", 502, "backend_invalid_reply"),
        (stall, "unknown", 504, "backend_timeout"),
    ] {
        let document = ended(&gateway, &job);
        assert_eq!(
            (&document["status"], &document["error"]["code"]),
            (&json!(status), &json!(code))
        );
        output(&gateway, &job).problem(http, code);
        assert_eq!(gateway.logged("job", id_of(&job))["status"], status);
    }
    assert_eq!(backend.requests().len(), 4);

    let (url, _socket) = closed_port();
    let reply = Folder::with_api(&url, RUN)
        .serve_on(STORE)
        .request("POST /api/run", &[], b"");
    assert_eq!(
        reply.problem(502, "backend_unreachable")["outcome"],
        "not_sent"
    );
}

#[test]
fn delete_cancels_and_then_forgets() {
    let backend = Latch::default().backend();
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 1, queue: 0 }}\n{RUN}",
        backend.url()
    );
    let gateway = Folder::new().file("api.yaml", policy).serve_on(STORE);
    let running = submit(&gateway, "first");
    backend.request(0);
    let queued = submit(&gateway, "second");
    let delete = |job: &str| gateway.request(&format!("DELETE {job}"), &[], b"");

    assert_eq!(delete(&queued).json()["status"], "cancelled");
    assert_eq!(
        output(&gateway, &queued).problem(422, "job_failed")["outcome"],
        "not_sent"
    );
    // The backend has not said that it stopped.
    assert_eq!(delete(&running).json()["status"], "unknown");
    for job in [queued, running] {
        assert_eq!(delete(&job).status(), 204);
        gateway.get(&job).problem(404, "not_found");
        gateway
            .get(&format!("{job}/output"))
            .problem(404, "not_found");
    }
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn bodies_of_every_size_come_back_whole_and_leave_no_file_behind() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let gateway = site.serve(Folder::with_api(
        &backend.url(),
        "operations: { run: { job: { keep: 2s } } }",
    ));
    for size in [0, 65_536, 262_143, 262_144, 262_145, 3_000_000] {
        let reply = gateway.request("POST /api/run", &[], &pattern(size));
        assert!(reply.body == pattern(size), "{size}");
        let job = reply.header("content-location").unwrap();
        assert_eq!(
            gateway
                .request(&format!("HEAD {job}"), &[], b"")
                .header("content-length"),
            Some(&*size.to_string())
        );
    }
    let job = accepted(&gateway.request("POST /api/run", &[ASYNC], &pattern(1_000_000)));
    assert!(output(&gateway, &job).body == pattern(1_000_000));
    until("the job has expired", || gateway.get(&job).status() == 404);
    gateway
        .get(&format!("{job}/output"))
        .problem(404, "not_found");
    until("the files are gone", || site.spooled_files() == 0);
    gateway.await_metric("foregate_stored_job_bytes", 0.0);
}

#[test]
fn an_upload_that_is_refused_or_cut_short_makes_no_job() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let gateway = site.serve(Folder::with_api(
        &backend.url(),
        &format!("limits: {{ request_body: 1MB }}\n{RUN}"),
    ));
    let mut chunked = gateway.connect();
    chunked.send_head("POST /api/run", &["Transfer-Encoding: chunked"]);
    chunked.send_chunk(&pattern(1_000_001));
    chunked.read_reply().problem(413, "payload_too_large");

    let mut cut = gateway.connect();
    cut.send_head("POST /api/run", &["Content-Length: 900000"]);
    cut.send(pattern(800_000));
    drop(cut);
    gateway.logged("reason", "caller_left");
    until("the files are gone", || site.spooled_files() == 0);
    assert_eq!(
        (
            site.operate(&["list", "--json"]).0.trim(),
            backend.requests().len()
        ),
        ("[]", 0)
    );
}

#[test]
fn quotas_refuse_new_jobs_until_there_is_room() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = guarded(
        &backend.url(),
        RUN,
        "limits: { jobs_per_caller: 2, job_bytes: 100KB }",
    )
    .serve_on(STORE);
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let post = |who: &str, size| gateway.request("POST /api/run", &[ASYNC, who], &pattern(size));
    let jobs = [accepted(&post(&ann, 60_000)), accepted(&post(&ann, 0))];
    let refused = post(&ann, 0);
    refused.problem(429, "rate_limited");
    assert!(refused.header("retry-after").is_some());
    accepted(&post(&bob, 0));
    post(&bob, 60_000).problem(503, "overloaded");

    let mut large = gateway.connect();
    large.send_head(
        "POST /api/run",
        &[&bob, "Content-Length: 5000000", "Expect: 100-continue"],
    );
    large.read_reply().problem(503, "overloaded");

    latch.open();
    jobs.iter()
        .for_each(|job| drop(ended_as(&gateway, job, &[&ann])));
    accepted(&post(&ann, 60_000));
}

#[test]
fn a_backlog_of_jobs_does_not_starve_direct_calls() {
    let backend = Mock::start(|_, connection| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        connection.reply(200, &[], "done");
    });
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 1 }}\noperations: {{ run: {{ job: {{}} }}, direct: {{}} }}",
        backend.url()
    );
    let gateway = Folder::new().file("api.yaml", policy).serve_on(STORE);
    std::thread::scope(|threads| {
        (0..20)
            .for_each(|_| drop(threads.spawn(|| (0..10).for_each(|_| drop(submit(&gateway, ""))))))
    });
    assert_eq!(gateway.request("POST /api/direct", &[], b"").status(), 200);
    assert!(
        backend.requests().len() < 200,
        "the direct call waited for every job"
    );
}

#[test]
fn the_document_has_the_202_and_the_jobs_api() {
    let gateway = guarded("http://backend.invalid", RUN, "").serve_on(STORE);
    let document = gateway.get("/openapi/api.json").json();
    let run = &document["paths"]["/api/run"]["post"];
    assert_eq!(
        run["responses"]["202"]["content"]["application/json"]["schema"]["$ref"],
        "#/components/schemas/Job"
    );
    let headers: Vec<_> = run["parameters"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|parameter| parameter["in"] == "header")
        .map(|parameter| &parameter["name"])
        .collect();
    assert_eq!(headers, ["Prefer", "Idempotency-Key"]);
    for (path, method) in [
        ("/jobs", "get"),
        ("/jobs/{id}", "get"),
        ("/jobs/{id}", "delete"),
        ("/jobs/{id}/output", "get"),
    ] {
        assert_eq!(
            document["paths"][path][method]["security"],
            json!([{"bearer": []}]),
            "{method} {path}"
        );
    }
    assert_eq!(
        document["components"]["schemas"]["JobStatus"]["enum"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
}

#[test]
fn a_jobs_problem_is_counted_and_logged_like_any_other() {
    let (url, _held) = closed_port();
    let gateway = Folder::with_api(&url, RUN).serve_on(STORE);
    let reply = gateway.request("POST /api/run", &[], b"");
    reply.problem(502, "backend_unreachable");
    let request = gateway.logged("path", "/api/run");
    assert_eq!(
        [&request["code"], &request["outcome"]],
        ["backend_unreachable", "not_sent"]
    );
    assert_eq!(
        gateway.logged("event", "job_ended")["reason"],
        "backend_connect"
    );
    gateway.await_metric(
        r#"foregate_refusals_total{api="api",code="backend_unreachable",operation="run"}"#,
        1.0,
    );
}
