//! A request that has passed every guard.

use bytes::Bytes;

use super::body::Upload;
use crate::gateway::state::RuntimeState;
use crate::gateway::transport::Downstream;
use crate::upstream::{CallerContext, Invocation, RequestError, RuntimeOperation};

/// A request that has passed every guard. Its body may not have been read yet.
pub struct Admitted<'a> {
    pub runtime: &'a RuntimeState,
    pub operation: RuntimeOperation<'a>,
    pub caller: CallerContext<'a>,
    pub upload: Upload,
}

impl<'a> Admitted<'a> {
    /// The steps of its call, for handlers that need other ones than [`invoke`](crate::upstream::invoke) takes.
    pub fn steps<'i, 'd>(
        &'i mut self,
        downstream: &'i mut Downstream<'d>,
    ) -> Invocation<'i, 'a, Downstream<'d>> {
        Invocation {
            operation: &self.operation,
            source: downstream,
            caller: &mut self.caller,
        }
    }

    /// Reads the whole body, decompressed, and charges it to the caller.
    pub async fn read_body(
        &mut self,
        downstream: &mut Downstream<'_>,
    ) -> Result<Bytes, RequestError> {
        (self.upload)
            .read_whole(downstream, &mut self.caller.reservation)
            .await
    }
}
