//! Builds a SOAP request from a caller's JSON, path and query.

use std::borrow::Cow;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::headers::identify;
use super::internal::target_below;
use super::mapped::Mapped;
use super::{Input, InvalidInput, soap_headers};
use crate::config::catalog::SoapOperation;
use crate::formats::json::{self, Value, pointer_segment};
use crate::formats::urlencoded::{self, Pair};
use crate::net::http_client::{Endpoint, Request};
use crate::rest::mapping::{KnownKeys, MappingError};
use crate::soap::Outgoing;
use crate::soap::codec::{Violation, suggestion};

pub(super) fn prepare(
    operation: &SoapOperation,
    input: &Input<'_>,
    mapped: Option<&Mapped<'_>>,
) -> Result<Request, InvalidInput> {
    let mut request = match streamed(operation, input) {
        Some(request) => request?,
        None => from_tree(operation, input, mapped)?,
    };
    identify(input, &mut request);
    (mapped.into_iter()).try_for_each(|mapped| mapped.finish_soap(&mut request))?;
    Ok(request)
}

fn from_tree(
    operation: &SoapOperation,
    input: &Input<'_>,
    mapped: Option<&Mapped<'_>>,
) -> Result<Request, InvalidInput> {
    with_value(operation, input, |mut value, mut violations| {
        let headers = &input.matched.operation.soap_headers;
        if let Some(mapped) = mapped {
            value = match mapped.soap_input(operation, headers, value) {
                // A misspelt key is the better explanation of a value that is missing.
                Err(InvalidInput::Unmappable(MappingError::Eval(_))) if !violations.is_empty() => {
                    return Err(InvalidInput::Schema(violations));
                }
                mapped => mapped?,
            };
        }
        soap_headers::admit(headers, operation, &mut value)?;
        match envelope(
            operation,
            value,
            &input.matched.api.backend.endpoint,
            operation.address.as_deref(),
        ) {
            Ok(request) if violations.is_empty() => Ok(request),
            Ok(_) => Err(InvalidInput::Schema(violations)),
            Err(InvalidInput::Schema(mut others)) => {
                if let Some(mapped) = mapped {
                    others = mapped.in_callers_terms(others);
                }
                // A parameter that was refused is not missing as well.
                others.retain(|new| violations.iter().all(|known| known.pointer != new.pointer));
                violations.extend(others);
                Err(InvalidInput::Schema(violations))
            }
            Err(other) => Err(other),
        }
    })
}

/// The fast path for a valid body that is the whole input, with no parameter, and no mapping of the body.
fn streamed(operation: &SoapOperation, input: &Input<'_>) -> Option<Result<Request, InvalidInput>> {
    let has_parameters = input.query().is_some() || input.params().next().is_some();
    let mapping = input.matched.operation.request.as_ref();
    if has_parameters || mapping.is_some_and(|mapping| !mapping.content.is_empty()) {
        return None;
    }
    let url = (operation.address.as_deref()).unwrap_or(input.matched.api.backend.endpoint.url());
    let outgoing = (operation.contract).stream_request(&input.body, url.as_str())?;
    Some(post(outgoing, url))
}

