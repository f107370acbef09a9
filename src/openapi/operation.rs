//! One route of one operation: its parameters, body, replies, security and limits.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use utoipa::openapi::path::{
    Operation as Described, OperationBuilder, Parameter, ParameterBuilder, ParameterIn,
    ParameterStyle,
};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::{
    AdditionalProperties, AllOfBuilder, AnyOfBuilder, ObjectBuilder, SchemaType, Type,
};
use utoipa::openapi::{
    Content, ContentBuilder, Ref, RefOr, Required, Response, ResponseBuilder, Schema,
};

use super::schema::{Direction, Schemas, markdown};
use super::security::Schemes;
use super::{exact, example, faces, interface, jobs, json_schema, mapped, problems, streams};
use crate::catalog::{Api, Kind, Operation, Route, Segment, SoapOperation};
use crate::limits::Limits;
use crate::problem::Code;
use crate::soap::DeclaredFault;

const JSON: &str = "application/json";
/// A longer first line is no summary.
const MAX_SUMMARY: usize = 120;

pub(super) struct Describer<'c> {
    pub api: &'c Api,
    pub schemes: &'c Schemes<'c>,
    /// For an API that has SOAP operations.
    pub schemas: Option<Schemas<'c>>,
    /// For an API whose operations have JSON Schemas.
    pub writer: Option<json_schema::Writer<'c>>,
}

/// What differs between the kinds of operation.
#[derive(Default)]
pub(super) struct Parts {
    /// Those of the path come first.
    pub parameters: Vec<ParameterBuilder>,
    pub body: Option<RequestBodyBuilder>,
    pub replies: BTreeMap<String, RefOr<Response>>,
}

impl Describer<'_> {
    /// `names` are what the document calls the route's parameters.
    pub fn describe(
        &mut self,
        operation: &Operation,
        route: &Route,
        method: &Method,
        names: &[String],
        mapped_index: Option<usize>,
    ) -> Described {
        let mut parts = match (&operation.kind, &mut self.schemas) {
            (Kind::Soap(soap), Some(schemas)) => soap_parts(schemas, soap, route, method, names),
            (Kind::Stream(entrance), _) => streams::parts(self.api, *entrance, names),
            _ => http_parts(&operation.limits, route, method, names),
        };
        if operation.kind.is_local() {
            parts.parameters.truncate(names.len());
            parts.body.take_if(|_| !operation.needs_body);
            parts.replies = faces::replies(&operation.kind);
        }
        let mut extensions = vec![("x-limits", limits_json(operation))];
        if let Some(index) = mapped_index {
            extensions.push((mapped::INDEX, index.into()));
            extensions.extend(
                self.backend_input(operation)
                    .map(|schema| (mapped::BACKEND_INPUT, json!(schema))),
            );
        }
        if let (Some(interface), Some(writer)) = (&operation.interface, &mut self.writer) {
            interface::describe(writer, interface, route, method, names, &mut parts);
        }
        let mut replies: BTreeMap<_, _> =
            problems::replies(operation, parts.body.is_some()).collect();
        replies.extend(
            faces::problems(operation)
                .into_iter()
                .chain(jobs::replies(operation)),
        );
        for (status, own) in parts.replies {
            let reply = match (replies.remove(&status), &operation.kind) {
                (Some(gateways), Kind::Http(_)) => from_either(own, gateways),
                _ => own,
            };
            replies.insert(status, reply);
        }
        parts
            .parameters
            .extend(jobs::parameters(operation.job.as_ref()));
        let (summary, mut description) = summary_and_description(operation, parts.body.is_some());
        if let Kind::Stream(entrance) = operation.kind {
            description = format!(
                "{}\n\n{description}",
                streams::description(self.api, entrance)
            );
        }
        let parameters: Vec<Parameter> = parts
            .parameters
            .into_iter()
            .map(ParameterBuilder::build)
            .collect();
        let described = OperationBuilder::new()
            .tag(&self.api.name)
            .summary(summary)
            .description(Some(description))
            .parameters((!parameters.is_empty()).then_some(parameters))
            .request_body(parts.body.map(RequestBodyBuilder::build))
            .securities(Some(self.schemes.requirements(operation.auth.as_ref())))
            .extensions(Some(extensions.into_iter().collect()));
        replies
            .into_iter()
            .fold(described, |described, (status, reply)| {
                described.response(status, reply)
            })
            .build()
    }

    /// The schema of all that the backend takes, which a request's mapping makes.
    fn backend_input(&mut self, operation: &Operation) -> Option<RefOr<Schema>> {
        operation.request.as_ref()?;
        match operation.kind.soap() {
            Some(soap) => Some(self.schemas.as_mut()?.message(
                &soap.contract.input,
                Direction::Request,
                &[],
            )),
            None => Some(exact::schema(
                &self
                    .writer
                    .as_mut()?
                    .schema(operation.interface.as_ref()?.input.mapped_body?),
            )),
        }
    }
}

