//! A call whose request and reply are both held whole, to be mapped, paged or cached.

use std::time::Instant;

use bytes::Bytes;

use super::admitted::Admitted;
use super::answer;
use super::inbound::Inbound;
use super::refusal::Stop;
use crate::backend::Request;
use crate::cache::Cacheability;
use crate::call::{
    self, Answer, Attempts, Destination, Fetched, Input, InvalidInput, Pager, Reshaping,
};
use crate::catalog::Paging;
use crate::json::Value;
use crate::problem::Problem;

pub(super) async fn run(inbound: &mut Inbound<'_>, mut call: Admitted<'_>) -> Result<(), Stop> {
    let body = call.upload.read_whole(inbound, &mut call.lease).await?;
    let answer = fetch(inbound, &mut call, &body).await?;
    answer::send(inbound, &answer, &[]).await
}

/// The reply that the caller is to get.
pub(super) async fn fetch(
    inbound: &Inbound<'_>,
    call: &mut Admitted<'_>,
    body: &Bytes,
) -> Result<Answer, Problem> {
    let (found, operation) = (call.found, call.found.operation);
    let input = inbound.input(found, body.clone());
    let variables = input.variables(&operation.reply_reads)?;
    let reshaping = call.reshaping(&variables);
    let mut limits = Cacheability::UNLIMITED;
    let result = match &operation.paging {
        Some(paging) => {
            Box::pin(all_pages(
                inbound,
                call,
                body,
                paging,
                &variables,
                &mut limits,
            ))
            .await
        }
        None => {
            let request = call
                .read_input(inbound, body.clone(), call::prepare_to_keep)
                .await?;
            once(call, request, call.destination(), reshaping, &mut limits).await
        }
    };
    let result = limits.restrict(result);
    match reshaping {
        Some(reshaping) => reshaping.apply(result),
        None => result,
    }
}

/// Makes one backend call, and adds what its reply says of caching to `limits`.
async fn once(
    call: &mut Admitted<'_>,
    mut request: Request,
    to: Destination<'_>,
    reshaping: Option<Reshaping<'_>>,
    limits: &mut Cacheability,
) -> Result<Answer, Problem> {
    request.forget_coding();
    call.lease.grow(request.body.len())?;
    let attempts = Attempts::begin(call.upstream, to, &request, call.caller).await?;
    let reply = call::execute(attempts, &mut call.lease).await?;
    *limits = limits.and(Cacheability::of_reply(&reply));
    let answer = match to.soap {
        Some(soap) => {
            let output = call::translate(soap, reply, to.response_body).await?;
            call.state.metrics.count_drift(output.drift());
            Answer::from(output).with_cache_control(*limits)
        }
        // Copied, since the buffer that it was read into may be far larger than a cache would count.
        None => Answer::relayed(
            &call::reply_head(&call.found.api.path, reply.from.endpoint.url(), &reply.head),
            Bytes::copy_from_slice(&reply.body).into(),
        ),
    };
    match reshaping {
        Some(reshaping) => reshaping.check(answer),
        None => Ok(answer),
    }
}

/// The pages share the operation's `timeout` and its `response_body`.
async fn all_pages(
    inbound: &Inbound<'_>,
    call: &mut Admitted<'_>,
    body: &Bytes,
    paging: &Paging,
    variables: &Value<'_>,
    limits: &mut Cacheability,
) -> Result<Answer, Problem> {
    let (mut pager, started, whole) = (Pager::new(paging), Instant::now(), call.destination());
    loop {
        let mut request = call::prepare_to_keep(Input {
            page: pager.page.as_ref(),
            ..inbound.input(call.found, body.clone())
        })?;
        pager
            .target
            .iter()
            .try_for_each(|target| request.set_target(target))?;
        let url = call
            .found
            .api
            .backend
            .endpoint
            .url()
            .join(&format!(
                "/.{}",
                String::from_utf8_lossy(request.head().raw_path())
            ))
            .map_err(|_| InvalidInput::TooLong)?;
        let to = Destination {
            timeout: whole.timeout.saturating_sub(started.elapsed()),
            ..whole
        };
        let answer = match once(call, request, to, call.reshaping(variables), limits).await {
            // A mapping may turn a fault into a success, which must not stand for the pages before it.
            Err(problem) if problem.fault.is_some() && !pager.is_at_start() => {
                return Err(call::incomplete(
                    "reply_status",
                    format!("a later page is a fault: {}", problem.detail),
                ));
            }
            Ok(refusal) if !refusal.status.is_success() && pager.is_at_start() => {
                return Ok(refusal);
            }
            answer => answer?,
        };
        let fetched = Fetched {
            answer: &answer,
            url: &url,
            is_typed: to.soap.is_some(),
            max_bytes: to.response_body,
        };
        if let Some(list) = pager.add(fetched, variables)? {
            return Ok(list.with_cache_control(*limits));
        }
    }
}
