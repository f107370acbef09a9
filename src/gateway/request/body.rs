//! A request's body, read under its operation's limits.

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use crate::formats::media_type::check_content_type;
use crate::gateway::transport::{BadBody, Downstream};
use crate::limits::{BodyDecoder, Limits, MemoryReservation, without_waiting};
use crate::net::http_client::Framing;
use crate::rest::contract::StreamValidator;
use crate::upstream::RequestError;

/// The size up to which a pass-through body is read whole before the backend is called. So a slow caller holds no
/// backend permit, and the call can be retried where that is allowed.
const SMALL: usize = 64 * 1024;

/// A body whose headers have passed the limits.
#[derive(Default)]
pub struct Upload {
    /// The body's decoder, or `None` if there is no body.
    decoder: Option<BodyDecoder>,
    validator: Option<Box<StreamValidator>>,
    /// Bytes that were read to see whether there is a body, and are still to be consumed.
    peeked: Bytes,
    /// The whole body as it came and decompressed, once it has been [held](Self::hold).
    held: Option<Box<[Bytes; 2]>>,
}

/// Checks what the headers say of the body: its type, coding and length.
pub fn admit(downstream: &mut Downstream<'_>, limits: &Limits) -> Result<Upload, RequestError> {
    if downstream.is_body_done() {
        return Ok(Upload::default());
    }
    let headers = &downstream.head().headers;
    check_content_type(headers, &limits.content_types)?;
    let decoder = BodyDecoder::new(headers, limits.request_body).map_err(BadBody::from)?;
    Ok(Upload {
        decoder: Some(decoder),
        ..Upload::default()
    })
}

impl Upload {
    /// Whether the body has no bytes. For a chunked one, that takes a read.
    pub async fn is_empty(
        &mut self,
        downstream: &mut Downstream<'_>,
    ) -> Result<bool, RequestError> {
        if let Some(size) = self.declared_size() {
            return Ok(size == 0);
        }
        self.invite(downstream).await?;
        while self.peeked.is_empty() && !downstream.is_body_done() {
            self.peeked = downstream.read_body().await?;
        }
        Ok(self.peeked.is_empty())
    }

    /// Adds a schema check that each further piece must pass.
    pub fn validate_with(&mut self, validator: StreamValidator) {
        self.validator = Some(Box::new(validator));
    }

    /// Reads the whole body, decompressed, and keeps it to be read again in any way.
    pub async fn hold(
        &mut self,
        downstream: &mut Downstream<'_>,
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<Bytes, RequestError> {
        let mut coded = downstream
            .head()
            .headers
            .contains_key(CONTENT_ENCODING)
            .then(Vec::new);
        let plain = self
            .read_all(downstream, reservation, coded.as_mut())
            .await?;
        self.held.get_or_insert_with(|| {
            Box::new([coded.map_or(plain.clone(), Bytes::from), plain.clone()])
        });
        Ok(plain)
    }

    /// Reads the whole body, decompressed.
    pub async fn read_whole(
        &mut self,
        downstream: &mut Downstream<'_>,
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<Bytes, RequestError> {
        self.read_all(downstream, reservation, None).await
    }

    async fn read_all(
        &mut self,
        downstream: &mut Downstream<'_>,
        reservation: &mut MemoryReservation<'_>,
        mut coded: Option<&mut Vec<u8>>,
    ) -> Result<Bytes, RequestError> {
        if let Some([_, plain]) = self.held.as_deref() {
            return Ok(plain.clone());
        }
        let Some(decoder) = &mut self.decoder else {
            return Ok(Bytes::new());
        };
        downstream.send_continue().await?;
        while let Some(piece) = pull(&mut self.peeked, downstream).await? {
            decoder
                .keep(&piece, reservation)
                .await
                .map_err(BadBody::from)?;
            if let Some(validator) = &mut self.validator {
                validator.check(&piece, downstream.is_body_done())?;
            }
            if let Some(coded) = &mut coded {
                reservation.grow(piece.len())?;
                coded.extend_from_slice(&piece);
            }
        }
        Ok(decoder.finish_kept(reservation).map_err(BadBody::from)?)
    }

    /// Reads a body that is to pass through as it is: all of a small one, or else its start.
    pub async fn read_start(
        &mut self,
        downstream: &mut Downstream<'_>,
        reservation: &mut MemoryReservation<'_>,
    ) -> Result<(Bytes, Framing), RequestError> {
        if let Some([coded, _]) = self.held.as_deref() {
            return Ok((coded.clone(), Framing::Whole));
        }
        let Some(declared) = self.decoder.as_ref().map(BodyDecoder::declared) else {
            return Ok((Bytes::new(), Framing::Whole));
        };
        downstream.send_continue().await?;
        let is_small = declared.is_some_and(|length| length <= SMALL as u64);
        let mut start = Vec::new();
        loop {
            let waits =
                is_small || start.is_empty() || (self.validator.is_some() && start.len() < SMALL);
            let piece = if waits || downstream.is_body_done() {
                Some(pull(&mut self.peeked, downstream).await)
            } else if start.len() < SMALL {
                without_waiting(pull(&mut self.peeked, downstream))
            } else {
                None
            };
            let piece = match piece.transpose()? {
                Some(Some(piece)) => piece,
                Some(None) => return Ok((start.into(), Framing::Whole)),
                None => {
                    return Ok((
                        start.into(),
                        declared.map_or(Framing::Chunked, Framing::Sized),
                    ));
                }
            };
            self.check(&piece, downstream.is_body_done())?;
            reservation.grow(piece.len())?;
            start.extend_from_slice(&piece);
        }
    }

    pub fn declared_size(&self) -> Option<u64> {
        self.decoder.as_ref()?.declared()
    }

    pub async fn invite(&self, downstream: &mut Downstream<'_>) -> Result<(), RequestError> {
        if self.decoder.is_some() {
            downstream.send_continue().await
        } else {
            Ok(())
        }
    }

    /// Reads the next piece of a body that is not decompressed. Call [`invite`](Self::invite) first.
    pub async fn next_piece(
        &mut self,
        downstream: &mut Downstream<'_>,
    ) -> Result<Option<Bytes>, RequestError> {
        if let Some([coded, _]) = self.held.as_deref_mut() {
            return Ok((!coded.is_empty()).then(|| coded.split_to(coded.len().min(SMALL))));
        }
        let piece = pull(&mut self.peeked, downstream).await?;
        piece
            .iter()
            .try_for_each(|piece| self.check(piece, downstream.is_body_done()))?;
        Ok(piece)
    }

    /// Checks a piece before it is passed on. One that fails is withheld, so the backend never
    /// gets the end of a body that is refused.
    pub fn check(&mut self, piece: &[u8], is_last: bool) -> Result<(), RequestError> {
        if let Some(decoder) = &mut self.decoder {
            decoder.count(piece).map_err(BadBody::from)?;
            if is_last {
                decoder.finish().map_err(BadBody::from)?;
            }
        }
        Ok(self
            .validator
            .iter_mut()
            .try_for_each(|validator| validator.check(piece, is_last))?)
    }
}

/// Reads the next piece, or `None` at the end. Safe to cancel.
async fn pull(
    peeked: &mut Bytes,
    downstream: &mut Downstream<'_>,
) -> Result<Option<Bytes>, RequestError> {
    match (peeked.is_empty(), downstream.is_body_done()) {
        (false, _) => Ok(Some(std::mem::take(peeked))),
        (true, false) => downstream.read_body().await.map(Some),
        (true, true) => Ok(None),
    }
}
