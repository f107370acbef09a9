//! Values whose keys are the author's own, such as `vars` and the body of a login.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::expand::expand;
use super::tree::{self, Node};
use super::{KeyRef, Source};
use crate::formats::json::{self, Value};

/// A placeholder for a free-form value. [`KeyRef::json`] reads the value, since serde would lose its digits.
#[derive(Debug, Clone)]
pub struct Literal;

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl JsonSchema for Literal {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Literal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

impl KeyRef<'_> {
    pub fn is_given(&self) -> bool {
        self.find().1.is_some()
    }

    /// Whether the value is text that takes something from the environment or a file.
    pub fn has_reference(&self) -> bool {
        let value = self.find().1.map(|node| &node.value);
        matches!(value, Some(tree::Value::Text(text)) if text.replace("$${", "").contains("${"))
    }

    /// The value as JSON. What is quoted, or comes from `${...}`, is text whatever it looks like.
    pub fn json(&self) -> Option<Value<'static>> {
        let node = self.find().1.filter(|_| !self.was_left_out())?;
        Some(to_json(node, self.source))
    }
}

fn to_json(node: &Node, source: &Source) -> Value<'static> {
    match &node.value {
        tree::Value::Null => Value::Null,
        tree::Value::Text(text) if !node.is_quoted && json::is_number(text) => {
            Value::Number(text.clone().into())
        }
        tree::Value::Text(text)
            if !node.is_quoted
                && let Ok(flag) = text.to_ascii_lowercase().parse() =>
        {
            Value::Bool(flag)
        }
        // A reference that cannot be expanded was reported when the policy was read.
        tree::Value::Text(text) => Value::String(expand(text, source).unwrap_or_default().into()),
        tree::Value::List(items) => {
            Value::Array(items.iter().map(|item| to_json(item, source)).collect())
        }
        tree::Value::Map(entries) => {
            let member =
                |entry: &tree::Entry| (entry.key.clone().into(), to_json(&entry.node, source));
            Value::Object(entries.iter().map(member).collect())
        }
    }
}
