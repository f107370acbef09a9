//! Custom routes, and which operations exist.

use super::bindings::with_second_port;
use super::{Contract, JSON, Service, assert_invalid};

fn orders() -> Service {
    Contract::with_type(
        r#"<sequence><element name="id" type="string"/><element name="size" type="long" minOccurs="0"/><element name="full" type="boolean" minOccurs="0"/>
           <element name="tag" type="string" minOccurs="0" maxOccurs="unbounded"/><element name="owner" minOccurs="0"><complexType/></element></sequence>"#,
    )
    .serve_with("", "operations: { call: { route: ['GET /{id}', 'PUT /{id}'] } }")
}

#[test]
fn the_path_and_query_fill_fields_by_their_types() {
    let service = orders();
    assert_eq!(
        service
            .gateway
            .get("/api/007%20%C3%A9+?tag=a+b&size=9007199254740993&full=true&tag=%26")
            .text(),
        r#"{"id":"007 é+","size":9007199254740993,"full":true,"tag":["a b","&"]}"#
    );
    assert_eq!(
        service
            .gateway
            .request("PUT /api/1?size=2", &[JSON], br#"{"owner":{}}"#)
            .text(),
        r#"{"id":"1","size":2,"owner":{},"tag":[]}"#
    );
    assert_eq!(service.backend.calls(), ["POST /soap"; 2]);
}

#[test]
fn a_bad_parameter_never_reaches_the_backend() {
    let service = orders();
    for (target, body, pointer, cause) in [
        ("1?id=2", "", "/id", "is given twice"),
        ("1", r#"{"id":"2"}"#, "/id", "is given twice"),
        ("1?size=1&size=2", "", "/size", "is given twice"),
        ("1?tag=a", r#"{"tag":["b"]}"#, "/tag", "is given twice"),
        ("1?size=big", "", "/size", "expected a whole number"),
        ("1?Size=1", "", "/Size", "did you mean `size`"),
        ("1?owner=a", "", "/owner", "must be given in the body"),
        ("1?tag=%FF", "", "/tag", "UTF-8"),
        ("1?tag=%00", "", "/tag/0", "U+0000"),
    ] {
        assert_invalid(
            &service
                .gateway
                .request(&format!("PUT /api/{target}"), &[JSON], body.as_bytes()),
            pointer,
            cause,
        );
    }
    service
        .gateway
        .request("PUT /api/1", &["Content-Type: text/xml"], b"<a/>")
        .problem(415, "unsupported_media_type");
    assert_eq!(service.backend.connections(), 0);
}

#[test]
fn only_listed_operations_exist_unless_all_are_exposed() {
    for (soap, status) in [("", 404), ("expose: all", 200)] {
        let service = with_second_port("http://backend.invalid/soap")
            .serve_with(soap, "operations: { call_Admin: { route: GET /admin } }");
        assert_eq!(
            (
                service.gateway.get("/api/admin").status(),
                service.post("{}").status()
            ),
            (200, status)
        );
    }
}

#[test]
fn a_large_request_is_read_like_a_small_one() {
    let (service, tags) = (orders(), vec!["a&b"; 50_000]);
    let body = serde_json::json!({"tag": tags}).to_string();
    let put =
        |target: &str, headers: &[&str]| service.gateway.request(target, headers, body.as_bytes());
    let expected = serde_json::json!({"id": "7", "size": 2, "tag": tags});
    assert_eq!(put("PUT /api/7?size=2", &[JSON]).json(), expected);
    for _ in 0..2 {
        let keyed = put("PUT /api/7?size=2", &[JSON, "Idempotency-Key: k"]);
        assert_eq!(keyed.json(), expected);
    }
    assert_invalid(
        &put("PUT /api/7?size=big", &[JSON]),
        "/size",
        "expected a whole number",
    );
    assert_eq!(service.backend.calls().len(), 2);
}
