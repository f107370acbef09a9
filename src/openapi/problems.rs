//! The error replies that every operation shares.

use http::StatusCode;
use serde_json::json;
use utoipa::openapi::header::HeaderBuilder;
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{
    Components, ComponentsBuilder, ContentBuilder, Ref, RefOr, Response, ResponseBuilder,
};

use crate::config::catalog::{Operation, OperationKind};
use crate::problem::{self, Code};
use crate::soap::json_schema::Described;

pub(super) const SCHEMA_NAMES: [&str; 3] = ["Problem", "SoapFault", "ProblemBase"];

/// Each shared reply's name, the code of its example, and its description.
const REPLIES: [(&str, Code, &str); 9] = [
    (
        "InvalidRequest",
        Code::InvalidRequest,
        "The request is not valid. `errors` says where and why, or `fault` holds the backend's own refusal.",
    ),
    (
        "Unauthenticated",
        Code::Unauthenticated,
        "The bearer token is missing or not valid.",
    ),
    ("Forbidden", Code::Forbidden, "The token lacks a scope."),
    (
        "PayloadTooLarge",
        Code::PayloadTooLarge,
        "The body is over the operation's limit.",
    ),
    (
        "UnsupportedMediaType",
        Code::UnsupportedMediaType,
        "The body's type or coding is not one that the operation reads.",
    ),
    (
        "RateLimited",
        Code::RateLimited,
        "The caller is over its rate, or has too many streams open or jobs that have not ended.",
    ),
    (
        "BadGateway",
        Code::BackendUnreachable,
        "The backend failed. `outcome` says whether the call reached it.",
    ),
    (
        "Overloaded",
        Code::Overloaded,
        "The gateway or the backend is at its limit.",
    ),
    (
        "BackendTimeout",
        Code::BackendTimeout,
        "The backend took too long. `outcome` says whether the call reached it.",
    ),
];

pub(super) fn components() -> Components {
    let components = ComponentsBuilder::new()
        .schema(
            SCHEMA_NAMES[0],
            problem_schema().property("fault", Ref::from_schema_name(SCHEMA_NAMES[1])),
        )
        .schema(SCHEMA_NAMES[2], problem_schema())
        .schema(SCHEMA_NAMES[1], fault_schema());
    REPLIES
        .iter()
        .fold(components, |components, (name, code, description)| {
            components.response(*name, shared_reply(*code, description))
        })
        .build()
}

/// References to the shared replies that this operation can give.
pub(super) fn replies(
    operation: &Operation,
    takes_body: bool,
) -> impl Iterator<Item = (String, RefOr<Response>)> {
    let applies = move |code: Code| match code {
        Code::Unauthenticated => operation.auth.is_some(),
        Code::Forbidden => operation
            .auth
            .as_ref()
            .is_some_and(|rule| !rule.scopes.is_empty()),
        Code::PayloadTooLarge | Code::UnsupportedMediaType => takes_body,
        Code::RateLimited => {
            operation.limits.rate.is_some() || matches!(operation.kind, OperationKind::Stream(_))
        }
        _ => true,
    };
    shared(applies)
}

pub(super) fn shared(
    applies: impl Fn(Code) -> bool,
) -> impl Iterator<Item = (String, RefOr<Response>)> {
    REPLIES
        .iter()
        .filter(move |(_, code, _)| applies(*code))
        .map(|(name, code, _)| {
            (
                code.status().as_str().to_owned(),
                Ref::from_response_name(*name).into(),
            )
        })
}

/// A reply whose body is a problem of this schema, or any problem.
pub(super) fn reply(
    description: &str,
    status: StatusCode,
    code: Code,
    schema: Option<Described>,
) -> ResponseBuilder {
    let example = json!({
        "type": "about:blank",
        "title": status.canonical_reason().unwrap_or("Error"),
        "status": status.as_u16(),
        "code": code.name(),
        "detail": "what was found, and what was expected",
        "request_id": "0123456789abcdef0123456789abcdef",
    });
    let content = ContentBuilder::new()
        .schema(Some(
            schema.unwrap_or(Ref::from_schema_name(SCHEMA_NAMES[0]).into()),
        ))
        .example(Some(example));
    ResponseBuilder::new()
        .description(description)
        .content(problem::CONTENT_TYPE, content.build())
}

fn shared_reply(code: Code, description: &str) -> Response {
    let header = |kind: Type, words: &str| {
        HeaderBuilder::new()
            .schema(Some(ObjectBuilder::new().schema_type(kind)))
            .description(Some(words))
            .build()
    };
    let reply = reply(description, code.status(), code, None);
    match code {
        Code::RateLimited | Code::Overloaded => {
            reply.header("Retry-After", header(Type::Integer, "Seconds to wait."))
        }
        Code::Unauthenticated | Code::Forbidden => reply.header(
            "WWW-Authenticate",
            header(Type::String, "The challenge of RFC 6750."),
        ),
        _ => reply,
    }
    .build()
}

fn value(kind: impl Into<SchemaType>, description: &str) -> ObjectBuilder {
    ObjectBuilder::new()
        .schema_type(kind)
        .description(Some(description))
}

/// All but `fault`, which some replies narrow: client generators cannot merge two schemas for one key.
pub(super) fn problem_schema() -> ObjectBuilder {
    let error = ObjectBuilder::new()
        .property(
            "pointer",
            value(
                Type::String,
                "A JSON pointer into the input. It is empty for the request as a whole.",
            ),
        )
        .property("detail", value(Type::String, "What is wrong there."))
        .required("pointer")
        .required("detail");
    let codes = Code::ALL.map(Code::name);
    let problem = value(Type::Object, "An error, as in RFC 9457.")
        .property("type", ObjectBuilder::new().schema_type(Type::String))
        .property(
            "title",
            value(Type::String, "The phrase of the HTTP status."),
        )
        .property("status", ObjectBuilder::new().schema_type(Type::Integer))
        .property(
            "code",
            value(
                Type::String,
                &format!("Stable, for programs to test: `{}`.", codes.join("`, `")),
            ),
        )
        .property("detail", value(Type::String, "For people to read."))
        .property(
            "request_id",
            value(
                Type::String,
                "Also in the `X-Request-Id` header and the gateway's log.",
            ),
        )
        .property("errors", ArrayBuilder::new().items(error))
        .property(
            "outcome",
            value(
                Type::String,
                "How far the backend call got. Only after `not_sent` is trying again always safe.",
            )
            .enum_values(Some(["not_sent", "unknown", "answered"])),
        );
    ["type", "title", "status", "code", "detail", "request_id"]
        .into_iter()
        .fold(problem, ObjectBuilder::required)
}

pub(super) fn fault_schema() -> ObjectBuilder {
    value(Type::Object, "The backend's SOAP fault.")
        .property(
            "code",
            value(
                Type::String,
                "Without its prefix, such as `Client` or `Receiver`.",
            ),
        )
        .property(
            "subcodes",
            ArrayBuilder::new().items(ObjectBuilder::new().schema_type(Type::String)),
        )
        .property("message", ObjectBuilder::new().schema_type(Type::String))
        .property(
            "name",
            value(
                Type::String,
                "The WSDL's name for the fault, if it declares it.",
            ),
        )
        .property(
            "detail",
            value(
                SchemaType::AnyValue,
                "Typed if the fault has a `name`, and otherwise XML nodes under `$any`.",
            ),
        )
        .required("code")
        .required("message")
}
