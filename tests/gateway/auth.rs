//! Which tokens are valid, and what they give access to.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::Algorithm::*;
use serde_json::json;

use crate::harness::{Folder, Gateway, ISSUER, Mock, SECRET, Signer, claims, now, until};

/// The API `api`, for tokens of the issuer `corp`, whose keys and other settings are `issuer`.
pub fn guarded(backend: &Mock, issuer: &str, more: &str) -> Folder {
    let auth = "auth: { issuer: corp, audience: api }";
    Folder::new()
        .file(
            "gateway.yaml",
            format!("issuers:\n  corp: {{ issuer: '{ISSUER}', {issuer} }}"),
        )
        .file(
            "api.yaml",
            format!("{auth}\nbackend: {{ url: '{}' }}\n{more}", backend.url()),
        )
        .env("JWT_SECRET", SECRET)
}

pub const BY_SECRET: &str = "secret: '${JWT_SECRET}'";

#[track_caller]
pub fn assert_refused(gateway: &Gateway, token: &str, reason: &str) {
    let reply = gateway.get_as(token, "/api");
    reply.problem(401, "unauthenticated");
    assert!(
        reply
            .header("www-authenticate")
            .unwrap()
            .contains(r#"error="invalid_token""#)
    );
    assert_eq!(gateway.reason(&reply), reason);
}

#[test]
fn every_algorithm_works_from_a_secret_or_a_pem() {
    let backend = Mock::echo();
    for algorithm in [
        HS256, HS384, HS512, RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA,
    ] {
        let signer = Signer::new(algorithm);
        let source = if signer.public_pem.is_empty() {
            BY_SECRET
        } else {
            "public_key: key.pem"
        };
        let gateway = guarded(&backend, source, "")
            .file("key.pem", &signer.public_pem)
            .serve();
        let token = signer.token(json!({}));
        assert_eq!(
            gateway.get_as(&token, "/api").status(),
            200,
            "{algorithm:?}"
        );

        let other = signer.token(json!({"sub": "caller-2"}));
        let (signed, signature) = (
            other.rsplit_once('.').unwrap().0,
            token.rsplit_once('.').unwrap().1,
        );
        assert_refused(
            &gateway,
            &format!("{signed}.{signature}"),
            "token_signature",
        );
    }
    assert!(
        backend
            .requests()
            .iter()
            .all(|request| request.header("authorization").is_none())
    );
}

#[test]
fn each_claim_is_required_and_checked() {
    let backend = Mock::echo();
    let (gateway, signer) = (guarded(&backend, BY_SECRET, "").serve(), Signer::new(HS256));
    for (changes, reason) in [
        (json!({"iss": null}), "token_issuer"),
        (json!({"iss": "https://login.test"}), "token_issuer"),
        (json!({"iss": [ISSUER]}), "token_issuer"),
        (json!({"aud": null}), "token_audience"),
        (json!({"aud": []}), "token_audience"),
        (json!({"aud": "api other"}), "token_audience"),
        (json!({"exp": null}), "token_no_expiry"),
        (json!({"exp": "9999999999"}), "token_no_expiry"),
        (json!({"exp": now() - 1}), "token_expired"),
        (json!({"nbf": now() + 60}), "token_not_yet_valid"),
        (json!({"nbf": "soon"}), "token_not_yet_valid"),
        (json!({"sub": null}), "token_no_subject"),
        (json!({"sub": ""}), "token_no_subject"),
    ] {
        assert_refused(&gateway, &signer.token(changes), reason);
    }
    assert_eq!(backend.connections(), 0);
    let good = signer.token(json!({"aud": ["other", "api"], "nbf": now(), "exp": 1e300}));
    assert_eq!(gateway.get_as(&good, "/api").status(), 200);
}

#[test]
fn a_token_cannot_choose_its_algorithm_its_key_or_its_purpose() {
    let (backend, signer, other_signer) = (Mock::echo(), Signer::new(RS256), Signer::new(ES256));
    let folder = guarded(&backend, "public_key: key.pem, algorithm: RS256", "");
    let pinned = folder.file("key.pem", &signer.public_pem).serve();
    assert_refused(
        &pinned,
        &Signer::new(PS256).token(json!({})),
        "token_algorithm",
    );

    let gateway = guarded(&backend, "public_key: key.pem", "")
        .file("key.pem", &signer.public_pem)
        .serve();
    let encode = |part: serde_json::Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let unsigned = format!(
        "{}.{}.",
        encode(json!({"alg": "none"})),
        encode(claims(json!({})))
    );
    assert_refused(&gateway, &unsigned, "token_algorithm");
    let confused = Signer::hmac(HS256, &signer.public_pem).token(json!({}));
    assert_refused(&gateway, &confused, "token_algorithm");
    assert_refused(&gateway, "not.a.token", "token_malformed");

    let (mut critical, mut logout, mut access) = (Signer::new(RS256), Signer::new(RS256), signer);
    critical.header.crit = Some(vec!["b64".into()]);
    logout.header.typ = Some("logout+jwt".into());
    access.header.typ = Some("at+JWT".into());
    assert_refused(&gateway, &critical.token(json!({})), "token_kind");
    assert_refused(&gateway, &logout.token(json!({})), "token_kind");

    let gateway_ec = guarded(&backend, "public_key: key.pem", "")
        .file("key.pem", other_signer.public_pem)
        .serve();
    let mut own_key = Signer::new(ES256);
    own_key.header.jku = Some(backend.url());
    own_key.header.jwk = Some(serde_json::from_value(own_key.jwk()).unwrap());
    assert_refused(&gateway_ec, &own_key.token(json!({})), "token_signature");

    assert_eq!(backend.connections(), 0);
    assert_eq!(
        gateway.get_as(&access.token(json!({})), "/api").status(),
        200
    );
}

#[test]
fn a_request_with_no_token_gets_a_bare_challenge() {
    let gateway = guarded(&Mock::echo(), BY_SECRET, "").serve();
    let token = Signer::new(HS256).token(json!({}));
    let basic = gateway.request("GET /api", &["Authorization: Basic YTpi"], b"");
    for reply in [
        gateway.get("/api"),
        gateway.get(&format!("/api?access_token={token}")),
        basic,
    ] {
        reply.problem(401, "unauthenticated");
        assert_eq!(
            reply.header("www-authenticate"),
            Some(r#"Bearer realm="foregate""#)
        );
    }
    let header = format!("authorization: bearer {token}");
    assert_eq!(gateway.request("GET /api", &[&header], b"").status(), 200);
    gateway
        .request("GET /api", &[&header, &header], b"")
        .problem(401, "unauthenticated");
}

#[test]
fn scopes_add_up_and_an_operation_overrides_the_rest() {
    let backend = Mock::echo();
    let api = format!(
        "auth: {{ issuer: corp, audience: api, scopes: [read] }}
backend: {{ url: '{}' }}
operations:
  rest: {{ route: 'ANY /{{path...}}' }}
  admin: {{ route: GET /admin, auth: {{ scopes: [admin] }} }}
  partner: {{ route: GET /partner, auth: {{ audience: partners }} }}
  status: {{ route: GET /status, auth: none }}",
        backend.url()
    );
    let (gateway, signer) = (
        guarded(&backend, BY_SECRET, "")
            .file("api.yaml", api)
            .serve(),
        Signer::new(HS256),
    );
    let status = |changes, path| gateway.get_as(&signer.token(changes), path).status();

    assert_eq!(gateway.get("/api/status").status(), 200);
    assert_eq!(status(json!({"scope": "reader"}), "/api/x"), 403);
    assert_eq!(status(json!({"scope": "admin"}), "/api/admin"), 403);
    for granted in [
        json!({"scope": "admin read"}),
        json!({"scp": ["read"], "roles": ["admin"]}),
    ] {
        assert_eq!(status(granted, "/api/admin"), 200);
    }
    assert_eq!(
        status(json!({"scp": "read", "aud": "partners"}), "/api/partner"),
        200
    );

    // The token is in the cache after this, and must gain nothing by it.
    let reader = signer.token(json!({"scope": "read"}));
    assert_eq!(gateway.get_as(&reader, "/api/x").status(), 200);
    gateway
        .get_as(&reader, "/api/partner")
        .problem(401, "unauthenticated");
    for spelling in [
        "/api/admin",
        "/api/admin/",
        "/api//%61dmin",
        "/api/status/../admin",
    ] {
        let reply = gateway.get_as(&reader, spelling);
        reply.problem(403, "forbidden");
        let challenge =
            r#"Bearer realm="foregate", error="insufficient_scope", scope="read admin""#;
        assert_eq!(reply.header("www-authenticate"), Some(challenge));
    }
}

#[test]
fn a_cached_token_stops_at_its_expiry() {
    let gateway = guarded(&Mock::echo(), BY_SECRET, "").serve();
    let expiry = now() + 2;
    let token = Signer::new(HS256).token(json!({"exp": expiry}));
    assert_eq!(gateway.get_as(&token, "/api").status(), 200);
    until("the token expires", || now() >= expiry);
    assert_refused(&gateway, &token, "token_expired");
}

#[test]
fn the_issuer_may_name_another_claim_as_the_subject() {
    let gateway = guarded(
        &Mock::echo(),
        &format!("{BY_SECRET}, subject: client_id"),
        "",
    )
    .serve();
    let signer = Signer::new(HS256);
    assert_refused(&gateway, &signer.token(json!({})), "token_no_subject");
    gateway.get_as(
        &signer.token(json!({"sub": null, "client_id": "batch"})),
        "/api",
    );
    assert_eq!(gateway.logged("subject", "batch")["status"], 200);
}

#[test]
fn a_token_that_is_no_bearer_access_token_opens_nothing() {
    let (backend, mut signer) = (Mock::echo(), Signer::new(HS256));
    let more = "publish: { soap: {} }\noperations: { all: { route: GET / }, run: { job: {} } }";
    let gateway = guarded(&backend, BY_SECRET, more).serve();
    let logout = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    for (changes, reason) in [
        (json!({"token_use": "id"}), "token_kind"),
        (json!({"typ": "ID"}), "token_kind"),
        (json!({"typ": "Refresh"}), "token_kind"),
        (json!({"type": "refresh"}), "token_kind"),
        (json!({"token_type": "id_token"}), "token_kind"),
        (json!({"tokenName": "id_token"}), "token_kind"),
        (json!({"events": logout}), "token_kind"),
        (json!({"cnf": {"jkt": "a"}}), "token_unproven"),
        (json!({"cnf": {"x5t#S256": "a"}}), "token_unproven"),
        (json!({"cnf": "a"}), "token_unproven"),
    ] {
        let token = signer.token(changes.clone());
        assert_refused(&gateway, &token, reason);
        let header = format!("Authorization: Bearer {token}");
        for call in [
            "GET /api",
            "POST /api/run",
            "POST /api/soap",
            "GET /jobs",
            "GET /jobs/events",
        ] {
            assert_eq!(
                gateway.request(call, &[&header], b"").status(),
                401,
                "{call} {changes}"
            );
        }
    }
    assert_eq!(backend.connections(), 0);

    for changes in [
        json!({"token_use": "access"}),
        json!({"typ": "Bearer", "nonce": "a"}),
    ] {
        assert_eq!(gateway.get_as(&signer.token(changes), "/api").status(), 200);
    }
    signer.header.typ = Some("id_token".to_owned());
    assert_refused(&gateway, &signer.token(json!({})), "token_kind");
}
