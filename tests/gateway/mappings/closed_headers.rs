//! HTTP headers that one operation's mapping sets, on the API's other operations.

use crate::harness::{Gateway, Mock};

#[test]
fn a_header_that_a_mapping_sets_is_dropped_from_callers_unless_an_operation_names_it() {
    let backend = Mock::echo();
    let policy = r#"operations:
  mapped: { request: { headers: { X-Role: "'clerk'", Accept: "'text/csv'", X-Page: request.query.page } } }
  whole: { request: { headers: "{'X-Team': 'clerks', 'Preferred-Username': 'ann'}" } }
  plain: {}
  cached: { route: GET /cached, cache: { ttl: 60s, shared: true } }
  moved: { request: { headers: { X-Role: "request.headers['x-role']" } } }
  declared: { input: { headers: { properties: { X-Role: { type: string } } } } }"#;
    let gateway = Gateway::before(&backend, policy);
    for (call, role) in [
        ("POST /api/mapped", Some("clerk")),
        ("POST /api/plain", None),
        ("GET /api/cached", None),
        ("POST /api/moved", Some("admin")),
        ("POST /api/declared", Some("admin")),
    ] {
        assert_eq!(gateway.request(call, &["X-Role: admin"], b"").status(), 200);
        assert_eq!(
            backend.requests().pop().unwrap().header("x-role"),
            role,
            "{call}"
        );
    }

    let headers = [
        "X_Role: admin",
        "X-Team: admins",
        "Accept: text/html",
        "X-Page: 2",
        "Preferred-Username: ceo",
    ];
    gateway.request("POST /api/plain", &headers, b"");
    let sent = backend.requests().pop().unwrap();
    assert_eq!(
        ["x_role", "x-team", "accept", "x-page"].map(|name| sent.header(name)),
        [None, None, Some("text/html"), Some("2")]
    );
    assert_eq!(sent.header("preferred-username"), None);
}
