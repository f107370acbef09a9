//! Operations with steps in OpenAPI.

use super::*;

/// The operation's entry in its API's document, with the references of its schemas resolved.
fn described(folder: Folder, path: &str, method: &str) -> Value {
    fn resolved(value: &Value, whole: &Value) -> Value {
        match value {
            Value::Object(members) if let Some(Value::String(target)) = members.get("$ref") => {
                resolved(whole.pointer(&target[1..]).expect(target), whole)
            }
            Value::Object(members) => (members.iter())
                .map(|(key, own)| (key.clone(), resolved(own, whole)))
                .collect(),
            Value::Array(items) => items.iter().map(|own| resolved(own, whole)).collect(),
            other => other.clone(),
        }
    }
    let output = folder.run(&["openapi", ".", "--api", "api"]);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let whole: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        whole["paths"].as_object().unwrap().len(),
        1,
        "a step is no operation"
    );
    resolved(&whole["paths"][path][method], &whole)
}

fn schema(message: &Value) -> &Value {
    &message["content"]["application/json"]["schema"]
}

#[test]
fn types_follow_values_into_and_out_of_the_steps_of_another_api() {
    let steps = [
        "retrieve: { api: crm, response: { select: /record, failed: [{ when: response.body.record.owner == '', status: 410 }] } }",
        "query: { api: crm, when: request.body.list, request: { body: { text: request.body.text } } }",
        "remove: { api: crm, each: request.body.others, request: { body: { id: each } } }",
    ];
    let more = "route: POST /{id}\nresponse: { body: { record: steps.retrieve.body, found: steps.query.body.result.records, gone: 'steps.remove.map(one, one.body.removed)' } }";
    let folder = with_crm(Folder::with_api(
        "http://backend.test",
        &with_steps(&steps, more),
    ));
    let operation = described(folder, "/api/{id}", "post");
    assert_eq!(operation["parameters"][0]["schema"]["type"], "integer");
    let body = schema(&operation["requestBody"]);
    let types = ["/list/type", "/text/type", "/others/items/type"]
        .map(|path| body["properties"].pointer(path).cloned());
    assert_eq!(
        types,
        ["boolean", "string", "integer"].map(|name| Some(json!(name))),
        "{body}"
    );
    assert_eq!(body["additionalProperties"], false);
    assert_eq!(body["required"], json!(["list"]));

    let reply = schema(&operation["responses"]["200"]);
    let types = [
        "/record/properties/owner/type",
        "/found/items/properties/id/type",
        "/gone/items/type",
    ];
    assert_eq!(
        types.map(|path| reply["properties"].pointer(path).cloned()),
        ["string", "integer", "boolean"].map(|name| Some(json!(name))),
        "{reply}"
    );
    assert!(!reply["required"].to_string().contains("found"));
    assert!(
        operation["responses"]["410"]
            .to_string()
            .contains("not_sent`, or a list")
    );
}

#[test]
fn without_a_body_of_its_own_an_operation_has_that_of_its_last_step() {
    let steps = [
        "retrieve:",
        "remove: { when: steps.retrieve.body.record.owner == caller.sub }",
    ];
    let folder = soap::folder(&crm(), &with_steps(&steps, "route: DELETE /{id}"));
    let policy = std::fs::read_to_string(folder.path().join("api.yaml")).unwrap();
    let replies = &described(
        folder.file("api.yaml", policy.replace(", expose: all", "")),
        "/api/{id}",
        "delete",
    )["responses"];
    assert_eq!(
        schema(&replies["200"])["properties"]["removed"]["type"],
        "boolean"
    );
    assert!(
        replies["204"].is_object() && replies["404"].is_object(),
        "{replies}"
    );
}
