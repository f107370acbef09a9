//! What stands between a caller and the stages: TLS, proxies in front, and browsers' origins.

mod client;
mod cors;
mod hosts;
mod proxies;
mod tls;

pub use client::{Client, ClientCertificate};
pub use cors::{Cors, Grant, Origin, is_cross_site};
pub use hosts::{HostName, is_local_host};
pub use proxies::{Subnet, TrustedProxies};
pub use tls::{BadTls, Tls, TlsFiles, TlsPems};
