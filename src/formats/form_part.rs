//! The headers of a part of a form. What two parsers could read differently is refused.

use encoding_rs::Encoding;

use super::media_type::{charset, with_parameters};

const MAX_HEADERS: usize = 16;

pub struct PartHead {
    pub name: String,
    /// A browser sends an empty one where no file was chosen, which counts as none.
    pub file_name: Option<String>,
    /// In lower case, with no parameters.
    pub media_type: Option<String>,
    /// `None` is one that is not known.
    pub charset: Option<&'static Encoding>,
}

impl PartHead {
    /// `block` ends with its empty line.
    pub fn parse(block: &[u8]) -> Result<Self, &'static str> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let headers = match httparse::parse_headers(block, &mut headers) {
            Ok(httparse::Status::Complete((length, headers))) if length == block.len() => headers,
            _ => return Err("a part's headers cannot be read"),
        };
        let sole = |wanted: &str| {
            let mut found = headers
                .iter()
                .filter(|header| header.name.eq_ignore_ascii_case(wanted));
            match (found.next(), found.next()) {
                (_, Some(_)) => Err("a part repeats a header"),
                (header, None) => Ok(header.map(|header| header.value)),
            }
        };
        let coding = sole("content-transfer-encoding")?.unwrap_or(b"binary");
        if !matches!(
            &coding.to_ascii_lowercase()[..],
            b"binary" | b"8bit" | b"7bit"
        ) {
            return Err("a part has a Content-Transfer-Encoding; send its bytes as they are");
        }
        let disposition = String::from_utf8_lossy(sole("content-disposition")?.unwrap_or_default());
        let (kind, parameters) = with_parameters(&disposition).unwrap_or_default();
        let values = |wanted: &str| {
            Vec::from_iter(
                parameters
                    .iter()
                    .filter(|(name, _)| name.starts_with(wanted)),
            )
        };
        let name = match values("name")[..] {
            [(key, name)] if key == "name" && kind == "form-data" && !name.contains('\\') => name,
            _ => return Err("a part needs one `Content-Disposition: form-data` with one `name`"),
        };
        let content_type = sole("content-type")?;
        let media_type = content_type.map(String::from_utf8_lossy);
        Ok(Self {
            name: (*name).to_owned(),
            file_name: values("filename")
                .iter()
                .find(|(_, name)| !name.is_empty())
                .map(|(_, name)| (*name).to_owned()),
            media_type: media_type.map(|text| {
                text.split(';')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_lowercase()
            }),
            charset: charset(content_type.unwrap_or_default()),
        })
    }
}
