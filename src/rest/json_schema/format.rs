//! The values of `format`, each of which is enforced.

use std::net::{Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveDateTime};

use crate::formats::json::Decimal;
use crate::soap::xsd::simple::Temporal;

/// A known value of the `format` keyword.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    rule: Rule,
}

#[derive(Debug, Clone, Copy)]
enum Rule {
    /// A test of strings, and a description of what passes it.
    Text(fn(&str) -> bool, &'static str),
    /// The least and the greatest number.
    Range(i128, i128),
    /// An annotation: it says how a value is held or shown, and rules none out.
    Any,
}

#[rustfmt::skip]
const FORMATS: [(&str, Rule); 29] = [
    ("date", Rule::Text(is_date, "a date such as 2024-03-01")),
    ("date-time", Rule::Text(is_date_time, "a date and time such as 2024-03-01T10:00:00Z")),
    ("date-time-local", Rule::Text(is_local, "a date and time such as 2024-03-01T10:00:00")),
    ("time", Rule::Text(is_time, "a time such as 10:00:00Z")),
    ("duration", Rule::Text(is_duration, "a duration such as P1DT2H")),
    ("email", Rule::Text(is_email, "an email address")),
    ("hostname", Rule::Text(is_hostname, "a host name")),
    ("ipv4", Rule::Text(|text| text.parse::<Ipv4Addr>().is_ok(), "an IPv4 address")),
    ("ipv6", Rule::Text(|text| text.parse::<Ipv6Addr>().is_ok(), "an IPv6 address")),
    ("uri", Rule::Text(is_uri, "an absolute URI")),
    ("url", Rule::Text(is_uri, "an absolute URL")),
    ("uri-reference", Rule::Text(is_uri_reference, "a URI")),
    ("uuid", Rule::Text(is_uuid, "a UUID")),
    ("guid", Rule::Text(is_uuid, "a UUID")),
    ("byte", Rule::Text(is_base64, "base64")),
    ("base64", Rule::Text(is_base64, "base64")),
    ("int8", Rule::Range(i8::MIN as i128, i8::MAX as i128)),
    ("int16", Rule::Range(i16::MIN as i128, i16::MAX as i128)),
    ("int32", Rule::Range(i32::MIN as i128, i32::MAX as i128)),
    ("int64", Rule::Range(i64::MIN as i128, i64::MAX as i128)),
    ("uint8", Rule::Range(0, u8::MAX as i128)),
    ("uint16", Rule::Range(0, u16::MAX as i128)),
    ("uint32", Rule::Range(0, u32::MAX as i128)),
    ("uint64", Rule::Range(0, u64::MAX as i128)),
    ("float", Rule::Any),
    ("double", Rule::Any),
    ("decimal", Rule::Any),
    ("binary", Rule::Any),
    ("password", Rule::Any),
];

impl Format {
    pub(super) fn named(wanted: &str) -> Option<Self> {
        let found = FORMATS.into_iter().find(|(name, _)| *name == wanted);
        found.map(|(name, rule)| Self { name, rule })
    }

    pub(super) fn names() -> impl Iterator<Item = &'static str> {
        FORMATS.into_iter().map(|(name, _)| name)
    }

    /// The least and the greatest number that it allows.
    pub fn range(self) -> Option<(i128, i128)> {
        match self.rule {
            Rule::Range(least, greatest) => Some((least, greatest)),
            _ => None,
        }
    }

    pub(super) fn text_violation(self, text: &str) -> Option<String> {
        match self.rule {
            Rule::Text(passes, expected) if !passes(text) => Some(format!("expected {expected}")),
            _ => None,
        }
    }

    pub(super) fn number_violation(self, number: &Decimal) -> Option<String> {
        let (least, greatest) = self.range()?;
        let fits = (least..=greatest).contains(&number.saturated());
        (!fits).then(|| format!("expected a number from {least} to {greatest}"))
    }
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && is_date_time(&format!("{text}T00:00:00Z"))
}

