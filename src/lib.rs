//! Foregate puts a typed, secured, documented REST API in front of legacy backends.
//!
//! [`policy`] files compile into a [`catalog`], which the [`gateway`] serves: a request is routed,
//! passes [`auth`] and [`limits`], and becomes a [`call`] to a [`backend`], unless the
//! [`cache`] answers it or it is kept among the [`jobs`].
//!
//! For SOAP, [`xsd`] and
//! [`wsdl`] read the contract, and [`codec`] and [`soap`] translate by the plans compiled from it.

pub mod auth;
pub mod backend;
mod blocking;
pub mod cache;
pub mod call;
pub mod capture;
pub mod catalog;
pub mod cli;
pub mod codec;
pub mod deadline;
pub mod edge;
pub mod expr;
pub mod face;
pub mod framing;
pub mod gateway;
mod head_filter;
pub mod hop;
pub mod inputs;
pub mod interface;
pub mod jobs;
pub mod json;
pub mod limits;
pub mod lineage;
pub mod mapping;
pub mod meter;
pub mod moving;
pub mod openapi;
pub mod policy;
pub mod problem;
pub mod replicas;
pub mod schema;
pub mod soap;
pub mod sources;
pub mod spelled_name;
pub mod spool;
pub mod streams;
pub mod telemetry;
mod turn;
pub mod wire;
pub mod wsdl;
pub mod xml;
pub mod xsd;
