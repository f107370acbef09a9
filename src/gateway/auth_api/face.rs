//! `issue_token`: a login under an older contract.

use std::sync::Arc;

use http::header::{CACHE_CONTROL, PRAGMA};
use http::{HeaderValue, StatusCode};

use super::log_in;
use crate::call::BufferedResponse;
use crate::catalog::{IssueToken, OperationKind};
use crate::expr::{Expr, Scope};
use crate::gateway::admitted::Admitted;
use crate::gateway::answer;
use crate::gateway::inbound::Downstream;
use crate::gateway::refusal::RequestError;
use crate::limits::Caller;
use crate::problem::Problem;

pub(in crate::gateway) async fn issue_token(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    login: &IssueToken,
) -> Result<(), RequestError> {
    let (local, body) = (
        call.live.local().expect("it was checked at load"),
        call.upload.read_whole(inbound, &mut call.lease).await?,
    );
    let read = call.read_input(inbound, body, |input| {
        let OperationKind::Login(login) = &input.found.operation.kind else {
            unreachable!("it is a login")
        };
        let variables = input.variables(&input.found.operation.reads)?.into_owned();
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
        &Caller::at(inbound.client.address),
    )
    .await?;
    let plain = BufferedResponse::new(StatusCode::OK, Some("application/json"), tokens.to_string());
    let mut answer = call.map_own_reply(inbound, &variables, plain).await?;
    answer.headers.extend(
        [(CACHE_CONTROL, "no-store"), (PRAGMA, "no-cache")]
            .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    answer::send(inbound, &answer, &[]).await
}
