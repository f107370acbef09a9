//! The keys that give an operation JSON Schemas.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::Expose;
use crate::formats::yaml::Either;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputPolicy {
    /// The route's parameters, as an object.
    pub params: Option<SchemaPolicy>,
    /// The query's parameters, as an object.
    pub query: Option<SchemaPolicy>,
    /// The request's headers, as an object.
    pub headers: Option<SchemaPolicy>,
    /// The fields of a form, as an object. One with `format: binary` is a file.
    pub form: Option<SchemaPolicy>,
    /// The body.
    pub body: Option<SchemaPolicy>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputPolicy {
    /// The body of a successful reply.
    pub body: Option<SchemaPolicy>,
    /// The status that it is documented under. Default: 200.
    pub status: Option<NonZeroU32>,
}

pub type OpenApiSwitch = Either<String, OpenApiPolicy>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenApiPolicy {
    /// The backend's OpenAPI 3 or Swagger 2 document.
    pub file: String,
    /// Which operations exist once `operations` is given. Default: listed.
    pub expose: Option<Expose>,
}

/// Marks that a schema is present. The schema itself is read from the file's tree, which has line
/// numbers.
#[derive(Debug, Clone)]
pub struct SchemaPolicy;

impl<'de> Deserialize<'de> for SchemaPolicy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl JsonSchema for SchemaPolicy {
    fn schema_name() -> Cow<'static, str> {
        "JsonSchema".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A JSON Schema, or the file that holds one.",
            "type": ["object", "string", "boolean"],
        })
    }
}
