//! Authentication of sockets.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::harness::now;

fn basic(credentials: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

fn account(folder: &std::path::Path, args: &str) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_foregate"));
    command
        .args(["account", "--dir", "."])
        .args(args.split(' '))
        .current_dir(folder);
    let mut process = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let _ = process
        .stdin
        .take()
        .unwrap()
        .write_all("pass:wörd 1".as_bytes());
    assert!(process.wait().unwrap().success());
}

#[test]
fn a_handshake_with_bad_credentials_is_refused() {
    let gateway = Provider::start().guarded();
    let foreign = format!("Bearer {}", token(json!({"aud": "other"})));
    for header in [
        ("authorization", "Bearer x"),
        ("authorization", &foreign),
        ("authorization", "Basic YTpi"),
        ("sec-websocket-protocol", "bearer, x"),
    ] {
        assert_eq!(
            Socket::try_open(&gateway, "/api", &[header]).err(),
            Some(401),
            "{header:?}"
        );
    }
    assert_eq!(gateway.get("/api").header("upgrade"), Some("websocket"));
}

#[test]
fn a_browser_offers_its_token_as_a_subprotocol() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let offer = format!("bearer, {}", token(json!({"scope": "read"})));
    let mut caller = Socket::try_open(
        &gateway,
        "/api",
        &[
            ("sec-websocket-protocol", &offer),
            ("origin", "https://app.test"),
        ],
    )
    .unwrap();
    assert_eq!(caller.head["sec-websocket-protocol"], "bearer");
    caller.send(subscribe(PRICES));
    assert!(
        !provider
            .accept()
            .head
            .contains_key("sec-websocket-protocol")
    );
}

#[test]
fn another_sites_page_needs_a_token_or_an_allowed_origin() {
    let (provider, rules) = (
        Provider::start(),
        "stream: { allow: [{ topics: /a/b/c, actions: publish }] }\n",
    );
    let status = |gateway: &Gateway, origin: &str| {
        Socket::try_open(gateway, "/api", &[("origin", origin)]).err()
    };
    let open = Folder::with_api(&provider.url, rules).serve();
    assert_eq!(
        (
            status(&open, "https://app.test"),
            status(&open, &format!("http://{}", open.address))
        ),
        (Some(403), None)
    );
    let named = provider
        .folder("cors: { origins: [https://app.test] }", "")
        .serve();
    assert_eq!(
        (
            status(&named, "https://app.test"),
            status(&named, "https://other.test")
        ),
        (None, Some(403))
    );
}

#[test]
fn a_socket_that_never_authenticates_is_closed_however_much_it_says() {
    let provider = Provider::start();
    let gateway = provider
        .folder("", "limits: { header_timeout: 1s }")
        .serve();
    let (mut silent, mut anonymous) = (
        Socket::open(&gateway, "/api"),
        Socket::open(&gateway, "/api"),
    );
    let frame = loop {
        anonymous.send(subscribe(PRICES));
        let frame = anonymous.json();
        assert_eq!(frame["code"], "unauthenticated");
        if frame["messageType"] != "ERROR" {
            break frame;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    };
    assert_eq!(
        (&frame["messageType"], anonymous.closed().0),
        (&json!("CLOSING"), 1008)
    );
    silent.told("unauthenticated", 1008);
    assert!(provider.is_untouched());
}

#[test]
fn an_unauthenticated_sockets_message_has_a_lower_limit() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, large) = (
        Socket::open(&gateway, "/api"),
        with(
            publish(ORDERS, 1),
            "publishOptions",
            json!({"x": "y".repeat(1 << 20)}),
        ),
    );
    caller.refused(
        with(large.clone(), "authorization", bearer("write")),
        "payload_too_large",
        "until a socket has authenticated",
    );
    caller.send(with(publish(ORDERS, 1), "authorization", bearer("write")));
    caller.send(&large);
    let mut behind = provider.accept();
    behind.json();
    assert_eq!(behind.json()["publishOptions"], large["publishOptions"]);
}

#[test]
fn a_socket_closes_when_its_token_expires_unless_it_has_been_given_a_newer_one() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let brief = || {
        format!(
            "Bearer {}",
            token(json!({"scope": "read", "exp": now() + 3}))
        )
    };
    let mut renewed = Socket::as_caller(&gateway, "/api", &brief());
    renewed.send(with(subscribe(PRICES), "authorization", bearer("read")));
    let mut behind = provider.accept();
    let mut expiring = Socket::open(&gateway, "/api");
    expiring.send(with(subscribe("/jobs"), "authorization", brief()));
    expiring.json();
    assert_eq!(
        expiring.told("unauthenticated", 1008)["detail"],
        "the token has expired"
    );
    behind.send("still here");
    assert_eq!(renewed.text(), "still here");
}

