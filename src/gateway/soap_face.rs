//! A SOAP client's request. It becomes the REST request of its operation, and takes the same stages.

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use pingora::http::RequestHeader;

use super::inbound::{Inbound, left, reply_head};
use super::live::Live;
use super::refusal::Stop;
use super::stages::{self, Progress};
use super::{Gateway, body, inner, path};
use crate::call::Answer;
use crate::catalog::{Api, Found, NoRoute, Operation};
use crate::face::{Contract, Fault, Opened, RestCall, SoapFace};
use crate::interface::{charset, parameter};
use crate::json::{self, Value};
use crate::limits::{Caller, Limits};
use crate::problem::{self, Code, Outcome, Problem};
use crate::soap::{self, Received, Version};
use crate::xml::Reader;

const MEDIA_TYPES: [&str; 4] = [
    "text/xml",
    "application/soap+xml",
    "application/xml",
    "multipart/related",
];
/// How much of a backend's own error goes into a fault.
const MAX_ERROR_CHARS: usize = 8192;

/// One request to an API's SOAP endpoint.
struct Visit<'a, 'g> {
    gateway: &'g Gateway,
    live: &'a Live,
    api_index: usize,
    api: &'a Api,
    face: &'a SoapFace,
    version: Version,
    /// Among the contract's entries, once the envelope has named it.
    position: Option<usize>,
}

pub(super) async fn serve<'a>(
    gateway: &Gateway,
    live: &'a Live,
    inbound: &mut Inbound<'_>,
    api_index: usize,
    progress: &mut Progress<'a>,
) -> Result<(), Stop> {
    let api = &live.catalog.apis[api_index];
    let is_soap12 = content_type(&inbound.head().headers)
        .to_lowercase()
        .contains("application/soap+xml");
    let (face, version) = (
        api.soap_face.as_ref().expect("it has an endpoint"),
        if is_soap12 {
            Version::Soap12
        } else {
            Version::Soap11
        },
    );
    let mut visit = Visit {
        gateway,
        live,
        api_index,
        api,
        face,
        version,
        position: None,
    };
    progress.api = Some(&api.name);
    let served = match inbound.head().method {
        Method::GET | Method::HEAD => return visit.send_document(inbound).await,
        Method::POST => visit.call(inbound, progress).await,
        _ => Err(NoRoute::MethodNotAllowed {
            allow: "GET, HEAD, POST".to_owned(),
        }
        .into()),
    };
    if let Err(Stop::Problem(problem)) = &served {
        let document = problem.to_json(inbound.id.as_str());
        let mut fault = visit.fault(
            problem.status,
            json::parse_translated(&document).expect("it was just written"),
        );
        fault.headers.extend(
            problem
                .headers
                .iter()
                .filter(|(name, _)| [ALLOW, RETRY_AFTER, WWW_AUTHENTICATE].contains(name))
                .cloned(),
        );
        inbound.disguise = Some(fault.into());
    }
    served
}

fn content_type(headers: &HeaderMap) -> &str {
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn bad_envelope(why: impl ToString) -> Problem {
    Problem::invalid("bad_envelope", why.to_string())
}

fn untranslatable(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::BackendInvalidReply,
        "reply_untranslatable",
        format!("the reply does not fit the WSDL: {why}"),
    )
    .with_outcome(Outcome::Answered)
}

