//! The `Security` header of OASIS's UsernameToken Profile 1.1.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{SecondsFormat, TimeDelta, Utc};

use super::credential::escaped;
use crate::config::catalog::UsernameToken;
use crate::formats::xml::ns;
use crate::soap::codec::Prefixes;

const OASIS: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss";
const VALIDITY: TimeDelta = TimeDelta::minutes(5);

/// Writes the header. `prefixes` are those that the envelope was written with.
pub(super) fn header(token: &UsernameToken, prefixes: &Prefixes) -> String {
    let (security, utility, soap) = (ns::SECURITY, ns::SECURITY_UTILITY, prefixes.envelope());
    let (wsse, wsu) = (prefixes.of(security, "wsse"), prefixes.of(utility, "wsu"));
    let now = Utc::now();
    let [created, expires] =
        [now, now + VALIDITY].map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
    let nonce: [u8; 16] = rand::random();
    let mut xml = format!(
        r#"<{wsse}:Security xmlns:{wsse}="{security}" xmlns:{wsu}="{utility}" {soap}:mustUnderstand="1">"#
    );
    if token.timestamp {
        xml += &format!(
            "<{wsu}:Timestamp><{wsu}:Created>{created}</{wsu}:Created><{wsu}:Expires>{expires}</{wsu}:Expires></{wsu}:Timestamp>"
        );
    }
    let (kind, password) = match token.digest {
        // Section 3.1: the nonce's bytes and the time count only if they are sent.
        true => {
            let nonce = if token.nonce { &nonce[..] } else { &[] };
            let created = if token.created {
                created.as_bytes()
            } else {
                &[]
            };
            let hashed = digest(
                &SHA1_FOR_LEGACY_USE_ONLY,
                &[nonce, created, token.password.0.as_bytes()].concat(),
            );
            ("PasswordDigest", BASE64_STANDARD.encode(hashed))
        }
        false => ("PasswordText", escaped(&token.password.0)),
    };
    xml += &format!(
        r#"<{wsse}:UsernameToken><{wsse}:Username>{}</{wsse}:Username><{wsse}:Password Type="{OASIS}-username-token-profile-1.0#{kind}">{password}</{wsse}:Password>"#,
        escaped(&token.username)
    );
    if token.nonce {
        xml += &format!(
            r#"<{wsse}:Nonce EncodingType="{OASIS}-soap-message-security-1.0#Base64Binary">{}</{wsse}:Nonce>"#,
            BASE64_STANDARD.encode(nonce)
        );
    }
    if token.created {
        xml += &format!("<{wsu}:Created>{created}</{wsu}:Created>");
    }
    xml + &format!("</{wsse}:UsernameToken></{wsse}:Security>")
}
