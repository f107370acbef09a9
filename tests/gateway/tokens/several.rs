//! Several issuers on one API, and which of them may be sent a token.

use jsonwebtoken::Algorithm::{ES256, HS256};

use super::introspection::{active, asking, server, token_in};
use super::*;
use crate::auth::assert_refused;
use crate::harness::{SECRET, Signer};
use crate::policies::assert_mistakes;

/// An introspection endpoint that reports every token as active, and as its own.
fn accepting_all() -> Mock {
    server(|_| active(json!({"iss": null, "scope": "read"})))
}

fn seen(server: &Mock) -> Vec<String> {
    server.requests().iter().map(token_in).collect()
}

fn api(backend: &Mock, issuers: &str) -> String {
    let url = backend.url();
    format!(
        "auth: {{ issuer: {issuers}, audience: api }}\nbackend: {{ url: '{url}' }}\noperations:\n  get: {{ route: GET / }}\n  run: {{ job: {{}} }}"
    )
}

fn submit(gateway: &Gateway, api: &str, token: &str) -> String {
    let headers = [
        &format!("Authorization: Bearer {token}"),
        "Prefer: respond-async",
    ];
    let reply = gateway.request(&format!("POST /{api}/run"), &headers, b"");
    reply.header("location").unwrap().to_owned()
}

#[test]
fn each_token_is_checked_by_its_own_issuer_alone() {
    let (site, partner) = (Site::new(), Signer::new(ES256));
    let [general, marked, elsewhere] = [(); 3].map(|()| accepting_all());
    let issuers = format!(
        "issuers:
  corp: {{ issuer: corp, secret: '{SECRET}' }}
  partner: {{ issuer: partner, public_key: key.pem }}
  unlisted: {{ issuer: unlisted, secret: '{SECRET}' }}
  general: {{ issuer: general, {} }}
  marked: {{ issuer: marked, secret: '{SECRET}', {} }}
  elsewhere: {{ issuer: elsewhere, {} }}",
        asking(&general, ""),
        asking(&marked, "prefix: m_"),
        asking(&elsewhere, "prefix: e_"),
    );
    let policy = api(&site.backend, "[general, marked, corp, partner, local]");
    let folder = site.folder("", &issuers).file("api.yaml", policy);
    let gateway = folder.file("key.pem", &partner.public_pem).serve();
    let (login, shared) = (log_in(&gateway, &[], &[]), Signer::new(HS256));
    let of = |signer: &Signer, iss: &str| signer.token(json!({"iss": iss}));
    let signed_by_general = of(&Signer::new(ES256), "general");

    for (token, issuer) in [
        (issued(&login, "access_token"), "local"),
        (of(&shared, "corp"), "corp"),
        (of(&partner, "partner"), "partner"),
        (of(&shared, "marked"), "marked"),
        ("m_1".to_owned(), "marked"),
        ("plain".to_owned(), "general"),
        (signed_by_general.clone(), "general"),
    ] {
        let reply = gateway.get_as(&token, "/api");
        let logged = gateway.logged("request_id", reply.header("x-request-id").unwrap());
        assert_eq!(
            json!([logged["status"], logged["issuer"]]),
            json!([200, issuer])
        );
    }
    for (token, reason) in [
        (of(&shared, "partner"), "token_algorithm"),
        (of(&partner, "marked"), "token_algorithm"),
        (of(&shared, "unlisted"), "token_issuer"),
        (of(&shared, "stranger"), "token_issuer"),
        (shared.token(json!({"iss": null})), "token_issuer"),
        ("e_1".to_owned(), "token_issuer"),
        (issued(&login, "refresh_token"), "token_kind"),
    ] {
        assert_refused(&gateway, &token, reason);
    }
    assert_eq!(seen(&general), ["plain", &signed_by_general]);
    assert_eq!(seen(&marked), ["m_1"]);
    assert_eq!(elsewhere.connections(), 0);

    // One subject under two issuers is two callers.
    let job = submit(&gateway, "api", "m_1");
    assert_eq!(gateway.get_as(&of(&shared, "marked"), &job).status(), 200);
    for other in ["plain", &of(&shared, "corp")] {
        gateway.get_as(other, &job).problem(404, "not_found");
    }
}

#[test]
fn opaque_tokens_that_cannot_be_told_apart_need_the_operators_consent() {
    let (backend, second) = (Mock::echo(), accepting_all());
    let first = server(|_| super::introspection::inactive());
    let folder = |a, b| {
        let (a, b) = (asking(&first, a), asking(&second, b));
        let issuers = format!("issuers: {{ a: {{ issuer: a, {a} }}, b: {{ issuer: b, {b} }} }}");
        Folder::new()
            .file("gateway.yaml", issuers)
            .file("api.yaml", api(&backend, "[a, b]"))
    };
    for prefix in ["", "prefix: ''"] {
        assert_mistakes(
            &folder(prefix, ""),
            &[("api.yaml:1", "cannot be told apart")],
        );
    }
    let gateway = folder("prefix: ''", "prefix: ''").serve();
    assert_eq!(gateway.get_as("token", "/api").status(), 200);
    assert_eq!([seen(&first), seen(&second)], [["token"]; 2]);
}

#[test]
fn mistakes_in_issuer_lists_and_introspection_are_reported() {
    let issuers = "issuers:
  a: { issuer: a, introspection: { client_id: x } }
  b: { issuer: b, introspection: { url: nowhere, client_id: x, client_secret: y } }
  c: { issuer: 'http://127.0.0.1:1', refresh: 1m, subject: [], introspection: { client_id: x, client_secret: y } }";
    let backend = Mock::echo();
    let folder = Folder::new()
        .file("gateway.yaml", issuers)
        .file("one.yaml", api(&backend, "[]"))
        .file("two.yaml", "auth:\n  audience: api\n  issuer:\n    - a\n    - d\nbackend: { url: 'http://127.0.0.1:1' }");
    assert_mistakes(
        &folder,
        &[
            ("gateway.yaml:2", "none can be discovered"),
            ("gateway.yaml:2", "needs `client_secret`"),
            ("gateway.yaml:3", "URL"),
            ("gateway.yaml:4", "`refresh` has no effect"),
            ("gateway.yaml:4", "lists no claim"),
            ("one.yaml:1", "lists no issuer"),
            ("two.yaml:5", "has no `d`"),
        ],
    );
}

#[test]
fn the_document_offers_each_issuer_and_only_losing_one_breaks_callers() {
    let backend = Mock::echo();
    let settings =
        format!("accounts: a/b\nissuers: {{ corp: {{ issuer: corp, secret: '{SECRET}' }} }}");
    let mut folder = Folder::new();
    for (name, issuers) in [("one", "corp"), ("two", "[local, corp]")] {
        folder = folder
            .file(&format!("{name}/gateway.yaml"), &settings)
            .file(&format!("{name}/api.yaml"), api(&backend, issuers));
    }
    let [one, two] = ["one", "two"].map(|name| {
        serde_json::from_slice::<Value>(&folder.run(&["openapi", name]).stdout).unwrap()
    });
    assert_eq!(one["paths"].get("/auth/token"), None);
    assert_eq!(
        two["paths"]["/auth/token"]["post"]["operationId"],
        "auth.token"
    );
    assert_eq!(
        two["paths"]["/api"]["get"]["security"],
        json!([{"api.local": []}, {"api.corp": []}, {"login": []}])
    );
    let breaks = |old, new| !folder.run(&["diff", old, new]).status.success();
    assert_eq!((breaks("one", "two"), breaks("two", "one")), (false, true));
}
