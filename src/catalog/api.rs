//! One API's file, compiled.

use super::guards::{self, Access};
use super::interface::Interfaces;
use super::issuers::Issuers;
use super::own_call::Context;
use super::router::Router;
use super::{
    Api, Kind, Network, Operation, Refresh, Route, Verdict, backend, http, imported, job, library,
    listening, login, soap,
};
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
    pub refresh: Option<Refresh>,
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
    let mut interfaces = Interfaces::default();
    if policy.soap.is_some() && policy.openapi.is_some() {
        at.key("openapi")
            .report("an API takes only one of `soap` and `openapi`");
    }
    let service = match (&policy.soap, &policy.openapi) {
        (Some(soap), _) => soap::service(policy, soap, &at, network),
        (_, Some(openapi)) => imported::service(policy, openapi, &mut interfaces, &at),
        _ if ["soap", "openapi"]
            .iter()
            .any(|key| at.key(*key).was_left_out()) =>
        {
            None
        }
        _ => Some(http::service(policy, &at)),
    };
    let (backend_policy, backend_at) = (
        policy.backend.clone().unwrap_or_default(),
        at.key("backend"),
    );
    let backend = backend::compile(&backend_policy, service.as_ref(), &backend_at);
    let (is_whole, service) = (service.is_some(), service.unwrap_or_default());
    let context = Context {
        library: &library::compile(policy, &at),
        service: service.contract.as_ref(),
        parameters: &[],
    };
    let login = backend_policy
        .login
        .as_ref()
        .zip(backend.as_ref())
        .filter(|_| is_whole);
    let login = login.and_then(|(login, backend)| {
        login::compile(login, &backend.endpoint, context, &backend_at.key("login"))
    });

    let mut operations = Vec::new();
    for draft in service.operations {
        verdicts.push(Verdict::of(&name, &draft));
        operations.extend(inherited.operation(draft, context));
    }
    interfaces.attach(policy, &mut operations, &at);
    if let Some(operation) = operations.iter().find(|operation| {
        operation.job.is_some() && login.as_ref().is_some_and(|login| login.forwards())
    }) {
        let message = format!(
            "`{}` has `job`, and a job never stores the credentials that `forward` passes on",
            operation.name
        );
        backend_at
            .key("login")
            .report_with_help(message, "give the gateway a login of its own");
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
        login: login.map(std::sync::Arc::new),
        refresh: service.refresh,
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
    fn operation(&self, draft: Draft, context: Context<'_>) -> Option<Operation> {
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
            context,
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
            interface: None,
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
