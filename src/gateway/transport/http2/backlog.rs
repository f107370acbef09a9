//! Counts the unsent bytes of a reply. `h2` queues whatever it is given and does not say when it
//! has been sent, so each chunk reports that itself.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// About what a queued frame costs beside its bytes.
const OVERHEAD: usize = 256;

/// The write queue of one stream.
#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    queued: usize,
    sent: u64,
    has_lost_some: bool,
}

impl Backlog {
    pub fn queued(&self) -> usize {
        self.state.lock().queued
    }

    pub fn sent(&self) -> u64 {
        self.state.lock().sent
    }

    /// Waits until nothing is queued, and fails if some was never sent. Safe to cancel.
    pub async fn drain(&self) -> io::Result<()> {
        while self.queued() > 0 {
            self.emptied.notified().await;
        }
        match self.state.lock().has_lost_some {
            true => Err(io::ErrorKind::ConnectionReset.into()),
            false => Ok(()),
        }
    }
}

/// A chunk of a reply, which counts towards its backlog until dropped.
pub struct TrackedChunk {
    bytes: Bytes,
    cost: usize,
    backlog: Arc<Backlog>,
}

impl TrackedChunk {
    pub fn new(bytes: Bytes, backlog: Arc<Backlog>) -> Self {
        let cost = bytes.len() + OVERHEAD;
        backlog.state.lock().queued += cost;
        Self {
            bytes,
            cost,
            backlog,
        }
    }
}

impl Buf for TrackedChunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.backlog.state.lock().sent += count as u64;
    }
}

impl Drop for TrackedChunk {
    fn drop(&mut self) {
        let mut state = self.backlog.state.lock();
        state.has_lost_some |= !self.bytes.is_empty();
        state.queued -= self.cost;
        if state.queued == 0 {
            self.backlog.emptied.notify_one();
        }
    }
}
