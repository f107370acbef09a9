//! The id of a request.

use http::HeaderValue;

/// 128 random bits in hexadecimal. A caller cannot choose it.
#[derive(Debug, Clone)]
pub struct RequestId(HeaderValue);

impl RequestId {
    pub const HEADER: &str = "X-Request-Id";

    pub fn random() -> Self {
        let bits: u128 = rand::random();
        let digits: [u8; 32] =
            std::array::from_fn(|i| b"0123456789abcdef"[(bits >> (4 * i)) as usize & 0xf]);
        Self(HeaderValue::from_bytes(&digits).expect("hexadecimal digits are a header value"))
    }

    /// One that the gateway made earlier.
    pub fn stored(id: HeaderValue) -> Self {
        Self(id)
    }

    pub fn as_str(&self) -> &str {
        self.0.to_str().expect("hexadecimal digits are ASCII")
    }

    pub fn header_value(&self) -> HeaderValue {
        self.0.clone()
    }
}
