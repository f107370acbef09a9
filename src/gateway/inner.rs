//! A request that the gateway makes of itself. It has no connection: its reply is kept in memory.

use bytes::Bytes;
use http::StatusCode;
use pingora::http::{RequestHeader, ResponseHeader};

use super::refusal::Stop;
use crate::problem::{Code, Outcome, Problem};

pub(super) struct Channel {
    head: RequestHeader,
    /// What is still to be read.
    body: Bytes,
    max_reply: u64,
    pub reply: Option<ResponseHeader>,
    pub reply_body: Vec<u8>,
}

impl Channel {
    pub fn new(head: RequestHeader, body: Bytes, max_reply: u64) -> Self {
        Self {
            head,
            body,
            max_reply,
            reply: None,
            reply_body: Vec::new(),
        }
    }

    pub fn has_head(&self) -> bool {
        true
    }

    pub fn head(&self) -> &RequestHeader {
        &self.head
    }

    pub fn status(&self) -> Option<StatusCode> {
        self.reply.as_ref().map(|head| head.status)
    }

    pub fn body_sizes(&self) -> (usize, usize) {
        (0, self.reply_body.len())
    }

    pub fn is_body_done(&self) -> bool {
        self.body.is_empty()
    }

    pub async fn read_body_or_hang_up(&mut self, wanted: bool) -> Result<Bytes, Stop> {
        match wanted && !self.body.is_empty() {
            true => Ok(std::mem::take(&mut self.body)),
            false => std::future::pending().await,
        }
    }

    pub async fn write(&mut self, piece: Bytes) -> Result<(), Stop> {
        if (self.reply_body.len() + piece.len()) as u64 > self.max_reply {
            let detail = format!(
                "the reply is larger than the limit of {} bytes",
                self.max_reply
            );
            return Err(
                Problem::new(Code::BackendInvalidReply, "reply_too_large", detail)
                    .with_outcome(Outcome::Answered)
                    .into(),
            );
        }
        self.reply_body.extend_from_slice(&piece);
        Ok(())
    }
}
