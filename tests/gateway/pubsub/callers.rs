//! What keeps one caller's streams from costing another.

use super::*;
use crate::harness::{Latch, until};
use crate::jobs::{ASYNC, accepted};

const TWO_EACH: &str = "limits: { streams_per_caller: 2 }";

fn bearer_of(subject: &str) -> String {
    format!("Bearer {}", token(json!({"sub": subject, "scope": "read"})))
}

fn try_socket(gateway: &Gateway, path: &str, subject: &str) -> Result<Socket, u16> {
    Socket::try_open(gateway, path, &[("authorization", &bearer_of(subject))])
}

/// The head of the reply to a request for events.
fn ask(gateway: &Gateway, target: &str, authorization: &str) -> crate::harness::Message {
    let mut connection = gateway.connect();
    connection.send_head(
        &format!("GET {target}"),
        &[&format!("Authorization: {authorization}")],
    );
    connection.read_head().unwrap()
}

#[test]
fn the_jobs_topic_needs_a_token_that_some_api_takes() {
    let gateway = Provider::start().guarded();
    let foreign = format!("Bearer {}", token(json!({"aud": "elsewhere"})));
    let reply = ask(&gateway, "/jobs/events", &foreign);
    assert_eq!(
        (reply.status(), gateway.reason(&reply)),
        (401, json!("token_audience"))
    );
    let mut socket = Socket::open(&gateway, "/jobs/events");
    let message = with(subscribe("/jobs"), "authorization", foreign);
    socket.refused(message, "unauthenticated", "aud");
}

#[test]
fn the_jobs_topic_has_the_rate_of_the_tokens_api() {
    let gateway = Provider::start()
        .folder("limits: { rate: 2/h }", "")
        .serve();
    let status = |subject| ask(&gateway, "/jobs/events", &bearer_of(subject)).status();
    assert_eq!(
        ["ann", "ann", "ann", "bob"].map(status),
        [200, 200, 429, 200]
    );
}

#[test]
fn a_caller_has_a_quarter_of_the_connections_for_streams() {
    let gateway = Provider::start()
        .folder("", "limits: { connections: 12 }")
        .serve();
    let _open = [(); 3].map(|()| Events::open(&gateway, "/jobs/events", &bearer_of("ann")));
    let reply = ask(&gateway, "/jobs/events", &bearer_of("ann"));
    assert_eq!(
        (reply.status(), gateway.reason(&reply)),
        (429, json!("too_many_streams"))
    );
    Events::open(&gateway, "/jobs/events", &bearer_of("bob"));
}

#[test]
fn every_kind_of_stream_counts_against_one_share_that_outlasts_a_reload() {
    let (provider, latch) = (Provider::start(), Latch::default());
    let slow = latch.backend();
    let api = |url: &str, more| {
        format!("auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{url}' }}\n{more}")
    };
    let folder = provider
        .folder("", TWO_EACH)
        .file("chat.yaml", api(&provider.url, ""));
    let gateway = folder
        .file("work.yaml", api(&slow.url(), "job: {}"))
        .serve();
    let ann = format!("Authorization: {}", bearer_of("ann"));
    let job = accepted(&gateway.request("POST /work", &[&ann, ASYNC], b"{}"));
    let poll = |wait| {
        gateway
            .request(&format!("GET {job}"), &[&ann, wait], b"")
            .status()
    };

    let tunnel = (
        try_socket(&gateway, "/chat", "ann").unwrap(),
        provider.accept(),
    );
    let mut late = Socket::open(&gateway, "/api");
    late.send(with(subscribe(PRICES), "authorization", bearer_of("ann")));
    let _behind = provider.accept();
    gateway.save("more.yaml", api(&slow.url(), ""));
    gateway.signal("HUP");
    until("the reload applies", || {
        gateway.get("/more").status() == 401
    });

    for path in ["/chat", "/api", "/jobs/events"] {
        assert_eq!(try_socket(&gateway, path, "ann").err(), Some(429), "{path}");
    }
    assert_eq!(
        ask(&gateway, &format!("/api{PRICES}"), &bearer_of("ann")).status(),
        429
    );
    let message = with(subscribe(PRICES), "authorization", bearer_of("ann"));
    Socket::open(&gateway, "/api").refused(message, "rate_limited", "2 streams");
    assert_eq!((poll("Prefer: wait=1"), poll("Accept: */*")), (429, 200));
    assert!(provider.is_untouched());
    assert!(try_socket(&gateway, "/chat", "bob").is_ok());

    drop(tunnel);
    until("the share is free", || {
        try_socket(&gateway, "/api", "ann").is_ok()
    });
    latch.open();
}

#[test]
fn two_callers_who_name_one_gd_session_are_separate_subscribers() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let by_socket = |subject, key: &str, name: &str| {
        let mut caller = try_socket(&gateway, "/api", subject).unwrap();
        caller.send(with(
            subscribe(PRICES),
            "subscribeOptions",
            json!({key: name, "base": true}),
        ));
        let options = provider.accept().json()["subscribeOptions"].take();
        assert_eq!(options["base"], true);
        options[key].as_str().unwrap().to_owned()
    };
    let anns = by_socket("ann", "gd", "nightly");
    assert!(anns.starts_with("nightly_"), "{anns}");
    assert_eq!(by_socket("ann", "GD", "nightly"), anns);
    assert_ne!(by_socket("bob", "gd", "nightly"), anns);
    assert_ne!(by_socket("bob", "gd", &anns), anns);

    let restarted = provider.guarded();
    let _events = Events::open(
        &restarted,
        &format!("/api{PRICES}?gd=nightly"),
        &bearer_of("ann"),
    );
    assert_eq!(provider.accept().json()["subscribeOptions"]["gd"], anns);
}
