//! Opaque tokens.

use std::sync::{Arc, Mutex};

use super::*;
use crate::auth::{assert_refused, guarded};
use crate::harness::{Authority, Latch, claims, now, until};

/// An introspection endpoint. `answer` gives the status and the body for a token.
pub(super) fn server(answer: impl Fn(&str) -> (u16, Value) + Send + Sync + 'static) -> Mock {
    Mock::start(move |request, connection| {
        let (status, body) = answer(&token_in(request));
        connection.reply(status, &[], body.to_string());
    })
}

pub(super) fn token_in(request: &Message) -> String {
    let mut form = url::form_urlencoded::parse(&request.body);
    form.find(|(name, _)| name == "token").unwrap().1.into()
}

pub(super) fn active(mut changes: Value) -> (u16, Value) {
    changes["active"] = true.into();
    (200, claims(changes))
}

pub(super) fn inactive() -> (u16, Value) {
    (200, json!({"active": false}))
}

/// `more` adds to `introspection`.
pub(super) fn asking(server: &Mock, more: &str) -> String {
    let url = server.url();
    format!(
        "introspection: {{ url: '{url}', client_id: gw, client_secret: 'MARKED s:cret', {more} }}"
    )
}

fn before(server: &Mock, more: &str) -> Gateway {
    guarded(&Mock::echo(), &asking(server, more), "").serve()
}

fn status_from(gateway: &Gateway, address: &str, token: &str) -> u16 {
    let headers = [
        format!("Authorization: Bearer {token}"),
        format!("X-Forwarded-For: {address}"),
    ];
    gateway
        .request("GET /api", &[&headers[0], &headers[1]], b"")
        .status()
}

#[test]
fn an_answer_is_checked_like_a_signed_token() {
    // Each token is the changes to make to a good answer.
    let server = server(|token| active(serde_json::from_str(token).unwrap()));
    let gateway = before(&server, "");
    for (changes, reason) in [
        (json!({"iss": "other"}), "token_issuer"),
        (json!({"aud": null}), "token_audience"),
        (json!({"aud": ["other"]}), "token_audience"),
        (json!({"exp": now() - 1}), "token_expired"),
        (json!({"nbf": now() + 60}), "token_not_yet_valid"),
        (json!({"sub": null, "client_id": "app"}), "token_no_subject"),
        (json!({"token_use": "refresh_token"}), "token_kind"),
        (json!({"token_type": "DPoP"}), "token_kind"),
        (json!({"typ": "Offline"}), "token_kind"),
        (json!({"cnf": {"jkt": "a"}}), "token_unproven"),
        // Twice, since the second answer is the cached one.
        (json!({"cnf": {"x5t#S256": "a"}}), "token_unproven"),
        (json!({"cnf": {"x5t#S256": "a"}}), "token_unproven"),
    ] {
        assert_refused(&gateway, &changes.to_string(), reason);
    }
    let sparse =
        json!({"iss": null, "exp": null, "token_type": "Bearer", "x": "a+b&c=%41"}).to_string();
    assert_eq!(gateway.get_as(&sparse, "/api").status(), 200);
    let asked = server.requests().pop().unwrap();
    assert_eq!(token_in(&asked), sparse);
    let header = format!("Authorization: {}", asked.header("authorization").unwrap());
    assert_eq!(header, basic("gw", "MARKED+s%3Acret"));

    let before = server.requests().len();
    assert_refused(&gateway, &"a".repeat(9000), "token_malformed");
    assert_refused(&gateway, "two words", "token_malformed");
    assert_eq!(server.requests().len(), before);
}

