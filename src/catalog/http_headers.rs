//! The HTTP headers that an API's mappings set. A backend believes such a header on each of its routes, so a
//! caller's own is dropped from all of the API's operations.

use super::{Kind, Operation};
use crate::json::Value;
use crate::mapping::{Headers, REQUEST, Rule};
use crate::policy::{ApiPolicy, Place};

/// The starts of the names of standard headers that describe a message or the reply that is wanted. They say
/// nothing of who is calling, so one operation may fix them while another takes the caller's.
const DESCRIPTIVE: [&str; 11] = [
    "accept",
    "cache-control",
    "content-",
    "cookie",
    "idempotency-key",
    "if-",
    "pragma",
    "prefer",
    "range",
    "soapaction",
    "user-agent",
];

/// The names, in lower case, to which some operation gives a value that is not simply its caller's.
/// `at` is the top of the API's file.
pub(super) fn closed(api: &ApiPolicy, at: &Place<'_>) -> Vec<String> {
    let is_callers = |rule: &Value<'_>| {
        rule.as_str()
            .is_some_and(|text| text.starts_with("request.") && !text.contains(' '))
    };
    let mut closed = Vec::new();
    for name in api.operations.iter().flat_map(|all| all.keys()) {
        let own = at.key("operations").key(name).key(REQUEST.0).key("headers");
        let own = own.json().unwrap_or(Value::Null);
        let set = own.members().iter();
        let set = set.filter(|(_, rule)| *rule != Value::Null && !is_callers(rule));
        closed.extend(set.map(|(header, _)| header.to_ascii_lowercase()));
    }
    closed.retain(|name| {
        name.parse::<http::HeaderName>().is_ok()
            && !DESCRIPTIVE.iter().any(|start| name.starts_with(start))
    });
    closed.sort();
    closed.dedup();
    closed
}

/// Has each operation remove the [`closed`] headers, but for those that its own mapping or `input.headers` names.
pub(super) fn close(operations: &mut [Operation], api: &ApiPolicy, at: &Place<'_>) {
    let closed = closed(api, at);
    let passing = operations
        .iter_mut()
        .filter(|operation| matches!(operation.kind, Kind::Http(_)));
    for operation in passing {
        let declared = operation.interface.iter();
        let declared = declared.flat_map(|interface| &interface.input.headers);
        let declared = Vec::from_iter(declared.flat_map(|fields| fields.declared.keys()));
        for name in &closed {
            if declared.iter().any(|own| own.eq_ignore_ascii_case(name)) {
                continue;
            }
            let headers = &mut operation.request.get_or_insert_default().headers;
            if let Rule::Map(rules) = &mut headers.get_or_insert(Headers(Rule::Map(Vec::new()))).0
                && rules.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name))
            {
                // First, so that it cannot undo a rule whose name differs only by `_` for `-`.
                rules.insert(0, (name.clone(), Rule::Remove));
            }
        }
    }
}
