use serde_json::json;

use crate::harness::{Gateway, Latch, Message, Mock, until};
use crate::jobs::{as_user, guarded};

const POLICY: &str = r#"operations:
  start:
    route: POST /start/{name}
    errors: { backend_failed: { status: 500, merge: false, body: { why: response.body.detail } } }
    response: { failed: "response.text == 'bad'" }
    job:
      wait: 200ms
      async: "'now' in request.query"
      pending:
        status: "'now' in request.query ? 200 : 408"
        headers: { Connection: "'now' in request.query ? null : 'close'" }
        merge: false
        body: { batch: job.number, id: job.id }
  status:
    route: GET /batch/{n}
    job_action: { do: status, number: request.params.n }
    response: { merge: false, body: { state: job.status, name: job.request.params.name } }
  output:
    route: GET /out/{id}
    job_action: { do: output, id: request.params.id }
    errors: { job_not_finished: { status: 404 } }
  cancel:
    route: DELETE /batch/{n}
    job_action: { do: cancel, number: request.params.n }
"#;

fn call(gateway: &Gateway, user: &str, call: &str) -> Message {
    gateway.request(call, &[&as_user(user)], b"")
}

#[test]
fn a_job_can_be_served_under_an_older_contract() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = guarded(&backend.url(), POLICY, "").serve();
    let late = call(&gateway, "ann", "POST /api/start/first");
    assert_eq!(
        (
            late.status(),
            late.header("connection"),
            late.header("retry-after")
        ),
        (408, Some("close"), Some("1"))
    );
    let started = call(&gateway, "ann", "POST /api/start/second?now");
    assert_eq!(
        (started.status(), &started.json()["batch"]),
        (200, &json!(2))
    );
    let output = format!("GET /api/out/{}", late.json()["id"].as_str().unwrap());
    call(&gateway, "ann", &output).problem(404, "job_not_finished");
    backend.request(1);
    assert_eq!(
        call(&gateway, "ann", "DELETE /api/batch/2").json()["status"],
        "unknown"
    );

    latch.open();
    until("it has ended", || {
        call(&gateway, "ann", "GET /api/batch/1").json()
            == json!({"state": "succeeded", "name": "first"})
    });
    assert_eq!(call(&gateway, "ann", &output).text(), "done");
    for (user, other) in [
        ("bob", &*output),
        ("bob", "GET /api/batch/1"),
        ("bob", "DELETE /api/batch/1"),
        ("ann", "GET /api/batch/3"),
        ("ann", "GET /api/batch/x"),
    ] {
        call(&gateway, user, other).problem(404, "not_found");
    }
}

#[test]
fn a_repeated_call_gets_the_same_form_and_a_stored_error_is_reshaped() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), POLICY, "").serve();
    let start = || {
        gateway.request(
            "POST /api/start/a?now",
            &[&as_user("ann"), "Idempotency-Key: k"],
            b"bad",
        )
    };
    let first = start();
    until("it has ended", || {
        call(&gateway, "ann", "GET /api/batch/1").json()["state"] == "failed"
    });
    assert_eq!(start().json(), first.json());
    let output = call(
        &gateway,
        "ann",
        &format!("GET {}/output", first.header("location").unwrap()),
    );
    assert_eq!(
        (output.status(), output.json()),
        (
            500,
            json!({"why": "the backend's reply says that the call failed"})
        )
    );
}
