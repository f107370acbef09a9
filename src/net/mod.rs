//! Sockets and HTTP: buffered connections, TLS, what is known of a client, and the client for backends.

pub mod buffered_socket;
mod client_info;
mod cors;
pub mod hop_by_hop;
mod hosts;
pub mod http1_writer;
pub mod http_client;
mod send_batch;
mod server_tls;
mod shared_socket;
mod trusted_proxies;

pub use buffered_socket::{BufferedSocket, Wake};

pub use client_info::{Client, ClientCertificate};
pub use cors::{Cors, Grant, Origin, is_cross_site};
pub use hosts::{HostName, is_local_host};
pub use server_tls::{Tls, TlsFiles};
pub use shared_socket::SharedSocket;
pub use trusted_proxies::{Subnet, TrustedProxies};
