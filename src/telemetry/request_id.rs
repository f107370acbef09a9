//! The id of a request.

use http::HeaderValue;

/// 128 random bits in hexadecimal. A caller cannot choose it.
#[derive(Debug, Clone)]
pub struct RequestId([u8; 32]);

impl RequestId {
    pub const HEADER: &str = "X-Request-Id";

    pub fn random() -> Self {
        let bits: u128 = rand::random();
        Self(std::array::from_fn(|i| {
            b"0123456789abcdef"[(bits >> (4 * i)) as usize & 0xf]
        }))
    }

    /// Parses an id that the gateway generated earlier.
    pub fn stored(id: &HeaderValue) -> Option<Self> {
        let digits: [u8; 32] = id.as_bytes().try_into().ok()?;
        digits
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then_some(Self(digits))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hexadecimal digits are ASCII")
    }

    pub fn header_value(&self) -> HeaderValue {
        HeaderValue::from_bytes(&self.0).expect("hexadecimal digits are a header value")
    }
}
