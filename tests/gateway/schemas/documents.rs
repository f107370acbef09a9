//! OpenAPI says what is enforced.

use serde_json::json;

use super::document;
use crate::harness::Folder;

const POLICY: &str = r#"
operations:
  load:
    route: ['GET /{id}', 'POST /{id}']
    input:
      params: { properties: { id: { type: integer, description: Which one. } } }
      query:
        required: [code]
        properties: { code: { type: string, example: 007 }, values: { type: object } }
        additionalProperties: { type: string }
      form: { properties: { file: { type: string, format: binary } } }
    output:
      status: 201
      body:
        properties:
          total: { type: number, nullable: true, maximum: 12345678901234567890.10, exclusiveMaximum: true }
          problem: { $ref: '#/$defs/Problem' }
        $defs: { Problem: { items: { $ref: '#/$defs/Problem' } } }
"#;

#[test]
fn parameters_uploads_and_replies_are_described() {
    let folder = Folder::with_api("http://backend.test", POLICY);
    let described = document(&folder);
    let (get, post) = (
        &described["paths"]["/api/{id}"]["get"],
        &described["paths"]["/api/{id}"]["post"],
    );
    assert_eq!(
        get["parameters"],
        json!([
            {"name": "id", "in": "path", "required": true, "description": "Which one.", "schema": {"type": "integer"}},
            {"name": "code", "in": "query", "required": true, "example": "007", "schema": {"type": "string", "examples": ["007"]}},
            {"name": "values", "in": "query", "required": false, "content": {"application/json": {"schema": {"type": "object"}}}},
            {"name": "variables", "in": "query", "required": false, "description": "Further query parameters, of any name.",
             "style": "form", "explode": true, "example": {}, "schema": {"type": "object", "additionalProperties": {"type": "string"}}},
        ])
    );
    assert!(get.get("requestBody").is_none());
    let upload = json!({"properties": {"file": {"type": "string", "format": "binary"}}});
    assert_eq!(
        post["requestBody"],
        json!({"content": {"multipart/form-data": {"schema": upload}}})
    );

    let reply = &post["responses"]["201"]["content"]["application/json"]["schema"]["properties"];
    assert_eq!(reply["total"]["type"], json!(["number", "null"]));
    let name = reply["problem"]["$ref"]
        .as_str()
        .unwrap()
        .rsplit('/')
        .next()
        .unwrap();
    assert_ne!(name, "Problem");
    assert_eq!(
        described["components"]["schemas"][name],
        json!({"items": reply["problem"]})
    );
    let text = String::from_utf8(folder.run(&["openapi", "."]).stdout).unwrap();
    assert!(text.contains(r#""exclusiveMaximum": 12345678901234567890.10"#));
}
