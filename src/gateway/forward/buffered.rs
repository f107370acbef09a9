//! A call whose request and reply are both held whole, to be mapped, paged or cached.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::config::catalog::Paging;
use crate::formats::cacheability::Cacheability;
use crate::gateway::request::offload::Variables;
use crate::gateway::request::{Admitted, respond};
use crate::gateway::transport::{Downstream, RequestError};
use crate::limits::Load;
use crate::net::http_client::Request;
use crate::problem::Problem;
use crate::upstream::{
    self, Attempts, BufferedResponse, Destination, Input, InvalidInput, Page, Pager,
};

/// What a call came to, for its caller. The outer error is of work that was stopped.
type Called = Result<Result<BufferedResponse, Problem>, RequestError>;

pub async fn run(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let body = call
        .upload
        .read_whole(downstream, &mut call.reservation)
        .await?;
    let answer = fetch(downstream, &mut call, body).await??;
    respond::send(downstream, &answer, &[]).await
}

/// The reply that the caller is to get.
pub async fn fetch(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    body: Bytes,
) -> Called {
    let variables = call.reply_variables(downstream, body.clone()).await?;
    let mut limits = Cacheability::UNLIMITED;
    let result = match &call.matched.operation.paging {
        Some(paging) => {
            let pages = all_pages(downstream, call, body, paging, &variables, &mut limits);
            Box::pin(pages).await?
        }
        None => {
            let request = call
                .read_input(downstream, body, upstream::prepare_to_keep)
                .await?;
            let to = call.destination();
            once(downstream, call, request, to, &variables, &mut limits).await?
        }
    };
    let result = limits.restrict(result);
    call.reshape(downstream, &variables, result, |reshaping, result| {
        reshaping.apply(result)
    })
    .await
}

/// Makes one backend call, and adds what its reply says of caching to `limits`.
async fn once(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    mut request: Request,
    to: Destination<'_>,
    variables: &Variables,
    limits: &mut Cacheability,
) -> Called {
    request.forget_coding();
    let sent = async {
        let attempts = Attempts::begin(call.upstream, to, &request, call.caller).await?;
        let attempts = attempts.for_caller(|| call.caller_name());
        upstream::execute(attempts, &mut call.reservation).await
    };
    let reply = match sent.await {
        Ok(reply) => reply,
        Err(failure) => return Ok(Err(failure.into())),
    };
    call.reservation.free(request);
    *limits = limits.and(reply.cacheability(to.soap.is_some()));
    let load = Load::Translation(reply.body.len());
    let read = call.read_reply(downstream, load, move |matched| {
        let (soap, limits) = (matched.operation.kind.soap(), &matched.operation.limits);
        upstream::read_reply(&reply, soap, &matched.api.path, limits.response_body)
    });
    let (answer, drift) = match read.await? {
        Ok(read) => read,
        Err(bad) => return Ok(Err(bad.into())),
    };
    drift.report(&call.state.metrics);
    let answer = match to.soap {
        Some(_) => answer.with_cache_control(*limits),
        None => answer,
    };
    let mapping = call.matched.operation.response();
    if mapping.is_none_or(|mapping| mapping.failed.is_none()) {
        return Ok(Ok(answer));
    }
    call.reshape(downstream, variables, Ok(answer), |reshaping, answer| {
        reshaping.check(answer?)
    })
    .await
}

/// The pages share the operation's `timeout` and its `response_body`.
async fn all_pages(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    body: Bytes,
    paging: &Paging,
    variables: &Variables,
    limits: &mut Cacheability,
) -> Called {
    let (started, whole) = (Instant::now(), call.destination());
    let mut pager = Pager::new(paging, whole.response_body);
    loop {
        let page = pager.page.clone();
        let prepare = move |input: Input<'_>| {
            upstream::prepare_to_keep(Input {
                page: page.as_ref(),
                ..input
            })
        };
        let mut request = call.read_input(downstream, body.clone(), prepare).await?;
        pager
            .target
            .iter()
            .try_for_each(|target| request.set_target(target))?;
        let url = call
            .matched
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
        let number = pager.next_number();
        let answer = match once(downstream, call, request, to, variables, limits).await? {
            // A mapping may turn a fault into a success, which must not stand for the pages before it.
            Err(problem) if problem.fault.is_some() && number > 1 => {
                let why = format!("a later page is a fault: {}", problem.detail);
                return Ok(Err(upstream::incomplete("reply_status", why)));
            }
            Ok(answer) if answer.status.is_success() || number > 1 => answer,
            refusal => return Ok(refusal),
        };
        let (load, variables) = (
            Load::Reply(answer.size() + variables.size()),
            Arc::clone(variables),
        );
        let page = call.read_reply(downstream, load, move |matched| {
            Page::read(matched.operation, number, &answer, &variables)
        });
        let list = match page.await?.and_then(|page| pager.add(page, &url)) {
            Ok(Some(list)) => list,
            Ok(None) => continue,
            Err(problem) => return Ok(Err(problem)),
        };
        let load = Load::Translation(list.size());
        let answer = call.read_reply(downstream, load, move |_| list.to_answer());
        return Ok(Ok(answer.await?.with_cache_control(*limits)));
    }
}
