//! The parameters, body, replies and faults of a SOAP operation.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde_json::Value;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::{AllOfBuilder, AnyOfBuilder, ObjectBuilder, Type};
use utoipa::openapi::{Ref, RefOr, Required, Response, ResponseBuilder};

use super::operation::{JSON, Parts, content, parameter};
use super::problems;
use crate::config::catalog::{SoapHeaders, SoapOperation};
use crate::problem::Code;
use crate::rest::route::Route;
use crate::soap::json_schema::{Direction, Schemas};
use crate::soap::wsdl::markdown;
use crate::soap::{DeclaredFault, example};

pub(super) fn parts(
    schemas: &mut Schemas,
    (soap, headers): (&SoapOperation, &SoapHeaders),
    route: &Route,
    method: &Method,
    names: &[String],
) -> Parts {
    let (contract, input) = (&*soap.contract, &soap.contract.input);
    let in_path: Vec<&str> = route.param_names().collect();
    let (mut example, mut parts) = (example::request(contract), Parts::default());
    let takes_body = match *method {
        Method::GET | Method::HEAD | Method::OPTIONS => false,
        Method::DELETE => contract.key_that_needs_a_body().is_some(),
        _ => true,
    };
    let object = contract
        .plans
        .object(input.content)
        .expect("a message is an object");
    let in_query = object
        .keys()
        .filter(|key| !takes_body && !in_path.contains(key))
        .map(|key| (key, key, ParameterIn::Query));
    for (key, name, place) in in_path
        .iter()
        .zip(names)
        .map(|(key, name)| (*key, name.as_str(), ParameterIn::Path))
        .chain(in_query)
    {
        // A mapping may read a part of the path that is no field.
        let text = || {
            (place == ParameterIn::Path)
                .then(|| ObjectBuilder::new().schema_type(Type::String).into())
        };
        let Some(schema) = schemas.parameter(input.content, key).or_else(text) else {
            continue;
        };
        let required =
            place == ParameterIn::Path || object.required_keys().any(|required| required == key);
        // Swagger UI sends whatever has an example, so only what is required gets one.
        let example = example
            .as_mut()
            .and_then(Value::as_object_mut)
            .and_then(|example| example.shift_remove(key))
            .filter(|_| required);
        let description = object
            .declaration(key)
            .and_then(|element| element.declared.documentation.as_deref())
            .map(markdown);
        parts.parameters.push(
            parameter(name, place, required)
                .description(description)
                .schema(Some(schema))
                .example(example),
        );
    }
    if takes_body {
        let is_needed = object.keys().any(|key| !in_path.contains(&key))
            || contract.key_that_needs_a_body().is_some();
        let body = RequestBodyBuilder::new().content(
            JSON,
            content(
                schemas.message(
                    input,
                    Direction::Request,
                    &in_path,
                    (input.headers, &headers.closed),
                ),
                example,
            ),
        );
        parts.body = Some(body.required(is_needed.then_some(Required::True)));
    }
    let (status, reply) = match &contract.output {
        Some(output) => (
            "200",
            ResponseBuilder::new()
                .description("The operation's result.")
                .content(
                    JSON,
                    content(
                        schemas.message(output, Direction::Reply, &[], (output.headers, &[])),
                        example::reply(contract),
                    ),
                ),
        ),
        None => (
            "204",
            ResponseBuilder::new().description("The backend has accepted the message."),
        ),
    };
    parts.replies.insert(status.to_owned(), reply.into());
    parts.replies.extend(fault_replies(schemas, soap));
    parts
}

/// A reply for each status that a declared fault, or a code in the policy, can have.
fn fault_replies(schemas: &mut Schemas, soap: &SoapOperation) -> Vec<(String, RefOr<Response>)> {
    let mut by_status: BTreeMap<StatusCode, (Vec<&str>, Vec<&DeclaredFault>)> = BTreeMap::new();
    for fault in &soap.contract.faults {
        let (names, declared) = by_status
            .entry(
                soap.status_of(&fault.name)
                    .unwrap_or(StatusCode::UNPROCESSABLE_ENTITY),
            )
            .or_default();
        names.push(&fault.name);
        declared.push(fault);
    }
    for (code, status) in soap
        .fault_statuses
        .iter()
        .filter(|(code, _)| !soap.contract.declares_fault(code))
    {
        by_status.entry(*status).or_default().0.push(code);
    }
    let replies = by_status.into_iter().map(|(status, (names, declared))| {
        let shares_status = names.len() > declared.len()
            || !soap
                .fault_statuses
                .iter()
                .all(|(listed, _)| soap.contract.declares_fault(listed));
        let mut forms = AnyOfBuilder::new();
        for fault in &declared {
            let name = ObjectBuilder::new()
                .schema_type(Type::String)
                .enum_values(Some([fault.name.as_str()]));
            forms = forms.item(
                problems::fault_schema()
                    .title(Some(&fault.name))
                    .property("name", name)
                    .property("detail", schemas.element(&fault.detail, Direction::Reply))
                    .required("name"),
            );
        }
        // A code that the policy lists, or the gateway's own use of the status, can bring other faults.
        if shares_status || matches!(status, StatusCode::BAD_REQUEST | StatusCode::BAD_GATEWAY) {
            forms = forms.item(Ref::from_schema_name(problems::SCHEMA_NAMES[1]));
        }
        let typed = AllOfBuilder::new()
            .item(Ref::from_schema_name(problems::SCHEMA_NAMES[2]))
            .item(ObjectBuilder::new().property("fault", forms));
        let description = format!(
            "The backend answered with the fault `{}`.",
            names.join("` or `")
        );
        (
            status.as_str().to_owned(),
            problems::reply(
                &description,
                status,
                Code::SoapFault,
                (!declared.is_empty()).then(|| typed.into()),
            )
            .into(),
        )
    });
    replies.collect()
}
