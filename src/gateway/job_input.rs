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
use crate::spool::{Body, Digest, Hasher, PIECE, Writer};

/// Claims that differ between two tokens of one caller.
const PER_TOKEN: [&str; 4] = ["exp", "iat", "jti", "nbf"];
/// Two callers may choose the same key, and the backend could not tell them apart.
const FOR_THE_GATEWAY: [&str; 2] = [IDEMPOTENCY_KEY, "prefer"];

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
        // No header reaches a SOAP backend, but through the poll.
        let asked = match poll.is_some_and(|poll| may_read(poll, "request", "headers")) {
            true => fingerprint::with_headers(digest, &input(), &FOR_THE_GATEWAY),
            false => digest,
        };
        return Ok(Prepared {
            cache_input: for_cache(asked, &request, variables.as_deref()),
            request,
            body,
            input: digest,
            variables,
        });
    }

    // What the head alone can get wrong is refused before a large upload is invited.
    let mut request = call::prepare_to_keep(inbound.input(found, Bytes::new()))?;
    FOR_THE_GATEWAY
        .into_iter()
        .for_each(|name| request.remove_header(name));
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
    let asked = fingerprint::with_headers(input, &head, &FOR_THE_GATEWAY);
    Ok(Prepared {
        cache_input: for_cache(asked, &request, variables.as_deref()),
        request,
        body,
        input,
        variables,
    })
}

/// A stored output outlives its policy, so the cache goes by where the call is sent as well as by what
/// was `asked`. So it does by what the poll reads, which may choose the output.
fn for_cache(asked: Digest, request: &Request, variables: Option<&str>) -> Digest {
    let mut hasher = Hasher::default();
    hasher
        .field(asked.0)
        .field(request.head().method.as_str())
        .field(request.head().raw_path());
    let variables = variables.and_then(|text| json::parse(text.as_bytes()).ok());
    // The body and the headers are in `asked`, without what differs between two sendings.
    for (variable, left_out) in [
        ("request", &["body", "headers"][..]),
        ("caller", &PER_TOKEN),
    ] {
        if let Some(Value::Object(fields)) = variables.as_ref().and_then(|both| both.get(variable))
        {
            for (name, value) in fields
                .iter()
                .filter(|(name, _)| !left_out.contains(&&**name))
            {
                hasher.field(variable).field(&**name).field(value.to_vec());
            }
        }
    }
    hasher.finish()
}

fn may_read(poll: &Poll, variable: &str, field: &str) -> bool {
    poll.expressions()
        .any(|expression| expression.may_read(variable, field))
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
            .filter(|(field, _)| may_read(poll, "request", field))
            .map(|(field, view)| (field.into(), view()))
            .collect(),
    );
    let mut claims = match call
        .identity
        .map(|identity| json::parse(identity.claims.as_bytes()))
    {
        Some(Ok(Value::Object(claims))) => claims,
        _ => Vec::new(),
    };
    claims.retain(|(name, _)| may_read(poll, "caller", name));
    let caller = Value::Object(claims);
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
