//! One call of one operation. [`prepare`] makes the backend's request from the caller's, with no
//! I/O and no credentials; [`execute`] and [`Attempts`] send it.

mod execute;
mod headers;
mod prepare;

pub use execute::{Attempts, Destination, execute};
pub use headers::reply_head;
pub use prepare::{Client, Input, InvalidInput, prepare};