impl<'a> Visit<'a, '_> {
    fn operations(&self) -> impl Iterator<Item = &'a Operation> + use<'a> {
        let api = self.api;
        self.face
            .contract
            .entries()
            .iter()
            .map(|entry| &api.operations[entry.index])
    }

    /// The operation is not known until the body is read, so the token need only be good for one of them.
    async fn authenticate(&self, inbound: &Inbound<'_>) -> Result<Caller, Stop> {
        let (anonymous, mut denied) = (Caller::at(inbound.client.address), None);
        let mut rules = Vec::from_iter(self.operations().map(|operation| operation.auth.as_ref()));
        rules.dedup_by_key(|rule| rule.map(|rule| (&rule.issuers, &rule.audience)));
        for rule in rules.iter().flatten().filter(|_| !rules.contains(&None)) {
            match rule
                .authenticate(self.live.issuers(), &inbound.head().headers, &anonymous)
                .await
            {
                Ok(identity) => return Ok(identity.caller.clone()),
                Err(why) => denied = denied.or(Some(why)),
            }
        }
        denied.map_or(Ok(anonymous), |denied| Err(denied.into()))
    }

    /// The WSDL is as open as the API's other documents are.
    async fn send_document(&self, inbound: &mut Inbound<'_>) -> Result<(), Stop> {
        if !self.api.docs {
            self.authenticate(inbound).await?;
        }
        let (head, client) = (inbound.head(), &inbound.client);
        let query = head.uri.query().unwrap_or_default().to_lowercase();
        let number = query.strip_prefix("wsdl").and_then(|rest| {
            rest.strip_prefix('=')
                .filter(|number| !number.is_empty())
                .map_or(Some(0), |number| number.parse().ok())
        });
        let host = client
            .host(&head.headers)
            .and_then(|host| host.to_str().ok())
            .unwrap_or("localhost");
        let address = format!("{}://{host}{}", client.scheme(), self.face.path);
        let document = number
            .and_then(|number| self.face.contract.document(number, &address))
            .ok_or(NoRoute::NotFound)?;
        inbound
            .reply(
                reply_head(StatusCode::OK, Some("text/xml; charset=utf-8")),
                document.into(),
            )
            .await
    }

    async fn call(
        &mut self,
        inbound: &mut Inbound<'_>,
        progress: &mut Progress<'a>,
    ) -> Result<(), Stop> {
        let caller = self.authenticate(inbound).await?;
        let request_body = self
            .operations()
            .map(|operation| operation.limits.request_body)
            .max()
            .unwrap_or_default();
        let limits = Limits {
            request_body,
            content_types: MEDIA_TYPES.iter().flat_map(|name| name.parse()).collect(),
            ..Limits::default()
        };
        let mut lease = self.gateway.budget.lease(&caller);
        let envelope = body::admit(inbound, &limits)?
            .read_whole(inbound, &mut lease)
            .await?;
        let (position, rest) = self.read(&inbound.head().headers, &envelope)?;
        let (operation_index, api) = (self.face.contract.entries()[position].index, self.api);
        let operation = &api.operations[operation_index];
        if envelope.len() as u64 > operation.limits.request_body {
            return Err(body::BadBody::Refused(crate::limits::BodyError::TooLarge {
                limit: operation.limits.request_body,
            })
            .into());
        }

        let whole_path = Some(format!("{}{}", api.path, rest.path))
            .filter(|path| !path.is_empty())
            .unwrap_or("/".to_owned());
        let normal = path::normalise(&whole_path)?;
        let found = match &self.face.contract {
            Contract::Original(original) => Found {
                api,
                operation,
                route: &original.route,
                api_index: self.api_index,
                operation_index,
                path: "",
            },
            // A value must not lead to another operation's path, and so past that one's guards.
            Contract::Generated(_) => (self.live.catalog.find(&rest.method, &normal).ok())
                .filter(|found| {
                    std::ptr::eq(found.operation, operation)
                        && normal.matches('/').count() == whole_path.matches('/').count()
                        && !whole_path
                            .split('/')
                            .any(|segment| matches!(segment, "." | ".."))
                })
                .ok_or_else(|| bad_envelope("a value cannot stand in the operation's path"))?,
        };
        let head = inner_head(&inbound.head().headers, &rest, &normal)?;
        let mut channel =
            inner::Channel::new(head, rest.body.into(), operation.limits.response_body);
        let mut inner = inbound.inner(&mut channel);
        let served = Box::pin(stages::serve(
            self.gateway,
            self.live,
            &mut inner,
            found,
            progress,
        ))
        .await;
        inbound.id = inner.id.clone();
        served?;
        lease.grow(channel.reply_body.len())?;
        let head = channel.reply.expect("a request that is served has a reply");
        let answer = self.answer(
            position,
            operation,
            (head.status, &head.headers, &channel.reply_body),
            progress,
        )?;
        let mut head = reply_head(answer.status, None);
        answer
            .headers
            .iter()
            .try_for_each(|(name, value)| head.insert_header(name, value))
            .map_err(left)?;
        inbound.reply(head, answer.parts().2).await
    }

    fn read(&mut self, headers: &HeaderMap, envelope: &[u8]) -> Result<(usize, RestCall), Problem> {
        let media_type = content_type(headers);
        let text = soap::envelope_text(media_type, envelope).map_err(bad_envelope)?;
        let mut reader = Reader::new(&text);
        let opened = Opened::read(&mut reader).map_err(bad_envelope)?;
        self.version = opened.version;
        let in_header = headers
            .get_all("soapaction")
            .iter()
            .map(|value| value.to_str().unwrap_or("?").trim().trim_matches('"'));
        let actions = Vec::from_iter(
            in_header
                .chain(parameter(media_type, "action").unwrap_or_default())
                .filter(|action| !action.is_empty()),
        );
        let position = *self.position.insert(
            self.face
                .contract
                .choose(&opened, &actions)
                .map_err(bad_envelope)?,
        );

        let contract = if let Contract::Original(original) = &self.face.contract {
            Some(&original.operations[position].contract)
        } else {
            None
        };
        if let Some(header) = opened.demands.iter().find(|header| {
            !contract.is_some_and(|contract| contract.header_elements().any(|own| own == *header))
        }) {
            let problem = bad_envelope(format!(
                "the header `{:.200}` must be understood, and is not one that this operation takes",
                header.to_string()
            ));
            return Err(problem.with_fault(
                StatusCode::BAD_REQUEST,
                br#"{"code":"MustUnderstand"}"#.to_vec(),
            ));
        }
        let rest = match (&self.face.contract, contract) {
            (Contract::Generated(generated), _) => generated
                .read_request(position, &mut reader)
                .map_err(bad_envelope)?,
            (_, contract) => {
                let limit = self
                    .operations()
                    .nth(position)
                    .map_or(0, |operation| operation.limits.request_body as usize);
                let Some(Received::Json { bytes, .. }) = contract
                    .map(|contract| {
                        contract.read(Some(&contract.input), media_type, envelope, limit)
                    })
                    .transpose()
                    .map_err(bad_envelope)?
                else {
                    return Err(bad_envelope("expected a request, found a fault"));
                };
                RestCall {
                    method: Method::POST,
                    path: String::new(),
                    query: String::new(),
                    headers: Vec::new(),
                    body: bytes,
                }
            }
        };
        Ok((position, rest))
    }

    /// What the client gets for the reply that a REST caller would have had.
    fn answer(
        &self,
        position: usize,
        operation: &Operation,
        (status, headers, body): (StatusCode, &HeaderMap, &[u8]),
        progress: &Progress<'_>,
    ) -> Result<Answer, Problem> {
        let (text, _, is_garbled) = charset(content_type(headers).as_bytes())
            .unwrap_or(encoding_rs::UTF_8)
            .decode(body);
        let is_own_202 = operation.job.as_ref().is_none_or(|job| {
            job.pending.is_none() || matches!(self.face.contract, Contract::Original(_))
        });
        let job = headers
            .get("location")
            .and_then(|location| location.to_str().ok())
            .filter(|location| location.starts_with("/jobs/") && is_own_202);
        if let Some(job) = job.filter(|_| operation.job.is_some() || status == StatusCode::ACCEPTED)
        {
            let detail =
                format!("the call goes on as a job, and must not be sent again; see {job}");
            return Err(
                Problem::new(Code::JobNotFinished, "job_not_finished", detail)
                    .with_status(StatusCode::GATEWAY_TIMEOUT)
                    .with_outcome(Outcome::Unknown),
            );
        }
        if !status.is_success() {
            let stored = json::parse_translated(body).ok().filter(|document| {
                content_type(headers) == problem::CONTENT_TYPE
                    && document.get("request_id").is_some()
            });
            let members = [
                ("status", Value::Number(status.as_str().to_owned().into())),
                (
                    "detail",
                    Value::String(
                        format!("the backend answered with HTTP status {}", status.as_u16()).into(),
                    ),
                ),
                ("outcome", Value::String("answered".into())),
                (
                    "body",
                    Value::String(format!("{text:.MAX_ERROR_CHARS$}").into()),
                ),
            ];
            return Ok(self.fault(
                status,
                stored.unwrap_or(Value::Object(
                    members.map(|(key, value)| (key.into(), value)).into(),
                )),
            ));
        }
        let envelope = match &self.face.contract {
            _ if is_garbled => return Err(untranslatable("it is not text")),
            Contract::Generated(generated) => {
                let (envelope, left_out) = generated
                    .write_reply(position, self.version, &text)
                    .map_err(untranslatable)?;
                progress
                    .metrics
                    .iter()
                    .for_each(|metrics| metrics.count_drift([("unknown_element", left_out)]));
                envelope
            }
            Contract::Original(original) => {
                match original.operations[position].contract.write_reply(
                    json::parse_translated(body).unwrap_or(Value::Null),
                    self.version,
                ) {
                    Some(written) => written
                        .map(|written| (written.content_type, written.body))
                        .map_err(|violations| untranslatable(&violations[0]))?,
                    None => return Ok(Answer::new(StatusCode::ACCEPTED, None, Bytes::new())),
                }
            }
        };
        Ok(with_status(StatusCode::OK, envelope))
    }

    fn fault(&self, status: StatusCode, problem: Value<'_>) -> Answer {
        let fault = Fault { status, problem };
        let envelope = match &self.face.contract {
            Contract::Generated(generated) => generated.write_fault(&fault, self.version),
            Contract::Original(original) => {
                original.write_fault(self.position, &fault, self.version)
            }
        };
        with_status(fault.http_status(self.version), envelope)
    }
}

