//! A call that the cache may answer. Its request and reply are both held whole.

use bytes::Bytes;
use http::header::AUTHORIZATION;

use super::admitted::Admitted;
use super::answer;
use super::inbound::Inbound;
use super::refusal::Stop;
use crate::call::{self, Answer, Attempts, fingerprint};
use crate::catalog::{CacheSettings, Kind};
use crate::problem::Problem;

pub(super) const CACHE_STATUS: &str = "Cache-Status";

pub(super) async fn run(
    inbound: &mut Inbound<'_>,
    mut call: Admitted<'_>,
    settings: CacheSettings,
) -> Result<(), Stop> {
    let body = call.upload.read_whole(inbound, &mut call.lease).await?;
    let (found, live, state, to) = (call.found, call.live, call.state, call.destination());
    let (asking, body) = (&*inbound, &body);
    let input = move || asking.input(found, body.clone());
    let digest = match &found.operation.kind {
        Kind::Soap(soap) => fingerprint::of_soap(soap, &input())?,
        Kind::Http(_) => fingerprint::of_http(&input()),
    };
    // A reply that one caller's own credentials opened is for those credentials alone.
    let forwarded = asking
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
    let (upstream, caller, lease) = (call.upstream, call.caller, &mut call.lease);
    let fetch = move || async move {
        let mut request = call::prepare_to_keep(input())?;
        request.forget_coding();
        lease.grow(request.body.len())?;
        let reply = call::execute(
            Attempts::begin(upstream, to, &request, caller).await?,
            lease,
        )
        .await?;
        Ok::<_, Problem>(match &found.operation.kind {
            Kind::Soap(soap) => {
                let output = call::translate(soap, reply, to.response_body).await?;
                state.metrics.count_drift(output.drift());
                output.into()
            }
            // Copied, since the buffer that it was read into may be far larger than the cache would count.
            Kind::Http(_) => Answer::relayed(
                &call::reply_head(&found.api.path, reply.from.endpoint.url(), &reply.head),
                Bytes::copy_from_slice(&reply.body).into(),
            ),
        })
    };
    let (fetched, lookup) = live.cache.get_or_fetch(key, settings, fetch).await;
    state.metrics.count_lookup(lookup.name());
    match fetched {
        Ok(answer) => {
            answer::send(inbound, &answer, &[(CACHE_STATUS, lookup.header_value())]).await
        }
        Err(problem) => Err(problem
            .with_header(http::header::CACHE_STATUS, lookup.header_value())
            .into()),
    }
}
