//! Caps on streams: WebSockets, event streams and long polls. Each keeps its connection for as long as it
//! likes, so without a cap for each caller one of them could hold every connection.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Caller;

/// Which cap a new stream would exceed.
#[derive(Debug, thiserror::Error)]
pub enum TooManyStreams {
    #[error("the gateway has as many streams open as it may")]
    Process,
    #[error("the caller has {0} streams open, which is as many as one caller may")]
    Caller(usize),
}

/// The count of open streams, in all and by caller.
pub struct OpenStreams {
    max: usize,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_caller: HashMap<Caller, usize>,
}

/// Counts one stream against its caller until dropped.
pub struct StreamPermit {
    streams: Arc<OpenStreams>,
    caller: Caller,
}

impl OpenStreams {
    pub fn new(max: usize) -> Arc<Self> {
        let counts = Mutex::default();
        Arc::new(Self { max, counts })
    }

    pub fn admit(
        self: &Arc<Self>,
        caller: &Caller,
        per_caller: usize,
    ) -> Result<StreamPermit, TooManyStreams> {
        let mut counts = self.counts.lock();
        counts.check(caller, per_caller)?;
        if counts.total >= self.max {
            return Err(TooManyStreams::Process);
        }
        counts.add(caller);
        Ok(StreamPermit {
            streams: self.clone(),
            caller: caller.clone(),
        })
    }
}

impl StreamPermit {
    /// Counts the stream against another caller, as when its socket has authenticated.
    pub fn transfer(&mut self, caller: &Caller, per_caller: usize) -> Result<(), TooManyStreams> {
        if self.caller != *caller {
            let mut counts = self.streams.counts.lock();
            counts.check(caller, per_caller)?;
            counts.add(caller);
            counts.remove(&std::mem::replace(&mut self.caller, caller.clone()));
        }
        Ok(())
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        self.streams.counts.lock().remove(&self.caller);
    }
}

impl Counts {
    fn check(&self, caller: &Caller, max: usize) -> Result<(), TooManyStreams> {
        match self.by_caller.get(caller) {
            Some(&open) if open >= max => Err(TooManyStreams::Caller(open)),
            _ => Ok(()),
        }
    }

    fn add(&mut self, caller: &Caller) {
        self.total += 1;
        *self.by_caller.entry(caller.clone()).or_default() += 1;
    }

    fn remove(&mut self, caller: &Caller) {
        self.total -= 1;
        match self.by_caller.get_mut(caller) {
            Some(open) if *open > 1 => *open -= 1,
            _ => drop(self.by_caller.remove(caller)),
        }
    }
}
