//! Operations and schemas from a backend's own document.

use serde_json::json;

use super::{JSON, document, mistakes, pointers};
use crate::harness::{Folder, Mock};

const ALL: &str = "openapi: { file: specs/fleet.yaml, expose: all }\noperations: { repaint: { input: { body: { type: string } } } }";

fn fleet(url: &str, policy: &str) -> Folder {
    Folder::with_api(url, policy).file("specs/fleet.yaml", include_str!("fleet.yaml"))
}

#[test]
fn each_operation_is_routed_and_checked_as_the_document_says() {
    let backend = Mock::echo();
    let gateway = fleet(&format!("{}/base", backend.url()), ALL).serve();
    let call = |call, body: &str| gateway.request(call, &[JSON, "X-Depot: a"], body.as_bytes());
    for (target, body, pointer) in [
        ("GET /api/vans?ids=1,x", "", "/ids/1"),
        ("GET /api/vans?where[seats]=x", "", "/where/seats"),
        ("GET /api/vans?limit=51", "", "/limit"),
        (
            "POST /api/vans",
            r#"{"plate":"a","towing":{"towing":null}}"#,
            "/towing/plate",
        ),
        ("POST /api/vans", "", ""),
        ("DELETE /api/vans/2147483648", "", "/id"),
        ("DELETE /api/vans/1", "{}", ""),
        ("POST /api/vans/1/repaint", "1", ""),
    ] {
        assert_eq!(pointers(&call(target, body)), [pointer], "{target}");
    }
    assert_eq!(pointers(&gateway.get("/api/vans")), ["/X-Depot"]);
    gateway
        .request(
            "POST /api/vans",
            &["Content-Type: application/xml"],
            b"<a/>",
        )
        .problem(415, "unsupported_media_type");
    gateway.get("/api/other").problem(404, "not_found");
    call("GET /api/vans?ids=1,2&where[seats]=2&limit=50", "");
    call("POST /api/vans", r#"{"plate":"a","towing":null}"#);
    call("DELETE /api/vans/7", "");
    call("POST /api/vans/7/repaint", r#""pink""#);
    assert_eq!(
        backend.calls(),
        [
            "GET /base/vans/?ids=1,2&where[seats]=2&limit=50",
            "POST /base/vans/",
            "DELETE /base/vans/7.json",
            "POST /base/vans/7:repaint"
        ]
    );
}

#[test]
fn the_policy_chooses_operations_and_overrides_their_parts() {
    let backend = Mock::echo();
    let policy = "openapi: specs/fleet.yaml\noperations:\n  delete_vans_id_json: { route: 'POST /scrap/{id}' }\n  \
        listVans: { to: 'GET /vans?limit=5', input: { headers: {} } }\n  health: { route: GET /health, to: GET /ping }";
    let gateway = fleet(&backend.url(), policy).serve();
    assert_eq!(
        pointers(&gateway.request("POST /api/scrap/x", &[], b"")),
        ["/id"]
    );
    gateway
        .request("POST /api/vans", &[JSON], b"{}")
        .problem(405, "method_not_allowed");
    gateway.request("POST /api/scrap/7", &[], b"");
    gateway.get("/api/vans?ids=1");
    gateway.get("/api/health");
    assert_eq!(
        backend.calls(),
        [
            "DELETE /vans/7.json",
            "GET /vans?limit=5&ids=1",
            "GET /ping"
        ]
    );
    let offered =
        gateway.get("/openapi/api.json").json()["paths"]["/api/vans"]["get"]["parameters"].clone();
    assert_eq!(
        Vec::from_iter(
            offered
                .as_array()
                .unwrap()
                .iter()
                .map(|parameter| &parameter["name"])
        ),
        ["ids", "where"]
    );
}

#[test]
fn the_gateways_document_has_the_backends_types_and_its_own_problems() {
    let described = document(&fleet("http://backend.test", ALL));
    let (list, van) = (
        &described["paths"]["/api/vans"]["get"],
        json!({"$ref": "#/components/schemas/Van"}),
    );
    assert_eq!(
        (&described["info"]["description"], &list["summary"]),
        (&json!("Vans and their parts."), &json!("Lists vans"))
    );
    assert_eq!(list["parameters"][0]["explode"], false);
    assert_eq!(
        list["responses"]["200"]["content"]["application/json"]["schema"]["items"],
        van
    );
    let refusals = list["responses"]["400"]["content"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(refusals.keys()),
        ["application/json", "application/problem+json"]
    );
    assert_eq!(
        described["components"]["schemas"]["Van"]["properties"]["towing"],
        json!({"anyOf": [van, {"type": "null"}]})
    );
}

#[test]
fn what_cannot_be_enforced_stops_only_the_operation_that_has_it() {
    let folder =
        fleet("http://backend.test", "").file("api.yaml", "auth: none\nopenapi: specs/fleet.yaml");
    let said = mistakes(&folder);
    for words in [
        "`repaint` cannot be served",
        "fleet.yaml:34: the pattern cannot be enforced",
        "the format `depot-code`",
        "1 mistake",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
    let misspelt = fleet(
        "http://backend.test",
        "openapi: specs/fleet.yaml\noperations: { listVan: {} }",
    );
    assert!(mistakes(&misspelt).contains("did you mean `listVans`?"));
    let other = fleet("http://backend.test", "openapi: a.json").file("a.json", "{}");
    assert!(mistakes(&other).contains("expected `openapi: 3.0`"));
}

#[test]
fn swagger_2_gives_bodies_forms_and_lists_in_its_own_words() {
    let backend = Mock::echo();
    let swagger = json!({
        "swagger": "2.0", "host": backend.address.to_string(), "basePath": "/v2", "schemes": ["http"],
        "paths": {
            "/notes": {"put": {"operationId": "put", "parameters": [
                {"name": "ids", "in": "query", "type": "array", "items": {"type": "integer"}, "collectionFormat": "pipes"},
                {"name": "note", "in": "body", "required": true, "schema": {"$ref": "#/definitions/a~1Note"}},
            ]}},
            "/scans": {"post": {"parameters": [
                {"name": "scan", "in": "formData", "type": "file", "required": true},
                {"name": "dpi", "in": "formData", "type": "integer", "minimum": 72},
            ]}},
        },
        "definitions": {"a/Note": {"type": "object", "properties": {"text": {"type": "string", "x-nullable": true}}}},
    });
    let folder = Folder::new()
        .file("api.yaml", "auth: none\nopenapi: api.json")
        .file("api.json", swagger.to_string());
    let gateway = folder.serve();
    let scan = |dpi| {
        let form = format!(
            "--b\r\nContent-Disposition: form-data; name=scan; filename=a\r\n\r\n\r\n--b\r\nContent-Disposition: form-data; name=dpi\r\n\r\n{dpi}\r\n--b--"
        );
        gateway.request(
            "POST /api/scans",
            &["Content-Type: multipart/form-data; boundary=b"],
            form.as_bytes(),
        )
    };
    assert_eq!(pointers(&scan(71)), ["/dpi"]);
    assert_eq!(
        pointers(&gateway.request("PUT /api/notes?ids=1,2", &[JSON], b"{}")),
        ["/ids/0"]
    );
    assert_eq!(
        pointers(&gateway.request("PUT /api/notes", &[JSON], br#"{"text":1}"#)),
        ["/text"]
    );
    scan(72);
    gateway.request("PUT /api/notes?ids=1%7C2", &[JSON], br#"{"text":null}"#);
    assert_eq!(
        backend.calls(),
        ["POST /v2/scans", "PUT /v2/notes?ids=1%7C2"]
    );
}
