//! Guarded publish and subscribe, in the REST-like protocol of SAP ESP's WebSocket provider.
//!
//! [`frames`] yields a [`Message`], which names a [`Topic`] that [`Rules`] must allow. The one
//! topic that the gateway provides itself is [`jobs`]. Sockets are `gateway/stream`'s.

mod rules;
mod topic;

pub use rules::{Action, Forbidden, Rule, Rules};
pub use topic::{BadTopic, Pattern, Topic, is_name};

pub const OP_CODES: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "UPSERT", "SAFEDELETE"];

pub const MAX_QUEUE: u64 = 10_000;

pub const MAX_PULSE_SECONDS: u64 = 3600;
