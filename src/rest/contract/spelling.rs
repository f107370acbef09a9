//! The spellings that some backend may treat as the same parameter name.

use crate::formats::urlencoded;

/// Normalises a name. ASP.NET ignores case. PHP reads a dot, a space or an unclosed bracket as `_`, and stops at a
/// NUL.
pub(super) fn folded(name: &str) -> String {
    name.split('\0')
        .next()
        .unwrap_or(name)
        .trim()
        .to_uppercase()
        .replace(['.', ' ', '['], "_")
}

/// The name without any index: `limit` for `limit[]`.
pub(super) fn stem(name: &str) -> &str {
    name.split(['[', ']']).next().unwrap_or(name)
}

/// Whether a query, or one pair of it, may give a backend a value under this name. Some split it at `;` too.
pub fn may_give(query: &str, own: &str) -> bool {
    let (query, whole, own_stem) = (query.replace(';', "&"), folded(own), folded(stem(own)));
    urlencoded::parse(query.as_bytes()).any(|(given, _)| {
        [&whole, &own_stem].contains(&&folded(&given)) || folded(stem(&given)) == whole
    })
}
