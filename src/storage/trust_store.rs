//! Upstream TLS: the CAs that a server's certificate is verified with, and the client certificate.
//! Verification is never off.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use pingora::tls::{self, ClientConfig, CryptoProvider, RootCertStore};

use crate::formats::tracked_files;

/// Why a CA file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadCa {
    #[error("the CA file cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("the CA file must hold one or more PEM certificates, and nothing else")]
    NotCertificates,
}

/// Why a client certificate cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadIdentity {
    #[error("the certificate or its key cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("`cert` must hold PEM certificates, and `key` a PEM private key with no passphrase")]
    NotPem,
    #[error("the key cannot be used with the certificate: {0}")]
    Unusable(tls::RusTlsError),
}

/// The CAs to trust, which are the system's or those of one file, and an optional client certificate.
#[derive(Debug, Clone, Default)]
pub struct Trust(Option<Arc<Custom>>);

#[derive(Debug)]
struct Custom {
    ca: Option<(PathBuf, RootCertStore)>,
    /// The files of a client certificate and its key, and the certificate itself.
    identity: Option<([PathBuf; 2], Vec<tls::CertificateDer<'static>>)>,
    config: Arc<ClientConfig>,
}

/// The system's CAs. If they cannot be read nothing is trusted, and each failed handshake is logged.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(tls::load_native_certs().unwrap_or_default());
    Arc::new(roots)
});

impl Trust {
    pub fn system() -> Self {
        Self(None)
    }

    pub fn from_ca_file(path: &Path) -> Result<Self, BadCa> {
        tracked_files::read(path)?;
        let mut roots = RootCertStore::empty();
        if tls::load_ca_file_into_store(path, &mut roots).is_err() || roots.is_empty() {
            return Err(BadCa::NotCertificates);
        }
        Ok(Self(Some(Arc::new(Custom {
            config: config_without_identity(Arc::new(roots.clone())),
            ca: Some((std::path::absolute(path)?, roots)),
            identity: None,
        }))))
    }

    /// The same CAs, with a client certificate for servers that ask for one.
    pub fn with_identity(&self, cert: &Path, key: &Path) -> Result<Self, BadIdentity> {
        let files = [std::path::absolute(cert)?, std::path::absolute(key)?];
        files
            .iter()
            .try_for_each(|file| tracked_files::read(file).map(drop))?;
        let loaded = tls::load_certs_and_key_files(&cert.to_string_lossy(), &key.to_string_lossy());
        let (chain, key) = loaded.ok().flatten().ok_or(BadIdentity::NotPem)?;
        let ca = self.0.as_ref().and_then(|custom| custom.ca.clone());
        let roots = ca.as_ref().map_or_else(
            || SYSTEM_ROOTS.clone(),
            |(_, roots)| Arc::new(roots.clone()),
        );
        let mut config = ClientConfig::clone(&config_without_identity(roots));
        let certified =
            tls::sign::CertifiedKey::from_der(chain.clone(), key, config.crypto_provider())
                .map_err(BadIdentity::Unusable)?;
        config.client_auth_cert_resolver = Arc::new(tls::sign::SingleCertAndKey::from(certified));
        Ok(Self(Some(Arc::new(Custom {
            ca,
            identity: Some((files, chain)),
            config: Arc::new(config),
        }))))
    }

    /// The CA file, unless the system's CAs are used.
    pub fn file(&self) -> Option<&Path> {
        Some(&self.0.as_ref()?.ca.as_ref()?.0)
    }

    /// The files of the client certificate and its key.
    pub fn identity_files(&self) -> Option<&[PathBuf; 2]> {
        Some(&self.0.as_ref()?.identity.as_ref()?.0)
    }

    pub(crate) fn client_config(&self) -> Arc<ClientConfig> {
        static SYSTEM: LazyLock<Arc<ClientConfig>> =
            LazyLock::new(|| config_without_identity(SYSTEM_ROOTS.clone()));
        self.0
            .as_ref()
            .map_or_else(|| SYSTEM.clone(), |custom| custom.config.clone())
    }
}

/// Compares what the files hold, so that a reload sees a renewed certificate.
impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|trust| {
            let custom = trust.0.as_deref()?;
            Some((
                custom.ca.as_ref().map(|(file, store)| (file, &store.roots)),
                &custom.identity,
            ))
        });
        ours == theirs
    }
}

fn config_without_identity(roots: Arc<RootCertStore>) -> Arc<ClientConfig> {
    tls::install_default_crypto_provider();
    let provider = CryptoProvider::get_default().expect("it was just installed");
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider supports TLS 1.2 and 1.3")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Arc::new(config)
}
