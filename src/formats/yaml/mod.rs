//! YAML for configuration. Every value keeps its line, so that one run can show all errors with their lines.

mod data;
mod de;
mod diagnostic;
mod either;
mod expand;
mod file;
mod literal;
mod secret;
mod source;
pub mod tree;

pub use data::{Data, Document, Shape};
pub use diagnostic::{Diagnostic, Diagnostics, suggest};
pub use either::Either;
pub use file::{File, TopLevel};
pub use literal::Literal;
pub use secret::Secret;
pub use source::{KeyRef, Source};
