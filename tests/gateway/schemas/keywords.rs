//! Every keyword is enforced exactly, or is a mistake.

use super::{JSON, mistakes, pointers};
use crate::harness::{Folder, Gateway, Mock};

/// A schema, a body that passes, one that does not, and where.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &str)] = &[
    ("{type: integer}", "1.0", "1.5", ""),
    ("{type: [string, null]}", "null", "1", ""),
    ("{type: string, nullable: true, enum: [a]}", "null", r#""b""#, ""),
    ("{maximum: 9007199254740992}", "9007199254740992", "9007199254740993", ""),
    ("{exclusiveMinimum: 0.1}", "0.10000000000000000001", "1e-1", ""),
    ("{minimum: 0, exclusiveMinimum: true}", "1", "-0", ""),
    ("{multipleOf: 0.01}", "19.99", "19.999", ""),
    ("{multipleOf: 3}", "123456789012345678901234567890123456789012", "1e40", ""),
    ("{type: integer, format: int64}", "9223372036854775807", "9223372036854775808", ""),
    ("{enum: [1.50, {a: [1], b: 2}]}", r#"{"b":2.0,"a":[10e-1]}"#, "15", ""),
    ("{type: string, enum: [1.10, 007, true]}", r#""1.10""#, r#""1.1""#, ""),
    ("{const: '1'}", r#""1""#, "1", ""),
    ("{maxLength: 2}", r#""😀é""#, r#""abc""#, ""),
    (r"{pattern: '^\d+$'}", r#""42""#, r#""42\n""#, ""),
    ("{format: date}", r#""2024-02-29""#, r#""2023-02-29""#, ""),
    ("{items: {type: string}, minItems: 1}", r#"["a"]"#, r#"["a",1]"#, "/1"),
    ("{prefixItems: [{type: integer}], items: false}", "[1]", "[1,2]", "/1"),
    ("{items: [{type: integer}], additionalItems: {type: string}}", r#"[1,"a"]"#, "[1,2]", "/1"),
    ("{uniqueItems: true}", "[1,10,0.1,-1]", "[1,1.0]", "/1"),
    ("{contains: {type: string}, maxContains: 1}", r#"[1,"a"]"#, r#"["a","b"]"#, ""),
    ("{required: [a/b]}", r#"{"a/b":null}"#, "{}", "/a~1b"),
    ("{required: [id, a], properties: {id: {readOnly: true}}}", r#"{"a":1}"#, r#"{"id":1}"#, "/a"),
    ("{properties: {a: true}, patternProperties: {'^x-': {type: string}}, additionalProperties: false}", r#"{"a":1,"x-b":""}"#, r#"{"b":1}"#, "/b"),
    ("{propertyNames: {maxLength: 1}, maxProperties: 1}", r#"{"a":1}"#, r#"{"ab":1}"#, "/ab"),
    ("{dependentRequired: {a: [b]}}", r#"{"b":1}"#, r#"{"a":1}"#, "/b"),
    ("{dependencies: {a: {required: [b]}}}", "{}", r#"{"a":1}"#, "/b"),
    ("{allOf: [{minimum: 1}, {maximum: 2}]}", "2", "3", ""),
    ("{anyOf: [{type: 'null'}, {type: object, required: [a]}]}", "null", "{}", "/a"),
    ("{oneOf: [{minimum: 1}, {maximum: 2}]}", "3", "2", ""),
    ("{not: {type: string}}", "1", r#""a""#, ""),
    ("{if: {required: [a]}, then: {required: [b]}, else: {required: [c]}}", r#"{"c":1}"#, r#"{"a":1,"c":1}"#, "/b"),
    ("{type: object, properties: {next: {$ref: '#'}}}", r#"{"next":{"next":{}}}"#, r#"{"next":{"next":1}}"#, "/next/next"),
    ("{oneOf: [{$ref: '#/$defs/Cat'}, {$ref: '#/$defs/Dog'}], discriminator: {propertyName: is, mapping: {dog: Dog}}, $defs: {Cat: {}, Dog: {required: [bark]}}}", r#"{"is":"dog","bark":1}"#, r#"{"is":"dog"}"#, "/bark"),
    ("schemas/order.json", r#"{"line":{"n":1}}"#, r#"{"line":{"n":"1"}}"#, "/line/n"),
    ("'schemas/line.yaml#/properties/n'", "1", "{}", ""),
];

fn operations<'a>(schemas: impl IntoIterator<Item = &'a str>) -> String {
    let each = schemas.into_iter().enumerate();
    let each =
        each.map(|(index, schema)| format!("  op{index}: {{ input: {{ body: {schema} }} }}\n"));
    format!("operations:\n{}", each.collect::<String>())
}

#[test]
fn each_keyword_lets_one_body_through_unchanged_and_stops_its_neighbour() {
    let backend = Mock::echo();
    let gateway = Folder::with_api(&backend.url(), &operations(CASES.iter().map(|case| case.0)))
        .file(
            "schemas/order.json",
            "\u{feff}{\"properties\": {\r\n\"line\": {\"$ref\": \"line.yaml\"}}}",
        )
        .file(
            "schemas/line.yaml",
            "properties:\n  n: { type: integer }\n  order: { $ref: order.json }",
        )
        .serve();
    for (index, (schema, valid, invalid, pointer)) in CASES.iter().enumerate() {
        let post =
            |body: &str| gateway.request(&format!("POST /api/op{index}"), &[JSON], body.as_bytes());
        assert_eq!(post(valid).text(), *valid, "{schema}");
        let refused = post(invalid);
        assert_eq!(refused.status(), 400, "{schema}");
        assert_eq!(pointers(&refused), [*pointer], "{schema}");
    }
    assert_eq!(backend.requests().len(), CASES.len());
}

#[test]
fn what_cannot_be_enforced_is_a_mistake_on_its_line() {
    let cases = [
        ("{maxlength: 1}", "did you mean `maxLength`?"),
        (
            "{unevaluatedProperties: false}",
            "`unevaluatedProperties` is not a keyword that is enforced",
        ),
        ("{format: datetime}", "did you mean `date-time`?"),
        (
            "{pattern: '(?=a)'}",
            "the pattern cannot be enforced: look-around",
        ),
        ("{type: text}", "`type` must be object, array"),
        (
            "{properties: {a: {required: true}}}",
            "`required` must be a list of names",
        ),
        ("{minimum: low}", "`minimum` must be a number"),
        (
            "{$ref: '#/$defs/Ordr', $defs: {Order: {}}}",
            "did you mean `Order`?",
        ),
        ("{allOf: [{$ref: '#'}]}", "stands for itself"),
        ("{$ref: 'http://schemas.test/a.json'}", "nothing is fetched"),
        ("none.json", "cannot be read"),
        ("[a]", "expected a schema"),
    ];
    let policy = operations(cases.iter().map(|case| case.0).chain(["schemas/a.json"]));
    let folder = Folder::with_api("http://backend.test", &policy)
        .file("schemas/a.json", "{\n\"not\": {\n\"typ\": 1}}");
    let said = mistakes(&folder);
    for (schema, words) in cases {
        let mut blocks = said.split("\n\n");
        assert!(
            blocks.any(|block| block.contains(schema) && block.contains(words)),
            "{schema}\n{said}"
        );
    }
    assert!(
        said.contains("a.json:3: `typ`") && said.contains("13 mistakes"),
        "{said}"
    );
}

#[test]
fn work_that_doubles_with_each_level_is_cut_short() {
    let twice = "{allOf: [{items: {$ref: '#'}}, {items: {$ref: '#'}}]}";
    let backend = Mock::echo();
    let gateway = Gateway::before(
        &backend,
        &operations([twice, "{items: {$ref: '#'}, uniqueItems: true}"]),
    );
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let post = |call, body: String| gateway.request(call, &[JSON], body.as_bytes());
    assert_eq!(post("POST /api/op0", nested(10)).status(), 200);
    assert_eq!(
        gateway.reason(&post("POST /api/op0", nested(100))),
        "schema_too_costly"
    );
    assert_eq!(post("POST /api/op1", nested(100)).status(), 200);
    let many = Vec::from_iter((0..50_000).map(|number| number.to_string())).join(",");
    assert_eq!(post("POST /api/op1", format!("[{many}]")).status(), 200);
    assert_eq!(
        pointers(&post("POST /api/op1", format!("[{many},{many}]"))).len(),
        20
    );
}
