//! Keys that an issuer publishes: discovery, rotation and outages.

use std::sync::{Arc, Mutex};

use jsonwebtoken::Algorithm::*;
use serde_json::{Value, json};

use crate::auth::{assert_refused, guarded};
use crate::harness::{Authority, Gateway, Mock, Signer, until};

/// A server of a key set that the test can change. `None` is an outage.
struct Publisher {
    server: Mock,
    keys: Arc<Mutex<Option<Vec<Value>>>>,
}

impl Publisher {
    fn start(keys: Option<Vec<Value>>) -> Self {
        let keys = Arc::new(Mutex::new(keys));
        let published = keys.clone();
        let server = Mock::start(move |_, connection| match &*published.lock().unwrap() {
            Some(keys) => connection.reply(200, &[], json!({"keys": keys}).to_string()),
            None => connection.reply(500, &[], "down"),
        });
        Self { server, keys }
    }

    fn publish(&self, keys: Option<Vec<Value>>) {
        *self.keys.lock().unwrap() = keys;
    }

    fn gateway(&self, refresh: &str) -> Gateway {
        let issuer = format!("jwks: '{}', refresh: {refresh}", self.server.url());
        guarded(&Mock::echo(), &issuer, "").serve()
    }
}

fn status(gateway: &Gateway, signer: &Signer) -> u16 {
    gateway
        .get_as(&signer.token(json!({"exp": 4_000_000_000u64})), "/api")
        .status()
}

#[test]
fn a_key_set_serves_each_family_and_its_unusable_members_are_skipped() {
    let signers =
        [RS256, PS384, ES256, ES384, EdDSA].map(|alg| Signer::new(alg).named(&format!("{alg:?}")));
    let (symmetric, for_encryption) = (
        Signer::new(HS256).named("oct"),
        Signer::new(ES256).named("enc"),
    );
    let mut keys = vec![
        json!({"kty": "future"}),
        json!(7),
        symmetric.jwk(),
        for_encryption.jwk(),
    ];
    keys[3]["use"] = "enc".into();
    keys.extend(signers.iter().map(Signer::jwk));
    let gateway = Publisher::start(Some(keys)).gateway("5m");

    for mut signer in signers {
        assert_eq!(status(&gateway, &signer), 200, "{:?}", signer.header);
        signer.header.kid = None;
        assert_eq!(status(&gateway, &signer), 200, "{:?}", signer.header);
    }
    assert_refused(&gateway, &symmetric.token(json!({})), "token_unknown_key");
    assert_refused(
        &gateway,
        &for_encryption.token(json!({})),
        "token_unknown_key",
    );
    assert_refused(
        &gateway,
        &Signer::new(PS256).named("RS256").token(json!({})),
        "token_algorithm",
    );
}

#[test]
fn a_new_key_id_is_fetched_at_once_and_strange_ones_at_a_bounded_rate() {
    let (old, new) = (
        Signer::new(ES256).named("old"),
        Signer::new(ES256).named("new"),
    );
    let publisher = Publisher::start(Some(vec![old.jwk()]));
    let gateway = publisher.gateway("5m");
    until("the keys are fetched", || {
        gateway.admin("/readyz").status() == 200
    });

    publisher.publish(Some(vec![old.jwk(), new.jwk()]));
    assert_eq!((status(&gateway, &new), status(&gateway, &old)), (200, 200));
    for number in 0..20 {
        assert_eq!(
            status(&gateway, &Signer::new(ES256).named(&number.to_string())),
            401
        );
    }
    assert_eq!(publisher.server.requests().len(), 2);
}

#[test]
fn keys_outlast_an_outage_but_not_their_removal() {
    let (old, new) = (
        Signer::new(EdDSA).named("old"),
        Signer::new(EdDSA).named("new"),
    );
    let publisher = Publisher::start(Some(vec![old.jwk()]));
    let gateway = publisher.gateway("50ms");
    let cached = old.token(json!({}));
    assert_eq!(gateway.get_as(&cached, "/api").status(), 200);

    publisher.publish(None);
    gateway.logged("event", "key_fetch_failed");
    assert_eq!(
        (status(&gateway, &old), gateway.admin("/readyz").status()),
        (200, 200)
    );

    publisher.publish(Some(vec![new.jwk()]));
    until("the cached token is refused", || {
        gateway.get_as(&cached, "/api").status() == 401
    });
    assert_eq!(status(&gateway, &new), 200);
}

#[test]
fn a_gateway_that_starts_in_an_outage_is_not_ready_until_it_ends() {
    let (signer, publisher) = (Signer::new(ES256).named("key"), Publisher::start(None));
    let gateway = publisher.gateway("50ms");
    gateway
        .get_as(&signer.token(json!({})), "/api")
        .problem(503, "overloaded");
    assert_eq!(
        (
            gateway.admin("/readyz").status(),
            gateway.admin("/healthz").status()
        ),
        (503, 200)
    );
    assert!(
        gateway.metric(r#"foregate_key_fetches_total{issuer="corp",result="failed"}"#) >= Some(1.0)
    );

    publisher.publish(Some(vec![signer.jwk()]));
    until("the gateway is ready", || {
        gateway.admin("/readyz").status() == 200
    });
    assert_eq!(status(&gateway, &signer), 200);
}

#[test]
fn discovery_finds_the_keys_and_believes_only_its_own_issuer() {
    let (authority, signer) = (Authority::new(), Signer::new(ES256).named("key"));
    let keys = json!({"keys": [signer.jwk()]}).to_string();
    let server = Mock::https(authority.server("localhost"), move |request, connection| {
        let host = request.header("host").unwrap();
        let discovery = |realm, scheme| json!({"issuer": format!("https://{host}/{realm}/"), "jwks_uri": format!("{scheme}://{host}/keys")});
        let body = match request
            .call()
            .trim_end_matches("/.well-known/openid-configuration")
        {
            "GET /good" | "GET /other" => discovery("good", "https").to_string(),
            "GET /plain" => discovery("plain", "http").to_string(),
            _ => keys.clone(),
        };
        connection.reply(200, &[], body);
    });
    for (realm, status, said) in [
        ("good", 200, "1 of 1"),
        ("other", 503, "differs"),
        ("plain", 503, "not on HTTPS"),
    ] {
        let issuer = format!("https://localhost:{}/{realm}/", server.address.port());
        let gateway = guarded(&Mock::echo(), "", "")
            .file(
                "gateway.yaml",
                format!("issuers: {{ corp: {{ issuer: '{issuer}', ca: ca.pem }} }}"),
            )
            .file("ca.pem", authority.pem())
            .serve();
        assert_eq!(
            gateway
                .get_as(&signer.token(json!({"iss": issuer})), "/api")
                .status(),
            status
        );
        until("the log says why", || {
            gateway
                .log()
                .iter()
                .any(|line| line.to_string().contains(said))
        });
    }
}
