//! Password hashing: Argon2id, at the library's defaults of 19 MiB and two passes.

use argon2::password_hash::phc::PasswordHash;
use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier};

use super::accounts_file::AccountKind;

const MIN_CHARACTERS: usize = 8;
const MAX_BYTES: usize = 1024;
/// The most memory that a hash which was made elsewhere may need.
const MAX_KIB: u32 = 256 * 1024;

/// Why a new password is refused.
#[derive(Debug, thiserror::Error)]
pub enum BadPassword {
    #[error("the password is too short: it must have at least {MIN_CHARACTERS} characters")]
    Short,
    #[error("the password is too long: it may have {MAX_BYTES} bytes")]
    Long,
    #[error("the password holds a line break or another control character")]
    Control,
    #[error("a client's secret cannot hold a space or `%`, which OAuth clients encode differently")]
    Ambiguous,
}

/// Checks a new password, and returns its hash as a PHC string.
pub fn hash(password: &str, kind: AccountKind) -> Result<String, BadPassword> {
    if password.chars().count() < MIN_CHARACTERS {
        return Err(BadPassword::Short);
    } else if password.len() > MAX_BYTES {
        return Err(BadPassword::Long);
    } else if password.contains(char::is_control) {
        return Err(BadPassword::Control);
    } else if kind == AccountKind::Client && password.contains([' ', '%']) {
        return Err(BadPassword::Ambiguous);
    }
    Ok(salted(password).to_string())
}

/// Whether the password is right. With no hash, as for an unknown account, it takes just as long to say
/// no.
pub(super) fn matches(password: &str, hash: Option<&str>) -> bool {
    let Some(hash) = hash else {
        std::hint::black_box(salted(password));
        return false;
    };
    let verified = Argon2::default().verify_password(password.as_bytes(), hash);
    verified.is_ok()
}

pub(super) fn is_hash(text: &str) -> bool {
    PasswordHash::new(text).is_ok_and(|hash| {
        Algorithm::new(hash.algorithm).is_ok()
            && hash.hash.is_some()
            && Params::try_from(&hash).is_ok_and(|params| params.m_cost() <= MAX_KIB)
    })
}

fn salted(password: &str) -> PasswordHash {
    let salt: [u8; 16] = rand::random();
    let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), &salt);
    hash.expect("the parameters and the salt are valid")
}
