//! A WSDL's documentation, as it is published.

/// Converts a WSDL's plain text to CommonMark, which descriptions are in. What would become a tag, or an image that
/// the browser fetches, is escaped.
pub fn markdown(text: &str) -> String {
    text.replace('<', "&lt;").replace("![", r"!&#91;")
}
