//! The ways in which an admitted request reaches its backend.

pub mod buffered;
pub mod cached;
pub mod passthrough;
pub mod stream_body;
use crate::config::catalog::CacheSettings;

pub enum ForwardMode {
    /// Through the job store.
    Job,
    Cached(CacheSettings),
    /// Its reply is held, to be mapped or paged.
    Buffered,
    Streaming,
}
