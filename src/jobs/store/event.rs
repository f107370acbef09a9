//! Events by which a store reports changes to jobs, whichever process made them.

use std::sync::Arc;

use super::Lease;
use super::record::{self, JobRecord, to_json};
use crate::jobs::Job;

/// A change in the store. One job's events arrive in commit order.
pub enum StoreEvent {
    /// The job was accepted, or its status changed.
    Changed(Job),
    Forgotten(Job),
    /// The job of this id is to be cancelled.
    Cancel(String),
    /// Another process has the job now.
    Lost(Lease),
    /// Some events may have been missed.
    Gap,
}

/// The callback for a store's events. It must not block.
pub type Listener = Arc<dyn Fn(StoreEvent) + Send + Sync>;

impl StoreEvent {
    /// Encodes the event for other processes: a keyword, a space and a payload.
    pub(super) fn to_message(&self) -> String {
        match self {
            Self::Changed(job) => format!("changed {}", to_json(&JobRecord::from(job))),
            Self::Forgotten(job) => format!("forgotten {}", to_json(&JobRecord::from(job))),
            Self::Cancel(id) => format!("cancel {id}"),
            Self::Lost(_) | Self::Gap => "gap".to_owned(),
        }
    }

    /// Decodes an event. A message that cannot be read becomes [`Self::Gap`].
    pub(super) fn from_message(message: &str) -> Self {
        let event = match message.split_once(' ') {
            Some(("changed", job)) => record::job(job).map(Self::Changed),
            Some(("forgotten", job)) => record::job(job).map(Self::Forgotten),
            Some(("cancel", id)) => Some(Self::Cancel(id.to_owned())),
            _ => None,
        };
        event.unwrap_or(Self::Gap)
    }
}
