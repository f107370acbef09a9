//! Where Redis is, and how it is reached.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use redis::{Client, ClientTlsConfig, IntoConnectionInfo, TlsCertificates};

use crate::storage::Trust;

/// Why a Redis URL cannot be used. No message quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error(
        "expected a URL such as redis://HOST:PORT or rediss://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded"
    )]
    Malformed,
    #[error("`redis.tls` needs a rediss:// URL")]
    TlsIsOff,
    #[error("the files of `redis.tls` cannot be used")]
    Files,
}

/// `redis` as the policy describes it.
#[derive(Clone)]
pub struct RedisSettings {
    pub(super) client: Client,
    /// What the client was made from.
    source: (String, Option<Trust>),
    pub prefix: String,
    pub timeout: Duration,
    /// How long a replica that has stopped reporting keeps its concurrency permits.
    pub lease: Duration,
}

impl RedisSettings {
    pub fn new(url: &str, tls: Option<Trust>) -> Result<Self, BadUrl> {
        // A fragment is how the client is told not to verify.
        if url.contains('#') {
            return Err(BadUrl::Malformed);
        }
        let address = url.into_connection_info().map_err(|_| BadUrl::Malformed)?;
        pingora::tls::install_default_crypto_provider();
        let client = match &tls {
            None => Client::open(address).map_err(|_| BadUrl::Malformed)?,
            Some(_) if !url.starts_with("rediss://") => return Err(BadUrl::TlsIsOff),
            Some(trust) => {
                Client::build_with_tls(address, certificates(trust)?).map_err(|_| BadUrl::Files)?
            }
        };
        Ok(Self {
            client,
            source: (url.to_owned(), tls),
            prefix: "foregate".to_owned(),
            timeout: Duration::from_millis(250),
            lease: Duration::from_secs(15),
        })
    }
}

fn certificates(trust: &Trust) -> Result<TlsCertificates, BadUrl> {
    let read = |file: &Path| crate::formats::tracked_files::read(file).map_err(|_| BadUrl::Files);
    let identity = trust.identity_files().map(|[cert, key]| {
        Ok(ClientTlsConfig {
            client_cert: read(cert)?,
            client_key: read(key)?,
        })
    });
    Ok(TlsCertificates {
        client_tls: identity.transpose()?,
        root_cert: trust.file().map(read).transpose()?,
    })
}

impl PartialEq for RedisSettings {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| (&it.source, &it.prefix, it.timeout, it.lease));
        ours == theirs
    }
}

impl fmt::Debug for RedisSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RedisSettings(..)")
    }
}
