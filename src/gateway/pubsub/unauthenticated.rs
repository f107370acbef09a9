//! Sockets that have not authenticated yet. They may take a quarter of the connections, so that
//! callers with no credentials cannot shut out those who have some.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// Counts one unauthenticated socket until dropped.
pub(super) struct UnauthenticatedPermit(());

impl UnauthenticatedPermit {
    /// Takes a permit, if one is free. `connections` is the port's limit on all connections.
    pub fn admit(connections: usize) -> Option<Self> {
        let has_room = |open: usize| (open < connections.div_ceil(4)).then_some(open + 1);
        OPEN.fetch_update(Relaxed, Relaxed, has_room)
            .ok()
            .map(|_| Self(()))
    }
}

impl Drop for UnauthenticatedPermit {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}
