//! Where the database is, and how it is reached.

use std::fmt;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::storage::Trust;

/// Why a PostgreSQL URL cannot be used. No message quotes the URL, which holds a password.
#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error(
        "expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded"
    )]
    Malformed,
    #[error(
        "`sslmode` must be `disable`, or one of `require`, `verify-ca` and `verify-full`, which all verify the server's name"
    )]
    SslMode,
    #[error(
        "the URL names a certificate's file; give it as `ca`, `cert` or `key` under `store.tls`"
    )]
    File,
    #[error("`store.tls` has no effect with `sslmode=disable`")]
    TlsIsOff,
}

/// `store` as the policy describes it.
#[derive(Clone, PartialEq)]
pub struct DatabaseSettings {
    pub(super) config: Config,
    pub(super) trust: Trust,
    /// The encryption key. Without one, that of the data folder is used.
    pub key: Option<[u8; 32]>,
    pub schema: String,
    pub lease: Duration,
    pub connections: usize,
}

impl DatabaseSettings {
    /// Parses the URL. TLS is on unless the URL turns it off, or the server is local and nothing asks
    /// for it.
    pub fn new(url: &str, tls: Option<Trust>) -> Result<Self, BadUrl> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(BadUrl::Malformed);
        }
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut wants_tls, mut others) = (None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').ok_or(BadUrl::Malformed)? {
                ("sslmode", "disable") if tls.is_some() => return Err(BadUrl::TlsIsOff),
                ("sslmode", "disable") => wants_tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => wants_tls = Some(true),
                ("sslmode", _) => return Err(BadUrl::SslMode),
                ("sslrootcert" | "sslcert" | "sslkey", _) => return Err(BadUrl::File),
                _ => others.push(parameter),
            }
        }
        let url = format!("{address}?{}", others.join("&"));
        let mut config: Config = url.parse().map_err(|_| BadUrl::Malformed)?;
        // An `@` that was not encoded would put the rest of the password in a host's name, and so in the log.
        if config.get_hosts().is_empty() || address.matches('@').count() > 1 {
            return Err(BadUrl::Malformed);
        }
        let is_remote = !config.get_hosts().iter().all(is_on_this_machine);
        config.ssl_mode(match wants_tls.unwrap_or(is_remote || tls.is_some()) {
            true => SslMode::Require,
            false => SslMode::Disable,
        });
        if config.get_application_name().is_none() {
            config.application_name("foregate");
        }
        // Of several hosts, use the primary.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        // Firewalls drop connections that are idle for long, and say nothing.
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(30)));
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(3));
        }
        Ok(Self {
            config,
            trust: tls.unwrap_or_default(),
            key: None,
            schema: "foregate".to_owned(),
            lease: Duration::from_secs(15),
            connections: 8,
        })
    }

    /// Whether a name is safe to put in a statement, and to name a channel.
    pub fn is_schema_name(name: &str) -> bool {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        (1..=63).contains(&name.len()) && name.bytes().all(is_plain)
    }
}

impl fmt::Debug for DatabaseSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DatabaseSettings(..)")
    }
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost"
                || name
                    .parse()
                    .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_elsewhere_needs_tls_unless_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://u@db.invalid/d", SslMode::Require),
            ("postgres://u@127.0.0.1,db.invalid/d", SslMode::Require),
            (
                "postgres://u@db.invalid/d?sslmode=disable",
                SslMode::Disable,
            ),
            ("postgres://u@[::1]:1/d", SslMode::Disable),
            ("postgres:///d?host=/nowhere&user=u", SslMode::Disable),
            (
                "postgres://u@localhost?sslmode=verify-full",
                SslMode::Require,
            ),
        ] {
            let settings = DatabaseSettings::new(url, None).unwrap();
            assert_eq!(settings.config.get_ssl_mode(), mode, "{url}");
        }
    }
}
