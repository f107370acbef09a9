//! One API's file, compiled.

use super::guards::{self, Access};
use super::issuers::{self, Issuers};
use super::router::Router;
use super::{Api, Kind, Network, Operation, Route, Verdict, http, job, listening, soap};
use crate::backend::{self, Endpoint};
use crate::limits::Limits;
use crate::policy::{ApiPath, ApiPolicy, File, LimitsPolicy, OperationPolicy, Place};

/// What a kind of backend offers, before routes and guards are laid over it.
#[derive(Default)]
pub(super) struct Service {
    /// Where to call it, if the policy does not say.
    pub address: Option<String>,
    /// What to say of it, if the policy does not say.
    pub description: Option<String>,
    /// All of a SOAP service, whose other operations a job may poll with.
    pub contract: Option<crate::soap::Service>,
    /// The operations that callers are to have.
    pub operations: Vec<Draft>,
}

pub(super) struct Draft {
    pub name: String,
    /// What to say of it, if the policy does not say.
    pub description: Option<String>,
    pub default_route: Route,
    /// An error says why it cannot be served, and fails the load.
    pub kind: Result<Kind, String>,
}

/// `None` follows a mistake that has been reported. So may `Some`.
pub(super) fn compile(
    file: &File<ApiPolicy>,
    issuers: &Issuers<'_>,
    network: Network,
    verdicts: &mut Vec<Verdict>,
) -> Option<Api> {
    let (policy, at, name) = (&file.policy, file.source.top(), file.source.name());
    let path = path(&name, policy, &at);
    let limits_at = at.key("limits");
    let inherited = Inherited {
        access: Access::of_api(policy.auth.as_ref(), issuers, &at.key("auth")),
        limits: guards::override_limits(
            (&LimitsPolicy::default(), &limits_at),
            (policy.limits.as_ref(), &limits_at),
        ),
        policy,
        issuers,
        at: &at,
    };
    let service = match &policy.soap {
        Some(soap) => soap::service(policy, soap, &at, network),
        None if at.key("soap").was_left_out() => None,
        None => Some(http::service(policy, &at)),
    };
    let backend = backend(policy, service.as_ref(), &at.key("backend"));
    let service = service.unwrap_or_default();

    let mut operations = Vec::new();
    for draft in service.operations {
        verdicts.push(Verdict::of(&name, &draft));
        operations.extend(inherited.operation(draft, service.contract.as_ref()));
    }
    Some(Api {
        title: policy.title.clone().unwrap_or_else(|| name.clone()),
        name,
        description: policy.description.clone().or(service.description),
        version: policy.version.clone(),
        docs: policy.docs.unwrap_or(true),
        cors: policy
            .cors
            .as_ref()
            .map(|cors| listening::cors(cors, &at.key("cors"))),
        routes: routes(&operations, &at),
        operations,
        path: path?,
        backend: backend?,
    })
}

/// What an API's operations start from.
struct Inherited<'a> {
    access: Access,
    limits: LimitsPolicy,
    policy: &'a ApiPolicy,
    issuers: &'a Issuers<'a>,
    at: &'a Place<'a>,
}

impl Inherited<'_> {
    fn operation(
        &self,
        draft: Draft,
        contract: Option<&crate::soap::Service>,
    ) -> Option<Operation> {
        let name = draft.name;
        let listed = self
            .policy
            .operations
            .as_ref()
            .and_then(|all| all.get(&name));
        let at = self.at.key("operations").key(&name);
        let unlisted = OperationPolicy::default();
        let own = listed.unwrap_or(&unlisted);

        let access = self
            .access
            .overridden(own.auth.as_ref(), self.issuers, &at.key("auth"));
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

        let max_output = limits.response_body.map(|size| size.0);
        let job = job::job(
            [
                (own.job.as_ref(), at.key("job")),
                (self.policy.job.as_ref(), self.at.key("job")),
            ],
            &routes,
            contract,
            max_output,
        );
        let cache = job::cache(
            [
                (own.cache.as_ref(), at.key("cache")),
                (self.policy.cache.as_ref(), self.at.key("cache")),
            ],
            matches!(access, Access::Open),
        );

        let blamed = if listed.is_some() {
            at
        } else {
            self.at.key("soap")
        };
        let kind = draft
            .kind
            .map_err(|why| format!("`{name}` cannot be served: {why}"));
        let kind = blamed.check(kind)?;
        let default_limits = Limits {
            content_types: kind.content_types(),
            ..Limits::default()
        };
        Some(Operation {
            name,
            description: own.description.clone().or(draft.description),
            routes,
            auth: access.into_rule(),
            limits: guards::limits(limits, default_limits),
            has_own_rate: own
                .limits
                .as_ref()
                .is_some_and(|l| l.rate.is_some() || l.burst.is_some()),
            idempotent: own.idempotent.or(self.policy.idempotent).unwrap_or(false),
            job,
            cache,
            kind,
        })
    }
}

fn path(name: &str, policy: &ApiPolicy, at: &Place<'_>) -> Option<String> {
    let Ok(default) = format!("/{name}").parse::<ApiPath>() else {
        at.report_with_help(
            format!("`{name}` cannot be an API's name"),
            "rename the file, using only letters, digits, `-`, `.` and `_`",
        );
        return None;
    };
    (!at.key("path").was_left_out()).then(|| policy.path.clone().unwrap_or(default).0)
}

fn backend(
    policy: &ApiPolicy,
    service: Option<&Service>,
    at: &Place<'_>,
) -> Option<backend::Settings> {
    use backend::Settings;
    let policy = policy.backend.clone().unwrap_or_default();
    let trust = issuers::trust(policy.ca.as_deref(), at);
    let help = "add `backend: { url: http://HOST:PORT/PATH }`";
    let endpoint = match (&policy.url, service.map(|service| &service.address)) {
        (Some(url), _) => at.key("url").check(Endpoint::parse(url, trust))?,
        (None, Some(Some(address))) => Endpoint::parse(address, trust)
            .map_err(|error| format!("the service's own address cannot be used: {error}"))
            .map_err(|message| at.key("url").report_with_help(message, help))
            .ok()?,
        (None, Some(None)) => {
            at.key("url")
                .report_with_help("the API has no `backend.url`", help);
            return None;
        }
        (None, None) => return None,
    };
    if policy.ca.is_some() && !endpoint.is_https() {
        at.key("ca")
            .report("`ca` has no effect, since the backend's URL is not https://");
    }
    Some(Settings {
        endpoint,
        concurrency: policy
            .concurrency
            .map_or(Settings::DEFAULT_CONCURRENCY, |n| n.get() as usize),
        queue: policy.queue.map_or(Settings::DEFAULT_QUEUE, |n| n as usize),
    })
}

pub(super) fn routes(operations: &[Operation], at: &Place<'_>) -> Router<(usize, usize)> {
    let mut router = Router::default();
    for (index, operation) in operations.iter().enumerate() {
        for (route_index, route) in operation.routes.iter().enumerate() {
            if let Err((other, _)) = router.insert(route, (index, route_index)) {
                let (name, other) = (&operation.name, &operations[other].name);
                let message =
                    format!("a route of `{name}` matches the same requests as one of `{other}`");
                at.key("operations").key(name).key("route").report(message);
            }
        }
    }
    router
}
