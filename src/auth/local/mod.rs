//! The built-in issuer, for sites with no identity provider. It knows nothing of HTTP.

pub mod accounts;
pub mod accounts_file;
mod export;
mod grants;
pub mod password;
mod private;
pub mod refresh;
mod signer;
mod throttle;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

pub use accounts::Account;
pub use export::Export;
pub use grants::{Grant, Wanted};

use super::Key;
use super::bounded_semaphore::BoundedSemaphore;
use super::token::{claimed_issuer, now};
use crate::formats::yaml::Diagnostics;
use crate::limits::Caller;
use crate::storage::{self, Database};
use accounts::Directory;
use refresh::{RefreshStore, StoreError};
use signer::Signer;
use throttle::{SharedAttempt, Throttle};

/// What policies call it.
pub const NAME: &str = "local";

/// Where its key and refresh tokens are kept, within the data folder.
pub const FOLDER: &str = "auth";

/// So that a secret in the wrong place is known for what it is, by us and by scanners.
const REFRESH_PREFIX: &str = "fgr_";
const SECRET_PREFIX: &str = "fgs_";

const MAX_HASHES_AT_ONCE: usize = 4;
const MAX_LOGINS_WAITING: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LocalSettings {
    pub accounts: PathBuf,
    /// The `iss` claim.
    pub issuer: String,
    pub access_ttl: Duration,
    pub refresh_ttl: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "its {} is damaged; restore it, or delete it to make a new key",
        signer::FILE
    )]
    DamagedKey,
    #[error("its {0} has format {1}, which this version of Foregate does not know")]
    Format(&'static str, u64),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Shared(#[from] storage::postgres::Error),
}

/// Why no token is issued. The messages repeat nothing from the request, and hold no quotes.
#[derive(Debug, thiserror::Error)]
pub enum NotIssued {
    #[error("the name or the password is wrong")]
    Credentials,
    #[error(
        "a user logs in with a password, and a client by client_credentials; this is the other"
    )]
    Kind,
    #[error("there have been too many failed logins; wait, and try again")]
    Throttled(Duration),
    #[error("too many logins are waiting to be checked")]
    Busy,
    #[error("the refresh token is unknown, or has expired or been revoked; log in again")]
    RefreshToken,
    #[error("the refresh token was used before, so its successor is revoked too; log in again")]
    Reused,
    #[error("the refresh token was issued to a client, which must authenticate to use it")]
    OtherClient,
    #[error("the scope asks for what the account or the refresh token does not have")]
    Scope,
    #[error("the audience is not one that the account or the refresh token has")]
    Audience,
    /// The cause is for the log.
    #[error("the accounts or their refresh tokens cannot be read just now")]
    Unavailable(String),
}

impl From<StoreError> for NotIssued {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.0)
    }
}

impl From<Diagnostics> for NotIssued {
    fn from(mistakes: Diagnostics) -> Self {
        let first = mistakes.0.first().map(ToString::to_string);
        Self::Unavailable(first.unwrap_or_default())
    }
}

pub struct LocalIssuer {
    pub settings: LocalSettings,
    directory: Arc<Directory>,
    lasting: Arc<Lasting>,
}

/// What a change of settings leaves as it is.
struct Lasting {
    signer: Signer,
    families: Box<dyn RefreshStore>,
    throttle: Throttle,
    hashing: BoundedSemaphore,
    database: Option<Arc<Database>>,
    /// Shared with other gateways, and keeps the folder from being moved.
    _lock: Option<File>,
}

impl LocalIssuer {
    /// Its key and refresh tokens are kept in the `database`, or else in the folder `data`.
    pub fn open(
        settings: LocalSettings,
        data: &Path,
        database: Option<&Arc<Database>>,
    ) -> Result<Self, OpenError> {
        let (signer, families, lock): (_, Box<dyn RefreshStore>, _) = match database {
            Some(database) => (
                storage::block_on(Signer::open_shared(database))?,
                Box::new(refresh::postgres::Postgres(database.clone())),
                None,
            ),
            None => {
                let folder = data.join(FOLDER);
                private::make_folder(&folder)?;
                let lock = File::open(&folder)?;
                lock.lock_shared()?;
                let signer = Signer::open(&folder)?;
                let families = refresh::sqlite::Sqlite::open(&folder)?;
                (signer, Box::new(families), Some(lock))
            }
        };
        // Logins must leave cores for the calls of those who have a token.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let at_once = (cores / 2).clamp(1, MAX_HASHES_AT_ONCE);
        let lasting = Lasting {
            signer,
            families,
            database: database.cloned(),
            _lock: lock,
            throttle: Throttle::new(),
            hashing: BoundedSemaphore::new(at_once, MAX_LOGINS_WAITING),
        };
        Ok(Self::new(settings, Arc::new(lasting)))
    }

