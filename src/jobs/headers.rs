//! Headers in stored JSON. A value may hold any byte, so each byte is one character.

use http::HeaderValue;

pub(super) type Stored = Vec<(String, String)>;

pub(super) fn to_stored<'h>(
    headers: impl Iterator<Item = (impl AsRef<[u8]>, &'h HeaderValue)>,
) -> Stored {
    let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
    headers
        .map(|(name, value)| (text(name.as_ref()), text(value.as_bytes())))
        .collect()
}

pub(super) fn from_stored(stored: Stored) -> Option<Vec<(String, HeaderValue)>> {
    let value = |text: &str| {
        HeaderValue::from_bytes(
            &text
                .chars()
                .map(|c| u8::try_from(c).ok())
                .collect::<Option<Vec<u8>>>()?,
        )
        .ok()
    };
    stored
        .into_iter()
        .map(|(name, text)| Some((name, value(&text)?)))
        .collect()
}
