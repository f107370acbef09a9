//! What expressions see of a call, and the templates that they fill.

mod template;
mod view;

pub use template::{Template, encode_value};
pub use view::{CALLER, JOB, REQUEST, RESPONSE, cookies, headers_view, pairs_view, response_view};
