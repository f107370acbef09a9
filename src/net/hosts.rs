//! The host names that the gateway accepts on routes that need no token. Any site can point its own
//! name at 127.0.0.1, and its pages are then of the same origin as the gateway (DNS rebinding).

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::Host;

/// A name under `hosts`, in the form that browsers send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostName(String);

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let host = Host::parse(text).ok().filter(|_| !text.contains('*'));
        host.map(|host| Self(name_in(&host.to_string()).to_owned()))
            .ok_or("a host name such as api.example.com, with no scheme, port or `*`")
    }
}

impl HostName {
    /// Whether a `Host` header has this name, with any port.
    pub fn is_in(&self, host: &str) -> bool {
        self.0.eq_ignore_ascii_case(name_in(host))
    }
}

/// Whether a `Host` header has an address, or a name that no site can own (RFC 6761, 6.3).
pub fn is_local_host(host: &str) -> bool {
    let name = name_in(host);
    let last_label = name.rsplit('.').next().unwrap_or(name);
    let bracketed = name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'));
    name.parse::<Ipv4Addr>().is_ok()
        || last_label.eq_ignore_ascii_case("localhost")
        || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

/// A host without its port, and without the dot that may end a name.
pub(super) fn name_in(host: &str) -> &str {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    };
    name.strip_suffix('.').unwrap_or(name)
}
