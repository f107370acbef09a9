//! An operation, with all that it inherits from its API filled in.

use std::sync::Arc;

use http::Method;

use super::api::Draft;
use super::guards::{self, Access};
use super::internal_call::Context;
use super::issuers::Issuers;
use super::{
    CacheSettings, IssueToken, JobAction, JobSettings, Paging, SoapHeaders, SoapOperation,
    StreamEndpoint, job, mapping, soap_checks, soap_headers,
};
use crate::auth::Rule;
use crate::config::policy::{ApiPolicy, LimitsPolicy, OperationPolicy};
use crate::formats::media_type::MediaRange;
use crate::formats::yaml::KeyRef;
use crate::limits::Limits;
use crate::rest::contract::RestContract;
use crate::rest::mapping::{
    ANY_JOB, BODY_FIELDS, CALLER, JOB, REQUEST, RESPONSE, Reads, ReplyMapping, ReplyRules,
    RequestMapping,
};
use crate::rest::route::Route;
use crate::rest::target::Target;

#[derive(Debug)]
pub struct Operation {
    pub name: String,
    pub description: Option<String>,
    /// Below the API's path.
    pub routes: Vec<Route>,
    /// `None` is open to all.
    pub auth: Option<Rule>,
    pub limits: Limits,
    /// Whether its rate is its own. The rest of an API's operations share one allowance.
    pub has_own_rate: bool,
    pub idempotent: bool,
    pub job: Option<JobSettings>,
    pub(super) cache: Option<CacheSettings>,
    /// Its JSON Schemas.
    pub contract: Option<Arc<RestContract>>,
    pub request: Option<Box<RequestMapping>>,
    pub soap_headers: SoapHeaders,
    pub reply: Option<Arc<ReplyRules>>,
    pub paging: Option<Box<Paging>>,
    /// What all of its expressions read, but for those of `errors`.
    pub reads: Reads,
    /// The part of that which `response` and `paginate` read.
    pub reply_reads: Reads,
    /// The part which a fingerprint counts beside the request's body and headers.
    pub keyed_reads: Reads,
    /// Whether a request's body must be at hand, and cannot stream.
    pub needs_body: bool,
    pub kind: OperationKind,
}

/// How an operation gets its reply.
#[derive(Debug)]
pub enum OperationKind {
    /// Streamed through.
    Http(HttpOperation),
    /// Translated, both ways.
    Soap(SoapOperation),
    Job(Box<JobAction>),
    Login(Box<IssueToken>),
    /// Each message is checked, and relayed.
    Stream(StreamEndpoint),
}

#[derive(Debug)]
pub struct HttpOperation {
    /// `None` calls the backend as the caller called us.
    pub to: Option<Target>,
}

impl OperationKind {
    pub fn soap(&self) -> Option<&SoapOperation> {
        match self {
            Self::Soap(soap) => Some(soap),
            _ => None,
        }
    }

    /// Whether the gateway answers by itself.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Login(_))
    }
}

impl Operation {
    /// One that is open to all, and has no policy of its own.
    pub(super) fn bare(
        name: String,
        description: Option<String>,
        routes: Vec<Route>,
        kind: OperationKind,
    ) -> Self {
        let mut operation = Self {
            name,
            description,
            routes,
            auth: None,
            limits: Limits::default(),
            has_own_rate: false,
            idempotent: false,
            job: None,
            cache: None,
            contract: None,
            request: None,
            soap_headers: SoapHeaders::default(),
            reply: None,
            paging: None,
            reads: Reads::default(),
            reply_reads: Reads::default(),
            keyed_reads: Reads::default(),
            needs_body: false,
            kind,
        };
        operation.limits.content_types = operation.readable_types();
        operation
    }

    /// Whether it takes calls with no credentials. A login has no `auth`, but asks for a password.
    pub fn is_open(&self) -> bool {
        self.auth.is_none() && !matches!(self.kind, OperationKind::Login(_))
    }

    pub fn response(&self) -> Option<&ReplyMapping> {
        self.reply.as_ref()?.response.as_ref()
    }

    /// The cache for a request with this method on one of its routes. A write is cached only where the policy
    /// says that it may be: by a route that names its method, on an operation that is `idempotent` or has its own `cache`.
    pub fn cache_for(&self, route: &Route, method: &Method) -> Option<CacheSettings> {
        self.cache.filter(|cache| {
            matches!(*method, Method::GET | Method::HEAD)
                || (route.method.is_some() && (cache.is_own || self.idempotent))
        })
    }

    /// Empty is any.
    fn readable_types(&self) -> Vec<MediaRange> {
        let reads_others = BODY_FIELDS[1..]
            .iter()
            .any(|field| self.reads.touches(&[REQUEST.0, field]));
        let merges = self
            .request
            .as_ref()
            .is_some_and(|request| !request.content.is_empty() && !request.content.replaces);
        let replaces = self
            .request
            .as_ref()
            .is_some_and(|request| request.content.replaces);
        let needs_json = merges
            || matches!(self.kind, OperationKind::Stream(_))
            || (!reads_others && replaces && self.reads.touches(&[REQUEST.0, "body"]))
            || (!replaces && self.kind.soap().is_some());
        ["application/json", "application/*+json"]
            .iter()
            .filter(|_| needs_json)
            .flat_map(|range| range.parse())
            .collect()
    }

