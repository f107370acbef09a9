//! One call of one operation. [`prepare`] makes the backend's request from the caller's, with no
//! I/O and no credentials; [`execute`] and [`Attempts`] send it, and [`translate`] reads a SOAP reply.

mod execute;
mod headers;
mod prepare;
mod soap_reply;
mod soap_request;

pub use execute::{Attempts, Destination, execute};
pub use headers::reply_head;
pub use prepare::{Client, Input, InvalidInput, prepare};
pub use soap_reply::{BadReply, Output, translate};
