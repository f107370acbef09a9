//! The messages of an operation that passes HTTP through, of which little is known.

use http::Method;

use super::json::{anything, object, text, typed};
use super::signature::{Content, JSON, Location, Media, Messages, Parameter, Reply, RequestBody};
use crate::formats::json::Value;
use crate::limits::Limits;
use crate::rest::route::{Route, Segment};

pub(super) fn messages(limits: &Limits, route: &Route, method: &Method) -> Messages {
    let mut parameters = path_parameters(route);
    let any_names = object([
        ("type", text("object")),
        ("additionalProperties", Value::Bool(true)),
    ]);
    let query = Parameter::free_form("query", any_names);
    parameters.push(query.described("Any query parameters, which are passed on."));
    let reply = Reply::new(
        "The backend's reply, as it gave it.",
        Content::of("*/*", anything()),
    );
    Messages {
        parameters,
        body: body(limits, method),
        replies: [reply.at("default")].into(),
    }
}

pub(super) fn path_parameters(route: &Route) -> Vec<Parameter> {
    let parameter = |name| Parameter::new(name, Location::Path, true, typed("string"));
    let parameters = route.segments.iter().filter_map(|segment| match segment {
        Segment::Literal(_) => None,
        Segment::Param(name) => Some(parameter(name)),
        Segment::Rest(name) => {
            Some(parameter(name).described("The rest of the path, slashes included."))
        }
    });
    parameters.collect()
}

/// Any body, of the types that the limits allow.
pub(super) fn body(limits: &Limits, method: &Method) -> Option<RequestBody> {
    if !matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        return None;
    }
    let mut types = Vec::from_iter(limits.content_types.iter().map(ToString::to_string));
    if types.is_empty() {
        types = vec![JSON.to_owned(), "*/*".to_owned()];
    }
    types.sort();
    let content = types.into_iter().map(|name| (name, anything().into()));
    Some(RequestBody::new(content.collect(), false))
}

/// Adds the gateway's own reply to a backend's that has the same status.
pub(super) fn share_status(backends: &mut Reply, gateways: &Reply) {
    for (name, media) in &gateways.content.0 {
        let media = match gateways.shared_as {
            // Two schemas for one type would each be wrong for the other's replies.
            _ if backends.content.0.contains_key(name) => Media::default(),
            Some(_) => Media {
                example: None,
                ..media.clone()
            },
            None => media.clone(),
        };
        backends.content.0.insert(name.clone(), media);
    }
}
