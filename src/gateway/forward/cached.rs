//! A call that the cache may answer.

use http::header::AUTHORIZATION;

use super::buffered;
use crate::config::catalog::CacheSettings;
use crate::gateway::request::{Admitted, respond};
use crate::gateway::transport::{Downstream, RequestError};
use crate::upstream::cache::Lookup;
use crate::upstream::fingerprint;

pub async fn run(
    downstream: &mut Downstream<'_>,
    mut call: Admitted<'_>,
    settings: CacheSettings,
) -> Result<(), RequestError> {
    let body = call
        .upload
        .read_whole(downstream, &mut call.reservation)
        .await?;
    let (matched, runtime, state) = (call.matched, call.runtime, call.state);
    let digest = call
        .read_input(downstream, body.clone(), |input| {
            let digest = fingerprint::with_reads(fingerprint::of_input(&input)?, &input);
            digest.map(|digest| fingerprint::with_headers(digest, &input, &[]))
        })
        .await?;
    // A reply that one caller's own credentials opened is for those credentials alone.
    let forwarded = downstream
        .head()
        .headers
        .get_all(AUTHORIZATION)
        .iter()
        .filter(|_| matched.api.forwards_credentials());
    let parts: Vec<&[u8]> = [&runtime.revision_of(&matched).0[..], &digest.0[..]]
        .into_iter()
        .chain(forwarded.map(|value| value.as_bytes()))
        .collect();
    let key = call.key(settings.shared, &parts);
    let fetch = || buffered::fetch(downstream, &mut call, body);
    let (fetched, lookup) = runtime.cache.get_or_fetch(key, settings, fetch).await?;
    state.metrics.count_lookup(lookup.name());
    match fetched {
        Ok(answer) => {
            // A request that fetched the reply has been charged for it already.
            let bytes = answer
                .body
                .in_memory()
                .filter(|_| !matches!(lookup, Lookup::Miss { .. }));
            let _shared = bytes
                .map(|bytes| call.reservation.share(bytes))
                .transpose()?;
            if bytes.is_some() {
                call.reservation.grow(answer.body.memory_to_send())?;
            }
            respond::send(downstream, &answer, &lookup.headers()).await
        }
        Err(problem) => Err(problem
            .with_header(http::header::CACHE_STATUS, lookup.header_value())
            .into()),
    }
}
