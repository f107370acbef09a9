//! What each kind of backend (SOAP, HTTP, stream) compiles to, before the rest of the policy is applied.

use super::operation::OperationKind;
use super::soap::Refresh;
use crate::rest::route::Route;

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
    pub kind: Result<OperationKind, String>,
}
