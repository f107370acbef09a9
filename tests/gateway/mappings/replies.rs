use serde_json::json;

use super::{echoing, operation, post};
use crate::harness::{Gateway, Latch, Mock, until};
use crate::jobs::{as_user, bearer, guarded};
use crate::soap::{Contract, JSON};

/// Answers with the status that the query names, and the request's body.
fn echo_with_status() -> Mock {
    Mock::start(|request, connection| {
        let status = request
            .call()
            .split_once('?')
            .map_or(200, |(_, status)| status.parse().unwrap());
        connection.reply(
            status,
            &["X-Internal: node-7", "ETag: \"old\""],
            &request.body,
        )
    })
}

#[test]
fn media_types_are_read_in_any_case() {
    let backend = Mock::echo();
    for (media_type, sent) in [
        ("Application/JSON", r#"{"a":"b c"}"#),
        ("Application/X-WWW-Form-Urlencoded", "a=b%20c"),
    ] {
        let keys = format!(
            "request: {{ headers: {{ Content-Type: \"'{media_type}'\" }}, body: request.body }}"
        );
        let gateway = Gateway::before(&backend, &operation(&keys));
        assert_eq!(post(&gateway, "/api", r#"{"a":"b c"}"#).status(), 200);
        assert_eq!(backend.requests().last().unwrap().text(), sent);
    }
}

#[test]
fn a_reply_gets_its_status_headers_and_body_and_an_error_is_left_alone() {
    let keys = "response:\n  status: 201\n  select: /data\n  headers: { Location: \"'/api/' + string(response.body.data.Id)\", X-Internal: null }\n  body: { id: item.Id, Id: null }";
    let gateway = Gateway::before(&echo_with_status(), &operation(keys));
    let reply = post(
        &gateway,
        "/api",
        r#"{"data":{"Id":9007199254740993,"price":1.10}}"#,
    );
    assert_eq!(
        (reply.status(), reply.text()),
        (201, r#"{"price":1.10,"id":9007199254740993}"#)
    );
    assert_eq!(
        (reply.header("location"), reply.header("x-internal")),
        (Some("/api/9007199254740993"), None)
    );
    assert_eq!(reply.header("etag"), Some("\"old\""));

    let error = post(&gateway, "/api?500", "broken");
    assert_eq!(
        (error.status(), error.text(), error.header("x-internal")),
        (500, "broken", None)
    );
    for unfit in ["{}", "not JSON"] {
        assert_eq!(
            post(&gateway, "/api", unfit).problem(502, "mapping_failed")["outcome"],
            "answered"
        );
    }
}

#[test]
fn a_removed_field_is_in_no_error_reply() {
    let response = r#"response:
  select: /data
  body:
    notes: null
    owner: { phone: null }
    salary: "request.path == '/hr' ? item.salary : null"
    card: "'*' + item.card.substring(3)"
    message: "'done'"
"#;
    let error = r#"{"message":"stale","notes":1,"phone":2,"current":[{"notes":3,"owner":{"phone":4,"n":1.10},"salary":5,"card":"1234"}]}"#;
    let public = r#"{"message":"stale","phone":2,"current":[{"owner":{"n":1.10},"card":"*4"}]}"#;
    for way in ["", "job: {}", "cache: { ttl: 1h, shared: true }"] {
        let gateway = Gateway::before(
            &echo_with_status(),
            &operation(&format!("{way}\n{response}")),
        );
        for status in [409, 500] {
            let reply = gateway.request(&format!("GET /api?{status}"), &[], error.as_bytes());
            assert_eq!((reply.status(), reply.text()), (status, public), "{way}");
        }
        for (given, sent) in [
            (r#"{ "a": 1 }"#, r#"{ "a": 1 }"#),
            ("no notes", "no notes"),
            (r#"{"notes":1,"notes":2}"#, ""),
        ] {
            let reply = post(&gateway, "/api?409", given);
            assert_eq!((reply.status(), reply.text()), (409, sent));
        }
    }
}

#[test]
fn a_removed_field_is_not_in_an_error_that_the_mapping_reshapes() {
    let keys = "response: { select: /data, body: { notes: null, code: response.status } }";
    let gateway = Gateway::before(&echo_with_status(), &operation(keys));
    let reply = post(&gateway, "/api?409", r#"{"notes":1,"data":{"notes":2}}"#);
    assert_eq!(reply.json(), json!({"data": {}, "code": 409}));
}

#[test]
fn set_keeps_a_field_out_of_errors_beside_select_or_a_replaced_body() {
    for success in [
        "select: /data",
        "merge: false, body: { id: response.body.data.id }",
    ] {
        let keys = format!("response: {{ {success}, set: {{ /audit: null }} }}");
        let gateway = Gateway::before(&echo_with_status(), &operation(&keys));
        let record = r#"{"data":{"id":1},"audit":"ann"}"#;
        assert_eq!(post(&gateway, "/api", record).text(), r#"{"id":1}"#);
        assert_eq!(
            post(&gateway, "/api?409", record).text(),
            r#"{"data":{"id":1}}"#
        );
    }
}

#[test]
fn a_removed_field_is_not_in_a_faults_detail() {
    let fields = r#"<element name="id" type="int"/><element name="name" type="string"/>"#;
    let service = Contract {
        more: r#"<message name="Stale"><part name="detail" element="t:m"/></message>"#.to_owned(),
        messages: r#"<input message="t:m"/><output message="t:m"/><fault name="Stale" message="t:Stale"/>"#,
        ..Contract::of(fields)
    }
    .serve_with("", "response: { body: { name: null } }");
    for (element, status) in [("t:m", 422), ("t:undeclared", 502)] {
        let detail = format!("<{element}><id>7654321</id><name>secret</name></{element}>");
        let fault = format!(
            "<s:Fault><faultcode>s:Server</faultcode><faultstring>no</faultstring><detail>{detail}</detail></s:Fault>"
        );
        let fault = &service
            .given_body(500, &fault)
            .problem(status, "soap_fault")["fault"];
        let text = fault.to_string();
        assert!(
            text.contains("7654321") && !text.contains("secret"),
            "{text}"
        );
        assert_eq!(fault["name"] == "Stale", status == 422);
    }
}

#[test]
fn a_mapped_reply_keeps_the_backends_etag() {
    let backend = Mock::start(|request, connection| {
        let status = if request
            .header("if-match")
            .is_none_or(|tag| tag == "W/\"v1\"")
        {
            200
        } else {
            412
        };
        connection.reply(status, &["ETag: W/\"v1\""], r#"{"a":1,"b":2}"#)
    });
    for way in ["", "job: {}", "cache: { ttl: 1h, shared: true }"] {
        let keys = format!("{way}\nresponse: {{ body: {{ b: null }} }}");
        let gateway = Gateway::before(&backend, &operation(&keys));
        gateway.get("/api");
        let read = gateway.get("/api");
        let tag = read.header("etag").unwrap();
        assert_eq!((tag, read.text()), ("W/\"v1\"", r#"{"a":1}"#), "{way}");
        let status = |call, header: &str| gateway.request(call, &[header], b"").status();
        assert_eq!(status("PUT /api", &format!("If-Match: {tag}")), 200);
        assert_eq!(status("PUT /api", "If-Match: \"v0\""), 412);
        assert_eq!(status("GET /api", &format!("If-None-Match: {tag}")), 304);
        assert_eq!(status("GET /api", "If-None-Match: \"v0\""), 200);
    }
}

#[test]
fn the_backends_etag_gives_no_304_for_a_body_that_depends_on_the_caller() {
    let keys = "response: { body: { role: caller.role } }";
    let gateway = guarded(&echo_with_status().url(), &operation(keys), "").serve();
    let headers = [&bearer(json!({"role": "new"})), "If-None-Match: \"old\""];
    let reply = gateway.request("GET /api", &headers, b"{}");
    assert_eq!(
        (reply.text(), reply.header("etag")),
        (r#"{"role":"new"}"#, Some("\"old\""))
    );
}

#[test]
fn a_rule_that_reads_the_status_sees_errors_too() {
    let gateway = Gateway::before(
        &echo_with_status(),
        &operation(
            "response: { status: 'response.status == 404 ? 204 : response.status', select: /a }",
        ),
    );
    let replies =
        ["/api", "/api?404", "/api?503"].map(|target| post(&gateway, target, r#"{"a":1}"#));
    assert_eq!(
        replies
            .each_ref()
            .map(|reply| (reply.status(), reply.text())),
        [(200, "1"), (204, ""), (503, r#"{"a":1}"#)]
    );
}

#[test]
fn a_mapping_of_headers_alone_lets_the_reply_stream() {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |_, connection| {
        connection.send("HTTP/1.1 200 OK\r\nX-Old: a\r\nTransfer-Encoding: chunked\r\n\r\n");
        held.wait();
        connection.send_chunk(b"");
    });
    let gateway = Gateway::before(
        &backend,
        &operation("response: { headers: { X-New: \"response.headers['x-old']\", X-Old: null } }"),
    );
    let mut connection = gateway.connect();
    connection.send_head("GET /api", &[]);
    let head = connection.read_head().unwrap();
    assert_eq!(
        (head.header("x-new"), head.header("x-old")),
        (Some("a"), None)
    );
    latch.open();
}

#[test]
fn an_error_in_a_normal_reply_is_a_problem_and_is_not_cached() {
    let (gateway, backend) =
        echoing("cache: { ttl: 1h, shared: true }\nresponse: { failed: response.body.error }");
    for _ in 0..2 {
        assert_eq!(
            gateway
                .request("GET /api", &[JSON], br#"{"error":"no stock"}"#)
                .problem(422, "backend_failed")["detail"],
            "no stock"
        );
        assert_eq!(
            gateway
                .request("GET /api", &[JSON], br#"{"ok":1}"#)
                .status(),
            200
        );
    }
    assert_eq!(backend.requests().len(), 3);
}

#[test]
fn a_shared_cache_keeps_apart_whatever_a_mapping_reads() {
    for way in ["", "job: {}"] {
        let backend = Mock::echo();
        let keys = format!(
            "cache: {{ ttl: 1h, shared: true }}\n{way}\nrequest: {{ body: '[caller.tenant]' }}\nresponse: {{ headers: {{ X-Trace: request.headers.traceparent }} }}"
        );
        let gateway = guarded(&backend.url(), &operation(&keys), "").serve();
        for (user, tenant, trace, calls) in [
            ("ann", "a", "1", 1),
            ("bob", "a", "1", 1),
            ("bob", "b", "1", 2),
            ("bob", "b", "2", 3),
        ] {
            let reply = gateway.request(
                "GET /api",
                &[
                    &bearer(json!({"sub": user, "tenant": tenant})),
                    &format!("traceparent: {trace}"),
                ],
                b"",
            );
            assert_eq!(
                (
                    reply.json(),
                    reply.header("x-trace"),
                    backend.requests().len()
                ),
                (json!([tenant]), Some(trace), calls)
            );
        }
    }
}

#[test]
fn a_fault_is_mapped_only_by_rules_that_look_for_one() {
    let rules = "response:\n  status: \"response.fault == null ? 200 : response.fault.code == 'Empty' ? 204 : 409\"\n  select: /n";
    let service = Contract::of(r#"<element name="n" type="int"/>"#).serve_with("", rules);
    assert_eq!(service.post(r#"{"n":7}"#).text(), "7");
    let fault = |code| {
        service.given_body(
            500,
            &format!(
                "<s:Fault><faultcode>{code}</faultcode><faultstring>no</faultstring></s:Fault>"
            ),
        )
    };
    assert_eq!(fault("Empty").status(), 204);
    assert_eq!(
        fault("Other").problem(409, "soap_fault")["fault"]["code"],
        "Other"
    );
}

#[test]
fn a_job_keeps_its_mapping_through_a_restart_under_another_policy() {
    let latch = Latch::default();
    let backend = latch.backend();
    let policy = |word: &str| {
        format!(
            "vars: {{ word: {word} }}\nidempotent: true\n{}",
            operation(
                "job: { wait: 0s }\nresponse: { body: '[vars.word, caller.sub, request.query.q, response.text, job.number]' }"
            )
        )
    };
    let data = tempfile::tempdir().unwrap();
    let serve = |word| {
        guarded(&backend.url(), &policy(word), "").serve_with(&[
            ".",
            "--data",
            data.path().to_str().unwrap(),
        ])
    };
    let gateway = serve("old");
    let job = gateway.request("GET /api?q=1", &[&as_user("ann")], b"");
    backend.request(0);
    drop(gateway);
    latch.open();
    let gateway = serve("new");
    let output = || {
        gateway.request(
            &format!("GET {}/output", job.header("location").unwrap()),
            &[&as_user("ann")],
            b"",
        )
    };
    until("the job has ended", || output().status() != 409);
    assert_eq!(output().text(), r#"["old","ann","1","done",1]"#);
}

#[test]
fn errors_reshapes_problems_and_the_log_still_has_them() {
    let backend = Mock::echo();
    let errors = "errors:\n  default: { merge: false, body: { error: response.body.code, at: request.path } }\n  payload_too_large: { status: 400 }\nlimits: { request_body: 4 }\n";
    let gateway = guarded(&backend.url(), &(errors.to_owned() + &operation("")), "").serve();
    let refused = gateway.get("/api");
    assert_eq!(
        (refused.status(), refused.json()),
        (401, json!({"error": "unauthenticated", "at": "/api"}))
    );
    assert_eq!(
        (
            refused.header("content-type"),
            refused.header("www-authenticate").is_some()
        ),
        (Some("application/json"), true)
    );
    assert_eq!(gateway.reason(&refused), "token_missing");
    assert_eq!(gateway.get("/api/none").json()["error"], "not_found");
    gateway.get("/none").problem(404, "not_found");
    gateway
        .request("POST /api", &[&as_user("ann")], b"12345")
        .problem(400, "payload_too_large");
}

#[test]
fn a_reply_is_read_in_its_charset_and_a_broken_one_is_not_taken_for_empty() {
    let backend = Mock::start(|request, connection| {
        connection.reply(
            200,
            &["Content-Type: application/json; charset=iso-8859-1"],
            &request.body,
        )
    });
    for (keys, status) in [
        ("merge: false, body: { why: response.body.error }", 200),
        ("failed: response.body.error", 422),
    ] {
        let gateway = Gateway::before(&backend, &operation(&format!("response: {{ {keys} }}")));
        let reply = gateway.request("POST /api", &[], b"{\"error\":\"ung\xfcltig\"}");
        assert_eq!(
            (reply.status(), reply.text().contains("ungültig")),
            (status, true)
        );
        for broken in [r#"{"error":"a","error":"b"}"#, r#"{"error":NaN}"#] {
            post(&gateway, "/api", broken).problem(502, "mapping_failed");
        }
    }
}

#[test]
fn a_key_that_a_soap_reply_lacks_is_a_mistake() {
    for (keys, words) in [
        (
            "response: { body: { custmer: null } }",
            "did you mean `customer`?",
        ),
        (
            "request: { body: { customer: page } }, paginate: { by: page, items: /custmer }",
            "the reply has no `custmer`",
        ),
    ] {
        let policy =
            format!("auth: none\nsoap: {{ wsdl: api.wsdl }}\noperations: {{ call: {{ {keys} }} }}");
        super::is_a_mistake(
            Contract::of(r#"<element name="customer" type="int"/>"#)
                .folder()
                .file("api.yaml", policy),
            words,
        );
    }
}
