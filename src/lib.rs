//! Foregate puts a typed, secured, documented REST API in front of legacy backends.
//!
//! Policy files compile into a catalog (`config`), which the `gateway` serves. A request is routed,
//! passes `auth` and `limits`, and becomes a call to a backend (`upstream`), or one of the `jobs`.
//! `docs/architecture.md` follows a call through the source.

// rustdoc needs more than the default to prove that a request's future is `Send`.
#![recursion_limit = "256"]

// From the top layer down. A module imports only those below it: see tests/gateway/layers.rs.
pub mod cli;

mod gateway;

mod openapi;

mod jobs;

mod upstream;

mod config;

mod rest;

mod auth;

mod net;

mod limits;

mod storage;

mod telemetry;

mod problem;

mod soap;

mod formats;

/// What the tests and benchmarks call directly. It is no public interface.
#[doc(hidden)]
pub mod internals {
    pub use crate::auth::Issuer;
    pub use crate::config::catalog::{Catalog, Network, Settings as GatewaySettings};
    pub use crate::config::wsdl_loader::Sources;
    pub use crate::formats::json;
    pub use crate::formats::xml::{Shortcuts, ns};
    pub use crate::jobs::store::sqlite::Sqlite;
    pub use crate::jobs::store::{Quotas, Store, StoreError, StoreEvent};
    pub use crate::jobs::{Job, JobOutcome, Jobs, Watcher};
    pub use crate::limits::Budget;
    pub use crate::net::Client;
    pub use crate::problem::Code;
    pub use crate::soap::codec::Options;
    pub use crate::soap::xsd::{Documents, Loader};
    pub use crate::soap::{Message, Operation, Received, Service, Settings};
    pub use crate::storage::Database;
    pub use crate::storage::spool::Seal;
}
