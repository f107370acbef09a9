//! Texts in the path, query, headers and forms get their types from the schema.

use super::{JSON, mistakes, pointers};
use crate::harness::{Folder, Gateway, Mock};

const POLICY: &str = r#"
operations:
  find:
    route: GET /{id}
    input:
      params: { properties: { id: { type: integer, minimum: 1 } } }
      query:
        required: [code]
        properties:
          code: { type: string, maxLength: 3 }
          limit: { type: integer, maximum: 100 }
          price: { type: number, multipleOf: 0.01 }
          all: { type: boolean }
          tag: { type: array, items: { type: integer }, maxItems: 2 }
          page: { oneOf: [{ type: integer }, { const: last }] }
          filter: { type: object, additionalProperties: { type: string } }
      headers: { properties: { X-Tenant: { type: integer } } }
  free:
    route: GET /free
    input: { query: { additionalProperties: { type: string, maxLength: 2 } } }
  closed:
    route: GET /closed
    input: { query: { properties: { limit: {} }, additionalProperties: false } }
  send:
    input:
      form: { required: [n], properties: { n: { type: integer } } }
      body: { type: object, required: [m] }
"#;

#[test]
fn valid_parameters_reach_the_backend_as_they_were_written() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, POLICY);
    let targets = [
        "/9007199254740993?code=007&limit=03&price=1.10&all=true&tag=1&page=last&other=%E9;x&other=2",
        "/1?code=a+b&tag=1&tag=2&page=2&filter=%7B%22a%22:%22b%22%7D",
        "/free?any=12&name=",
    ];
    for target in targets {
        let reply = gateway.request(&format!("GET /api{target}"), &["x-tenant: 7"], b"");
        assert_eq!(reply.status(), 200, "{}", reply.text());
    }
    assert_eq!(
        backend.calls(),
        targets.map(|target| format!("GET {target}"))
    );
}

#[test]
fn a_parameter_that_breaks_its_schema_or_could_slip_past_it_is_refused() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, POLICY);
    for (target, expected) in [
        ("/0?limit=x", &["/id", "/code", "/limit"][..]),
        ("/1?code=a&limit=1.0", &["/limit"]),
        ("/1?code=a&limit=", &["/limit"]),
        (
            "/1?code=a&price=1.001&all=yes&page=first",
            &["/price", "/all", "/page"],
        ),
        ("/1?code=a&tag=1&tag=x", &["/tag/1"]),
        ("/1?code=a&filter=%7B%22a%22:1%7D", &["/filter/a"]),
        ("/1?code=a&filter=%7B", &["/filter"]),
        ("/1?code=%E9", &["/code"]),
        ("/1?code=a&limit=1&limit=999", &["/limit"]),
        ("/1?code=a&%6Cimit=999", &["/limit"]),
        ("/1?code=a&LIMIT=999", &["/LIMIT"]),
        ("/1?code=a&limit[]=999", &["/limit[]"]),
        ("/1?code=a&x=1;limit=999", &["/x"]),
        ("/free?any=123", &["/any"]),
        ("/closed?limt=1", &["/limt"]),
    ] {
        assert_eq!(
            pointers(&gateway.get(&format!("/api{target}"))),
            expected,
            "{target}"
        );
    }
    let reply = gateway.request("GET /api/1?code=a", &["X-TENANT: one"], b"");
    assert_eq!(
        reply.json()["detail"],
        "/X-Tenant: expected an integer, found a string (in the headers)"
    );
    assert_eq!(backend.connections(), 0);
}

#[test]
fn a_body_cannot_escape_its_schema_by_its_type() {
    const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, POLICY);
    let post = |header, body: &str| gateway.request("POST /api/send", &[header], body.as_bytes());
    assert_eq!(pointers(&post(FORM, "n=x")), ["/n"]);
    assert_eq!(pointers(&post(JSON, "{}")), ["/m"]);
    assert_eq!(pointers(&post(JSON, "")), ["/n"]);
    assert_eq!(
        gateway.reason(&post(JSON, r#"{"m":1,"m":2}"#)),
        "malformed_json"
    );
    for header in [
        "Content-Type: text/plain",
        "Accept: */*",
        "Content-Type: application/json; charset=utf-7",
        "Content-Type: application/json; charset=utf-16",
    ] {
        post(header, r#"{"m":1}"#).problem(415, "unsupported_media_type");
    }
    assert_eq!(backend.connections(), 0);
    assert_eq!(post(FORM, "n=1&o=%20").text(), "n=1&o=%20");
    assert_eq!(
        post(JSON, "\u{feff}{\"m\": 1.10}").text(),
        "\u{feff}{\"m\": 1.10}"
    );
}

#[test]
fn schemas_that_do_not_fit_their_operation_are_mistakes() {
    let policy = r#"
operations:
  a: { route: "GET /{id}", input: { params: { properties: { idd: {} } }, query: { type: string } } }
  b: { limits: { content_types: [application/json, text/xml] }, input: { body: { type: object } } }
  c: { output: { status: 404 }, input: { headers: { additionalProperties: false } } }
"#;
    let said = mistakes(&Folder::with_api("http://backend.test", policy));
    for words in [
        "did you mean `id`?",
        "must describe an object",
        "allows text/xml",
        "200 to 299",
        "only headers that",
        "5 mistakes",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
}
