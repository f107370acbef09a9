//! Runs work on a request within its budget: on the worker if the work is small, and else on another thread.

use std::sync::Arc;

use bytes::Bytes;

use super::Admitted;
use crate::config::catalog::RouteMatch;
use crate::formats::json::Value;
use crate::gateway::transport::{Downstream, RequestError};
use crate::limits::Load;
use crate::problem::Problem;
use crate::upstream::{BufferedResponse, Input, InvalidInput, Reshaping};

/// What a request's `response` and `paginate` read of it.
pub type Variables = Arc<Value<'static>>;

impl Admitted<'_> {
    /// What `read` makes of the request with this body.
    pub async fn read_input<T: Send + 'static>(
        &mut self,
        downstream: &mut Downstream<'_>,
        body: Bytes,
        read: impl Fn(Input<'_>) -> Result<T, InvalidInput> + Send + Sync + 'static,
    ) -> Result<T, RequestError> {
        let load = Load::Request(body.len());
        Ok(self.work(downstream, load, body, read).await??)
    }

    /// Worked out before the call is sent, so that a request which lacks them is refused in time.
    pub async fn reply_variables(
        &mut self,
        downstream: &mut Downstream<'_>,
        body: Bytes,
    ) -> Result<Variables, RequestError> {
        self.read_input(downstream, body, |input| {
            let variables = input.variables(&input.matched.operation.reply_reads)?;
            Ok(Arc::new(variables.into_owned()))
        })
        .await
    }

    /// What `read` makes of a reply that it holds.
    pub async fn read_reply<T: Send + 'static>(
        &mut self,
        downstream: &mut Downstream<'_>,
        load: Load,
        read: impl Fn(RouteMatch<'_, '_>) -> T + Send + Sync + 'static,
    ) -> Result<T, RequestError> {
        let read = move |input: Input<'_>| read(input.matched);
        self.work(downstream, load, Bytes::new(), read).await
    }

    /// Puts a result through a step of the operation's `response`, if it has one.
    pub async fn reshape(
        &mut self,
        downstream: &mut Downstream<'_>,
        variables: &Variables,
        result: Result<BufferedResponse, Problem>,
        step: fn(
            Reshaping<'_>,
            Result<BufferedResponse, Problem>,
        ) -> Result<BufferedResponse, Problem>,
    ) -> Result<Result<BufferedResponse, Problem>, RequestError> {
        if self.matched.operation.response().is_none() {
            return Ok(result);
        }
        let (load, variables) = (Reshaping::load(&result, variables), variables.clone());
        self.read_reply(downstream, load, move |matched| {
            let reshaping = Reshaping::of(matched, &variables).expect("it has a mapping");
            step(reshaping, result.clone())
        })
        .await
    }

    /// Puts a reply that the gateway itself has made through the operation's whole `response`.
    pub async fn map_own_reply(
        &mut self,
        downstream: &mut Downstream<'_>,
        variables: &Variables,
        answer: BufferedResponse,
    ) -> Result<BufferedResponse, RequestError> {
        let mapped = self.reshape(downstream, variables, Ok(answer), |reshaping, answer| {
            reshaping.check_and_apply(answer)
        });
        Ok(mapped.await??)
    }

    async fn work<T: Send + 'static>(
        &mut self,
        downstream: &mut Downstream<'_>,
        load: Load,
        body: Bytes,
        work: impl Fn(Input<'_>) -> T + Send + Sync + 'static,
    ) -> Result<T, RequestError> {
        let inline = || work(downstream.input(self.matched, body.clone()));
        let Some(result) = self.reservation.run_inline(load, inline).await else {
            return Box::pin(self.offload(downstream, load, body, work)).await;
        };
        self.reservation.free((body, work));
        Ok(result?)
    }

    async fn offload<T: Send + 'static>(
        &mut self,
        downstream: &mut Downstream<'_>,
        load: Load,
        body: Bytes,
        work: impl FnOnce(Input<'_>) -> T + Send + 'static,
    ) -> Result<T, RequestError> {
        let (api_index, operation_index) = (self.matched.api_index, self.matched.operation_index);
        let (route, path) = (self.matched.route.clone(), self.matched.path.to_owned());
        let (catalog, input) = (
            self.runtime.catalog.clone(),
            downstream.input(self.matched, body),
        );
        let (head, client, id) = (input.head.clone(), input.client.clone(), input.id.clone());
        let (claims, body) = (input.claims.map(str::to_owned), input.body);
        let done = self.reservation.offload(load, move || {
            let api = &catalog.apis[api_index];
            let operation = &api.operations[operation_index];
            work(Input {
                matched: RouteMatch {
                    api,
                    operation,
                    route: &route,
                    api_index,
                    operation_index,
                    path: &path,
                },
                head: &head,
                client: &client,
                id: &id,
                body,
                claims: claims.as_deref(),
                page: None,
            })
        });
        Ok(downstream.unless_caller_leaves(done).await??)
    }
}