/// Calls `then` with the whole input as one value, and with the violations of its parameters.
pub(super) fn with_value<T>(
    operation: &SoapOperation,
    input: &Input<'_>,
    then: impl FnOnce(Value<'_>, Vec<Violation>) -> Result<T, InvalidInput>,
) -> Result<T, InvalidInput> {
    let mapping = input.matched.operation.request.as_ref();
    if let Some(mapping) = mapping.filter(|mapping| mapping.content.replaces) {
        let unknown = (mapping.known_keys.as_ref()).map(|known| unknown_keys(known, input));
        return then(Value::Null, unknown.transpose()?.unwrap_or_default());
    }
    let body = json::as_utf8(&input.body);
    let mut value = if body.trim_ascii().is_empty() {
        Value::Object(Vec::new())
    } else {
        json::parse_message(&body)?
    };
    let mut violations = mapping.map_or(Vec::new(), |mapping| mapping.conflicts(&value));
    violations.extend(add_parameters(operation, input, &mut value));
    then(value, violations)
}

/// The keys of the body and the query parameters that no expression reads.
fn unknown_keys(known: &KnownKeys, input: &Input<'_>) -> Result<Vec<Violation>, InvalidInput> {
    let own = input.matched.operation;
    let mut violations = match known.is_taken {
        true => Vec::new(),
        false => input
            .sent()
            .json()?
            .map_or(Vec::new(), |body| known.unknown(&body)),
    };
    let is_declared = own
        .contract
        .as_ref()
        .is_some_and(|contract| contract.input.query.is_some());
    let given = urlencoded::parse(input.query().unwrap_or_default().as_bytes());
    let unread =
        given.filter(|(name, _)| !is_declared && !own.reads.touches(&["request", "query", name]));
    violations.extend(unread.take(Violation::MOST_REPORTED).map(|(name, _)| {
        let read = own
            .reads
            .below(&["request", "query"])
            .filter_map(<[_]>::first);
        Violation {
            pointer: pointer_segment(&format!("{name:.64}")),
            detail: format!(
                "is not a known query parameter{}",
                suggestion(&name, read.map(String::as_str))
            ),
        }
    }));
    violations.truncate(Violation::MOST_REPORTED);
    Ok(violations)
}

/// Writes the envelope, or the plain XML, and its HTTP headers.
/// `address` is the port's own, if that is not the backend's URL.
pub(super) fn envelope(
    operation: &SoapOperation,
    value: Value<'_>,
    endpoint: &Endpoint,
    address: Option<&Url>,
) -> Result<Request, InvalidInput> {
    let url = address.unwrap_or(endpoint.url());
    let outgoing = operation
        .contract
        .write_request(value, url.as_str())
        .map_err(InvalidInput::Schema)?;
    post(outgoing, url)
}

/// The request that carries an envelope.
pub(super) fn post(outgoing: Outgoing, url: &Url) -> Result<Request, InvalidInput> {
    let header =
        |text: String| HeaderValue::try_from(text).expect("the action was made safe at load");
    let is_plain = outgoing.target.is_some();
    let request = match outgoing.target {
        Some(target) => Request::new(
            target.method,
            &target_below(url, &target.path, &target.query),
        ),
        None => Request::new(
            Method::POST,
            &url[Position::BeforePath..Position::AfterQuery],
        ),
    };
    let mut request = request.map_err(|_| InvalidInput::TooLong)?;
    if !outgoing.body.is_empty() {
        request.add_header(CONTENT_TYPE, header(outgoing.content_type));
    }
    if is_plain {
        request.add_header(
            ACCEPT,
            HeaderValue::from_static("application/xml, text/xml"),
        );
    }
    if let Some(action) = outgoing.soap_action {
        // The name has this exact case, since some servers look for no other.
        request.add_header("SOAPAction", header(action));
    }
    // Not deflate, which old IIS sends without the zlib wrapper that RFC 9110 requires.
    request.add_header(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    request.add_user_agent();
    request.body = outgoing.body.into();
    request.credential_offsets = outgoing.credential_offsets;
    Ok(request)
}

/// Copies path and query parameters into the input's fields of the same name.
fn add_parameters<'a>(
    operation: &'a SoapOperation,
    input: &Input<'a>,
    value: &mut Value<'a>,
) -> Vec<Violation> {
    let Value::Object(members) = value else {
        return Vec::new();
    };
    let (plans, object) = (&operation.contract.plans, operation.contract.input.content);
    let from_path = input.params().map(|(name, text)| {
        (
            Some(Cow::Borrowed(name)),
            percent_decode_str(text).decode_utf8().ok(),
        )
    });
    let from_query =
        urlencoded::pairs(input.query().unwrap_or_default().as_bytes()).map(Pair::text);

    let (own, in_body, mut violations) = (input.matched.operation, members.len(), Vec::new());
    for (name, text) in from_path.chain(from_query) {
        let name = name.unwrap_or_default();
        let is_decided = own
            .request
            .as_ref()
            .is_some_and(|mapping| mapping.decides(&name));
        let is_read = || {
            ["params", "query"]
                .iter()
                .any(|part| own.reads.touches(&["request", part, &name]))
        };
        let added = match (plans.parameter(object, &name).filter(|_| !is_decided), text) {
            (None, _) if is_read() => Ok(()),
            (None, _) if is_decided => Err("is set by the gateway, and cannot be given".to_owned()),
            (None, _) => Err(plans.why_no_parameter(object, &name)),
            (Some(_), None) => Err("is not percent-encoded UTF-8".to_owned()),
            (Some(parameter), Some(text)) => match members
                .iter_mut()
                .enumerate()
                .find(|(_, (key, _))| key == parameter.key)
            {
                Some((index, (_, Value::Array(items)))) if index >= in_body => {
                    items.push(parameter.value(text));
                    Ok(())
                }
                Some(_) => Err(
                    "is given twice; give it once, in the path, the query or the body".to_owned(),
                ),
                None => {
                    let value = parameter.value(text);
                    members.push((
                        parameter.key.into(),
                        if parameter.is_array {
                            Value::Array(vec![value].into())
                        } else {
                            value
                        },
                    ));
                    Ok(())
                }
            },
        };
        violations.extend(added.err().map(|detail| Violation {
            pointer: pointer_segment(&name),
            detail,
        }));
        if violations.len() == Violation::MOST_REPORTED {
            break;
        }
    }
    violations
}
