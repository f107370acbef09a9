//! Topics and access rules for publish and subscribe, in the protocol of SAP ESP's WebSocket
//! provider.
//!
//! A message names a [`Topic`] that [`Rules`] must allow. `gateway/pubsub` has the sockets and
//! messages.

mod rules;
mod topic;

pub use rules::{Action, Forbidden, Rule, Rules};
pub use topic::{BadTopic, Pattern, Topic, is_name};

/// The values of a published event's `opCode`.
pub const OP_CODES: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "UPSERT", "SAFEDELETE"];

/// The largest `queueSize` on the jobs topic.
pub const MAX_QUEUE: u64 = 10_000;

/// The largest `pulseInterval` on the jobs topic.
pub const MAX_PULSE_SECONDS: u64 = 3600;
