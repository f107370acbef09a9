//! The keys for TLS and CORS. The comments on fields are what editors show.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{OneOrMany, Pause};
use crate::net::Origin;

/// TLS for callers. The files are read again whenever they change.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsPolicy {
    /// A PEM file with the gateway's certificate, and then its intermediates.
    #[schemars(required)]
    pub cert: Option<String>,
    /// A PEM file with its private key.
    #[schemars(required)]
    pub key: Option<String>,
    /// A PEM file of the CAs that sign callers' certificates. Default: no certificate is asked for.
    pub client_ca: Option<String>,
    /// Whether a caller must show a certificate, once `client_ca` is given. Default: required.
    pub client_cert: Option<ClientCert>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ClientCert {
    Required,
    Optional,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorsPolicy {
    /// The origins whose pages may call, such as `https://app.example.com`.
    #[schemars(required)]
    pub origins: Option<OneOrMany<Origin>>,
    /// Whether they may send cookies and client certificates. A bearer token does not need this. Default: false.
    pub credentials: Option<bool>,
    /// How long a browser may remember a preflight. Default: 10m.
    pub max_age: Option<Pause>,
}
