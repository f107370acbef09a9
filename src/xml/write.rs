//! Appends text to an XML document so that a parser reads the same text back.

/// The first character that XML 1.0 cannot carry in any form.
pub fn forbidden_char(text: &str) -> Option<char> {
    text.chars().find(|c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'))
}

pub fn text(out: &mut String, text: &str) {
    escape(out, text, |byte| matches!(byte, b'&' | b'<' | b'>' | b'\r'));
}

/// ` name="value"`. Tabs and line breaks are escaped too, or a parser would read spaces.
pub fn attribute(out: &mut String, name: &str, value: &str) {
    out.extend([" ", name, "=\""]);
    escape(out, value, |byte| {
        matches!(byte, b'&' | b'<' | b'>' | b'"' | b'\r' | b'\n' | b'\t')
    });
    out.push('"');
}

fn escape(out: &mut String, mut text: &str, is_special: impl Fn(u8) -> bool) {
    while let Some(index) = text.bytes().position(&is_special) {
        out.push_str(&text[..index]);
        out.push_str(match text.as_bytes()[index] {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' => "&quot;",
            b'\r' => "&#13;",
            b'\n' => "&#10;",
            _ => "&#9;",
        });
        text = &text[index + 1..];
    }
    out.push_str(text);
}
