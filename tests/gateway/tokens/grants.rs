//! Getting a token from the built-in issuer.

use std::os::unix::fs::PermissionsExt;

use jsonwebtoken::Algorithm::{ES256, HS256};

use super::*;
use crate::auth::assert_refused;
use crate::harness::Signer;

const AS_CLIENT: (&str, &str) = ("grant_type", "client_credentials");

#[test]
fn a_password_gives_a_token_that_opens_the_api() {
    let site = Site::new();
    let gateway = site.folder("access_ttl: 1h", "").serve();
    let reply = log_in(&gateway, &[], &[]);
    let (body, claims) = (reply.json(), claims_in(&reply));
    assert_eq!(
        json!([body["token_type"], body["expires_in"], body["scope"]]),
        json!(["Bearer", 3600, "read write"])
    );
    assert_eq!(
        json!([claims["iss"], claims["sub"], claims["aud"]]),
        json!(["foregate", "ops", ["api", "other"]])
    );
    assert_eq!(claims["exp"], claims["iat"].as_u64().unwrap() + 3600);
    let token = issued(&reply, "access_token");
    assert_eq!(gateway.get_as(&token, "/api").status(), 200);

    let logged = gateway.logged("operation", "token");
    assert_eq!(
        json!([logged["api"], logged["issuer"], logged["subject"]]),
        json!(["auth", "local", "ops"])
    );
}

#[test]
fn the_json_login_answers_in_its_own_shape_and_with_problems() {
    let site = Site::new();
    let gateway = site.serve();
    let reply = log_in_by_json(&gateway, &[], "ops", PASSWORD);
    let (access, next) = (
        issued(&reply, "access_token"),
        issued(&reply, "refresh_token"),
    );
    assert_eq!(
        reply.json(),
        json!({"access_token": access, "token_type": "bearer", "refresh_token": next, "expires_in": 900})
    );
    assert_eq!(gateway.get_as(&access, "/api").status(), 200);
    assert_eq!(refresh(&gateway, &next, &[]).status(), 200);

    log_in_by_json(&gateway, &[], "ops", "wrong").problem(401, "unauthenticated");
    let post = |header, body: &[u8]| gateway.request("POST /auth/login", &[header], body);
    let json = "Content-Type: application/json";
    let with_mark = format!(
        "\u{feff}{}",
        json!({"username": "ops", "password": PASSWORD})
    );
    assert_eq!(post(json, with_mark.as_bytes()).status(), 200);
    for body in ["", "[]", "{", r#"{"username": "ops", "password": 7}"#] {
        post(json, body.as_bytes()).problem(400, "invalid_request");
    }
    post(FORM, b"username=ops").problem(415, "unsupported_media_type");
    post(json, &[b' '; 20_000]).problem(413, "payload_too_large");
    gateway
        .get("/auth/login")
        .problem(405, "method_not_allowed");
}