/// Whether it is a `date-time` (RFC 3339, section 5.6). Chrono would also take a space for the `T`, and U+2212 for
/// a minus.
fn is_date_time(text: &str) -> bool {
    text.is_ascii() && !text.contains(' ') && DateTime::parse_from_rfc3339(text).is_ok()
}

fn is_local(text: &str) -> bool {
    text.parse::<NaiveDateTime>().is_ok() && is_date_time(&format!("{text}Z"))
}

fn is_time(text: &str) -> bool {
    is_date_time(&format!("2000-01-01T{text}"))
}

fn is_duration(text: &str) -> bool {
    let weeks = text
        .strip_prefix('P')
        .and_then(|rest| rest.strip_suffix('W'));
    match weeks {
        Some(weeks) => !weeks.is_empty() && weeks.bytes().all(|byte| byte.is_ascii_digit()),
        None => text.starts_with('P') && Temporal::Duration.accepts(text),
    }
}

/// Whether it is a mailbox (RFC 5321, section 4.1.2).
fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c);
        !atom.is_empty() && atom.chars().all(is_allowed)
    };
    text.rsplit_once('@').is_some_and(|(local, domain)| {
        let is_local = match between(local, '"', '"') {
            Some(quoted) => quoted.chars().all(|c| matches!(c, ' '..='~')),
            None => local.split('.').all(is_atom),
        };
        let is_domain = match between(domain, '[', ']') {
            Some(address) => match address.strip_prefix("IPv6:") {
                Some(address) => address.parse::<Ipv6Addr>().is_ok(),
                None => address.parse::<Ipv4Addr>().is_ok(),
            },
            None => is_hostname(domain),
        };
        is_local && is_domain
    })
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// Whether it is a host name (RFC 1123, section 2.1).
fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.split_once(':')
        .is_some_and(|(scheme, _)| is_scheme(scheme))
        && is_uri_reference(text)
}

/// Whether it has only a URI's characters (RFC 3986, section 2).
fn is_uri_reference(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~:/?#[]@!$&'()*+,;=%".contains(c);
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.chars().all(is_allowed)
        && text.split('%').skip(1).all(is_escape)
        && text.matches('#').count() <= 1
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

fn is_base64(text: &str) -> bool {
    STANDARD.decode(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_tells_its_values_from_their_neighbours() {
        for (name, valid, invalid) in [
            ("date", "2024-02-29", "2023-02-29"),
            ("date", "2024-03-01", "2024-3-001"),
            (
                "date-time",
                "2024-03-01t10:00:00.5+01:00",
                "2024-03-01T10:00:00",
            ),
            ("date-time", "1998-12-31T23:59:60Z", "2024-03-01 10:00:00Z"),
            (
                "date-time-local",
                "2024-03-01T10:00:00",
                "2024-03-01T10:00:00Z",
            ),
            ("time", "10:00:00Z", "24:00:00Z"),
            ("duration", "P2W", "PT"),
            ("duration", "P1DT2H", "-P1D"),
            ("email", "a.b+c@example.com", "a..b@example.com"),
            ("email", "\"a b\"@[127.0.0.1]", "a@b\n"),
            ("hostname", "a-b.example", "-a.example"),
            ("ipv4", "10.0.0.1", "010.0.0.1"),
            ("uri", "urn:a:b%20c", "/relative"),
            ("uri-reference", "../a?b#c", "a%2"),
            (
                "uuid",
                "123e4567-e89b-12d3-a456-426614174000",
                "123e4567e89b12d3a456426614174000",
            ),
            ("byte", "YQ==", "YQ"),
        ] {
            let format = Format::named(name).unwrap();
            assert_eq!(format.text_violation(valid), None, "{valid}");
            assert!(format.text_violation(invalid).is_some(), "{invalid}");
        }
    }
}