    /// To be called whenever an expression has been added.
    pub(super) fn gather_reads(&mut self) {
        let own = match &self.kind {
            OperationKind::Job(action) => vec![&action.job],
            OperationKind::Login(login) => vec![&login.username, &login.password],
            OperationKind::Http(_) | OperationKind::Soap(_) | OperationKind::Stream(_) => {
                Vec::new()
            }
        };
        let polls = self
            .job
            .iter()
            .flat_map(|job| &job.poll)
            .flat_map(|poll| poll.expressions());
        let of_response = self
            .reply
            .iter()
            .flat_map(|rules| rules.response_expressions());
        self.reply_reads = of_response
            .chain(self.paging.iter().flat_map(|paging| paging.expressions()))
            .collect();
        let more = [
            Some(&self.reply_reads),
            self.request.as_ref().map(|request| &request.reads),
            self.job.as_ref().map(|job| &job.face_reads),
        ];
        self.reads = more
            .into_iter()
            .flatten()
            .fold(own.into_iter().chain(polls).collect(), Reads::and);
        self.keyed_reads = self.reads.of_head_and_caller();
        self.needs_body = self.reads.needs_body(REQUEST.0)
            || self
                .request
                .as_ref()
                .is_some_and(|request| !request.content.is_empty());
    }
}

/// What an API's operations start from.
pub(super) struct Inherited<'a> {
    pub access: Access,
    pub limits: LimitsPolicy,
    pub policy: &'a ApiPolicy,
    pub issuers: &'a Issuers<'a>,
    pub at: &'a KeyRef<'a>,
}

impl Inherited<'_> {
    pub fn operation(&self, draft: Draft, context: Context<'_>) -> Option<Operation> {
        let name = draft.name;
        let listed = self
            .policy
            .operations
            .as_ref()
            .and_then(|all| all.get(&name));
        let (at, unlisted) = (
            self.at.key("operations").key(&name),
            OperationPolicy::default(),
        );
        let own = listed.unwrap_or(&unlisted);

        // A login is what gives a token, so it asks for none.
        let inherited = if own.issue_token.is_some() {
            &Access::Open
        } else {
            &self.access
        };
        let access = inherited.overridden(own.auth.as_ref(), self.issuers, &at.key("auth"));
        let limits = guards::override_limits(
            (&self.limits, &self.at.key("limits")),
            (own.limits.as_ref(), &at.key("limits")),
        );
        let routes = match &own.route {
            Some(routes) => routes.0.clone(),
            None if at.key("route").was_left_out() => Vec::new(),
            None => vec![draft.default_route],
        };
        if routes.is_empty() && !at.key("route").has_left_out_parts() {
            at.key("route").report("`route` lists none");
        }
        let (mut job, mut cache) = (None, None);
        if !own.is_local() {
            let levels = [
                (own.job.as_ref(), at.key("job")),
                (self.policy.job.as_ref(), self.at.key("job")),
            ];
            job = job::job(
                levels,
                &routes,
                context,
                limits.response_body.map(|size| size.0),
            );
            let levels = [
                (own.cache.as_ref(), at.key("cache")),
                (self.policy.cache.as_ref(), self.at.key("cache")),
            ];
            cache = job::cache(levels, matches!(access, Access::Open));
        }
        let blamed = if listed.is_some() {
            at.clone()
        } else {
            self.at.key("soap")
        };
        let kind = blamed.check(
            draft
                .kind
                .map_err(|why| format!("`{name}` cannot be served: {why}")),
        )?;
        if matches!((&kind, &access), (OperationKind::Job(action), Access::Open) if action.is_by_number)
        {
            at.key("job_action").key("number").report(
                "under `auth: none` only its id opens a job, since a number can be guessed",
            );
        }

        let mut operation = Operation {
            auth: access.into_rule(),
            has_own_rate: own
                .limits
                .as_ref()
                .is_some_and(|l| l.rate.is_some() || l.burst.is_some()),
            idempotent: own.idempotent.or(self.policy.idempotent).unwrap_or(false),
            job,
            cache,
            ..Operation::bare(
                name,
                own.description.clone().or(draft.description),
                routes,
                kind,
            )
        };
        self.add_mappings(&mut operation, own, context, &at);
        operation.limits = guards::limits(
            limits,
            Limits {
                content_types: operation.readable_types(),
                ..Limits::default()
            },
        );
        soap_checks::check_routes(&operation, &at);
        mapping::check_params(&operation, &at);
        Some(operation)
    }

    fn add_mappings(
        &self,
        operation: &mut Operation,
        own: &OperationPolicy,
        context: Context<'_>,
        at: &KeyRef<'_>,
    ) {
        let (levels, library) = ([at.clone(), self.at.clone()], context.library);
        if !own.is_local() {
            let mut inherited = self.at.key(REQUEST.0).json();
            if let (Some(request), Some(soap), Some(service)) =
                (&mut inherited, operation.kind.soap(), context.service)
            {
                let opened = soap_headers::opened(self.policy, &operation.name);
                soap_headers::skip_rules(request, soap, service, opened);
            }
            operation.request = mapping::request(
                &levels,
                inherited,
                &operation.kind,
                &operation.routes,
                at.key("paginate").is_given(),
                library,
            )
            .map(Box::new);
        }
        let job = own
            .job_action
            .as_ref()
            .map(|_| ANY_JOB)
            .or(operation.job.as_ref().map(|_| JOB));
        let variables = Vec::from_iter([REQUEST, RESPONSE, CALLER].into_iter().chain(job));
        operation.reply =
            mapping::reply(&levels, own.is_local(), &variables, library).map(Arc::new);
        operation.paging = own
            .paginate
            .as_ref()
            .map(|policy| Paging::compile(policy, operation, library, &at.key("paginate")).into());
        operation.gather_reads();
    }
}