#[test]
fn a_later_token_must_be_the_same_callers_and_cover_its_subscriptions() {
    let provider = Provider::start();
    let gateway = provider.guarded();
    let (mut caller, mut behind) = provider.subscriber(&gateway);
    let by = |authorization: String| with(publish(ORDERS, 1), "authorization", authorization);
    caller.refused(
        by(format!(
            "Bearer {}",
            token(json!({"sub": "other", "scope": "read write"}))
        )),
        "forbidden",
        "another caller",
    );
    caller.refused(by(bearer("write")), "forbidden", "lacks the scope `read`");
    caller.refused(by("Bearer x".into()), "unauthenticated", "not a signed JWT");
    caller.refused(by(bearer("read")), "forbidden", "lacks the scope `write`");
    caller.send(with(
        publish(ORDERS, 2),
        "authorization",
        bearer("read write"),
    ));
    assert_eq!(behind.json()["event"]["value"][0]["id"], 2);
}

#[test]
fn basic_credentials_are_checked_against_the_accounts_for_as_long_as_the_socket_lasts() {
    let provider = Provider::start();
    let folder = provider.folder(
        "",
        "accounts: { file: accounts/users.yaml, access_ttl: 2s }",
    );
    let api = std::fs::read_to_string(folder.path().join("api.yaml"))
        .unwrap()
        .replace("corp", "local");
    let folder = folder.file("api.yaml", api);
    account(folder.path(), "add ops --audience api --scope read");
    let gateway = folder.serve();
    let mut caller = Socket::open(&gateway, "/api");
    let by = |credentials| with(subscribe(PRICES), "authorization", basic(credentials));
    caller.refused(by("ops:wrong"), "unauthenticated", "password is wrong");
    caller.refused(by("ops"), "unauthenticated", "NAME:PASSWORD");
    caller.send(by("ops:pass:wörd 1"));
    let mut behind = provider.accept();
    assert_eq!(behind.json()["authorization"], BACKEND_BASIC);
    caller.refused(publish(ORDERS, 1), "forbidden", "`write`");

    std::thread::sleep(std::time::Duration::from_millis(2100));
    behind.send("past the first token's end");
    assert_eq!(caller.text(), "past the first token's end");
    account(gateway.path(), "remove ops");
    behind.closed();
    caller.told("unauthenticated", 1008);
}

#[test]
fn credentials_are_forwarded_where_the_policy_says_so() {
    let provider = Provider::start();
    let api = |auth| {
        format!(
            "auth: {auth}\nbackend: {{ url: '{}', login: {{ forward: true }} }}\nstream: {{ allow: [{{ topics: /a/b/c, actions: publish }}] }}",
            provider.url
        )
    };
    let folder = Folder::new()
        .file("gateway.yaml", issuers())
        .file("open.yaml", api("none"));
    let gateway = folder
        .file("api.yaml", api("{ issuer: corp, audience: api }"))
        .serve();
    let own = with(
        publish("/a/b/c", 1),
        "authorization",
        basic("studio:secret"),
    );

    let mut caller = Socket::open(&gateway, "/open");
    caller.refused(publish("/a/b/c", 1), "unauthenticated", "`authorization`");
    caller.refused(with(own.clone(), "topic", "/a/b/d"), "forbidden", "no rule");
    caller.send(&own);
    assert_eq!(provider.accept().json(), own);

    Socket::open(&gateway, "/api").refused(&own, "unauthenticated", "no Basic credentials");
    let mut caller = Socket::as_caller(&gateway, "/api", &bearer(""));
    caller.send(&own);
    assert_eq!(provider.accept().json(), own);
}

#[test]
fn messages_that_wait_for_a_backend_do_not_outlast_their_token() {
    // A backend that accepts connections, and answers no handshake.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", silent.local_addr().unwrap());
    let gateway = Provider {
        url,
        ..Provider::start()
    }
    .folder("limits: { timeout: 1s }", "")
    .serve();
    let brief = format!(
        "Bearer {}",
        token(json!({"scope": "write", "exp": now() + 3}))
    );
    let mut caller = Socket::as_caller(&gateway, "/api", &brief);
    (0..50).for_each(|id| {
        caller
            .inner
            .write(Message::text(publish(ORDERS, id).to_string()))
            .unwrap()
    });
    caller.inner.flush().unwrap();
    let last = std::iter::repeat_with(|| caller.json())
        .find(|frame| frame["code"] != "backend_timeout")
        .unwrap();
    assert!(
        last["detail"] == "the token has expired" && last["sequence"].as_u64() < Some(6),
        "{last}"
    );
}

#[test]
fn wrong_credentials_count_against_the_rate() {
    let gateway = Provider::start()
        .folder("limits: { rate: 2/h }", "")
        .serve();
    let (mut caller, forged) = (
        Socket::open(&gateway, "/api"),
        with(subscribe(PRICES), "authorization", "Bearer x"),
    );
    caller.refused(&forged, "unauthenticated", "JWT");
    caller.refused(&forged, "rate_limited", "2 requests");
}

#[test]
fn sockets_that_have_not_authenticated_leave_room_for_others() {
    let gateway = Provider::start()
        .folder("", "limits: { connections: 8 }")
        .serve();
    let mut anonymous_sockets = [(); 2].map(|()| Socket::open(&gateway, "/jobs/events"));
    assert_eq!(Socket::try_open(&gateway, "/api", &[]).err(), Some(503));
    Socket::as_caller(&gateway, "/api", &bearer(""));
    anonymous_sockets[0].send(with(subscribe("/jobs"), "authorization", bearer("")));
    anonymous_sockets[0].json();
    Socket::open(&gateway, "/api");
}
