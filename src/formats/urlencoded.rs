//! Percent-encoded values, as in a path, a query or a form.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_encode};

/// All but RFC 3986's unreserved characters.
const VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub fn encode_value(value: &[u8]) -> PercentEncode<'_> {
    percent_encode(value, VALUE)
}
