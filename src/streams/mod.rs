//! Guarded publish and subscribe, in the REST-like protocol of SAP ESP's WebSocket provider.
//!
//! [`frames`] yields a [`Message`], which names a [`Topic`] that [`Rules`] must allow. The one
//! topic that the gateway provides itself is [`jobs`]. Sockets are `gateway/stream`'s.

pub mod frames;
pub mod jobs;
mod message;
mod rules;
mod sql;
mod topic;

pub use message::{BadMessage, Envelope, Message, OP_CODES, Verb};
pub use rules::{Action, Forbidden, Rule, Rules};
pub use sql::BadQuery;
pub use topic::{BadTopic, Pattern, Topic};
