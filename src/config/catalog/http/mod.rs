//! The operations of an API that passes HTTP through.

pub mod headers;
pub mod imported;

use super::draft::{Draft, Service};
use super::{HttpOperation, OperationKind};
use crate::config::policy::{ApiPolicy, OperationPolicy};
use crate::formats::yaml::KeyRef;
use crate::rest::route::{Route, Segment};

/// The name of the one operation of an API that lists none.
const PASS_THROUGH: &str = "pass_through";

/// Drafts the operations that the policy lists. `at` is the top of the API's file.
pub fn service(api: &ApiPolicy, at: &KeyRef<'_>) -> Service {
    let at = at.key("operations");
    let operations = match &api.operations {
        Some(listed) => {
            if listed.is_empty() && !at.has_left_out_parts() {
                let help = "remove the key to pass every request through";
                at.report_with_help("`operations` lists none", help);
            }
            let drafts = listed.iter().filter(|(_, policy)| !policy.is_local());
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
            kind: Ok(OperationKind::Http(HttpOperation { to: None })),
        }],
    };
    Service {
        operations,
        ..Service::default()
    }
}

pub fn draft(name: &str, policy: &OperationPolicy, at: &KeyRef<'_>) -> Draft {
    for key in ["faults", "operation", "soap"]
        .into_iter()
        .filter(|key| at.key(*key).is_given())
    {
        at.key(key).report(format!(
            "`{key}` has no effect, since the API has no `soap`"
        ));
    }
    Draft {
        name: name.to_owned(),
        description: None,
        default_route: Route::post(name),
        kind: Ok(OperationKind::Http(HttpOperation {
            to: policy.to.clone(),
        })),
    }
}