#[test]
fn an_answer_is_reused_but_not_past_the_expiry_or_the_cache_time() {
    let (expiry, revoked) = (now() + 3, Latch::default());
    let latch = revoked.clone();
    let server = server(move |token| match token {
        "short" => active(json!({"exp": expiry})),
        _ if latch.is_open() => inactive(),
        _ => active(json!({})),
    });
    let (patient, hasty) = (before(&server, ""), before(&server, "cache: 50ms"));
    for token in ["short", "long", "short", "long"] {
        assert_eq!(patient.get_as(token, "/api").status(), 200);
    }
    assert_eq!(server.requests().len(), 2);
    assert_eq!(
        patient.metric(r#"foregate_introspections_total{issuer="corp",result="active"}"#),
        Some(2.0)
    );

    assert_eq!(hasty.get_as("long", "/api").status(), 200);
    revoked.open();
    until("the short token has expired", || now() >= expiry);
    assert_refused(&hasty, "long", "token_inactive");
    assert_refused(&patient, "short", "token_expired");
}

#[test]
fn callers_with_one_token_share_one_introspection() {
    let release = Latch::default();
    let latch = release.clone();
    let server = server(move |_| {
        latch.wait();
        active(json!({}))
    });
    let gateway = before(&server, "");
    let mut callers = Vec::from_iter((0..50).map(|_| gateway.connect()));
    for caller in &mut callers {
        caller.send_head("GET /api", &["Authorization: Bearer shared"]);
    }
    server.request(0);
    gateway.await_metric("foregate_connections", 50.0);
    // The caller whose request started the introspection may be the one that leaves.
    callers.remove(0);
    release.open();
    assert!(
        callers
            .iter_mut()
            .all(|caller| caller.read_reply().status() == 200)
    );
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn junk_is_asked_about_at_a_bounded_rate_and_does_not_stop_good_tokens() {
    let server = server(|token| match token.starts_with("good") {
        true => active(json!({})),
        false => inactive(),
    });
    let issuer = format!(
        "{{ issuer: '{}', {} }}",
        crate::harness::ISSUER,
        asking(&server, "cache: 1ms")
    );
    let settings = format!("trusted_proxies: [127.0.0.1]\nissuers: {{ corp: {issuer} }}");
    let gateway = guarded(&Mock::echo(), "", "")
        .file("gateway.yaml", settings)
        .serve();
    assert_eq!(status_from(&gateway, "192.0.2.1", "good-1"), 200);

    let started = std::time::Instant::now();
    let statuses =
        Vec::from_iter((0..100).map(|n| status_from(&gateway, "192.0.2.1", &format!("junk-{n}"))));
    let asked = server.requests().len() - 1;
    assert!(
        (20..=21 + started.elapsed().as_millis() as usize / 500).contains(&asked),
        "{asked}"
    );
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    assert_eq!((count(401), count(503)), (asked, 100 - asked));
    assert_eq!(status_from(&gateway, "192.0.2.1", "good-1"), 200);
    assert_eq!(status_from(&gateway, "192.0.2.2", "good-2"), 200);
}

#[test]
fn a_refusal_is_reused_too() {
    let server = server(|_| inactive());
    let gateway = before(&server, "");
    (0..3).for_each(|_| assert_refused(&gateway, "junk", "token_inactive"));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_failing_server_gives_503_which_is_not_remembered() {
    let answer = Arc::new(Mutex::new(inactive()));
    let shared = answer.clone();
    let server = server(move |_| shared.lock().unwrap().clone());
    let gateway = before(&server, "");
    for (failure, cause) in [
        ((500, json!({"active": true})), "answered 500"),
        (
            (401, json!({"error": "invalid_client"})),
            "check `client_id`",
        ),
        ((200, json!({"active": "true"})), "boolean `active`"),
        ((200, json!("<html>")), "boolean `active`"),
    ] {
        *answer.lock().unwrap() = failure;
        let reply = gateway.get_as("token", "/api");
        reply.problem(503, "overloaded");
        let logged = gateway.logged("request_id", reply.header("x-request-id").unwrap());
        assert_eq!(logged["reason"], "introspection_failed");
        assert!(
            logged["cause"].as_str().unwrap().contains(cause),
            "{logged}"
        );
    }
    *answer.lock().unwrap() = active(json!({}));
    assert_eq!(gateway.get_as("token", "/api").status(), 200);
}

#[test]
fn discovery_cannot_move_tokens_off_https() {
    let (authority, plain) = (Authority::new(), server(|_| active(json!({}))));
    let url = plain.url();
    let issuer = Mock::https(authority.server("localhost"), move |request, connection| {
        let own = format!("https://{}", request.header("host").unwrap());
        connection.reply(
            200,
            &[],
            json!({"issuer": own, "introspection_endpoint": url}).to_string(),
        );
    });
    let settings = format!(
        "issuers: {{ corp: {{ issuer: 'https://localhost:{}', ca: ca.pem, introspection: {{ client_id: a, client_secret: b }} }} }}",
        issuer.address.port()
    );
    let folder = guarded(&Mock::echo(), "", "").file("gateway.yaml", settings);
    let gateway = folder.file("ca.pem", authority.pem()).serve();
    gateway.get_as("token", "/api").problem(503, "overloaded");
    let logged = gateway.logged("reason", "introspection_failed");
    assert!(
        logged["cause"].as_str().unwrap().contains("not on HTTPS"),
        "{logged}"
    );
    assert_eq!(plain.connections(), 0);
}
