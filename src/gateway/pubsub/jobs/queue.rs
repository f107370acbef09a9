//! The queue of job changes for one subscriber.

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::options::{Behind, Options};
use crate::jobs::{Job, Watcher};

pub(super) struct Queue {
    options: Options,
    pub state: Mutex<State>,
    pub changed: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Keyed by job if changes are merged, and otherwise by their own numbers.
    pub changes: IndexMap<Key, Change>,
    pub lost: u64,
    pub needs_base: bool,
    pub is_dropped: bool,
    /// How many changes there have been.
    pub count: u64,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Key {
    Job(String),
    Number(u64),
}

pub(super) struct Change {
    pub job: Job,
    pub is_deletion: bool,
    pub number: u64,
}

impl Queue {
    pub fn new(options: Options) -> Self {
        let state = State {
            needs_base: options.base,
            ..State::default()
        };
        Self {
            options,
            state: Mutex::new(state),
            changed: Notify::new(),
        }
    }

    fn push(&self, job: &Job, is_deletion: bool) {
        let mut state = self.state.lock();
        state.count += 1;
        let number = state.count;
        let key = match self.options.pulse {
            Some(_) => Key::Job(job.id.clone()),
            None => Key::Number(number),
        };
        if state.changes.len() >= self.options.queue_size && !state.changes.contains_key(&key) {
            match self.options.when_behind {
                Behind::CatchUp => state.start_over(),
                Behind::Lose => state.lost += 1,
                Behind::Disconnect => state.is_dropped = true,
            }
        } else if !state.needs_base {
            state.changes.insert(
                key,
                Change {
                    job: job.clone(),
                    is_deletion,
                    number,
                },
            );
        }
        self.changed.notify_one();
    }
}

impl State {
    fn start_over(&mut self) {
        self.changes = IndexMap::new();
        self.needs_base = true;
    }
}

impl Watcher for Queue {
    fn changed(&self, job: &Job) {
        self.push(job, false);
    }

    fn deleted(&self, job: &Job) {
        self.push(job, true);
    }

    fn missed(&self) {
        self.state.lock().start_over();
        self.changed.notify_one();
    }
}
