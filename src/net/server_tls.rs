//! Downstream TLS: the gateway's certificate, and the CAs for client certificates.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::DateTime;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

/// Why the files under `tls` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadTls {
    #[error("`tls.{0}` cannot be read: {1}")]
    Unreadable(&'static str, io::Error),
    #[error("`tls.{0}` must hold one or more whole PEM certificates")]
    NotCertificates(&'static str),
    #[error("`tls.key` must hold a PEM private key with no passphrase")]
    NotAKey,
    #[error("`tls.key` must be RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519")]
    UnsupportedKey,
    #[error("`tls.key` is not the key of the first certificate in `tls.cert`")]
    Mismatch,
    #[error("the certificate in `tls.cert` cannot be used: {0}")]
    Unusable(rustls::Error),
}

impl BadTls {
    /// The key under `tls` that is to blame.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Unreadable(key, _) | Self::NotCertificates(key) => key,
            Self::NotAKey | Self::UnsupportedKey | Self::Mismatch => "key",
            Self::Unusable(_) => "cert",
        }
    }
}

/// The files that `tls` names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    /// Whether a caller may go without a certificate, though there is a `client_ca`.
    pub allows_anonymous: bool,
}

/// The contents of the files when they were read. A reload compares them.
#[derive(Clone, PartialEq, Eq)]
pub struct TlsPems {
    cert: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
    allows_anonymous: bool,
}

impl TlsFiles {
    pub fn read(&self) -> Result<TlsPems, BadTls> {
        let read = |key, path: &Path| {
            let bytes = std::fs::read(path).map_err(|error| BadTls::Unreadable(key, error))?;
            Ok(encoding_rs::UTF_8.decode(&bytes).0.as_bytes().to_vec())
        };
        let client_ca = self.client_ca.as_ref().map(|path| read("client_ca", path));
        Ok(TlsPems {
            cert: read("cert", &self.cert)?,
            key: read("key", &self.key)?,
            client_ca: client_ca.transpose()?,
            allows_anonymous: self.allows_anonymous,
        })
    }
}

/// A checked TLS configuration, with the files that it was made from.
#[derive(Clone)]
pub struct Tls {
    pub files: TlsFiles,
    pub pems: TlsPems,
    pub config: Arc<ServerConfig>,
    /// The certificate's first and last valid second, in Unix time.
    not_before: i64,
    pub not_after: i64,
}

impl std::fmt::Debug for Tls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.files.fmt(f)
    }
}

impl Tls {
    /// The ALPN name of HTTP/2.
    pub const HTTP2: &[u8] = b"h2";

    pub fn new(files: TlsFiles, pems: TlsPems) -> Result<Self, BadTls> {
        let chain = certificates("cert", &pems.cert)?;
        let (_, own) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|_| BadTls::NotCertificates("cert"))?;
        let validity = own.validity();
        let (not_before, not_after) = (
            validity.not_before.timestamp(),
            validity.not_after.timestamp(),
        );

        pingora::tls::install_default_crypto_provider();
        let provider = CryptoProvider::get_default().expect("it was just installed");
        let key = PrivateKeyDer::from_pem_slice(&pems.key).map_err(|_| BadTls::NotAKey)?;
        let usable = provider.key_provider.load_private_key(key.clone_key());
        usable.map_err(|_| BadTls::UnsupportedKey)?;

        let verifier = match &pems.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                for authority in certificates("client_ca", pem)? {
                    let added = roots.add(authority);
                    added.map_err(|_| BadTls::NotCertificates("client_ca"))?;
                }
                let mut verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                if pems.allows_anonymous {
                    verifier = verifier.allow_unauthenticated();
                }
                verifier.build().expect("there is an authority")
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the provider supports TLS 1.2 and 1.3")
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => BadTls::Mismatch,
                other => BadTls::Unusable(other),
            })?;
        config.alpn_protocols = [Self::HTTP2, b"http/1.1", b"http/1.0"]
            .map(Vec::from)
            .into();
        Ok(Self {
            files,
            pems,
            config: Arc::new(config),
            not_before,
            not_after,
        })
    }

    /// Why callers would refuse the certificate just now, if its dates are the reason.
    pub fn out_of_date(&self) -> Option<String> {
        let now = chrono::Utc::now().timestamp();
        let (problem, second) = if now < self.not_before {
            ("is not valid until", self.not_before)
        } else if now > self.not_after {
            ("expired at", self.not_after)
        } else {
            return None;
        };
        let time = DateTime::from_timestamp(second, 0).unwrap_or_default();
        Some(format!("the certificate in `tls.cert` {problem} {time}"))
    }
}

/// The certificates in a PEM file, of which there must be at least one.
fn certificates(key: &'static str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, BadTls> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or(BadTls::NotCertificates(key))
}
