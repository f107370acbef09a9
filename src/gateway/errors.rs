//! `errors`: a problem in the form that an older contract has for it.

use std::sync::Arc;

use super::inbound::Downstream;
use super::refusal::RequestError;
use crate::call::{self, BufferedResponse};
use crate::catalog::RouteMatch;
use crate::limits::{Load, MemoryReservation};
use crate::mapping::{ReplyRules, Reshape, Sent};
use crate::problem::{Outcome, Problem};
use crate::telemetry::log;

/// Readies a request's problem to be sent. A backend's fault may be large, so it stays charged to `lease` until then.
/// The log and the metrics get the problem itself, and so does the caller if its mapping fails.
pub(super) async fn prepare(
    inbound: &mut Downstream<'_>,
    mut lease: MemoryReservation<'_>,
    rules: Option<&Arc<ReplyRules>>,
    found: Option<RouteMatch<'_, '_>>,
    stop: RequestError,
) -> RequestError {
    let RequestError::Problem(problem) = &stop else {
        return stop;
    };
    // Once in the problem, and once in its document.
    if let Err(over) = lease.grow(2 * problem.size()) {
        return Problem::from(over).with_outcome(Outcome::Answered).into();
    }
    if let Some(rules) = rules.filter(|rules| rules.for_error(problem.code).is_some()) {
        match map(inbound, &mut lease, rules.clone(), found, problem.clone()).await {
            Ok(answer) => inbound.disguise = Some(answer.into()),
            Err(why) => log::event("mapping_failed", &format!("{}: {why}", inbound.id.as_str())),
        }
    }
    inbound.lease = Some(Box::new(lease.split_off()));
    stop
}

async fn map(
    inbound: &Downstream<'_>,
    lease: &mut MemoryReservation<'_>,
    rules: Arc<ReplyRules>,
    found: Option<RouteMatch<'_, '_>>,
    problem: Problem,
) -> Result<BufferedResponse, String> {
    fn reshape<'r>(rules: &'r ReplyRules, problem: &Problem) -> &'r Reshape {
        rules.for_error(problem.code).expect("it has an entry")
    }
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
    let variables = sent.view(&reshape(&rules, &problem).reads);
    let variables = variables.map_err(|error| error.to_string())?.into_owned();
    let id = inbound.id.clone();
    let mapped = lease.run(Load::Reply(problem.size()), move || {
        call::map_error(reshape(&rules, &problem), &problem, id.as_str(), &variables)
            .map_err(|error| error.to_string())
    });
    mapped.await.map_err(|exhausted| exhausted.to_string())?
}
