//! An issuer at run time: its keys, and the tokens that they have verified.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::Expiry;
use moka::sync::Cache;

use super::keyring::Keyring;
use super::token::{Token, now};
use super::{Denied, Identity, InvalidToken, IssuerSettings};

const CACHE_BYTES: u64 = 32 * 1024 * 1024;
const MAX_CACHE_SECONDS: f64 = 3600.0;

pub struct Issuer {
    keyring: Keyring,
    /// Keyed on the whole token. Only good ones are kept, so a stranger cannot fill it.
    verified: Cache<Box<[u8]>, Verified>,
}

#[derive(Clone)]
struct Verified {
    identity: Arc<Identity>,
    /// Once the keys change, the token must be verified again: its own may be gone.
    keys_version: u64,
}

impl Issuer {
    pub fn new(settings: IssuerSettings) -> Self {
        let verified = Cache::<Box<[u8]>, Verified>::builder()
            .max_capacity(CACHE_BYTES)
            // The claims take about twice as much again as the token.
            .weigher(|token, _| 3 * token.len() as u32 + 256)
            .expire_after(WithToken)
            .build();
        Self {
            keyring: Keyring::new(settings),
            verified,
        }
    }

    /// Whether keys are known, so that tokens can be checked.
    pub fn is_ready(&self) -> bool {
        self.keyring.current().version > 0
    }

    /// Fetches published keys, now and on schedule, for as long as it is polled.
    pub async fn keep_keys_fresh(&self) {
        self.keyring.keep_fresh().await;
    }

    pub(super) fn is_named(&self, iss: &str) -> bool {
        self.keyring.settings.issuer == iss
    }

    pub(super) async fn verify(&self, text: &[u8]) -> Result<Arc<Identity>, Denied> {
        let version = self.keyring.current().version;
        if let Some(known) = self.verified.get(text)
            && known.keys_version == version
            && known.identity.expires > now()
        {
            return Ok(known.identity);
        }

        let token = Token::parse(text)?;
        let mut result = self.verify_now(&token);
        let may_be_new_key = match result {
            Err(InvalidToken::UnknownKey) => true,
            Err(InvalidToken::Signature) => token.key_id.is_none(),
            _ => false,
        };
        // Boxed, so that the state of a fetch is not part of every request's future.
        if may_be_new_key && Box::pin(self.keyring.look_for_newer(version)).await {
            result = self.verify_now(&token);
        }
        if !self.is_ready() {
            return Err(Denied::KeysUnavailable);
        }
        let verified = result?;
        self.verified.insert(text.into(), verified.clone());
        Ok(verified.identity)
    }

    fn verify_now(&self, token: &Token<'_>) -> Result<Verified, InvalidToken> {
        let set = self.keyring.current();
        Ok(Verified {
            identity: Arc::new(token.verify(&set.keys, &self.keyring.settings)?),
            keys_version: set.version,
        })
    }
}

/// Frees an entry when its token expires.
struct WithToken;

impl<K> Expiry<K, Verified> for WithToken {
    fn expire_after_create(&self, _: &K, entry: &Verified, _: Instant) -> Option<Duration> {
        let seconds = (entry.identity.expires - now()).clamp(0.0, MAX_CACHE_SECONDS);
        Some(Duration::from_secs_f64(seconds))
    }
}