/// A status that both the backend and the gateway may answer with.
fn from_either(backends: RefOr<Response>, gateways: RefOr<Response>) -> RefOr<Response> {
    let RefOr::T(mut reply) = backends else {
        return gateways;
    };
    let added = match gateways {
        RefOr::T(gateways) => Vec::from_iter(gateways.content),
        RefOr::Ref(_) => {
            let problem = content(Ref::from_schema_name(problems::SCHEMA_NAMES[0]), None);
            vec![(crate::problem::CONTENT_TYPE.to_owned(), problem.into())]
        }
    };
    for (name, content) in added {
        // Two schemas for one type would each be wrong for the other's replies.
        let is_shared = reply.content.contains_key(&name);
        reply.content.insert(
            name,
            if is_shared {
                Content::default().into()
            } else {
                content
            },
        );
    }
    reply.into()
}

fn summary_and_description(operation: &Operation, takes_body: bool) -> (Option<&str>, String) {
    let text = operation.description.as_deref().unwrap_or_default();
    let (first, rest) = text.split_once("\n\n").unwrap_or((text, ""));
    let is_summary =
        !first.is_empty() && first.len() <= MAX_SUMMARY && !first.contains(['\n', '&', '`']);
    let limits = &operation.limits;
    let mut terms = vec![format!("{:?} for the backend", timeout(operation))];
    terms.extend(takes_body.then(|| format!("a body of {}", size(limits.request_body))));
    terms.extend(
        limits
            .rate
            .map(|rate| format!("{} calls in {:?} for each caller", rate.count, rate.period)),
    );
    let cache = operation.cache.map(|cache| {
        format!(
            " A reply may be up to {:?} old; `Cache-Status` says if it is.",
            cache.ttl
        )
    });
    let scopes = operation
        .auth
        .as_ref()
        .filter(|rule| !rule.scopes.is_empty())
        .map(|rule| format!("Scopes: `{}`. ", rule.scopes.join("`, `")));
    let description = format!(
        "{}\n\n{}Limits: {}.{}",
        if is_summary { rest } else { text },
        scopes.unwrap_or_default(),
        terms.join(", "),
        cache.unwrap_or_default()
    );
    (
        is_summary.then_some(first),
        description.trim_start().to_owned(),
    )
}

fn size(bytes: u64) -> String {
    let units = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "KB"),
    ];
    let unit = units
        .into_iter()
        .find(|(size, _)| bytes > 0 && bytes.is_multiple_of(*size));
    unit.map_or(format!("{bytes} bytes"), |(size, name)| {
        format!("{} {name}", bytes / size)
    })
}

fn timeout(operation: &Operation) -> std::time::Duration {
    operation
        .job
        .as_ref()
        .map_or(operation.limits.timeout, |job| job.timeout)
}

fn limits_json(operation: &Operation) -> Value {
    let limits = &operation.limits;
    let mut described = json!({"request_body_bytes": limits.request_body, "timeout_seconds": timeout(operation).as_secs_f64()});
    if let Some(rate) = limits.rate {
        described["rate"] =
            json!({"count": rate.count, "seconds": rate.period.as_secs_f64(), "burst": rate.burst});
    }
    described
}

pub(super) fn parameter(name: &str, place: ParameterIn, required: bool) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(place)
        .required(if required {
            Required::True
        } else {
            Required::False
        })
}

fn content(schema: impl Into<RefOr<Schema>>, example: Option<Value>) -> Content {
    ContentBuilder::new()
        .schema(Some(schema))
        .example(example)
        .build()
}

fn http_parts(limits: &Limits, route: &Route, method: &Method, names: &[String]) -> Parts {
    let text = || ObjectBuilder::new().schema_type(Type::String);
    let mut parts = Parts::default();
    for (segment, name) in route
        .segments
        .iter()
        .filter(|segment| !matches!(segment, Segment::Literal(_)))
        .zip(names)
    {
        let path = parameter(name, ParameterIn::Path, true).schema(Some(text()));
        parts.parameters.push(match segment {
            Segment::Rest(_) => path.description(Some("The rest of the path, slashes included.")),
            _ => path,
        });
    }
    let any_names =
        ObjectBuilder::new().additional_properties(Some(AdditionalProperties::FreeForm(true)));
    let query = parameter("query", ParameterIn::Query, false)
        .description(Some("Any query parameters, which are passed on."));
    parts.parameters.push(
        query
            .style(Some(ParameterStyle::Form))
            .explode(Some(true))
            .schema(Some(any_names))
            .example(Some(json!({}))),
    );

    let anything = || ObjectBuilder::new().schema_type(SchemaType::AnyValue);
    if matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        let listed = limits.content_types.iter().map(ToString::to_string);
        let types: Vec<String> = if limits.content_types.is_empty() {
            vec![JSON.to_owned(), "*/*".to_owned()]
        } else {
            listed.collect()
        };
        parts.body = Some(
            types
                .into_iter()
                .fold(RequestBodyBuilder::new(), |body, name| {
                    body.content(name, content(anything(), None))
                }),
        );
    }
    let reply = ResponseBuilder::new()
        .description("The backend's reply, as it gave it.")
        .content("*/*", content(anything(), None));
    parts.replies.insert("default".to_owned(), reply.into());
    parts
}

fn soap_parts(
    schemas: &mut Schemas,
    soap: &SoapOperation,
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
                schemas.message(input, Direction::Request, &in_path),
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
                        schemas.message(output, Direction::Reply, &[]),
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
