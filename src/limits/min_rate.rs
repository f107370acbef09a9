//! The minimum transfer rate of a caller's body, in either direction. An idle timeout alone would
//! let an occasional byte hold a connection, its buffers and a backend permit for ever.

use std::time::Duration;

pub const MIN_BYTES_PER_SECOND: u32 = 500;

/// How long `bytes` take at the minimum rate.
pub fn time_for(bytes: u64) -> Duration {
    Duration::from_secs(bytes) / MIN_BYTES_PER_SECOND
}
