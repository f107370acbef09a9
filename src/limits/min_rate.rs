//! The least speed of a caller's body, in either direction. A limit on silence alone would let a
//! byte now and then hold a connection, its buffers and a backend's slot for ever.

use std::time::Duration;

pub const MIN_BYTES_PER_SECOND: u32 = 500;

/// How long a caller may take over this many bytes without falling behind.
pub fn time_for(bytes: u64) -> Duration {
    Duration::from_secs(bytes) / MIN_BYTES_PER_SECOND
}
