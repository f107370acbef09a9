//! Encrypts stored credentials, so that a copy of a database does not give them away.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;

use crate::formats::digest::Hasher;

/// The store's key, for AES-256-GCM and for keyed digests.
pub struct Seal {
    key: LessSafeKey,
    naming: hmac::Key,
}

impl Seal {
    /// The key's file in a data folder.
    pub const FILE: &str = "jobs.key";

    pub fn new(key: &[u8; 32]) -> Self {
        let mut naming = Hasher::default();
        naming.field("naming").field(key);
        Self {
            key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("it has 256 bits")),
            naming: hmac::Key::new(hmac::HMAC_SHA256, &naming.finish().0),
        }
    }

    /// Reads the folder's key. `None` if it has none, or a damaged one.
    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        match std::fs::read(folder.join(Self::FILE)) {
            Ok(bytes) => Ok(bytes.try_into().ok().map(|key| Self::new(&key))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gives the folder a new key, which only its owner can read.
    pub fn make(folder: &Path) -> io::Result<Self> {
        let key: [u8; 32] = rand::random();
        write_private(&folder.join(Self::FILE), &key)?;
        Ok(Self::new(&key))
    }

    /// Encrypts with a random nonce, which is appended.
    pub fn encrypt(&self, plain: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed) = (rand::random::<[u8; NONCE_LEN]>(), plain.to_vec());
        self.key
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut sealed,
            )
            .expect("the text is not too long");
        sealed.extend(nonce);
        sealed
    }

    /// Decrypts. `None` if it is damaged, or was encrypted with another key.
    pub fn decrypt(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = sealed.split_off(sealed.len().checked_sub(NONCE_LEN)?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
        let plain = self.key.open_in_place(nonce, Aad::empty(), &mut sealed);
        let length = plain.ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }

    /// A keyed digest of the text, from which it cannot be guessed without the key.
    pub fn keyed_digest(&self, text: &str) -> Vec<u8> {
        hmac::sign(&self.naming, text.as_bytes()).as_ref().to_vec()
    }
}

/// Replaces a file, and makes its folder. Only the owner can read it, and a crash leaves it whole.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("it is a file's path");
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
