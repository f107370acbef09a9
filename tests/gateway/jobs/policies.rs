//! Mistakes in `job` and `cache`.

use super::*;
use crate::harness::Mock;

#[test]
fn every_mistake_is_shown_at_its_line() {
    let policy = "cache: 60s
operations:
  a:
    job:
      wiat: 1s
      notify: { url: 'http://hooks.invalid', secret: short }
      poll:
        id: respons.body.id
        status: GET /{batch}
        done: response.body.step = 1
        cancel: { operation: stop }
  b:
    cache: none
    job: { poll: { id: response.bdy } }
  c:
    cache: soon
    job: yes";
    let output = Folder::with_api("http://backend.invalid", policy).run(&["check", ".", "--json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let found: Vec<String> = report["errors"]
        .as_array()
        .unwrap()
        .iter()
        .map(|error| format!("{}: {} {}", error["line"], error["message"], error["help"]))
        .collect();
    let expected = [
        (3, "must say whether callers share it"),
        (7, "did you mean `wait`?"),
        (8, "the base64 of 24 bytes or more"),
        (10, "did you mean `response`?"),
        (11, "there is no variable `batch`"),
        (12, "not valid CEL"),
        (13, "expected a call such as"),
        (16, "`poll` has no `status`"),
        (16, "`poll` has no `done`"),
        (16, "did you mean `body`?"),
        (18, "a time such as 60s"),
        (19, "`none`, or a map"),
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, (line, words)) in found.iter().zip(expected) {
        assert!(
            found.starts_with(&format!("{line}: ")) && found.contains(words),
            "{found}"
        );
    }
}

#[test]
fn an_operation_overrides_its_apis_job_key_by_key_or_turns_it_off() {
    let backend = Mock::start(|_, connection| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        connection.reply(200, &[], "");
    });
    let gateway = Gateway::before(
        &backend,
        "job: { wait: 0s }\noperations: { run: { job: { timeout: 50ms } }, direct: { job: none } }",
    );
    output(
        &gateway,
        &accepted(&gateway.request("POST /api/run", &[], b"")),
    )
    .problem(504, "backend_timeout");
    assert_eq!(
        gateway.request("POST /api/direct", &[ASYNC], b"").status(),
        200
    );
}
