//! TLS, CORS and proxies in front. HTTP/2 is tested from `tests/interop/`, with clients that share
//! no code with the gateway.

mod cors;
mod proxies;
mod tls;
