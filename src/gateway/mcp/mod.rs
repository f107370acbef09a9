//! The MCP endpoint of an API, over Streamable HTTP with no sessions. A tool call becomes its operation's REST
//! request, and takes the same pipeline.
//!
//! `rpc` reads and writes messages, `access` says which tools a caller has, `tools` lists and finds them, `call` runs
//! one, `result` turns its reply into what a model reads, and `jobs` follows a call that goes on.

mod access;
mod call;
mod jobs;
mod result;
mod rpc;
mod tools;

use std::sync::Arc;

use http::{Method, StatusCode};
use rmcp::model::{
    DiscoverResult, ErrorCode, ErrorData, Implementation, InitializeResult, ServerCapabilities,
    TASKS_EXTENSION_ID, ToolsCapability,
};

use self::access::Access;
pub(super) use self::access::serve_metadata;
use self::rpc::{Refusal, Request};
use super::request::respond::send_json;
use super::request::{ErrorReply, LogContext, body, cross_site};
use super::state::{Gateway, RuntimeState};
use super::transport::{Downstream, reply_head};
use crate::config::catalog::mcp::McpEndpoint;
use crate::config::catalog::public_schema::json::{Json, anything, of_serde};
use crate::config::catalog::{Api, Catalog, NoRoute};
use crate::limits::{Limits, Load, MemoryReservation};
use crate::problem::Problem;
use crate::upstream::{BufferedResponse, RequestError, RequestSource};

/// What a message may have beside a tool's arguments.
const ENVELOPE_SIZE: u64 = 16 * 1024;

/// One request to an API's MCP endpoint, whose caller has been admitted.
struct Exchange<'a, 'e, 'd> {
    gateway: &'e Gateway,
    runtime: &'a RuntimeState,
    downstream: &'e mut Downstream<'d>,
    log_context: &'e mut LogContext<'a>,
    target: Target,
    access: Access,
    reservation: MemoryReservation<'e>,
    /// The failure behind a tool error, which the log and the metrics record.
    problem: Option<Problem>,
}

/// The API that a request is for. It borrows nothing, so that work on another thread can have it.
#[derive(Clone)]
struct Target {
    catalog: Arc<Catalog>,
    index: usize,
}

impl Target {
    fn api(&self) -> &Api {
        &self.catalog.apis[self.index]
    }

    fn endpoint(&self) -> &McpEndpoint {
        self.api().mcp.as_ref().expect("it has an endpoint")
    }
}

/// Why a request has no result.
enum Error {
    /// A JSON-RPC error.
    Rpc(ErrorData),
    /// A refusal in HTTP's own terms, such as 401.
    Http(RequestError),
}

impl<E: Into<RequestError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Http(error.into())
    }
}

fn invalid_params(message: String) -> Error {
    Error::Rpc(ErrorData::invalid_params(message, None))
}

pub(super) async fn serve<'a>(
    gateway: &Gateway,
    runtime: &'a RuntimeState,
    downstream: &mut Downstream<'_>,
    index: usize,
    log_context: &mut LogContext<'a>,
) -> Result<(), ErrorReply> {
    let (api, catalog) = (&runtime.catalog.apis[index], runtime.catalog.clone());
    let target = Target { catalog, index };
    (log_context.api, log_context.operation) = (Some(&*api.name), Some("mcp"));
    // The specification asks for this check even where there is a token.
    cross_site::admit(&runtime.catalog.settings, api.cors.as_ref(), downstream)?;
    if !target.endpoint().is_ready() {
        let target = target.clone();
        let making = tokio::task::spawn_blocking(move || target.api().tools().all.len());
        making.await.map_err(|_| RequestError::CallerLeft)?;
    }
    let challenge =
        |error, downstream: &Downstream<'_>| access::with_metadata(error, &target, downstream);
    let access = Access::of(runtime, api, downstream, log_context).await;
    let access = access.map_err(|denied| challenge(denied.into(), downstream))?;
    // With no sessions there is no stream to open, and nothing to delete.
    if downstream.head().method != Method::POST {
        return Err(NoRoute::MethodNotAllowed {
            allow: "POST".to_owned(),
        }
        .into());
    }
    let caller = log_context.caller(downstream);
    let reservation = gateway.budget.reservation(&caller);
    let mut exchange = Exchange {
        gateway,
        runtime,
        downstream,
        log_context,
        target: target.clone(),
        access,
        reservation,
        problem: None,
    };
    let mut request = match exchange.read().await? {
        Ok(Some(request)) => request,
        Ok(None) => {
            let accepted = reply_head(StatusCode::ACCEPTED, None);
            return Ok(exchange
                .downstream
                .reply(accepted, Default::default())
                .await?);
        }
        Err(refusal) => return Err(refused(refusal, exchange.log_context)),
    };
    let result = match exchange.answer(&mut request).await {
        Ok(result) => result,
        Err(Error::Rpc(error)) => {
            return Err(refused(request.refusal(error), exchange.log_context));
        }
        Err(Error::Http(error)) => return Err(challenge(error, exchange.downstream).into()),
    };
    let body = request.reply(result, &server_info(api));
    let Some(problem) = exchange.problem else {
        return Ok(send_json(exchange.downstream, StatusCode::OK, body, &[]).await?);
    };
    exchange.log_context.status = Some(problem.status);
    Err(ErrorReply {
        reservation: Some(Box::new(exchange.reservation.split_off())),
        ..in_place_of(problem, StatusCode::OK, body)
    })
}

