//! Reading a large request on another thread, so that the worker's other calls do not wait for it.

use bytes::Bytes;

use super::admitted::Admitted;
use super::inbound::Inbound;
use crate::call::Input;
use crate::catalog::Found;
use crate::turn::{LARGE_REQUEST, aside};

impl Admitted<'_> {
    /// What `read` makes of the request with this body.
    pub async fn read_input<T: Send + 'static>(
        &self,
        inbound: &Inbound<'_>,
        body: Bytes,
        read: impl FnOnce(Input<'_>) -> T + Send + 'static,
    ) -> T {
        let input = inbound.input(self.found, body);
        if input.body.len() < LARGE_REQUEST {
            return read(input);
        }
        Box::pin(self.read_aside(input, read)).await
    }

    async fn read_aside<T: Send + 'static>(
        &self,
        input: Input<'_>,
        read: impl FnOnce(Input<'_>) -> T + Send + 'static,
    ) -> T {
        let (api_index, operation_index) = (self.found.api_index, self.found.operation_index);
        let (route, path) = (self.found.route.clone(), self.found.path.to_owned());
        let (catalog, body) = (self.live.catalog.clone(), input.body);
        let (head, client, id) = (input.head.clone(), input.client.clone(), input.id.clone());
        let claims = input.claims.map(str::to_owned);
        aside(move || {
            let api = &catalog.apis[api_index];
            let operation = &api.operations[operation_index];
            read(Input {
                found: Found {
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
        })
        .await
    }
}
