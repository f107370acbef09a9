//! The keys of `accounts` in gateway.yaml.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;

/// The built-in issuer, which APIs name as `local`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountsPolicy {
    /// The file that `foregate account` writes.
    #[schemars(required)]
    pub file: Option<String>,
    /// The `iss` claim. For discovery, make it the public URL of /auth. Default: foregate.
    pub issuer: Option<String>,
    /// How long an access token lasts. Default: 15m.
    pub access_ttl: Option<Period>,
    /// How long after a login its refresh tokens work. Default: 30d.
    pub refresh_ttl: Option<Period>,
}
