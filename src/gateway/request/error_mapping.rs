//! `errors`: a problem in the form that an older contract has for it.

use std::sync::Arc;

use crate::config::catalog::RouteMatch;
use crate::gateway::transport::{Downstream, RequestError};
use crate::limits::{Load, MemoryReservation};
use crate::problem::{Outcome, Problem};
use crate::rest::mapping::{ReplyRules, Reshape, Sent};
use crate::telemetry::log;
use crate::upstream::{self, BufferedResponse};

/// Readies a request's problem to be sent. A backend's fault may be large, so it stays charged to `reservation` until then.
/// The log and the metrics get the problem itself, and so does the caller if its mapping fails.
pub async fn prepare(
    downstream: &mut Downstream<'_>,
    mut reservation: MemoryReservation<'_>,
    rules: Option<&Arc<ReplyRules>>,
    matched: Option<RouteMatch<'_, '_>>,
    error: RequestError,
) -> RequestError {
    let RequestError::Problem(problem) = &error else {
        return error;
    };
    // Once in the problem, and once in its document.
    if let Err(over) = reservation.grow(2 * problem.size()) {
        return Problem::from(over).with_outcome(Outcome::Answered).into();
    }
    if let Some(rules) = rules.filter(|rules| rules.for_error(problem.code).is_some()) {
        match map(
            downstream,
            &mut reservation,
            rules.clone(),
            matched,
            problem.clone(),
        )
        .await
        {
            Ok(answer) => downstream.disguise = Some(answer.into()),
            Err(why) => log::event(
                "mapping_failed",
                &format!("{}: {why}", downstream.id.as_str()),
            ),
        }
    }
    downstream.reservation = Some(Box::new(reservation.split_off()));
    error
}

async fn map(
    downstream: &Downstream<'_>,
    reservation: &mut MemoryReservation<'_>,
    rules: Arc<ReplyRules>,
    matched: Option<RouteMatch<'_, '_>>,
    problem: Problem,
) -> Result<BufferedResponse, String> {
    fn reshape<'r>(rules: &'r ReplyRules, problem: &Problem) -> &'r Reshape {
        rules.for_error(problem.code).expect("it has an entry")
    }
    let head = downstream.head();
    let sent = Sent {
        method: head.method.as_str(),
        path: head.uri.path(),
        params: matched
            .iter()
            .flat_map(|matched| matched.route.params(matched.path))
            .collect(),
        query: head.uri.query().unwrap_or_default(),
        headers: &head.headers,
        body: &[],
        claims: downstream
            .identity
            .as_ref()
            .map(|identity| &*identity.claims),
    };
    let variables = sent.view(&reshape(&rules, &problem).reads);
    let variables = variables.map_err(|error| error.to_string())?.into_owned();
    let id = downstream.id.clone();
    let mapped = reservation.run(Load::Reply(problem.size()), move || {
        upstream::map_error(reshape(&rules, &problem), &problem, id.as_str(), &variables)
            .map_err(|error| error.to_string())
    });
    mapped.await.map_err(|exhausted| exhausted.to_string())?
}
