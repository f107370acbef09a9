//! What is relayed, and what is refused.

use super::*;

#[test]
fn a_message_leaves_with_the_backends_credentials_and_its_own_values() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let mut caller = Socket::open(&gateway, "/api");
    let members = concat!(
        r#""topic":"http://localhost:9091/espws/restservice/workspaces/default/projects/trades/streams/orders","#,
        r#""messageType":"PUBLISH","publishOptions":{"async":"false","bufferSize":10,"new":null},"#,
        r#""event":{"count":"1","time":"2026-03-01T10:00:00.120","opCode":"SAFEDELETE","#,
        r#""value":[{"id":9007199254740993,"price":1.10,"big":1E+400,"code":"007","note":"Zoë \"\n"}]}"#,
    );
    caller.send(format!(
        r#"{{"authorization":"{}",{members}}}"#,
        bearer("write")
    ));
    let mut behind = provider.accept();
    assert_eq!(
        behind.text(),
        format!(r#"{{{members},"authorization":"{BACKEND_BASIC}"}}"#)
    );

    behind.send("not { JSON");
    behind.inner.send(Message::binary(vec![0, 255])).unwrap();
    assert_eq!(
        (caller.text(), caller.next()),
        ("not { JSON".into(), Message::binary(vec![0, 255]))
    );
    gateway.await_metric(
        r#"foregate_stream_messages_total{api="api",direction="out"}"#,
        2.0,
    );
    gateway.await_metric(r#"foregate_streams{api="api",transport="websocket"}"#, 1.0);
}

#[test]
fn the_backends_credentials_never_reach_a_caller() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    behind.send(format!("cannot read {BACKEND_BASIC}, {BACKEND_PASSWORD}"));
    assert_eq!(
        caller.text(),
        format!("cannot read Basic {}, {}", "*".repeat(36), "*".repeat(23))
    );
}

#[test]
fn what_no_rule_allows_is_refused_in_both_spellings_and_never_relayed() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let mut caller = Socket::as_caller(&gateway, "/api", &bearer("read"));
    let long = |project, stream| {
        format!(
            "https://esp/espws/restservice/workspaces/default/projects/{project}/streams/{stream}"
        )
    };
    let query = |sql: &str| with(subscribe("/default/trades"), "sql", sql);
    for (message, cause) in [
        (
            subscribe("/default/payroll/salaries"),
            "no rule lets anyone subscribe to /default/payroll/salaries",
        ),
        (
            subscribe(&long("payroll", "salaries")),
            "subscribe to /default/payroll/salaries",
        ),
        (
            with(
                subscribe("/default/payroll/salaries"),
                "messageType",
                "UNSUBSCRIBE",
            ),
            "no rule",
        ),
        (publish(PRICES, 1), "no rule lets anyone publish"),
        (
            publish(&long("trades", "orders"), 1),
            "lacks the scope `write`",
        ),
        (publish("/jobs", 1), "no rule"),
        (
            with(query("SELECT * FROM salaries"), "topic", "/default/payroll"),
            "/default/payroll/salaries",
        ),
    ] {
        assert_eq!(
            caller.refused(&message, "forbidden", cause)["topic"],
            message["topic"]
        );
    }
    assert!(provider.is_untouched());

    let allowed = query(
        "SELECT symbol, max(price) FROM prices WHERE id IN (SELECT id FROM orders) GROUP BY symbol",
    );
    caller.send(&allowed);
    assert_eq!(
        provider.accept().json(),
        with(allowed, "authorization", BACKEND_BASIC)
    );
    gateway.await_metric(
        r#"foregate_refusals_total{api="api",code="forbidden",operation="socket"}"#,
        7.0,
    );
    assert_eq!(gateway.logged("reason", "scope_missing")["sequence"], 5);
}

#[test]
fn every_table_of_a_query_must_be_allowed() {
    let provider = Provider::start();
    let gateway = Folder::with_api(
        &provider.url,
        "stream: { allow: [{ topics: /w/p/open_*, actions: subscribe }] }",
    )
    .serve();
    let mut caller = Socket::open(&gateway, "/api");
    let query = |sql: &str| with(subscribe("/w/p"), "sql", sql);
    caller.refused(
        query("SELECT * FROM open_a JOIN closed ON 1 = 1"),
        "forbidden",
        "/w/p/closed",
    );
    caller.refused(
        query("SELECT (SELECT x FROM closed) FROM open_a"),
        "forbidden",
        "/w/p/closed",
    );
    caller.refused(
        query("SELECT * FROM open_a; DROP TABLE closed"),
        "invalid_request",
        "one SELECT",
    );
    let allowed = with(
        query("SELECT * FROM open_a, open_b"),
        "authorization",
        "Basic bm90Om91cnM=",
    );
    caller.send(allowed);
    assert_eq!(
        provider.accept().json(),
        query("SELECT * FROM open_a, open_b")
    );
}

