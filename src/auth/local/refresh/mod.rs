//! Refresh tokens. A login starts a family, of which only the newest token works. If an older one
//! is used, two parties hold the family, and it ends (RFC 9700, 4.14.2).

pub(super) mod postgres;
pub(super) mod sqlite;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::{Grant, REFRESH_PREFIX};

/// The most families that one account can have. A further login ends the one that was used least
/// recently.
pub const MAX_FAMILIES: u32 = 1000;

/// What is stored of a login. No token can be made from it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Family {
    pub grant: Grant,
    /// The account's stamp at the login.
    pub stamp: Vec<u8>,
    /// The hash of the newest token.
    pub current: Vec<u8>,
    /// Seconds since the Unix epoch.
    pub expires: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// Where families are kept. Each call is atomic, and durable when it returns.
#[async_trait]
pub trait RefreshStore: Send + Sync {
    /// Stores a new family. It also deletes expired ones, and the account's oldest beyond
    /// [`MAX_FAMILIES`].
    async fn start(&self, id: Vec<u8>, family: Family) -> Result<(), StoreError>;

    /// The family, unless it has expired or ended.
    async fn find(&self, id: Vec<u8>) -> Result<Option<Family>, StoreError>;

    /// Sets `current` to `new` if it is still `old`, and says whether it was.
    async fn rotate(&self, id: Vec<u8>, old: Vec<u8>, new: Vec<u8>) -> Result<bool, StoreError>;

    async fn end(&self, id: Vec<u8>) -> Result<(), StoreError>;
}

/// A refresh token: a random part that its whole family shares, and a random part of its own.
pub(super) struct RefreshToken([u8; 48]);

impl RefreshToken {
    const SHARED: usize = 16;

    pub fn first() -> Self {
        Self(rand::random())
    }

    pub fn next(&self) -> Self {
        let mut next = Self::first();
        next.0[..Self::SHARED].copy_from_slice(&self.0[..Self::SHARED]);
        next
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(REFRESH_PREFIX)?);
        bytes.ok()?.try_into().ok().map(Self)
    }

    pub fn text(&self) -> String {
        format!("{REFRESH_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }

    /// The id of its family.
    pub fn family(&self) -> Vec<u8> {
        digest(&SHA256, &self.0[..Self::SHARED]).as_ref().into()
    }

    pub fn hash(&self) -> Vec<u8> {
        digest(&SHA256, &self.0).as_ref().into()
    }
}