fn refused(refusal: Refusal, log_context: &mut LogContext<'_>) -> ErrorReply {
    let problem = Problem::invalid("bad_mcp_request", refusal.error.message.to_string());
    log_context.status = Some(problem.status.max(refusal.status));
    in_place_of(problem, refusal.status, refusal.to_json())
}

/// A JSON-RPC reply that is sent in place of a problem's document.
fn in_place_of(problem: Problem, status: StatusCode, body: Vec<u8>) -> ErrorReply {
    let response = BufferedResponse::new(status, Some("application/json"), body);
    ErrorReply {
        replacement: Some(response.into()),
        ..problem.into()
    }
}

fn server_info(api: &Api) -> Implementation {
    let mut info = Implementation::new(&api.name, api.version.as_deref().unwrap_or("1"));
    info.title = Some(api.title.clone());
    info
}

impl<'a> Exchange<'a, '_, '_> {
    fn api(&self) -> &'a Api {
        &self.runtime.catalog.apis[self.target.index]
    }

    /// Reads the body. `None` is a message that gets no reply.
    async fn read(&mut self) -> Result<Result<Option<Request>, Refusal>, RequestError> {
        let largest = (self.api().operations.iter())
            .map(|own| own.limits.request_body)
            .max();
        let limits = Limits {
            request_body: largest.unwrap_or_default().saturating_add(ENVELOPE_SIZE),
            content_types: "application/json".parse().into_iter().collect(),
            ..Limits::default()
        };
        let mut upload = body::admit(self.downstream, &limits)?;
        let body = upload
            .read_whole(self.downstream, &mut self.reservation)
            .await?;
        let (load, headers) = (
            Load::Request(body.len()),
            self.downstream.head().headers.clone(),
        );
        let reading = self
            .reservation
            .run(load, move || Request::read(&headers, &body));
        Ok(self.downstream.unless_caller_leaves(reading).await??)
    }

    async fn answer(&mut self, request: &mut Request) -> Result<Json, Error> {
        let api = self.api();
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(ToolsCapability::default());
        match (&*request.method, request.is_stateless) {
            ("tools/call", _) => self.call_tool(request).await,
            ("tools/list", _) => self.list_tools(request).await,
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => self.serve_task(request).await,
            ("ping", false) => Ok(anything()),
            ("initialize", false) => {
                let mut result = InitializeResult::new(capabilities)
                    .with_protocol_version(request.agreed_version())
                    .with_server_info(server_info(api));
                result.instructions = api.description.clone();
                Ok(of_serde(&result))
            }
            ("server/discover", true) => {
                capabilities.extensions =
                    Some([(TASKS_EXTENSION_ID.to_owned(), Default::default())].into());
                let mut result = DiscoverResult::new(rpc::VERSIONS.into(), capabilities);
                (result.instructions, result.ttl_ms) =
                    (api.description.clone(), tools::LIST_TTL_MS);
                Ok(of_serde(&result))
            }
            (method, _) => {
                let message = format!("the server has no method `{method:.64}`");
                Err(Error::Rpc(ErrorData::new(
                    ErrorCode::METHOD_NOT_FOUND,
                    message,
                    None,
                )))
            }
        }
    }
}
