//! A request's body, read under its operation's limits.

use std::time::Duration;

use bytes::Bytes;

use super::inbound::Inbound;
use super::refusal::Stop;
use crate::backend::Framing;
use crate::limits::{BodyError, Intake, Lease, Limits, check_content_type};
use crate::wire::without_waiting;

/// A pass-through body up to this size is read whole before the backend is called. So a slow
/// caller holds no backend slot, and the call can be sent again where that is allowed.
const SMALL: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum BadBody {
    #[error("no more of the request's body came for {0:?}")]
    Stalled(Duration),
    #[error("the request's body was still coming when the operation's timeout of {0:?} ran out")]
    TooSlow(Duration),
    #[error("the request's chunked body is malformed")]
    Malformed,
    #[error(transparent)]
    Refused(#[from] BodyError),
}

/// A body whose headers have passed the limits. `None` is no body.
pub(super) struct Upload(Option<Intake>);

/// Checks what the headers say of the body: its type, coding and length.
pub(super) fn admit(inbound: &mut Inbound<'_>, limits: &Limits) -> Result<Upload, Stop> {
    if inbound.is_body_done() {
        return Ok(Upload(None));
    }
    let headers = &inbound.head().headers;
    check_content_type(headers, &limits.content_types)?;
    let intake = Intake::new(headers, limits.request_body).map_err(BadBody::from)?;
    Ok(Upload(Some(intake)))
}

impl Upload {
    /// Reads the whole body, decompressed.
    pub async fn read_whole(
        &mut self,
        inbound: &mut Inbound<'_>,
        lease: &mut Lease<'_>,
    ) -> Result<Bytes, Stop> {
        let Some(intake) = &mut self.0 else {
            return Ok(Bytes::new());
        };
        inbound.invite_body().await?;
        while !inbound.is_body_done() {
            let piece = inbound.read_body().await?;
            intake.keep(&piece, lease).map_err(BadBody::from)?;
        }
        Ok(intake.finish().map_err(BadBody::from)?)
    }

    /// Reads a body that is to pass through as it is: all of a small one, or else its start.
    pub async fn read_start(
        &mut self,
        inbound: &mut Inbound<'_>,
        lease: &mut Lease<'_>,
    ) -> Result<(Bytes, Framing), Stop> {
        let Some(declared) = self.0.as_ref().map(Intake::declared) else {
            return Ok((Bytes::new(), Framing::Whole));
        };
        inbound.invite_body().await?;
        let is_small = declared.is_some_and(|length| length <= SMALL as u64);
        let mut start = Vec::new();
        while !inbound.is_body_done() {
            let piece = if is_small || start.is_empty() {
                Some(inbound.read_body().await)
            } else if start.len() < SMALL {
                without_waiting(inbound.read_body())
            } else {
                None
            };
            let Some(piece) = piece.transpose()? else {
                return Ok((
                    start.into(),
                    declared.map_or(Framing::Chunked, Framing::Sized),
                ));
            };
            self.check(&piece, inbound.is_body_done())?;
            lease
                .grow(piece.len())
                .map_err(|over| BadBody::Refused(over.into()))?;
            start.extend_from_slice(&piece);
        }
        Ok((start.into(), Framing::Whole))
    }

    pub fn declared_size(&self) -> Option<u64> {
        self.0.as_ref()?.declared()
    }

    pub async fn invite(&self, inbound: &mut Inbound<'_>) -> Result<(), Stop> {
        if self.0.is_some() {
            inbound.invite_body().await
        } else {
            Ok(())
        }
    }

    /// The next piece of a body that is kept as it came, once it has been [invited](Self::invite).
    pub async fn next_piece(&mut self, inbound: &mut Inbound<'_>) -> Result<Option<Bytes>, Stop> {
        if inbound.is_body_done() {
            return Ok(None);
        }
        let piece = inbound.read_body().await?;
        self.check(&piece, inbound.is_body_done())?;
        Ok(Some(piece))
    }

    /// Counts a piece before it is passed on. One that fails is withheld, so the backend never
    /// gets the end of a body that is refused.
    pub fn check(&mut self, piece: &[u8], is_last: bool) -> Result<(), BadBody> {
        if let Some(intake) = &mut self.0 {
            intake.count(piece)?;
            if is_last {
                intake.finish()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::{Compression, read::GzEncoder};
    use pingora::protocols::http::ServerSession;
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::edge::Client;
    use crate::gateway::{http1, inbound::Protocol};
    use crate::limits::{Budget, Caller};
    use crate::wire::Wire;

    /// Reads a chunked, gzipped body of `size` bytes. An error is the reason for its refusal.
    async fn read_whole(size: usize, limit: u64, budget: u64) -> Result<usize, &'static str> {
        let mut gzip = Vec::new();
        let mut encoder =
            GzEncoder::new(std::io::repeat(b'a').take(size as u64), Compression::fast());
        encoder.read_to_end(&mut gzip).unwrap();
        let head =
            "POST / HTTP/1.1\r\nHost: a\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked";
        let head = format!("{head}\r\n\r\n{:x}\r\n", gzip.len());
        let (near, mut far) = tokio::io::duplex(1 << 20);
        far.write_all(&[head.as_bytes(), &gzip, b"\r\n0\r\n\r\n"].concat())
            .await
            .unwrap();

        let wire = Wire::new(Box::new(near));
        let mut session = ServerSession::new_http1(wire.stream());
        session.read_request().await.unwrap();
        let client = Client::new([127, 0, 0, 1].into());
        let (_running, shutdown) = tokio::sync::watch::channel(false);
        let mut channel = http1::Channel::new(Some(session), &wire);
        let mut inbound = Inbound::new(
            Protocol::Http1(&mut channel, &wire),
            &client,
            Duration::from_secs(5),
            &shutdown,
        );

        let limits = Limits {
            request_body: limit,
            ..Limits::default()
        };
        let (budget, caller) = (Budget::new(budget, budget), Caller::at(client.address));
        let mut upload = admit(&mut inbound, &limits).map_err(|stop| stop.reason())?;
        let body = upload
            .read_whole(&mut inbound, &mut budget.lease(&caller))
            .await;
        body.map(|body| body.len()).map_err(|stop| stop.reason())
    }

    #[tokio::test]
    async fn a_whole_body_is_decompressed_within_its_limit_and_the_budget() {
        assert_eq!(read_whole(100_000, 100_000, 100_000).await, Ok(100_000));
        assert_eq!(
            read_whole(100_001, 100_000, 1 << 20).await,
            Err("body_too_large")
        );
        assert_eq!(
            read_whole(100_000, 100_000, 99_999).await,
            Err("caller_buffer_full")
        );
    }
}
