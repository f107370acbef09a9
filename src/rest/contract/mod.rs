//! An operation's REST contract: the JSON Schemas of its requests and replies, where each value travels, and how
//! its text gets a type.

mod body;
mod fields;
pub mod from_openapi;
mod multipart;
mod spelling;

use std::sync::Arc;

use http::HeaderMap;
use percent_encoding::percent_decode_str;

pub use body::{Bodies, Body, Content, StreamValidator};
pub use fields::{Field, Fields, File, Layout, ParamLocation};
pub use spelling::may_give;

use super::json_schema::{SchemaId, Schemas, TooCostly};
use crate::formats::json::SyntaxError;
use crate::formats::media_type::UnsupportedType;
use crate::soap::codec::Violation;

/// The schemas of one operation's requests and replies.
#[derive(Debug)]
pub struct RestContract {
    /// The schemas, which the operations of an API share.
    pub schemas: Arc<Schemas>,
    pub input: Input,
    /// The replies, which are documented and never enforced.
    pub replies: Vec<Reply>,
    /// Whether `replies` are what callers get. Otherwise they are the backend's, which a mapping may change.
    pub describes_callers_reply: bool,
    /// What an imported document says of the backend's own replies, which expressions are checked against.
    pub backend_replies: Vec<Reply>,
}

/// The schemas of a request. A part that is `None` is not described, and passes unchecked.
#[derive(Debug, Default)]
pub struct Input {
    pub params: Option<Fields>,
    pub query: Option<Fields>,
    pub headers: Option<Fields>,
    pub bodies: Option<Bodies>,
    /// The schema of the body that the backend takes, where a mapping builds it.
    pub mapped_body: Option<SchemaId>,
}

/// A documented reply.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status as OpenAPI has it: `200`, `4XX` or `default`.
    pub status: String,
    pub description: String,
    /// Each media type, with its schema.
    pub content: Vec<(String, Option<SchemaId>)>,
}

/// Why a request breaks its contract.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("{}{}", .0[0], if .0.len() > 1 { "; `errors` lists more" } else { "" })]
    Schema(Vec<Violation>),
    #[error(transparent)]
    TooCostly(#[from] TooCostly),
    #[error("the body is not valid JSON: {0}")]
    Json(#[from] SyntaxError),
    #[error("the form is malformed: {0}")]
    Form(&'static str),
    #[error(transparent)]
    Type(#[from] UnsupportedType),
    #[error("the body's charset is not one that can be read; expected UTF-8")]
    Charset,
    #[error("a body that is checked as it streams cannot have a Content-Encoding")]
    Compressed,
}

impl Invalid {
    /// A violation that concerns the body as a whole.
    fn whole(detail: impl Into<String>) -> Self {
        Self::Schema(vec![Violation {
            pointer: String::new(),
            detail: detail.into(),
        }])
    }

    fn unless_none(mut violations: Vec<Violation>) -> Result<(), Self> {
        violations.truncate(Violation::MOST_REPORTED);
        match violations.is_empty() {
            true => Ok(()),
            false => Err(Self::Schema(violations)),
        }
    }
}

impl RestContract {
    /// Validates the path, query and headers. `params` and `query` are still percent-encoded.
    pub fn check_head<'a>(
        &self,
        params: impl Iterator<Item = (&'a str, &'a str)>,
        query: &str,
        headers: &HeaderMap,
    ) -> Result<(), Invalid> {
        let mut violations = Vec::new();
        if let Some(fields) = &self.input.params {
            let mut given = fields::FieldValues::default();
            for (name, text) in params {
                fields.add(&mut given, name, &Vec::from_iter(percent_decode_str(text)));
            }
            violations.extend(fields.check(&self.schemas, given)?);
        }
        if let Some(fields) = &self.input.query {
            violations.extend(fields.check(&self.schemas, fields.read_pairs(query.as_bytes()))?);
        }
        if let Some(fields) = &self.input.headers {
            let mut given = fields::FieldValues::default();
            for name in fields.declared.keys() {
                for value in headers.get_all(name) {
                    fields.add(&mut given, name, value.as_bytes());
                }
            }
            violations.extend(fields.check(&self.schemas, given)?);
        }
        Invalid::unless_none(violations)
    }

    /// The first reply that is a success.
    pub fn success(&self) -> Option<&Reply> {
        let successes = self
            .replies
            .iter()
            .filter(|reply| reply.status.starts_with('2'));
        successes.min_by_key(|reply| &reply.status)
    }
}
