//! The topic of a caller's own jobs.

use super::*;
use crate::harness::{Latch, Mock};

fn with_jobs(backend: &Mock) -> Gateway {
    let api = format!(
        "auth: {{ issuer: corp, audience: api, scopes: [work] }}\nbackend: {{ url: '{}' }}\njob: {{ wait: 20s }}",
        backend.url()
    );
    Provider::start()
        .folder("", "")
        .file("work.yaml", api)
        .serve()
}

fn submit(gateway: &Gateway, subject: &str, prefer: &str) -> Value {
    let authorization = format!(
        "Authorization: Bearer {}",
        token(json!({"sub": subject, "scope": "work"}))
    );
    let reply = gateway.request(
        "POST /work",
        &[&authorization, &format!("Prefer: {prefer}")],
        b"{}",
    );
    assert!(reply.status() < 300, "{}", reply.text());
    reply.json()
}

fn follow(gateway: &Gateway, path: &str, scope: &str, options: Value) -> Socket {
    let mut socket = Socket::open(gateway, path);
    socket.send(with(
        with(subscribe("/jobs"), "subscribeOptions", options),
        "authorization",
        bearer(scope),
    ));
    assert_eq!(
        socket.json(),
        json!({"messageType": "SUBSCRIBED", "topic": "/jobs"})
    );
    socket
}

/// A frame in a few words: its type, or its opcode with each job's number and status.
fn gist(frame: Value) -> String {
    let Some(jobs) = frame["event"]["value"].as_array() else {
        return format!(
            "{} {}",
            frame["messageType"].as_str().unwrap(),
            frame["count"]
        )
        .replace(" null", "");
    };
    let jobs = jobs
        .iter()
        .map(|job| format!(" {}:{}", job["number"], job["status"].as_str().unwrap()));
    format!(
        "{}{}",
        frame["event"]["opCode"].as_str().unwrap(),
        String::from_iter(jobs)
    )
}

#[track_caller]
fn expect(socket: &mut Socket, gists: &[&str]) {
    assert_eq!(
        Vec::from_iter(gists.iter().map(|_| gist(socket.json()))),
        gists
    );
}

#[test]
fn a_caller_follows_its_own_jobs_over_both_and_no_others() {
    let latch = Latch::default();
    let gateway = with_jobs(&latch.backend());
    let (mut own, mut of_api) = (
        follow(&gateway, "/jobs/events", "work", json!({})),
        follow(&gateway, "/api", "work", json!({})),
    );
    let (mut unscoped, mut events) = (
        follow(&gateway, "/api", "", json!({})),
        Events::open(&gateway, "/jobs/events", &bearer("work")),
    );
    submit(&gateway, "other", "respond-async");
    let job = submit(&gateway, "caller-1", "respond-async");
    assert_eq!(own.json()["event"]["value"], json!([job]));
    expect(&mut own, &["UPSERT 1:running"]);
    latch.open();
    expect(&mut own, &["UPSERT 1:succeeded"]);
    gateway.request(
        &format!("DELETE /jobs/{}", job["id"].as_str().unwrap()),
        &[&format!("Authorization: {}", bearer("work"))],
        b"",
    );

    let life = [
        "UPSERT 1:queued",
        "UPSERT 1:running",
        "UPSERT 1:succeeded",
        "DELETE 1:succeeded",
    ];
    expect(&mut of_api, &life);
    events.json();
    assert_eq!(life.map(|_| gist(events.json())), life);
    unscoped.send(with(subscribe("/jobs"), "messageType", "UNSUBSCRIBE"));
    expect(&mut unscoped, &["UNSUBSCRIBED"]);
    expect(&mut own, &life[3..]);
    own.refused(subscribe(PRICES), "forbidden", "one topic");
    own.refused(subscribe("/jobs"), "invalid_request", "already");
}

#[test]
fn the_base_has_every_job_and_changes_follow_it() {
    let gateway = with_jobs(&Mock::echo());
    (0..101).for_each(|_| drop(submit(&gateway, "caller-1", "wait=20")));
    submit(&gateway, "other", "wait=20");
    let mut socket = follow(&gateway, "/api", "work", json!({"base": "true"}));
    let first = String::from_iter((2..=101).rev().map(|number| format!(" {number}:succeeded")));
    expect(
        &mut socket,
        &[
            "BASE",
            &format!("UPSERT{first}"),
            "UPSERT 1:succeeded",
            "BASE_END",
        ],
    );
    submit(&gateway, "caller-1", "wait=20");
    expect(&mut socket, &["UPSERT 102:queued"]);
}

#[test]
fn a_pulse_merges_changes_and_each_option_says_what_a_full_queue_does() {
    let gateway = with_jobs(&Mock::echo());
    // The store is open, and the backend known, before the pulse starts.
    submit(&gateway, "other", "wait=20");
    let options =
        |more: &str| serde_json::from_str(&format!(r#"{{"pulseInterval": "4", {more}}}"#)).unwrap();
    let [mut roomy, mut lossy, mut droppable, mut plain] = [
        r#""queueSize": 2"#,
        r#""queueSize": 1, "lossy": true"#,
        r#""queueSize": 1, "droppable": true"#,
        r#""queueSize": 1"#,
    ]
    .map(|more| follow(&gateway, "/api", "work", options(more)));
    (0..2).for_each(|_| drop(submit(&gateway, "caller-1", "wait=20")));
    expect(&mut roomy, &["UPSERT 1:succeeded 2:succeeded"]);
    expect(&mut lossy, &["UPSERT 1:succeeded", "LOST 3"]);
    droppable.told("overloaded", 1013);
    expect(&mut plain, &["BASE"]);
    assert!(gist(plain.json()).ends_with(" 1:succeeded"));
    expect(&mut plain, &["BASE_END"]);
}

#[test]
fn options_that_it_lacks_are_refused_by_name() {
    let gateway = with_jobs(&Mock::echo());
    let mut socket = Socket::as_caller(&gateway, "/jobs/events", &bearer("work"));
    for (name, value) in [
        ("gd", json!("a")),
        ("shineThrough", json!(true)),
        ("preserveBlocks", json!(true)),
        ("baseDrainTimeout", json!(1)),
        ("queueSize", json!(0)),
        ("base", json!("yes")),
    ] {
        socket.refused(
            with(subscribe("/jobs"), "subscribeOptions", json!({name: value})),
            "invalid_request",
            &format!("`{name}`"),
        );
    }
    let refusal = gateway
        .get_as(&token(json!({})), "/jobs/events?gd=a")
        .problem(400, "invalid_request");
    assert!(
        refusal["detail"]
            .to_string()
            .contains("`gd` is not an option")
    );
    gateway.get("/jobs/events").problem(401, "unauthenticated");

    let open = Folder::with_api(
        "ws://esp.test",
        "stream: { allow: [{ topics: /a/b/c, actions: publish }] }",
    )
    .serve();
    Socket::open(&open, "/api").refused(subscribe("/jobs"), "forbidden", "`auth: none`");
}
