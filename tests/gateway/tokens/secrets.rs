//! Passwords, client secrets and tokens show only in the reply that issues them.

use super::introspection::{active, asking, server};
use super::*;

#[test]
fn marked_secrets_show_in_no_reply_log_metric_document_or_stored_file() {
    let site = Site::new();
    // A server that repeats what it was sent, wherever it can.
    let issuer = server(|token| match token {
        "MARKED-good" => {
            active(json!({"iss": null, "scope": "read", "token": token, "jti": token}))
        }
        "MARKED-broken" => (200, json!({"active": token})),
        _ => (500, json!({"error": token, "error_description": token})),
    });
    let issuers = format!(
        "issuers:\n  corp: {{ issuer: corp, {} }}",
        asking(&issuer, "")
    );
    let api = format!(
        "auth: {{ issuer: [local, corp], audience: api }}\nbackend: {{ url: '{}' }}\njob: {{}}",
        site.backend.url()
    );
    let folder = site.folder("", &issuers).file("api.yaml", api);
    let secret = site.add_client();
    let mut shown = Vec::new();
    for command in [
        &["check", "."][..],
        &["check", ".", "--json"],
        &["openapi", "."],
    ] {
        shown.push(format!("{:?}", folder.run(command)));
    }
    let gateway = folder.serve();

    let login = log_in(&gateway, &[&basic("batch", &secret)], &[]);
    let (access, first) = (
        issued(&login, "access_token"),
        issued(&login, "refresh_token"),
    );
    let client = [("client_id", "batch"), ("client_secret", &*secret)];
    let second = issued(&refresh(&gateway, &first, &client), "refresh_token");
    let json = ["Content-Type: application/json"];
    let mut replies = vec![
        log_in_by_json(&gateway, &[], PASSWORD, "MARKED-wrong"),
        gateway.request(
            "POST /auth/login",
            &json,
            br#"{"username": "ops", "password": ["MARKED"]}"#,
        ),
        gateway.request("POST /auth/login", &json, br#""MARKED"#),
        gateway.request(
            "POST /auth/token?client_secret=MARKED",
            &[FORM],
            b"grant_type=MARKED",
        ),
        log_in(&gateway, &[&basic("batch", "MARKED-wrong")], &[]),
        log_in(&gateway, &[], &[("scope", "MARKED")]),
        log_in(&gateway, &[], &[("audience", "MARKED")]),
        post_form(&gateway, "/auth/revoke", &[], &[("token", &access)]),
        refresh(&gateway, &first, &client),
        gateway.get(&format!("/api?access_token={access}")),
    ];
    for token in [
        &access,
        &first,
        &secret,
        "MARKED-good",
        "MARKED-broken",
        "MARKED-failing",
    ] {
        replies.extend(["/api", "/jobs"].map(|path| gateway.get_as(token, path)));
    }
    let pages = [
        "/openapi.json",
        "/auth/jwks",
        "/auth/.well-known/openid-configuration",
    ];
    replies.extend(pages.map(|page| gateway.get(page)));
    gateway.reason(replies.last().unwrap());
    replies.push(gateway.admin("/metrics"));
    replies.extend(site.backend.requests());
    assert_eq!(site.backend.requests().len(), 2);
    shown.extend(
        replies
            .iter()
            .map(|reply| format!("{:?} {}", reply.headers, reply.text())),
    );
    shown.extend(gateway.log().iter().map(Value::to_string));
    shown.extend([gateway.banner.clone(), site.account("list --json", "")]);

    let key = std::fs::read(site.path("data/auth/signing-key.json")).unwrap();
    let key: Value = serde_json::from_slice(&key).unwrap();
    let signature = access.rsplit('.').next().unwrap();
    let mut marks = vec!["MARKED", &secret[4..], &first[4..], &second[4..], signature];
    for folder in ["accounts", "data", "data/auth"] {
        for entry in site.path(folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            let stored = std::fs::read(&path).unwrap_or_default();
            let stored = String::from_utf8_lossy(&stored);
            assert!(!marks.iter().any(|mark| stored.contains(mark)), "{path:?}");
        }
    }
    marks.extend(["$argon2", key["pkcs8"].as_str().unwrap()]);
    for text in shown {
        assert!(!marks.iter().any(|mark| text.contains(mark)), "{text}");
    }
}

#[test]
fn no_mistake_in_a_policy_or_an_accounts_file_repeats_a_secret() {
    let settings = "accounts: a/b
issuers:
  a: { issuer: a, introspection: { client_secret: MARKED } }
  b:
    issuer: b
    introspection:
      url: https://gw:MARKED@127.0.0.1:1/
      client_secert: MARKED
      clientSecret: MARKED";
    let accounts = "version: 1
accounts:
  a: { kind: user, password: MARKED, audiences: [api] }
  b:
    pasword: MARKED
  c: MARKED";
    let folder = Folder::with_api("http://127.0.0.1:1", "")
        .file("gateway.yaml", settings)
        .file("a/b", accounts);
    for command in [
        &["check", "."][..],
        &["check", ".", "--json"],
        &["account", "--dir", "."],
    ] {
        let output = folder.run(command);
        let text = format!("{output:?}");
        assert!(
            !output.status.success() && text.contains("Argon2"),
            "{text}"
        );
        assert!(!text.contains("MARKED"), "{text}");
    }
}
