//! TLS, CORS and proxies in front. HTTP/2 is tested from `tests/interop/`, with clients that share
//! no code with the gateway.

mod browsers;
mod cors;
mod descriptors;
mod proxies;
mod tls;
