//! Keeps a refresh token in a file that only its owner can read.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::{Issued, LoginError, Stored, advice, refresh, shared};
use crate::config::catalog::OAuth2;
use crate::storage::postgres::Connection;
use crate::storage::spool::{Seal, write_private};
use crate::telemetry::log;

const FOLDER: &str = "logins";

pub(super) struct ConsentFile {
    pub path: PathBuf,
    /// The token that the file had when it was last read, and a newer one that could not be written.
    tokens: Mutex<(String, Option<String>)>,
    /// A lock that is shared with other gateways, and keeps the folder from being migrated.
    lock: OnceLock<File>,
}

impl ConsentFile {
    pub fn new(data: &Path, api: &str) -> Self {
        let file = Self {
            path: data.join(FOLDER).join(format!("{api}.json")),
            tokens: Mutex::default(),
            lock: OnceLock::new(),
        };
        file.lock_folder();
        file
    }

    /// Takes the shared lock, if the folder exists. It is made with the first consent.
    fn lock_folder(&self) {
        if self.lock.get().is_none()
            && let Some(Ok(folder)) = self.path.parent().map(File::open)
            && folder.try_lock_shared().is_ok()
        {
            self.lock.get_or_init(|| folder);
        }
    }

    pub async fn renew(&self, settings: &OAuth2) -> Result<Issued, LoginError> {
        self.lock_folder();
        // The two processes of an upgrade must not both use one token.
        let _turn = self.take_turn().await;
        let issued = refresh(settings, &self.load(settings).await?).await?;
        if let Some(next) = &issued.refresh_token {
            self.rotate(settings, next).await;
        }
        Ok(issued)
    }

    /// Locks the token against other processes. `None` if the lock file cannot be made.
    async fn take_turn(&self) -> Option<File> {
        let path = self.path.with_extension("lock");
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        let take = move || {
            options
                .open(path)
                .and_then(|file| file.lock().map(|()| file))
        };
        tokio::task::spawn_blocking(take).await.ok()?.ok()
    }

    async fn load(&self, settings: &OAuth2) -> Result<String, LoginError> {
        let unreadable =
            |error| advice(&format!("{} cannot be read: {error}", self.path.display()));
        let bytes = tokio::fs::read(&self.path).await.map_err(unreadable)?;
        let stored = Stored::read(&bytes, settings)?;
        let mut tokens = self.tokens.lock();
        if tokens.0 != stored.refresh_token {
            *tokens = (stored.refresh_token, None);
        }
        Ok(tokens.1.as_ref().unwrap_or(&tokens.0).clone())
    }

    /// Stores a new refresh token. The server has revoked the last one, so this one stays in memory if it cannot be
    /// written.
    async fn rotate(&self, settings: &OAuth2, token: &str) {
        if self.tokens.lock().0 != token
            && let Err(error) = self.save(&Stored::new(settings, token)).await
        {
            self.tokens.lock().1 = Some(token.to_owned());
            log::event(
                "login_failed",
                &format!(
                    "{} cannot be written, so a restart will need `foregate login`: {error}",
                    self.path.display()
                ),
            );
        }
    }

    pub async fn save(&self, stored: &Stored) -> io::Result<()> {
        let (path, bytes) = (self.path.clone(), stored.to_bytes());
        tokio::task::spawn_blocking(move || write_private(&path, &bytes)).await?
    }
}

/// The consents in a data folder, for a migration to PostgreSQL.
pub struct Consents(PathBuf);

impl Consents {
    pub fn new(data: &Path) -> Self {
        Self(data.join(FOLDER))
    }

    /// The folder. A gateway that uses it holds a shared lock on it.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Copies the consents. Returns each API's name, with false if the database had a consent already, which it
    /// keeps.
    pub async fn copy(&self, to: &mut Connection, seal: &Seal) -> io::Result<Vec<(String, bool)>> {
        let mut copied = Vec::new();
        if !self.0.try_exists()? {
            return Ok(copied);
        }
        for entry in std::fs::read_dir(&self.0)? {
            let entry = entry?;
            if let Some(api) = entry.file_name().to_string_lossy().strip_suffix(".json") {
                let sql = "INSERT INTO secrets (name, content) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING name";
                let content = seal.encrypt(&std::fs::read(entry.path())?);
                let added = to.query(sql, &[&shared::name(api), &content]).await;
                copied.push((api.to_owned(), !added.map_err(io::Error::other)?.is_empty()));
            }
        }
        Ok(copied)
    }
}
