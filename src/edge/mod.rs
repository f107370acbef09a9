//! What stands between a caller and the stages: TLS, proxies in front, and browsers' origins.

mod client;
mod cors;
mod proxies;
mod tls;

pub use client::{Client, ClientCertificate};
pub use cors::{Cors, Grant, Origin};
pub use proxies::{Subnet, TrustedProxies};
pub use tls::{BadTls, Tls, TlsFiles, TlsPems};
