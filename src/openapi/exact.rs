//! JSON that passes through utoipa's model as text, since that would round its numbers and has no
//! place for every keyword.

use utoipa::openapi::extensions::Extensions;
use utoipa::openapi::schema::{ObjectBuilder, SchemaType};
use utoipa::openapi::{OpenApi, RefOr, Schema};

use crate::formats::json::{self, Value};

/// No name from a contract or a policy can be this.
const MARK: &str = "\0";

/// An OpenAPI document.
pub struct Document(pub(super) Value<'static>);

impl From<OpenApi> for Document {
    fn from(document: OpenApi) -> Self {
        let text = serde_json::to_vec(&document).expect("a document serialises");
        drop(document);
        let mut value = parse(&text);
        splice(&mut value);
        Self(value)
    }
}

impl Document {
    pub fn to_json(&self) -> Vec<u8> {
        self.0.to_vec()
    }

    pub fn to_pretty_json(&self) -> Vec<u8> {
        self.0.to_pretty_vec()
    }
}

/// Gives the members of an object to whatever has these extensions.
pub(super) fn members(object: &Value<'_>) -> Option<Extensions> {
    let text = object.to_text();
    Some([(MARK, text)].into_iter().collect())
}

pub(super) fn schema(object: &Value<'_>) -> RefOr<Schema> {
    let blank = ObjectBuilder::new().schema_type(SchemaType::AnyValue);
    blank.extensions(members(object)).into()
}

fn parse(text: &[u8]) -> Value<'static> {
    let value = json::parse_translated(text).expect("the gateway wrote it");
    value.into_owned()
}

fn splice(value: &mut Value<'static>) {
    let marked = value.remove(MARK);
    match value {
        Value::Array(items) => items.iter_mut().for_each(splice),
        Value::Object(members) => {
            members.iter_mut().for_each(|(_, member)| splice(member));
            if let Some(Value::String(text)) = marked
                && let Value::Object(exact) = parse(text.as_bytes())
            {
                members.extend(exact);
            }
        }
        _ => {}
    }
}