#[test]
fn a_bad_message_gets_its_cause_and_the_socket_stays_usable() {
    let provider = Provider::start();
    let gateway = provider.folder("limits: { request_body: 2KB }", "").serve();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let event = |event| with(publish(ORDERS, 1), "event", event).to_string();
    let bad = [
        (
            format!(r#"{{"messageType":"SUBSCRIBE","topic":"{PRICES}","\u0074opic":"/a/b/c"}}"#),
            "`topic` is given twice",
            "",
        ),
        (
            publish(ORDERS, 1)
                .to_string()
                .replace(r#""id":1"#, r#""id":1,"id":2"#),
            "`id` is given twice",
            "",
        ),
        (
            "{\"messageType\":".into(),
            "not valid JSON: expected a value",
            "",
        ),
        ("[]".into(), "expected an object", ""),
        (
            event(json!({"opCode": "MERGE", "value": []})),
            "`opCode` is `MERGE`; expected one of: INSERT",
            "/event/opCode",
        ),
        (
            event(json!({"opCode": "INSERT", "value": [1]})),
            "an array of objects",
            "/event/value",
        ),
        (event(json!(null)), "`event` is null", "/event"),
        (
            with(subscribe(PRICES), "messageType", "subscribe").to_string(),
            "SUBSCRIBE, PUBLISH or",
            "/messageType",
        ),
        (
            with(subscribe(PRICES), "Topic", "/a/b/c").to_string(),
            "`Topic` is unknown",
            "/Topic",
        ),
        (
            with(subscribe(PRICES), "subscribeOptions", json!({"SQL": "x"})).to_string(),
            "not an option",
            "/subscribeOptions/SQL",
        ),
        (
            with(subscribe(PRICES), "sql", "SELECT * FROM x").to_string(),
            "topic of a project",
            "/sql",
        ),
        (
            with(subscribe(PRICES), "authorization", 1).to_string(),
            "expected a string",
            "/authorization",
        ),
        (
            subscribe("/default/trades").to_string(),
            "`sql` is missing",
            "/sql",
        ),
        (
            subscribe("/default/trades/../payroll").to_string(),
            "expected /WORKSPACE",
            "/topic",
        ),
    ];
    for (index, (message, cause, pointer)) in bad.iter().enumerate() {
        let frame = caller.refused(message, "invalid_request", cause);
        assert_eq!(
            (&frame["errors"][0]["pointer"], &frame["sequence"]),
            (&json!(pointer), &json!(index + 2))
        );
    }
    caller.refused("x".repeat(500_000), "payload_too_large", "2000 bytes");
    caller.send(publish(ORDERS, 7));
    assert_eq!(behind.json()["event"]["value"][0]["id"], 7);
}

#[test]
fn each_message_counts_against_the_callers_rate() {
    let provider = Provider::start();
    let gateway = provider.folder("limits: { rate: 3/h }", "").serve();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    caller.send(publish(ORDERS, 1));
    assert!(
        caller.refused(publish(ORDERS, 2), "rate_limited", "3 requests")["retry_after"].as_u64()
            > Some(1000)
    );
    assert_eq!(
        Socket::try_open(&gateway, "/api", &[("authorization", &bearer(""))]).err(),
        Some(429)
    );
    caller.inner.close(None).unwrap();
    assert_eq!(behind.json()["event"]["value"][0]["id"], 1);
    assert!(behind.next().is_close());
}

#[test]
fn a_frame_that_breaks_the_protocol_ends_the_socket() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    caller.inner.get_mut().write_all(b"\x81\x02{}").unwrap();
    assert_eq!(behind.closed().0, 1001);
    assert!(
        caller.told("invalid_request", 1002)["detail"]
            .to_string()
            .contains("masked")
    );
}

#[test]
fn mistakes_in_stream_are_all_reported() {
    let api = "auth: none
backend: { url: 'wss://esp.test', login: { ws_security: { username: a, password: b } } }
cache: 1s
stream:
  allow:
    - { topics: [/default/trades], actions: [publish], scopes: [a] }
    - { topics: [/a/b/c], actions: [read] }
    - { actions: [publish] }";
    let output = Folder::new().file("api.yaml", api).run(&["check", "."]);
    let said = String::from_utf8(output.stderr).unwrap();
    for part in [
        "api.yaml:2",
        "`cache` has no effect",
        "expected a topic such as",
        "no caller has scopes",
        "api.yaml:7",
        "has no `topics`",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
}