    /// The same issuer under other settings: its key, refresh tokens and throttle carry over.
    pub fn with_settings(&self, settings: LocalSettings) -> Self {
        Self::new(settings, self.lasting.clone())
    }

    fn new(settings: LocalSettings, lasting: Arc<Lasting>) -> Self {
        Self {
            directory: Arc::new(Directory::new(settings.accounts.clone())),
            settings,
            lasting,
        }
    }

    /// The account that has this name and password. `from` is the caller's address.
    pub async fn check_password(
        &self,
        name: &str,
        password: &str,
        from: &Caller,
    ) -> Result<Account, NotIssued> {
        let (lasting, directory) = (self.lasting.clone(), self.directory.clone());
        let attempt = lasting.throttle.attempt(name, from);
        let shared =
            (lasting.database.clone()).map(|database| SharedAttempt::new(database, name, from));
        lasting.admit(&attempt, shared.as_ref()).await?;
        let turn = lasting.hashing.enter().await.ok_or(NotIssued::Busy)?;
        // Guesses that were sent together have been counted by now.
        lasting.admit(&attempt, shared.as_ref()).await?;

        let (name, password) = (name.to_owned(), password.to_owned());
        let check = move || {
            let file = directory.current()?;
            let entry = file.accounts.get(&name);
            let is_right = password::matches(&password, entry.map(|entry| &*entry.password.0));
            Ok(entry
                .filter(|_| is_right)
                .map(|entry| Account::new(&name, entry)))
        };
        // A caller that leaves neither frees its turn early nor escapes the count.
        let counted = tokio::spawn(async move {
            let _turn = turn;
            let Some(account) = off_thread(check).await? else {
                let mut wait = lasting.throttle.failed(attempt, Instant::now());
                if let Some(shared) = shared {
                    wait = wait.max(shared.failed().await);
                }
                return Err(wait.map_or(NotIssued::Credentials, NotIssued::Throttled));
            };
            lasting.throttle.succeeded(attempt);
            if let Some(shared) = shared {
                shared.succeeded().await;
            }
            Ok(account)
        });
        counted
            .await
            .map_err(|error| NotIssued::Unavailable(error.to_string()))?
    }

    /// An access token that lasts for `ttl`, in whole seconds.
    pub fn issue(&self, grant: &Grant, ttl: Duration) -> String {
        let now = now() as u64;
        let mut claims = json!({
            "iss": self.settings.issuer,
            "sub": grant.subject,
            "aud": grant.audiences,
            "scope": grant.scopes.join(" "),
            "iat": now,
            "exp": now.saturating_add(ttl.as_secs()),
            "jti": format!("{:032x}", rand::random::<u128>()),
        });
        if let Some(client) = &grant.client {
            claims["client_id"] = client.as_str().into();
        }
        self.lasting.signer.sign(&claims)
    }

    /// Whether it claims to be one of our access tokens.
    pub fn is_named_in(&self, token: &str) -> bool {
        claimed_issuer(token.as_bytes()).flatten().as_ref() == Some(&self.settings.issuer)
    }

    pub fn key_set(&self) -> Value {
        json!({"keys": [self.lasting.signer.jwk]})
    }

    pub(super) fn public_key(&self) -> Key {
        Key::from_jwk(&self.lasting.signer.jwk).expect("it is a key for ES256")
    }
}

impl Lasting {
    /// This replica's own count applies too, and is all there is while the database is down.
    async fn admit(
        &self,
        attempt: &throttle::Attempt,
        shared: Option<&SharedAttempt>,
    ) -> Result<(), NotIssued> {
        let standing = match shared {
            Some(shared) => shared.standing().await,
            None => Default::default(),
        };
        if standing.is_familiar {
            self.throttle.succeeded(attempt.clone());
        }
        let wait = self
            .throttle
            .wait(attempt, Instant::now())
            .max(standing.wait());
        wait.map_or(Ok(()), |wait| Err(NotIssued::Throttled(wait)))
    }
}

pub fn new_client_secret() -> String {
    let random: [u8; 32] = rand::random();
    format!("{SECRET_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random))
}

/// Whether it looks like one of our refresh tokens or client secrets.
pub(super) fn is_own_secret(text: &[u8]) -> bool {
    text.starts_with(REFRESH_PREFIX.as_bytes()) || text.starts_with(SECRET_PREFIX.as_bytes())
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, NotIssued> + Send + 'static,
) -> Result<T, NotIssued> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| NotIssued::Unavailable(error.to_string()))?
}
