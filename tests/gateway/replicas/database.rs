//! What the database's other users can listen to and notify, and what text it must hold.

use super::*;
use crate::harness::STORE_KEY;
use crate::jobs::{as_user, ended_as, guarded};

#[test]
fn notifications_go_on_a_channel_that_only_the_schema_names() {
    let (schema, backend) = (Schema::new(), Mock::echo());
    let [gateway] = replicas(&schema, LONG, || narrow(&backend));
    let job = submit(&gateway, "");
    ended(&gateway, &job);
    let hears = |channel: &str| {
        let sql = format!(r#"LISTEN "{channel}"; SELECT announce('changed', jobs) FROM jobs"#);
        schema.query(&sql).contains(id_of(&job))
    };
    assert!(hears(&schema.query("SELECT channel FROM store")));
    assert!(!hears(&schema.name));
}

#[test]
fn a_notification_alone_cancels_nothing() {
    let (schema, latch) = (Schema::new(), Latch::default());
    let backend = backend(&latch);
    let [gateway] = replicas(&schema, LONG, || narrow(&backend));
    let held = submit(&gateway, "held");
    backend.request(0);
    let queued = submit(&gateway, "queued");
    let id = id_of(&held);
    schema.query(&format!(
        "SELECT pg_notify(channel, 'cancel {id}') FROM store"
    ));
    // Notifications arrive in order, so this one comes after the forged one.
    assert_eq!(delete(&gateway, &queued).json()["status"], "cancelled");
    latch.open();
    assert_eq!(output(&gateway, &held).text(), "held");
}

#[test]
fn a_database_that_is_not_utf8_is_refused() {
    let schema = Schema::new();
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let (name, port) = (encoding.to_lowercase(), schema.port);
        schema.query(&format!("CREATE DATABASE {name} OWNER gateway ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"));
        let store = format!(
            "store: {{ url: 'postgres://gateway@127.0.0.1:{port}/{name}', secret: {STORE_KEY} }}"
        );
        let said = narrow(&Mock::echo()).setting(&store).refusal(&[]);
        assert!(said.contains(encoding) && said.contains("UTF8"), "{said}");
    }
}

#[test]
fn nul_in_a_subject_a_message_or_a_batchs_id_holds_no_job_up() {
    let backend = Mock::echo();
    let poll =
        "id: response.text, status: 'GET /status', every: 20ms, done: 'true', error: response.text";
    let policy = format!(
        "operations: {{ taken: {{ job: {{ poll: {{ {poll} }} }} }}, refused: {{ job: {{ poll: {{ accepted: 'false', {poll} }} }} }} }}"
    );
    let [gateway] = replicas(&Schema::new(), LONG, || {
        guarded(&backend.url(), &policy, "")
    });
    let user = as_user("a\0€");
    let end = |call: &str| {
        let job = accepted(&gateway.request(call, &[&user, ASYNC], "5\0€".as_bytes()));
        ended_as(&gateway, &job, &[&user])
    };
    assert_eq!(end("POST /api/taken")["status"], "succeeded");
    let refused = end("POST /api/refused");
    assert_eq!(refused["status"], "failed");
    assert!(
        refused["error"]["detail"].to_string().contains('€'),
        "{refused}"
    );
    let list = gateway.request("GET /jobs", &[&user], b"").json();
    assert_eq!(list["jobs"].as_array().unwrap().len(), 2);
}
