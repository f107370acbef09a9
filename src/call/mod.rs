//! One call of one operation. [`prepare`] makes the backend's request from the caller's, with no
//! I/O and no credentials; [`execute`] and [`Attempts`] send it, and [`translate`] reads a SOAP reply.

mod answer;
mod execute;
pub mod fingerprint;
mod headers;
pub mod login;
mod own;
mod prepare;
mod soap_reply;
mod soap_request;
mod transfer;
mod upstream;

pub use answer::Answer;
pub use execute::{Attempts, Destination, execute};
pub use headers::{is_for_one_hop, reply_head};
pub use own::prepare_own;
pub use prepare::{Input, InvalidInput, prepare, prepare_to_keep};
pub use soap_reply::{BadReply, Output, translate};
pub use transfer::{Landed, Landing, transfer};
pub use upstream::Upstream;
