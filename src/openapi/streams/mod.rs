//! Topics: their HTTP routes in OpenAPI, and their WebSocket in AsyncAPI.

pub mod asyncapi;
mod schemas;

use serde_json::{Value, json};
use utoipa::openapi::path::{
    HttpMethod, OperationBuilder, ParameterBuilder, ParameterIn, PathItem,
};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{ContentBuilder, RefOr, Required, Response, ResponseBuilder, Schema};

use super::operation::{Parts, parameter};
use super::{exact, jobs};
use crate::config::catalog::{Api, Stream, StreamEndpoint};
use crate::config::topics::{Action, Rule};
use crate::problem::Code;

const JSON: &str = "application/json";

/// What callers may do, as a Markdown table.
fn rules_table<'r>(rules: impl Iterator<Item = &'r Rule>) -> String {
    let code = |items: Vec<String>| {
        Vec::from_iter(
            items
                .iter()
                .map(|item| format!("`{}`", item.replace('|', "\\|"))),
        )
        .join(", ")
    };
    let rows = rules.map(|rule| {
        let topics = code(rule.topics.iter().map(ToString::to_string).collect());
        let actions: Vec<_> = rule.actions.iter().map(|action| action.name()).collect();
        format!(
            "| {topics} | {} | {} |\n",
            actions.join(", "),
            code(rule.scopes.clone())
        )
    });
    format!(
        "| Topics | Actions | Further scopes |\n|---|---|---|\n{}",
        String::from_iter(rows)
    )
}

/// The names of a stream that the rules allow, where they spell one out.
fn example_names(stream: &Stream, action: Action) -> Option<[String; 3]> {
    let patterns = || stream.rules.with(action).flat_map(|rule| &rule.topics);
    let named = stream
        .rules
        .0
        .iter()
        .flat_map(|rule| &rule.topics)
        .filter_map(|pattern| pattern.only_match());
    let allowed = named
        .into_iter()
        .find(|names| patterns().any(|pattern| pattern.matches(names)));
    allowed.map(|names| names.map(str::to_owned))
}

pub(super) fn description(api: &Api, entrance: StreamEndpoint) -> String {
    let rules = api
        .stream
        .iter()
        .flat_map(|stream| stream.rules.with(action_of(entrance)));
    format!(
        "{}\nThe same topics are on a WebSocket at `{}`, which `/asyncapi/{}.json` describes.",
        rules_table(rules),
        if api.path.is_empty() { "/" } else { &api.path },
        api.name
    )
}

fn action_of(entrance: StreamEndpoint) -> Action {
    if entrance == StreamEndpoint::Publish {
        Action::Publish
    } else {
        Action::Subscribe
    }
}

/// `names` are those of the route's parameters.
pub(super) fn parts(api: &Api, entrance: StreamEndpoint, names: &[String]) -> Parts {
    let example = api
        .stream
        .as_ref()
        .and_then(|stream| example_names(stream, action_of(entrance)));
    let mut parts = Parts::default();
    for (index, name) in names.iter().enumerate() {
        let path = parameter(name, ParameterIn::Path, true).schema(Some(schema(&schemas::name())));
        parts
            .parameters
            .push(path.example(example.as_ref().map(|names| json!(names[index]))));
    }
    parts.replies.extend([jobs::problem(
        Code::Forbidden,
        "No rule allows the topic, or the token lacks a scope.",
    )]);
    if entrance == StreamEndpoint::Publish {
        let content = |schema: RefOr<Schema>| ContentBuilder::new().schema(Some(schema));
        let body = content(schema(&schemas::publication()))
            .example(Some(json!({"event": schemas::example_event()})));
        parts.body = Some(
            RequestBodyBuilder::new()
                .required(Some(Required::True))
                .content(JSON, body.build()),
        );
        let accepted = ResponseBuilder::new()
            .description(
                "The provider has read the event. Only `reply` can say whether it took it.",
            )
            .content(JSON, content(schema(&schemas::receipt())).build());
        parts.replies.insert("202".to_owned(), accepted.into());
        return parts;
    }
    if entrance == StreamEndpoint::Query {
        let sql = parameter("sql", ParameterIn::Query, true).schema(Some(schema(&schemas::sql())));
        parts.parameters.push(
            sql.example(example.map(|[.., stream]| json!(format!("SELECT * FROM {stream}")))),
        );
    }
    parts
        .parameters
        .extend(options(&schemas::subscribe_options()));
    parts.replies.insert(
        "200".to_owned(),
        events("Each event is a frame of the provider's, untouched."),
    );
    parts
}

/// `GET /jobs/events`.
pub(super) fn job_events() -> PathItem {
    let operation = OperationBuilder::new()
        .tag("jobs")
        .operation_id(Some("jobs.events"))
        .summary(Some("Follow the caller's own jobs, as Server-Sent Events"))
        .description(Some("The same path takes a WebSocket. `/asyncapi/jobs.json` describes that, and the frames."))
        .parameters(Some(options(&schemas::job_options()).map(ParameterBuilder::build).collect::<Vec<_>>()))
        .response("200", events("Each event is a frame of the topic `/jobs`."));
    PathItem::new(HttpMethod::Get, operation)
}

/// The query and the header of a subscription.
fn options(options: &Value) -> impl Iterator<Item = ParameterBuilder> {
    let prefer = parameter("Prefer", ParameterIn::Header, false)
        .description(Some(
            "`wait=N` ends the reply after N seconds. Swagger UI shows nothing before then.",
        ))
        .schema(Some(schema(&json!({"type": "string"}))))
        .example(Some(json!("wait=3")));
    let each = options["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, option)| {
            let mut option = option.clone();
            let description = option
                .as_object_mut()
                .and_then(|option| option.shift_remove("description"));
            parameter(name, ParameterIn::Query, false)
                .description(description.as_ref().and_then(Value::as_str))
                .schema(Some(schema(&option)))
        });
    each.chain([prefer])
}

fn events(description: &str) -> RefOr<Response> {
    let description = format!("{description} One named `problem` says why the stream is ending.");
    let reply = ResponseBuilder::new().description(description);
    reply
        .content("text/event-stream", ContentBuilder::new().build())
        .into()
}

fn schema(schema: &Value) -> RefOr<Schema> {
    exact::schema(
        &crate::formats::json::parse(schema.to_string().as_bytes()).expect("it was just written"),
    )
}
