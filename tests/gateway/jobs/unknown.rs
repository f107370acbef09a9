//! Which replies leave a job `unknown`, and what the operator can then inspect.

use super::*;
use crate::harness::{Mock, pattern, until};

const JSON: &str = "Content-Type: application/json";

fn envelope(body: &str) -> String {
    format!(
        r#"<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{body}</s:Body></s:Envelope>"#
    )
}

/// Asserts the job's status, and that the operator can read `raw` if and only if that is `unknown`.
#[track_caller]
fn assert_end(site: &Site, gateway: &Gateway, job: &str, status: &str, raw: &str) {
    assert_eq!(ended(gateway, job)["status"], status, "{raw}");
    let (said, succeeded) = site.operate(&["reply", id_of(job)]);
    assert_eq!(succeeded && said == raw, status == "unknown", "{said}");
}

#[test]
fn a_proxys_error_is_unknown_and_the_backends_own_is_failed() {
    let site = Site::on(STORE);
    let backend = Mock::start(|request, connection| {
        let headers = ["Via: 1.1 edge", "Set-Cookie: session=1"];
        connection.reply(request.text().parse().unwrap(), &headers, &request.body)
    });
    let gateway = site.serve(Folder::with_api(&backend.url(), RUN));
    for (code, status) in [
        ("502", "unknown"),
        ("504", "unknown"),
        ("409", "failed"),
        ("503", "failed"),
    ] {
        let job = submit(&gateway, code);
        assert_end(&site, &gateway, &job, status, code);
        assert_eq!(output(&gateway, &job).text(), code);
    }
    let job = submit(&gateway, "504");
    assert_eq!(ended(&gateway, &job)["error"]["outcome"], "unknown");
    let shown: Value = serde_json::from_str(&site.operate(&["show", id_of(&job)]).0).unwrap();
    assert_eq!(
        shown["reply"],
        json!({"status": 504, "headers": ["via: 1.1 edge"], "size": 3, "body": "504"})
    );
}

#[test]
fn a_reply_that_cannot_be_mapped_is_unknown_unless_it_is_an_error() {
    let site = Site::on(STORE);
    let backend = Mock::start(|request, connection| {
        let status = request.json()["status"].as_u64().unwrap();
        connection.reply(status as u16, &[JSON], &request.body)
    });
    let policy = "operations: { run: { job: {}, response: { failed: has(response.body.error), body: { total: 1 / response.body.count } } } }";
    let gateway = site.serve(Folder::with_api(&backend.url(), policy));
    for (body, status) in [
        (
            r#"{"status": 200, "count": 0, "private": "MARKED"}"#,
            "unknown",
        ),
        (r#"{"status": 200, "count": 1, "error": true}"#, "failed"),
        (r#"{"status": 200, "count": 1}"#, "succeeded"),
        (r#"{"status": 400, "count": 0}"#, "failed"),
        (r#"{"status": 504, "count": 1}"#, "unknown"),
    ] {
        let job = submit(&gateway, body);
        assert_end(&site, &gateway, &job, status, body);
        assert!(!output(&gateway, &job).text().contains("MARKED"));
    }
}

#[test]
fn a_soap_reply_that_is_neither_a_result_nor_a_refusal_is_unknown() {
    let fault = "<s:Fault><faultcode>s:Server</faultcode><faultstring>no</faultstring></s:Fault>";
    let cases = [
        (200, "<html>Done</html>".to_owned(), "unknown"),
        (200, "large ".repeat(100_000), "unknown"),
        (500, "<html>Error</html>".to_owned(), "unknown"),
        (502, "<html>Bad Gateway</html>".to_owned(), "unknown"),
        (504, envelope(fault), "unknown"),
        (500, envelope(fault), "failed"),
        (404, "<html>Not Found</html>".to_owned(), "failed"),
    ];
    let (site, replies) = (Site::on(STORE), cases.clone());
    let backend = Mock::start(move |request, connection| {
        let asks_for = |case: &usize| request.text().contains(&format!("<size>{case}</size>"));
        let (status, body, _) = &replies[(0..).find(asks_for).unwrap()];
        connection.reply(*status, &["Content-Type: text/xml"], body)
    });
    // A key makes a stored call of an operation without `job` too.
    let folder = Folder::with_api(&backend.url(), "soap: { wsdl: batch.wsdl }");
    let gateway = site.serve(folder.file("batch.wsdl", include_str!("batch.wsdl")));
    for (case, (_, raw, status)) in cases.iter().enumerate() {
        let (key, body) = (
            format!("Idempotency-Key: {case}"),
            json!({"name": "a", "size": case}),
        );
        let reply = gateway.request("POST /api/run", &[JSON, &key], body.to_string().as_bytes());
        let job = reply.header("content-location").unwrap();
        assert_end(
            &site,
            &gateway,
            job.trim_end_matches("/output"),
            status,
            raw,
        );
    }
}

#[test]
fn a_batch_whose_output_is_refused_is_unknown() {
    let site = Site::on(STORE);
    let backend = Mock::start(|request, connection| match request.call() {
        "GET /output" => connection.reply(404, &[], "purged"),
        _ => connection.reply(200, &[], "7"),
    });
    let policy = "operations: { run: { job: { poll: { id: response.body, status: GET /status, every: 1ms, done: 'true', output: GET /output } } } }";
    let gateway = site.serve(Folder::with_api(&backend.url(), policy));
    assert_end(&site, &gateway, &submit(&gateway, ""), "unknown", "purged");
}

#[test]
fn an_unknown_job_and_its_reply_stay_until_it_is_settled() {
    let site = Site::on(STORE);
    let backend = Mock::start(|request, connection| match request.text() {
        "lost" => connection.reply(502, &[], pattern(400_000)),
        _ => connection.reply(200, &[], ""),
    });
    let policy = "operations: { run: { job: { keep: 1s } } }";
    let gateway = site.serve(Folder::with_api(&backend.url(), policy));
    let unknown = ["lost"; 2].map(|body| submit(&gateway, body));
    unknown.iter().for_each(|job| drop(ended(&gateway, job)));
    let later = submit(&gateway, "");
    until("a later job has expired", || {
        gateway.get(&later).status() == 404
    });
    assert!(output(&gateway, &unknown[0]).body == pattern(400_000));

    let (said, _) = site.operate(&["settle", "--status", "unknown", "--as", "succeeded"]);
    assert!(said.ends_with("Settled 2 of 2 unknown jobs\n"), "{said}");
    gateway.await_metric("foregate_stored_job_bytes", 0.0);
    until("the files are gone", || site.spooled_files() == 0);
}
