//! Foregate puts a typed, secured, documented REST API in front of legacy backends.

pub mod auth;
pub mod backend;
pub mod catalog;
pub mod limits;
pub mod policy;
pub mod problem;
pub mod telemetry;
pub mod wire;
