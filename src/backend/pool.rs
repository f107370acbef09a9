//! Idle connections to one backend. Each thread has its own, so there is no lock.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;

use crate::wire::Wire;

/// Shorter than common servers keep a connection. A call that meets the backend's own close has
/// an unknown outcome and cannot be sent again, so it is better that we close first.
const MAX_IDLE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Pool(ThreadLocal<RefCell<Vec<Idle>>>);

struct Idle {
    wire: Wire,
    since: Instant,
}

impl Idle {
    fn is_usable(&mut self) -> bool {
        self.since.elapsed() < MAX_IDLE && self.wire.is_quiet()
    }
}

impl Pool {
    /// The connection that was used last, so that the rest can age and close.
    pub fn take(&self) -> Option<Wire> {
        let mut idle = self.0.get()?.borrow_mut();
        loop {
            let mut connection = idle.pop()?;
            if connection.is_usable() {
                return Some(connection.wire);
            }
        }
    }

    pub fn put(&self, wire: Wire) {
        let since = Instant::now();
        let idle = self.0.get_or_default();
        idle.borrow_mut().push(Idle { wire, since });
    }

    pub fn close_idle(&self) {
        if let Some(idle) = self.0.get() {
            idle.borrow_mut().retain_mut(Idle::is_usable);
        }
    }
}
