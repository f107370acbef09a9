//! The REST side of an operation: its routes, JSON Schemas, parameters and mappings.

pub mod contract;
pub mod json_schema;
pub mod mapping;
pub mod route;
pub mod target;