#[test]
fn a_client_authenticates_by_basic_or_in_the_body_and_gets_no_refresh_token() {
    let site = Site::new();
    let (secret, gateway) = (site.add_client(), site.serve());
    site.account("add etl+1 --client --stdin --audience api", "a+b/c:d==\n");
    let post = |headers: &[&str], form: &[_]| post_form(&gateway, "/auth/token", headers, form);
    let in_body = [
        AS_CLIENT,
        ("client_id", "batch"),
        ("client_secret", &secret),
    ];
    for (reply, name) in [
        (post(&[&basic("batch", &secret)], &[AS_CLIENT]), "batch"),
        (post(&[], &in_body), "batch"),
        (post(&[&basic("etl+1", "a+b/c:d==")], &[AS_CLIENT]), "etl+1"),
        (
            post(&[&basic("etl%2B1", "a%2Bb%2Fc%3Ad%3D%3D")], &[AS_CLIENT]),
            "etl+1",
        ),
    ] {
        let claims = claims_in(&reply);
        assert_eq!([&claims["sub"], &claims["client_id"]], [name; 2]);
        assert_eq!(reply.json().get("refresh_token"), None);
    }

    for header in [
        &basic("batch", "wrong"),
        &basic("nobody", &secret),
        &basic("batch", ""),
        "Authorization: Basic !",
    ] {
        let reply = post(&[header], &[AS_CLIENT]);
        assert_oauth_error(&reply, 401, "invalid_client");
        assert_eq!(
            reply.header("www-authenticate"),
            Some(r#"Basic realm="foregate""#)
        );
    }
    assert_oauth_error(
        &post(&[&basic("batch", &secret)], &in_body),
        400,
        "invalid_request",
    );

    // Neither kind of account can use the other's grant.
    let as_user = [AS_CLIENT, ("client_id", "ops"), ("client_secret", PASSWORD)];
    assert_oauth_error(&post(&[], &as_user), 401, "invalid_client");
    let reply = log_in_by_json(&gateway, &[], "batch", &secret);
    assert_eq!(gateway.reason(&reply), "wrong_grant");
}

#[test]
fn a_token_may_be_narrowed_but_never_widened() {
    let site = Site::new();
    let gateway = site.serve();
    let ask = |name, value| log_in(&gateway, &[], &[(name, value)]);
    let call = |reply| {
        gateway
            .get_as(&issued(&reply, "access_token"), "/api")
            .status()
    };
    assert_eq!(issued(&ask("scope", "admin read"), "scope"), "read");
    assert_eq!(issued(&ask("scope", ""), "scope"), "read write");
    assert_eq!(call(ask("scope", "write")), 403);
    assert_eq!(call(ask("audience", "other")), 401);
    assert_eq!(claims_in(&ask("resource", "api"))["aud"], json!(["api"]));
    assert_oauth_error(&ask("scope", "admin"), 400, "invalid_scope");
    assert_oauth_error(&ask("audience", "books"), 400, "invalid_target");
}

#[test]
fn mistaken_requests_get_the_errors_of_rfc_6749() {
    let site = Site::new();
    let gateway = site.serve();
    for (body, error) in [
        ("", "invalid_request"),
        ("grant_type=implicit", "unsupported_grant_type"),
        ("grant_type=password&username=ops", "invalid_request"),
        (
            "grant_type=password&username=a&username=b&password=c",
            "invalid_request",
        ),
        (
            "grant_type=password&username=ops&password=wrong",
            "invalid_grant",
        ),
        (
            "grant_type=refresh_token&refresh_token=junk",
            "invalid_grant",
        ),
    ] {
        let reply = gateway.request("POST /auth/token", &[FORM], body.as_bytes());
        assert_oauth_error(&reply, 400, error);
    }
    let in_query = gateway.request("POST /auth/token?grant_type=client_credentials", &[], b"");
    assert_oauth_error(&in_query, 400, "invalid_request");
    let json = gateway.request(
        "POST /auth/token",
        &["Content-Type: application/json"],
        b"{}",
    );
    assert_oauth_error(&json, 415, "invalid_request");
    assert_eq!(gateway.logged("reason", "wrong_password")["status"], 400);
    let refusals =
        r#"foregate_refusals_total{api="auth",code="unauthenticated",operation="token"}"#;
    gateway.await_metric(refusals, 2.0);
}

#[test]
fn guessing_is_throttled_alike_for_any_name_and_does_not_lock_the_owner_out() {
    let site = Site::new();
    let gateway = site.serve();
    let other_address = ["X-Forwarded-For: 192.0.2.1"];
    let [known, unknown] = ["ops", "nobody"].map(|name| {
        let replies = (0..11).map(|_| log_in_by_json(&gateway, &other_address, name, "wrong"));
        Vec::from_iter(replies.map(|reply| (reply.status(), reply.json()["detail"].clone())))
    });
    assert_eq!(known, unknown);
    assert_eq!((known[9].0, known[10].0), (401, 429));

    let right = log_in(&gateway, &other_address, &[]);
    assert_oauth_error(&right, 429, "slow_down");
    let wait: u32 = right.header("retry-after").unwrap().parse().unwrap();
    assert!((1..=60).contains(&wait));
    assert_eq!(
        log_in(&gateway, &["X-Forwarded-For: 192.0.2.2"], &[]).status(),
        200
    );
}

#[test]
fn guesses_sent_together_gain_little_and_right_logins_sent_together_all_pass() {
    let site = Site::new();
    let gateway = site.serve();
    let count = |password, wanted| {
        std::thread::scope(|scope| {
            let attempt = || log_in_by_json(&gateway, &[], "ops", password).status();
            let threads = Vec::from_iter((0..24).map(|_| scope.spawn(attempt)));
            let statuses = threads.into_iter().map(|thread| thread.join().unwrap());
            statuses.filter(|status| *status == wanted).count()
        })
    };
    assert_eq!(count(PASSWORD, 200), 24);
    // Up to four hashes run at once.
    assert!((10..=13).contains(&count("wrong", 401)));
}

#[test]
fn the_key_and_refresh_tokens_survive_a_restart_in_private_files() {
    let site = Site::new();
    let first = site.serve();
    let (reply, keys) = (log_in(&first, &[], &[]), first.get("/auth/jwks").json());
    drop(first);
    let gateway = site.serve();
    assert_eq!(gateway.get("/auth/jwks").json(), keys);
    assert_eq!(keys["keys"][0].get("d"), None);
    assert_eq!(
        gateway
            .get_as(&issued(&reply, "access_token"), "/api")
            .status(),
        200
    );
    let renewed = refresh(&gateway, &issued(&reply, "refresh_token"), &[]);

    let files = site.path("data/auth").read_dir().unwrap();
    for file in files
        .map(|file| file.unwrap().path())
        .chain([site.path("accounts/users.yaml")])
    {
        let mode = file.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{file:?}");
    }

    // Deleting the key withdraws it.
    drop(gateway);
    std::fs::remove_file(site.path("data/auth/signing-key.json")).unwrap();
    let gateway = site.serve();
    assert_refused(
        &gateway,
        &issued(&renewed, "access_token"),
        "token_unknown_key",
    );
    assert_eq!(
        refresh(&gateway, &issued(&renewed, "refresh_token"), &[]).status(),
        200
    );
}

#[test]
fn stored_state_that_is_damaged_or_newer_stops_the_start_and_is_left_alone() {
    let site = Site::new();
    drop(site.serve());
    let failure = || {
        let serve = [
            "serve",
            ".",
            "--listen",
            "127.0.0.1:0",
            "--admin",
            "127.0.0.1:0",
        ];
        String::from_utf8(site.folder("", "").run(&serve).stderr).unwrap()
    };
    let database = rusqlite::Connection::open(site.path("data/auth/refresh.sqlite")).unwrap();
    database.pragma_update(None, "user_version", 2).unwrap();
    assert!(failure().contains("refresh.sqlite has format 2"));
    let key = site.path("data/auth/signing-key.json");
    for (content, said) in [
        (r#"{"version": 2}"#, "signing-key.json has format 2"),
        (r#"{"version": 1, "pkcs8": "AAAA"}"#, "is damaged"),
        ("", "is damaged"),
    ] {
        std::fs::write(&key, content).unwrap();
        assert!(failure().contains(said), "{}", failure());
        assert_eq!(std::fs::read_to_string(&key).unwrap(), content);
    }
}

#[test]
fn its_tokens_cannot_be_forged_with_its_key_id_or_its_public_key() {
    let site = Site::new();
    let gateway = site.serve();
    let key = gateway.get("/auth/jwks").json()["keys"][0].clone();
    let (kid, claims) = (
        key["kid"].as_str().unwrap(),
        json!({"iss": "foregate", "scope": "read"}),
    );
    for (signer, reason) in [
        (Signer::new(ES256), "token_signature"),
        (Signer::hmac(HS256, &key.to_string()), "token_algorithm"),
    ] {
        assert_refused(&gateway, &signer.named(kid).token(claims.clone()), reason);
    }
    let refresh_token = issued(&log_in(&gateway, &[], &[]), "refresh_token");
    assert_refused(&gateway, &refresh_token, "token_malformed");
    assert_eq!(site.backend.connections(), 0);
}

#[test]
fn the_metadata_follows_the_issuers_url_and_there_is_none_without_accounts() {
    let site = Site::new();
    let named = site.folder("issuer: 'https://api.test/auth'", "").serve();
    let found = named
        .get("/.well-known/oauth-authorization-server/auth")
        .json();
    assert_eq!(
        found,
        named.get("/auth/.well-known/openid-configuration").json()
    );
    assert_eq!(
        [&found["issuer"], &found["jwks_uri"]],
        ["https://api.test/auth", "https://api.test/auth/jwks"]
    );
    let plain = Gateway::before(&site.backend, "");
    for call in ["POST /auth/token", "GET /auth/jwks"] {
        plain.request(call, &[], b"").problem(404, "not_found");
    }
}

#[test]
fn a_job_belongs_to_its_account_across_tokens_and_restarts() {
    let site = Site::new();
    site.account("add dev --audience api --scope read", PASSWORD);
    let bearer = |gateway: &Gateway, name| {
        issued(
            &log_in_by_json(gateway, &[], name, PASSWORD),
            "access_token",
        )
    };
    let first = site.serve();
    let header = format!("Authorization: Bearer {}", bearer(&first, "ops"));
    let api = format!(
        "auth: {{ issuer: local, audience: api }}\nbackend: {{ url: '{}' }}\njob: {{}}",
        site.backend.url()
    );
    drop(first);
    let with_jobs = site.folder("", "").file("api.yaml", api).serve();
    let accepted = with_jobs.request("POST /api", &[&header, "Prefer: respond-async"], b"x");
    let job = accepted.header("location").unwrap();
    // The job store's lock is no obstacle.
    site.account("set dev --scope write", "");
    drop(with_jobs);

    let gateway = site.serve();
    assert_eq!(gateway.get_as(&bearer(&gateway, "ops"), job).status(), 200);
    gateway
        .get_as(&bearer(&gateway, "dev"), job)
        .problem(404, "not_found");
}
