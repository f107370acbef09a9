//! The keys of `tracing`. The comments on fields are what editors show.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::formats::yaml::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TracingPolicy {
    /// The URL of an OTLP/HTTP collector. With no path, it is /v1/traces.
    #[schemars(required)]
    pub otlp: Option<String>,
    /// Headers for the collector, such as its API key.
    pub headers: Option<IndexMap<String, Secret>>,
    /// A PEM file of the CAs to trust for the collector, in place of the system's.
    pub ca: Option<String>,
    /// The share of new traces to record, from 0 to 1. A caller's own sampling decision is kept. Default: 1.
    pub sample: Option<f64>,
    /// The `service.name` of spans. Default: foregate.
    pub service: Option<String>,
}
