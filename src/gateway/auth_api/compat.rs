//! `issue_token`: a login endpoint that keeps an older API's form.

use std::sync::Arc;

use http::header::{CACHE_CONTROL, PRAGMA};
use http::{HeaderValue, StatusCode};

use super::log_in;
use crate::config::catalog::{IssueToken, OperationKind};
use crate::formats::expr::{Expr, Scope};
use crate::gateway::request::{Admitted, respond};
use crate::gateway::transport::Downstream;
use crate::limits::Caller;
use crate::problem::Problem;
use crate::upstream::{BufferedResponse, RequestError};

pub async fn issue_token(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    login: &IssueToken,
) -> Result<(), RequestError> {
    let (local, body) = (
        call.runtime.local().expect("it was checked at load"),
        call.read_body(downstream).await?,
    );
    let mut steps = call.steps(downstream);
    let read = steps.read_input(body, |input| {
        let OperationKind::IssueToken(login) = &input.matched.operation.kind else {
            unreachable!("it is a login")
        };
        let variables = input
            .variables(&input.matched.operation.reads)?
            .into_owned();
        let text = |expression: &Expr| expression.text(&Scope::of(&variables)).ok().flatten();
        Ok((
            text(&login.username),
            text(&login.password),
            Arc::new(variables),
        ))
    });
    let (Some(name), Some(password), variables) = read.await? else {
        return Err(Problem::invalid(
            "bad_login",
            "expected a user's name and password".to_owned(),
        )
        .into());
    };
    let ttl = login.ttl.unwrap_or(local.settings.access_ttl);
    let tokens = log_in(
        local,
        &name,
        &password,
        ttl,
        &Caller::at(downstream.client.address),
    )
    .await?;
    let plain = BufferedResponse::new(StatusCode::OK, Some("application/json"), tokens.to_string());
    let mut answer = call
        .steps(downstream)
        .map_own_reply(&variables, plain)
        .await?;
    answer.headers.extend(
        [(CACHE_CONTROL, "no-store"), (PRAGMA, "no-cache")]
            .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    respond::send(downstream, &answer, &[]).await
}
