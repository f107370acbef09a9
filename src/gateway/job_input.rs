//! Reads a request into what its job will send, and what the job's expressions will see of it.

use bytes::Bytes;
use percent_encoding::percent_decode_str;

use super::admitted::Admitted;
use super::inbound::Inbound;
use super::prefer::IDEMPOTENCY_KEY;
use super::refusal::Stop;
use super::stored::Refused;
use crate::backend::Request;
use crate::call::fingerprint::{self, HttpFingerprint};
use crate::call::{self, Input, InvalidInput};
use crate::catalog::{Kind, Poll};
use crate::expr::Scope;
use crate::jobs::store::StoreError;
use crate::jobs::{Arrival, Jobs};
use crate::json::{self, Value};
use crate::mapping::{headers_view, pairs_view};
use crate::spool::{Body, Digest, PIECE, Writer};

pub(super) struct Prepared {
    /// Without its body.
    pub request: Request,
    pub body: Body,
    /// What an idempotency key must come with again, and what the cache goes by.
    pub input: Digest,
    pub cache_input: Digest,
    pub variables: Option<String>,
}

pub(super) async fn read(
    inbound: &mut Inbound<'_>,
    call: &mut Admitted<'_>,
    jobs: &Jobs,
) -> Result<Prepared, Stop> {
    let found = call.found;
    let poll = found
        .operation
        .job
        .as_ref()
        .and_then(|job| job.poll.as_deref());
    let mut writer = Writer::new(jobs.store().await?.spool_folder());
    let mut arrival = jobs.arrival();
    if let Kind::Soap(soap) = &found.operation.kind {
        let json = call.upload.read_whole(inbound, &mut call.lease).await?;
        let input = || inbound.input(found, json.clone());
        let (digest, mut request) = (
            fingerprint::of_soap(soap, &input())?,
            call::prepare_to_keep(input())?,
        );
        let variables = poll
            .map(|poll| variables(poll, &input(), call, &json))
            .transpose()?
            .flatten();
        call.lease.grow(request.body.len())?;
        for piece in std::mem::take(&mut request.body).chunks(PIECE) {
            write(&mut writer, &mut arrival, piece).await?;
        }
        let body = writer.finish().await.map_err(StoreError::from)?;
        return Ok(Prepared {
            request,
            body,
            input: digest,
            cache_input: digest,
            variables,
        });
    }

    // What the head alone can get wrong is refused before a large upload is invited.
    let mut request = call::prepare_to_keep(inbound.input(found, Bytes::new()))?;
    // Two callers may choose the same key, and the backend could not tell them apart.
    request.remove_header(IDEMPOTENCY_KEY);
    request.remove_header("prefer");
    let mut fingerprint = HttpFingerprint::new(&inbound.input(found, Bytes::new()));
    if !arrival
        .fits(call.upload.declared_size().unwrap_or(0))
        .await?
    {
        return Err(Refused::TooManyBytes.into());
    }
    call.upload.invite(inbound).await?;
    while let Some(piece) = call.upload.next_piece(inbound).await? {
        fingerprint.update(&piece);
        call.lease.grow(
            piece
                .len()
                .min(PIECE.saturating_sub(writer.size() as usize)),
        )?;
        write(&mut writer, &mut arrival, &piece).await?;
    }
    let body = writer.finish().await.map_err(StoreError::from)?;
    let (input, head) = (fingerprint.finish(), inbound.input(found, Bytes::new()));
    let variables = poll
        .map(|poll| {
            variables(
                poll,
                &head,
                call,
                body.in_memory().map_or(&[], |bytes| bytes),
            )
        })
        .transpose()?
        .flatten();
    Ok(Prepared {
        request,
        body,
        input,
        cache_input: fingerprint::with_headers(input, &head, &[IDEMPOTENCY_KEY, "prefer"]),
        variables,
    })
}

async fn write(writer: &mut Writer, arrival: &mut Arrival<'_>, piece: &[u8]) -> Result<(), Stop> {
    writer.push(piece);
    if !arrival.fits(writer.size()).await? {
        return Err(Refused::TooManyBytes.into());
    }
    Ok(writer.spill().await.map_err(StoreError::from)?)
}

/// The JSON of what the poll reads of `request` and `caller`, and no more.
fn variables(
    poll: &Poll,
    input: &Input<'_>,
    call: &Admitted<'_>,
    body: &[u8],
) -> Result<Option<String>, InvalidInput> {
    let is_read = |field: &str| {
        poll.expressions()
            .any(|expression| expression.may_read("request", field))
    };
    let fields: [(&str, &dyn Fn() -> _); 6] =
        [
            ("method", &|| {
                Value::String(input.head.method.as_str().into())
            }),
            ("path", &|| Value::String(input.head.uri.path().into())),
            ("params", &|| {
                pairs_view(input.params().map(|(name, value)| {
                    (name.into(), percent_decode_str(value).decode_utf8_lossy())
                }))
            }),
            ("query", &|| {
                pairs_view(url::form_urlencoded::parse(
                    input.query().unwrap_or_default().as_bytes(),
                ))
            }),
            ("headers", &|| headers_view(&input.head.headers)),
            ("body", &|| json::parse(body).unwrap_or(Value::Null)),
        ];
    let request = Value::Object(
        fields
            .into_iter()
            .filter(|(field, _)| is_read(field))
            .map(|(field, view)| (field.into(), view()))
            .collect(),
    );
    let claims = call.identity.filter(|_| {
        poll.expressions()
            .any(|expression| expression.uses("caller"))
    });
    let caller = claims
        .and_then(|identity| json::parse(identity.claims.as_bytes()).ok())
        .unwrap_or(Value::Object(Vec::new()));
    if !poll
        .expressions()
        .any(|expression| expression.uses("request") || expression.uses("caller"))
    {
        return Ok(None);
    }
    // Better to refuse a value now than to find, when the batch has run, that its output cannot be asked for.
    let scope = Scope::new([("request", &request), ("caller", &caller)]);
    for template in poll.calls().filter_map(|call| call.template()) {
        template.try_holes(&scope, |hole| {
            !["id", "job", "response"]
                .iter()
                .any(|later| hole.uses(later))
        })?;
    }
    drop(scope);
    let both = Value::Object(vec![("request".into(), request), ("caller".into(), caller)]);
    Ok(Some(String::from_utf8_lossy(&both.to_vec()).into_owned()))
}
