//! The certificate authorities that may vouch for a server. Verification is never off.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use pingora::tls::{self, ClientConfig, CryptoProvider, RootCertStore};

#[derive(Debug, thiserror::Error)]
pub enum BadCa {
    #[error("the CA file cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("the CA file must hold one or more PEM certificates, and nothing else")]
    NotCertificates,
}

/// The system's authorities, or those of one file in their place.
#[derive(Debug, Clone, Default)]
pub struct Trust(Option<(Arc<Path>, Arc<ClientConfig>)>);

impl Trust {
    pub fn system() -> Self {
        Self(None)
    }

    pub fn from_ca_file(path: &Path) -> Result<Self, BadCa> {
        std::fs::File::open(path)?;
        let mut roots = RootCertStore::empty();
        match tls::load_ca_file_into_store(path, &mut roots) {
            Ok(()) if !roots.is_empty() => Ok(Self(Some((
                std::path::absolute(path)?.into(),
                config(roots),
            )))),
            _ => Err(BadCa::NotCertificates),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.0.as_ref().map(|(file, _)| &**file)
    }

    pub(super) fn client_config(&self) -> Arc<ClientConfig> {
        // Without a readable store nothing is trusted, and each handshake says so in the log.
        static SYSTEM: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(tls::load_native_certs().unwrap_or_default());
            config(roots)
        });
        self.0
            .as_ref()
            .map_or_else(|| SYSTEM.clone(), |(_, config)| config.clone())
    }
}

fn config(roots: RootCertStore) -> Arc<ClientConfig> {
    tls::install_default_crypto_provider();
    let provider = CryptoProvider::get_default().expect("it was just installed");
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider supports TLS 1.2 and 1.3")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Arc::new(config)
}
