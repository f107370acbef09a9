//! A call that the cache may answer.

use http::header::AUTHORIZATION;

use super::admitted::Admitted;
use super::inbound::Downstream;
use super::refusal::RequestError;
use super::{answer, whole};
use crate::cache::Lookup;
use crate::call::fingerprint;
use crate::catalog::CacheSettings;

pub(super) async fn run(
    inbound: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    settings: CacheSettings,
) -> Result<(), RequestError> {
    let body = call.upload.read_whole(inbound, &mut call.lease).await?;
    let (found, live, state) = (call.found, call.live, call.state);
    let digest = call
        .read_input(inbound, body.clone(), |input| {
            let digest = fingerprint::with_reads(fingerprint::of_input(&input)?, &input);
            digest.map(|digest| fingerprint::with_headers(digest, &input, &[]))
        })
        .await?;
    // A reply that one caller's own credentials opened is for those credentials alone.
    let forwarded = inbound
        .head()
        .headers
        .get_all(AUTHORIZATION)
        .iter()
        .filter(|_| found.api.forwards_credentials());
    let parts: Vec<&[u8]> = [&live.revision_of(&found).0[..], &digest.0[..]]
        .into_iter()
        .chain(forwarded.map(|value| value.as_bytes()))
        .collect();
    let key = call.key(settings.shared, &parts);
    let fetch = || whole::fetch(inbound, &mut call, body);
    let (fetched, lookup) = live.cache.get_or_fetch(key, settings, fetch).await?;
    state.metrics.count_lookup(lookup.name());
    match fetched {
        Ok(answer) => {
            // A request that fetched the reply has been charged for it already.
            let bytes = answer
                .body
                .in_memory()
                .filter(|_| !matches!(lookup, Lookup::Miss { .. }));
            let _shared = bytes.map(|bytes| call.lease.share(bytes)).transpose()?;
            if bytes.is_some() {
                call.lease.grow(answer.body.memory_to_send())?;
            }
            answer::send(inbound, &answer, &lookup.headers()).await
        }
        Err(problem) => Err(problem
            .with_header(http::header::CACHE_STATUS, lookup.header_value())
            .into()),
    }
}
