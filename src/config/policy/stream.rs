//! The keys of `stream`. The comments on fields are what editors show.

use schemars::JsonSchema;
use serde::Deserialize;

use super::OneOrMany;
use crate::auth::Scope;
use crate::config::topics::Action;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StreamPolicy {
    /// What callers may do. Whatever no rule allows is refused.
    #[schemars(required)]
    pub allow: Option<Vec<AllowPolicy>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowPolicy {
    /// Topics such as /default/trades/orders. A `*` stands for any text within one name.
    #[schemars(required)]
    pub topics: Option<OneOrMany<String>>,
    /// What may be done with them.
    #[schemars(required)]
    pub actions: Option<OneOrMany<Action>>,
    /// Scopes that the caller must have, beside the API's.
    pub scopes: Option<Vec<Scope>>,
}