fn with_status(status: StatusCode, (content_type, body): (String, Vec<u8>)) -> Answer {
    let headers = HeaderValue::try_from(content_type).map(|value| (CONTENT_TYPE, value));
    (status, headers.into_iter().collect(), body.into()).into()
}

/// The client's own headers go along, but for those that are about its envelope.
fn inner_head(outer: &HeaderMap, rest: &RestCall, path: &str) -> Result<RequestHeader, Problem> {
    let unusable = |_| bad_envelope("a value cannot stand in a URL or a header");
    let target = [path, &rest.query].join("?");
    let mut head = RequestHeader::build(
        rest.method.clone(),
        target.trim_end_matches('?').as_bytes(),
        None,
    )
    .map_err(unusable)?;
    let is_about_envelope = |name: &str| {
        ["accept", "content-", "if-"]
            .iter()
            .any(|start| name.starts_with(start))
            || matches!(
                name,
                "expect" | "range" | "soapaction" | "transfer-encoding"
            )
    };
    for (name, value) in outer
        .iter()
        .filter(|(name, _)| !is_about_envelope(name.as_str()))
    {
        head.append_header(name, value).map_err(unusable)?;
    }
    let of_body = [
        (CONTENT_TYPE.to_string(), "application/json".to_owned()),
        (CONTENT_LENGTH.to_string(), rest.body.len().to_string()),
    ];
    let accept = (
        "accept".to_owned(),
        "application/json, */*;q=0.9".to_owned(),
    );
    for (name, value) in rest
        .headers
        .iter()
        .cloned()
        .chain([accept])
        .chain(of_body.into_iter().filter(|_| !rest.body.is_empty()))
    {
        head.insert_header(name, value).map_err(unusable)?;
    }
    Ok(head)
}
