//! What a store tells its process of, whichever process did it.

use std::sync::Arc;

use super::Lease;
use super::record::{self, JobRecord, to_json};
use crate::jobs::Job;

/// The news of one job comes in the order in which it was committed.
pub enum StoreEvent {
    /// The job was accepted, or its status changed.
    Changed(Job),
    Forgotten(Job),
    /// The job of this id is to be cancelled.
    Cancel(String),
    /// Another process has the job now.
    Lost(Lease),
    /// News may have gone untold.
    Gap,
}

/// It must not wait.
pub type Listener = Arc<dyn Fn(StoreEvent) + Send + Sync>;

impl StoreEvent {
    /// A word and what it is about, as it passes between processes.
    pub(super) fn to_message(&self) -> String {
        match self {
            Self::Changed(job) => format!("changed {}", to_json(&JobRecord::from(job))),
            Self::Forgotten(job) => format!("forgotten {}", to_json(&JobRecord::from(job))),
            Self::Cancel(id) => format!("cancel {id}"),
            Self::Lost(_) | Self::Gap => "gap".to_owned(),
        }
    }

    /// What cannot be read is a gap.
    pub(super) fn from_message(message: &str) -> Self {
        let news = match message.split_once(' ') {
            Some(("changed", job)) => record::job(job).map(Self::Changed),
            Some(("forgotten", job)) => record::job(job).map(Self::Forgotten),
            Some(("cancel", id)) => Some(Self::Cancel(id.to_owned())),
            _ => None,
        };
        news.unwrap_or(Self::Gap)
    }
}
