//! How the process's file descriptors are divided. Once they run out nothing can be accepted, dialled or
//! stored, so callers' connections are capped well short of that.

use std::sync::LazyLock;

/// Descriptors for standard streams, listeners, signals, the job store, DNS look-ups, and calls to
/// issuers and Redis.
const FIXED: usize = 80;
/// The most that is set aside for backends and files. A smaller limit is split in half between
/// those and callers.
const BACKENDS_AND_FILES: usize = 4096;
const ADMIN_CONNECTIONS: usize = 256;
const MAX_WAITING: usize = 1024;
const MAX_REFUSED: usize = 256;

/// The limit on open files, after the soft limit has been raised to the hard one.
static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let raised = rlimit::increase_nofile_limit(u64::MAX);
    let limit = raised.or_else(|_| rlimit::Resource::NOFILE.get_soft());
    limit.unwrap_or(1024).min(u32::MAX.into()) as usize
});

/// The sockets that one port may have.
#[derive(Debug, Clone, Copy)]
pub struct PortCapacity {
    pub connections: usize,
    /// New connections that wait for an existing one to become idle.
    pub waiting: usize,
    /// New connections that are being told that the port is full. Any more are just closed.
    pub refused: usize,
}

impl PortCapacity {
    pub fn sockets(&self) -> usize {
        self.connections + self.waiting + self.refused
    }
}

/// The process's limit on open files, and each use's share of it.
#[derive(Debug, Clone, Copy)]
pub struct Descriptors {
    pub limit: usize,
    pub public: PortCapacity,
    pub admin: PortCapacity,
    /// Open streams, each of which may hold a backend connection. Calls, jobs and files have the rest.
    pub streams: usize,
}

impl Descriptors {
    /// Descriptors for one thread's runtime.
    pub const PER_THREAD: usize = 4;

    /// Divides the limit. `connections` is what the policy asks for, and `to_store` the number of
    /// connections to PostgreSQL.
    pub fn divide(connections: usize, threads: usize, to_store: usize) -> Self {
        Self::divide_limit(
            *LIMIT,
            connections,
            FIXED + Self::PER_THREAD * threads + to_store,
        )
    }

    fn divide_limit(limit: usize, wanted: usize, fixed: usize) -> Self {
        let part = (limit / 128).clamp(2, ADMIN_CONNECTIONS);
        let admin = PortCapacity {
            connections: ADMIN_CONNECTIONS.min(2 * part),
            waiting: part,
            refused: part,
        };
        let free = limit.saturating_sub(fixed + admin.sockets());
        let surplus = (free / 16).max(1);
        let (waiting, refused) = (surplus.min(MAX_WAITING), surplus.min(MAX_REFUSED));
        let for_callers = free - (free / 2).min(BACKENDS_AND_FILES);
        let connections = wanted.min(for_callers.saturating_sub(waiting + refused).max(1));
        let public = PortCapacity {
            connections,
            waiting: waiting.min(connections),
            refused,
        };
        Self {
            limit,
            public,
            admin,
            streams: (free.saturating_sub(public.sockets()) * 2 / 3).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_and_the_backend_connections_of_streams_fit_any_limit() {
        for limit in [256, 1024, 4096, 10_240, 20_000, 65_536, 1 << 20] {
            let all = Descriptors::divide_limit(limit, 10_000, 100);
            assert!(100 + all.admin.sockets() + all.public.sockets() + all.streams < limit);
            assert_eq!(all.public.connections == 10_000, limit >= 20_000, "{all:?}");
        }
    }
}
