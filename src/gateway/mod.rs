//! The running server. `pipeline` takes a request through its stages, and is the place to start reading.

mod auth_api;
mod docs;
mod forward;
mod jobs;
mod pipeline;
mod problems;
mod pubsub;
mod request;
mod server;
mod service;
mod soap_facade;
mod state;
mod transport;

pub use server::reload::Loader;
pub use server::{Process, Server};
pub use state::StartError;
