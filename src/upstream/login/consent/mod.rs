//! The refresh token that `foregate login` got for an API. It is read for each renewal, so a new
//! consent needs no restart.

mod file;
mod shared;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use self::file::ConsentFile;
pub use self::file::Consents;
use self::shared::SharedConsent;
use super::credential::Issued;
use super::{Credential, LoginError, oauth2};
use crate::config::catalog::OAuth2;
use crate::storage::Database;

const FORMAT: u32 = 1;

pub struct ConsentStore(ConsentBackend);

enum ConsentBackend {
    File(ConsentFile),
    Shared(SharedConsent),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// The server that issued the token. It is sent to no other.
    token_url: String,
    client_id: String,
    refresh_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<shared::Access>,
}

impl ConsentStore {
    /// Opens an API's consent in the `database`, or else in the folder `data`.
    pub fn new(data: &Path, database: Option<Arc<Database>>, api: &str) -> Self {
        Self(match database {
            Some(database) => ConsentBackend::Shared(SharedConsent::new(database, api)),
            None => ConsentBackend::File(ConsentFile::new(data, api)),
        })
    }

    pub async fn save(&self, settings: &OAuth2, token: &str) -> io::Result<()> {
        let stored = Stored::new(settings, token);
        match &self.0 {
            ConsentBackend::File(file) => file.save(&stored).await,
            ConsentBackend::Shared(shared) => shared.save(&stored).await.map_err(io::Error::other),
        }
    }

    pub(super) async fn renew(
        &self,
        settings: &OAuth2,
        last: Option<&Credential>,
    ) -> Result<Issued, LoginError> {
        match &self.0 {
            ConsentBackend::File(file) => file.renew(settings).await,
            ConsentBackend::Shared(shared) => shared.renew(settings, last).await,
        }
    }
}

impl fmt::Display for ConsentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            ConsentBackend::File(file) => file.path.display().fmt(f),
            ConsentBackend::Shared(_) => f.write_str("the PostgreSQL store"),
        }
    }
}

impl Stored {
    fn new(settings: &OAuth2, token: &str) -> Self {
        Self {
            format: FORMAT,
            token_url: server(settings).to_owned(),
            client_id: settings.client_id.clone(),
            refresh_token: token.to_owned(),
            access: None,
        }
    }

    fn read(bytes: &[u8], settings: &OAuth2) -> Result<Self, LoginError> {
        let stored = serde_json::from_slice::<Self>(bytes).ok();
        let stored = (stored.filter(|stored| stored.format == FORMAT))
            .ok_or_else(|| advice(&format!("the stored consent is not of format {FORMAT}")))?;
        if (&*stored.token_url, &stored.client_id) != (server(settings), &settings.client_id) {
            return Err(advice(
                "the stored consent is for another `token_url` or `client_id`",
            ));
        }
        Ok(stored)
    }

    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("strings and numbers serialise")
    }
}

/// Uses a refresh token. No password is tried, so a refusal cannot lock an account, and the short backoff lets a
/// new consent take effect soon.
async fn refresh(settings: &OAuth2, token: &str) -> Result<Issued, LoginError> {
    let refreshed = oauth2::refresh(settings, token).await;
    refreshed.map_err(|error| match error.is_refusal {
        true => advice(&error.cause),
        false => error,
    })
}

fn advice(cause: &str) -> LoginError {
    LoginError::failed(format!("{cause}; run `foregate login` for this API"))
}

/// The token URL without its query, which may hold a secret.
fn server(settings: &OAuth2) -> &str {
    &settings.endpoint.url()[..url::Position::AfterPath]
}
