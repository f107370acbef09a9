//! `errors`: a problem in the form that an older contract has for it.

use super::inbound::Inbound;
use super::refusal::Stop;
use crate::call;
use crate::catalog::Found;
use crate::mapping::{ReplyRules, Sent};
use crate::telemetry::log;

/// The log and the metrics still get the problem itself. So does the caller, if the mapping fails.
pub(super) fn disguise(
    inbound: &mut Inbound<'_>,
    rules: &ReplyRules,
    found: Option<Found<'_, '_>>,
    stop: &Stop,
) {
    let Some((problem, reshape)) = stop
        .problem()
        .and_then(|problem| Some((problem, rules.for_error(problem.code)?)))
    else {
        return;
    };
    let head = inbound.head();
    let sent = Sent {
        method: head.method.as_str(),
        path: head.uri.path(),
        params: found
            .iter()
            .flat_map(|found| found.route.params(found.path))
            .collect(),
        query: head.uri.query().unwrap_or_default(),
        headers: &head.headers,
        body: &[],
        claims: inbound.identity.as_ref().map(|identity| &*identity.claims),
    };
    let variables = sent.view(&reshape.reads).map_err(|error| error.to_string());
    match variables.and_then(|variables| {
        call::disguise(reshape, problem, inbound.id.as_str(), &variables)
            .map_err(|error| error.to_string())
    }) {
        Ok(answer) => inbound.disguise = Some(answer.into()),
        Err(why) => log::event("mapping_failed", &format!("{}: {why}", inbound.id.as_str())),
    }
}
