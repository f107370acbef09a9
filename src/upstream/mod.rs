//! One call of one operation. [`prepare`] makes the backend's request from the caller's, with no
//! I/O and no credentials; [`execute`] and [`Attempts`] send it, and [`translate`] reads a SOAP reply.

mod backend;
pub mod cache;
mod execute;
pub mod fingerprint;
mod headers;
mod internal;
pub mod login;
mod mapped;
mod pages;
mod prepare;
mod reshape;
mod response;
mod soap_headers;
mod soap_reply;
mod soap_request;
mod span;
mod transfer;

pub use backend::Upstream;
pub use execute::{Attempts, Destination, execute};
pub use headers::{reply_head, reply_headers};
pub use internal::prepare_internal;
pub use pages::{Page, Pager, incomplete};
pub use prepare::{Input, InvalidInput, prepare, prepare_to_keep};
pub use reshape::{Reshaping, cannot_map, map_error, public_message};
pub use response::BufferedResponse;
pub use soap_reply::{BadReply, Output, read_reply, translate};
pub use transfer::{BodySink, ReceivedBody, transfer};
