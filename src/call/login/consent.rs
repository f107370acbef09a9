//! The refresh token that `foregate login` got for an API, in a file that only its owner can read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::catalog::OAuth2;
use crate::telemetry::log;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// Whose token it is. It is sent to no other server.
    token_url: String,
    client_id: String,
    refresh_token: String,
}

pub struct ConsentFile {
    path: PathBuf,
    /// The token that the file had when it was last read, and a newer one that it could not take.
    tokens: Mutex<(String, Option<String>)>,
}

impl ConsentFile {
    pub fn new(data: &Path, api: &str) -> Self {
        Self {
            path: data.join("logins").join(format!("{api}.json")),
            tokens: Mutex::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// It is read each time, so a new consent needs no restart.
    pub(super) async fn load(&self, settings: &OAuth2) -> Result<String, String> {
        let unreadable = |why: String| format!("{} cannot be read: {why}", self.path.display());
        let bytes = tokio::fs::read(&self.path)
            .await
            .map_err(|error| unreadable(error.to_string()))?;
        let stored = serde_json::from_slice(&bytes)
            .ok()
            .filter(|stored: &Stored| stored.format == FORMAT);
        let stored = stored.ok_or_else(|| unreadable(format!("it is not of format {FORMAT}")))?;
        if (&*stored.token_url, &stored.client_id) != (server(settings), &settings.client_id) {
            return Err("the stored consent is for another `token_url` or `client_id`".to_owned());
        }
        let mut tokens = self.tokens.lock();
        if tokens.0 != stored.refresh_token {
            *tokens = (stored.refresh_token, None);
        }
        Ok(tokens.1.as_ref().unwrap_or(&tokens.0).clone())
    }

    /// The server has ended the last token, so this one is kept in memory if the disk will not have it.
    pub(super) async fn rotate(&self, settings: &OAuth2, token: &str) {
        if self.tokens.lock().0 != token
            && let Err(error) = self.save(settings, token).await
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

    pub async fn save(&self, settings: &OAuth2, token: &str) -> io::Result<()> {
        let bytes = serde_json::to_vec(&Stored {
            format: FORMAT,
            token_url: server(settings).to_owned(),
            client_id: settings.client_id.clone(),
            refresh_token: token.to_owned(),
        })?;
        let path = self.path.clone();
        let replace = move || {
            let folder = path.parent().expect("it was made by joining");
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        tokio::task::spawn_blocking(replace).await?
    }
}

/// Without its query, which may hold a secret.
fn server(settings: &OAuth2) -> &str {
    &settings.endpoint.url()[..url::Position::AfterPath]
}
