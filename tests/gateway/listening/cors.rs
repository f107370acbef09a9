use crate::harness::{Folder, Gateway, ISSUER, Message, Mock, SECRET};

const APP: &str = "https://app.example.com";
const OWN: &str = "http://gateway.localhost";
const OTHER: &str = "https://other.example.com";
const CORS: &str = "cors: { origins: [https://app.example.com] }";

fn from(origin: &str, gateway: &Gateway, call: &str) -> Message {
    gateway.request(call, &[&format!("Origin: {origin}")], b"")
}

fn preflight(origin: &str, gateway: &Gateway, path: &str) -> Message {
    let asks = [
        "Access-Control-Request-Method: PUT",
        "Access-Control-Request-Headers: authorization,prefer",
        &format!("Origin: {origin}"),
    ];
    gateway.request(&format!("OPTIONS {path}"), &asks, b"")
}

fn allowed(reply: &Message) -> Option<&str> {
    reply.header("access-control-allow-origin")
}

#[test]
fn a_preflight_needs_no_token_and_problems_can_be_read() {
    let backend = Mock::echo();
    let gateway = Folder::new()
        .file("gateway.yaml", format!("issuers: {{ corp: {{ issuer: '{ISSUER}', secret: '{SECRET}' }} }}"))
        .file("api.yaml", format!("auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{}' }}\n{CORS}\noperations: {{ put: {{ route: PUT /a }} }}", backend.url()))
        .serve();
    let reply = preflight(APP, &gateway, "/api/a");
    assert_eq!((reply.status(), allowed(&reply)), (204, Some(APP)));
    for (name, value) in [
        ("allow-methods", Some("PUT")),
        ("allow-headers", Some("authorization,prefer")),
        ("max-age", Some("600")),
        ("allow-credentials", None),
    ] {
        assert_eq!(reply.header(&format!("access-control-{name}")), value);
    }
    for (call, status) in [
        ("PUT /api/a", 401),
        ("PUT /api/b", 404),
        ("OPTIONS /api/a", 405),
        ("PUT /api/a%2Fb", 400),
    ] {
        let reply = from(APP, &gateway, call);
        assert_eq!((reply.status(), allowed(&reply)), (status, Some(APP)));
        assert_eq!(reply.header("access-control-expose-headers"), Some("*"));
    }
    for origin in [
        OTHER,
        "null",
        "http://app.example.com",
        "https://app.example.com:8443",
        "https://app.example.com.example.org",
    ] {
        let reply = preflight(origin, &gateway, "/api/a");
        reply.problem(403, "forbidden");
        assert_eq!(allowed(&reply), None);
        assert_eq!(gateway.reason(&reply), "origin_not_allowed");
    }
    assert_eq!(backend.connections(), 0);
}

#[test]
fn a_backends_own_cors_headers_never_reach_a_caller() {
    let backend = Mock::start(|_, connection| {
        connection.reply(
            200,
            &[
                "Access-Control-Allow-Origin: *",
                "Access-Control-Allow-Credentials: true",
                "Access-Control-Allow-Methods: *",
            ],
            "ok",
        );
    });
    for way in ["", "cache: { ttl: 1h, shared: true }", "job: {}"] {
        let gateway = Gateway::before(&backend, &format!("{CORS}\n{way}"));
        for (origin, expected) in [(APP, Some(APP)), (OWN, None), (APP, Some(APP))] {
            let reply = from(origin, &gateway, "GET /api");
            assert_eq!((reply.text(), allowed(&reply)), ("ok", expected));
            assert_eq!(reply.header("access-control-allow-credentials"), None);
            assert_eq!(reply.header("access-control-allow-methods"), None);
            assert_eq!(reply.header("vary"), Some("Origin"));
        }
    }
    assert_eq!(
        allowed(&from(OWN, &Gateway::before(&backend, ""), "GET /api")),
        None
    );
}

#[test]
fn with_credentials_headers_are_exposed_by_name() {
    let gateway = Gateway::before(
        &Mock::echo(),
        &format!("cors: {{ origins: '{APP}', credentials: true }}"),
    );
    let reply = from(APP, &gateway, "GET /api");
    assert_eq!(
        reply.header("access-control-allow-credentials"),
        Some("true")
    );
    assert!(
        reply
            .header("access-control-expose-headers")
            .unwrap()
            .contains("x-request-id")
    );
}

#[test]
fn the_gateways_own_paths_are_open_to_the_same_origins_and_other_apis_are_not() {
    let backend = Mock::echo();
    let gateway = Folder::with_api(&backend.url(), CORS)
        .file(
            "inner.yaml",
            format!(
                "path: /api/inner\nauth: none\nbackend: {{ url: '{}' }}",
                backend.url()
            ),
        )
        .serve();
    for path in [
        "/jobs",
        "/jobs/1/output",
        "/auth/token",
        "/openapi.json",
        "/openapi/api.json",
    ] {
        assert_eq!(preflight(APP, &gateway, path).status(), 204, "{path}");
        assert_eq!(
            allowed(&from(APP, &gateway, &format!("GET {path}"))),
            Some(APP)
        );
        assert_eq!(
            allowed(&from(OTHER, &gateway, &format!("GET {path}"))),
            None
        );
    }
    for path in [
        "/api/inner",
        "/api/x/../inner",
        "/openapi/inner.json",
        "/docs",
        "/none",
    ] {
        assert_eq!(
            allowed(&from(APP, &gateway, &format!("GET {path}"))),
            None,
            "{path}"
        );
    }
}

#[test]
fn mistakes_are_reported_together() {
    let output = Folder::with_api(
        "http://backend.test",
        "cors: { origins: ['*', https://a.example/app] }",
    )
    .file(
        "other.yaml",
        "auth: none\nbackend: { url: 'http://backend.test' }\ncors: { credentials: true }",
    )
    .file("gateway.yaml", "trusted_proxies: [10.0.0.0/33]")
    .run(&["check", "."]);
    let said = String::from_utf8(output.stderr).unwrap();
    for expected in [
        "api.yaml:3",
        "with no path and no `*`",
        "`cors` names no origin",
        "10.0.0.0/8",
        "4 mistakes",
    ] {
        assert!(said.contains(expected), "{expected} is not in {said}");
    }
}
