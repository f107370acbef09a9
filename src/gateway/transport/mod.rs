//! Downstream connections. HTTP/1, HTTP/2 and in-memory requests all become a [`Downstream`].

mod certificates;
mod connection;
mod downstream;
mod error;
mod head;
mod http1;
mod http2;
pub mod in_memory;
pub mod linger;
mod tls;
mod write_queue;

pub use certificates::Certificates;
pub use connection::{Handler, Port};
pub use downstream::{Downstream, Protocol};
pub use error::{BadBody, BadHead, left};
pub use head::{Reply, reply_head};
pub use write_queue::WriteQueue;
