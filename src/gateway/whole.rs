//! A call whose request and reply are both held whole, to be mapped, paged or cached.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::admitted::Admitted;
use super::answer;
use super::inbound::Downstream;
use super::refusal::RequestError;
use super::work::Variables;
use crate::backend::Request;
use crate::cache::Cacheability;
use crate::call::{
    self, Attempts, BufferedResponse, Destination, Input, InvalidInput, Page, Pager,
};
use crate::catalog::Paging;
use crate::limits::Load;
use crate::problem::Problem;

/// What a call came to, for its caller. The outer error is of work that was stopped.
type Called = Result<Result<BufferedResponse, Problem>, RequestError>;

pub(super) async fn run(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
) -> Result<(), RequestError> {
    let body = call.upload.read_whole(inbound, &mut call.lease).await?;
    let answer = fetch(inbound, &mut call, body).await??;
    answer::send(inbound, &answer, &[]).await
}

/// The reply that the caller is to get.
pub(super) async fn fetch(
    inbound: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    body: Bytes,
) -> Called {
    let variables = call.reply_variables(inbound, body.clone()).await?;
    let mut limits = Cacheability::UNLIMITED;
    let result = match &call.found.operation.paging {
        Some(paging) => {
            let pages = all_pages(inbound, call, body, paging, &variables, &mut limits);
            Box::pin(pages).await?
        }
        None => {
            let request = call
                .read_input(inbound, body, call::prepare_to_keep)
                .await?;
            let to = call.destination();
            once(inbound, call, request, to, &variables, &mut limits).await?
        }
    };
    let result = limits.restrict(result);
    call.reshape(inbound, &variables, result, |reshaping, result| {
        reshaping.apply(result)
    })
    .await
}

/// Makes one backend call, and adds what its reply says of caching to `limits`.
async fn once(
    inbound: &mut Downstream<'_>,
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
        call::execute(attempts, &mut call.lease).await
    };
    let reply = match sent.await {
        Ok(reply) => reply,
        Err(failure) => return Ok(Err(failure.into())),
    };
    call.lease.free(request);
    *limits = limits.and(Cacheability::of_reply(&reply, to.soap.is_some()));
    let load = Load::Translation(reply.body.len());
    let read = call.read_reply(inbound, load, move |found| {
        let (soap, limits) = (found.operation.kind.soap(), &found.operation.limits);
        call::read_reply(&reply, soap, &found.api.path, limits.response_body)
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
    let mapping = call.found.operation.response();
    if mapping.is_none_or(|mapping| mapping.failed.is_none()) {
        return Ok(Ok(answer));
    }
    call.reshape(inbound, variables, Ok(answer), |reshaping, answer| {
        reshaping.check(answer?)
    })
    .await
}

/// The pages share the operation's `timeout` and its `response_body`.
async fn all_pages(
    inbound: &mut Downstream<'_>,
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
            call::prepare_to_keep(Input {
                page: page.as_ref(),
                ..input
            })
        };
        let mut request = call.read_input(inbound, body.clone(), prepare).await?;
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
        let number = pager.next_number();
        let answer = match once(inbound, call, request, to, variables, limits).await? {
            // A mapping may turn a fault into a success, which must not stand for the pages before it.
            Err(problem) if problem.fault.is_some() && number > 1 => {
                let why = format!("a later page is a fault: {}", problem.detail);
                return Ok(Err(call::incomplete("reply_status", why)));
            }
            Ok(answer) if answer.status.is_success() || number > 1 => answer,
            refusal => return Ok(refusal),
        };
        let (load, variables) = (
            Load::Reply(answer.size() + variables.size()),
            Arc::clone(variables),
        );
        let page = call.read_reply(inbound, load, move |found| {
            Page::read(found.operation, number, &answer, &variables)
        });
        let list = match page.await?.and_then(|page| pager.add(page, &url)) {
            Ok(Some(list)) => list,
            Ok(None) => continue,
            Err(problem) => return Ok(Err(problem)),
        };
        let load = Load::Translation(list.size());
        let answer = call.read_reply(inbound, load, move |_| list.to_answer());
        return Ok(Ok(answer.await?.with_cache_control(*limits)));
    }
}
