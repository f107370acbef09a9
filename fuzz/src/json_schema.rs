//! The JSON Schemas and examples that are made from a contract's types.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::oracles;
use crate::soap::json_schema::{Direction, Schemas};
use crate::soap::{Operation, example};

/// Every reference in the operation's schemas resolves, and its example is a request that it takes.
pub fn check(operation: &Operation) {
    let mut schemas = Schemas::new(&operation.plans, &[operation], &[]);
    let mut roots = vec![schemas.message(
        &operation.input,
        Direction::Request,
        &[],
        (operation.input.headers, &[]),
    )];
    roots.extend(
        operation
            .output
            .iter()
            .map(|output| schemas.message(output, Direction::Reply, &[], (output.headers, &[]))),
    );
    roots.extend(
        operation
            .faults
            .iter()
            .map(|fault| schemas.element(&fault.detail, Direction::Reply)),
    );
    let definitions = schemas.into_definitions();
    let definitions = BTreeMap::from_iter(definitions.map(|(name, schema)| (name.unique, schema)));
    let document = serde_json::json!({"roots": roots, "components": {"schemas": definitions}});
    assert_references_resolve(&document, &document);

    example::reply(operation);
    if let Some(example) = example::request(operation) {
        let text = example.to_string();
        let value = crate::formats::json::parse(text.as_bytes()).expect("an example is JSON");
        oracles::well_formed(
            &operation
                .write_request(value, "urn:to")
                .expect("an example is valid"),
        );
    }
}

fn assert_references_resolve(document: &Value, value: &Value) {
    match value {
        Value::Array(items) => items
            .iter()
            .for_each(|item| assert_references_resolve(document, item)),
        Value::Object(members) => {
            if let Some(Value::String(location)) = members.get("$ref") {
                assert!(
                    document.pointer(&location[1..]).is_some(),
                    "{location} leads nowhere"
                );
            }
            members
                .values()
                .for_each(|member| assert_references_resolve(document, member));
        }
        _ => {}
    }
}
