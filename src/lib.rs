//! Foregate puts a typed, secured, documented REST API in front of legacy backends.
//!
//! [`policy`] files compile into a [`catalog`], which the [`gateway`] serves: a request is routed,
//! passes [`auth`] and [`limits`], and becomes a [`call`] to a [`backend`]. For SOAP, [`xsd`] and
//! [`wsdl`] read the contract, and [`codec`] and [`soap`] translate by the plans compiled from it.

pub mod auth;
pub mod backend;
pub mod call;
pub mod catalog;
pub mod cli;
pub mod codec;
pub mod gateway;
pub mod json;
pub mod limits;
pub mod openapi;
pub mod policy;
pub mod problem;
pub mod soap;
pub mod sources;
pub mod telemetry;
pub mod wire;
pub mod wsdl;
pub mod xml;
pub mod xsd;
