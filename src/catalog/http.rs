//! The operations of an API that passes HTTP through.

use super::api::{Draft, Service};
use super::{HttpOperation, Kind, Route, Segment};
use crate::policy::{ApiPolicy, OperationPolicy, Place, suggest};

/// The name of the one operation of an API that lists none.
const PASS_THROUGH: &str = "pass_through";

/// `at` is the top of the API's file.
pub(super) fn service(api: &ApiPolicy, at: &Place<'_>) -> Service {
    let at = at.key("operations");
    let operations = match &api.operations {
        Some(listed) => {
            if listed.is_empty() && !at.has_left_out_parts() {
                let help = "remove the key to pass every request through";
                at.report_with_help("`operations` lists none", help);
            }
            let drafts = listed.iter();
            drafts
                .map(|(name, policy)| draft(name, policy, &at.key(name)))
                .collect()
        }
        None => vec![Draft {
            name: PASS_THROUGH.to_owned(),
            description: None,
            default_route: Route {
                method: None,
                segments: vec![Segment::Rest("path".to_owned())],
            },
            kind: Ok(Kind::Http(HttpOperation { to: None })),
        }],
    };
    Service {
        operations,
        ..Service::default()
    }
}

pub(super) fn draft(name: &str, policy: &OperationPolicy, at: &Place<'_>) -> Draft {
    if policy.faults.is_some() {
        at.key("faults")
            .report("`faults` has no effect, since the API has no `soap`");
    }
    let default_route = Route::post(name);
    let routes = policy.route.as_ref();
    let routes = routes.map_or(std::slice::from_ref(&default_route), |routes| &routes.0);
    for hole in policy.to.iter().flat_map(|to| to.holes()) {
        let lacking = routes
            .iter()
            .find(|route| route.param_names().all(|name| name != hole));
        if let Some(route) = lacking.filter(|_| !at.key("route").was_left_out()) {
            let message = format!("`to` uses {{{hole}}}, which is not a parameter of every route");
            at.key("to")
                .report_with_help(message, suggest(hole, route.param_names()));
        }
    }
    Draft {
        name: name.to_owned(),
        description: None,
        default_route,
        kind: Ok(Kind::Http(HttpOperation {
            to: policy.to.clone(),
        })),
    }
}
