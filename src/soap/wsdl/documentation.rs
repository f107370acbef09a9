//! A WSDL's documentation, as it is published.

/// Descriptions are CommonMark, and a WSDL's are plain text. What would become a tag, or an image
/// that the browser fetches, is escaped.
pub fn markdown(text: &str) -> String {
    text.replace('<', "&lt;").replace("![", r"!&#91;")
}
