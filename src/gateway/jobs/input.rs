//! Reads a request into what its job will send, and what the job's expressions will see of it.

use bytes::Bytes;

use super::compat::CompatReplies;
use super::error::Refused;
use super::prefer::IDEMPOTENCY_KEY;
use crate::config::catalog::Poll;
use crate::formats::digest::{Digest, Hasher};
use crate::formats::expr::Scope;
use crate::gateway::request::Admitted;
use crate::gateway::transport::{Downstream, RequestError};
use crate::jobs::store::StoreError;
use crate::jobs::{Arrival, Jobs};
use crate::net::http_client::Request;
use crate::rest::mapping::{CALLER, REQUEST, Reads};
use crate::storage::spool::{Body, PIECE, Writer};
use crate::upstream::fingerprint::{self, HttpFingerprint, KeyedInput};
use crate::upstream::{self, Input, InvalidInput};

/// Two callers may choose the same key, and the backend could not tell them apart.
const FOR_THE_GATEWAY: [&str; 2] = [IDEMPOTENCY_KEY, "prefer"];

pub struct Prepared {
    /// Without its body.
    pub request: Request,
    pub body: Body,
    pub input: KeyedInput,
    /// What the cache goes by.
    pub cache_input: Digest,
    /// What the job's own expressions read, as JSON.
    pub variables: Option<String>,
    pub face: CompatReplies,
}

pub async fn read(
    downstream: &mut Downstream<'_>,
    call: &mut Admitted<'_>,
    jobs: &Jobs,
) -> Result<Prepared, RequestError> {
    let (matched, operation) = (call.matched, call.matched.operation);
    let (mut writer, mut arrival) = (
        Writer::new(jobs.store().await?.spool_folder()),
        jobs.arrival(call.caller_name().into_owned()),
    );
    let is_held = operation.needs_body || operation.kind.soap().is_some();
    let held = if is_held {
        call.upload
            .read_whole(downstream, &mut call.reservation)
            .await?
    } else {
        Bytes::new()
    };

    // What the head alone can get wrong is refused before a large upload is invited.
    let plan = call.runtime.plan(&matched).clone();
    let read = call.read_input(downstream, held, move |input| {
        let poll = input.matched.operation.job.as_ref();
        let variables = variables(
            &input,
            &plan.reads,
            poll.and_then(|job| job.poll.as_deref()),
        )?;
        let digest = is_held.then(|| fingerprint::of_input(&input));
        let face = CompatReplies::of(&input);
        let request = upstream::prepare_to_keep(input)?;
        Ok((request, variables, face?, digest.transpose()?))
    });
    let (mut request, variables, face, digest) = read.await?;
    FOR_THE_GATEWAY
        .into_iter()
        .for_each(|name| request.remove_header(name));

    let bare_input = if let Some(digest) = digest {
        request.forget_coding();
        let body = std::mem::take(&mut request.body);
        for piece in body.chunks(PIECE) {
            write(&mut writer, &mut arrival, piece).await?;
        }
        // A small body stays in memory as the writer's copy.
        if body.len() > PIECE {
            call.reservation.free(body);
        }
        digest
    } else {
        let mut fingerprint = HttpFingerprint::new(&downstream.input(matched, Bytes::new()));
        let size = call.upload.declared_size().unwrap_or(0);
        arrival.grow_to(size).await?.map_err(Refused::NoRoom)?;
        call.upload.invite(downstream).await?;
        while let Some(piece) = call.upload.next_piece(downstream).await? {
            fingerprint.update(&piece);
            call.reservation.grow(
                piece
                    .len()
                    .min(PIECE.saturating_sub(writer.size() as usize)),
            )?;
            write(&mut writer, &mut arrival, &piece).await?;
        }
        fingerprint.finish()
    };
    let body = writer.finish().await.map_err(StoreError::from)?;
    let input = downstream.input(matched, Bytes::new());
    let digest = fingerprint::with_reads(bare_input, &input)?;

    // A stored output outlives its policy, so the cache goes by what is sent as well as by what was asked.
    let mut for_cache = Hasher::default();
    for_cache
        .field(fingerprint::with_headers(digest, &input, &FOR_THE_GATEWAY).0)
        .field(request.head().method.as_str())
        .field(request.head().raw_path());
    if operation.request.is_some() {
        for_cache.field(call.runtime.revision_of(&matched).0);
    }
    Ok(Prepared {
        cache_input: for_cache.finish(),
        input: KeyedInput::new(bare_input, &input, &request)?,
        request,
        body,
        variables,
        face,
    })
}

async fn write(
    writer: &mut Writer,
    arrival: &mut Arrival<'_>,
    piece: &[u8],
) -> Result<(), RequestError> {
    writer.push(piece);
    arrival
        .grow_to(writer.size())
        .await?
        .map_err(Refused::NoRoom)?;
    Ok(writer.spill().await.map_err(StoreError::from)?)
}

/// The JSON of what is read of `request` and `caller`, and no more.
fn variables(
    input: &Input<'_>,
    reads: &Reads,
    poll: Option<&Poll>,
) -> Result<Option<String>, InvalidInput> {
    if !reads.touches(&[REQUEST.0]) && !reads.touches(&[CALLER.0]) {
        return Ok(None);
    }
    let variables = input.variables(reads)?;
    // Better to refuse a value now than to find, when the batch has run, that its output cannot be asked for.
    let scope = Scope::of(&variables);
    for template in poll
        .iter()
        .flat_map(|poll| poll.calls())
        .filter_map(|call| call.template())
    {
        template.try_holes(&scope, |hole| {
            !["id", "job", "response"]
                .iter()
                .any(|later| hole.uses(later))
        })?;
    }
    Ok(Some(variables.to_text()))
}
