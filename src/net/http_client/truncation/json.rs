//! Finds the end of a JSON text.

use super::End;

/// Tracks the nesting of JSON's objects and arrays, in constant memory. Nothing else is checked.
#[derive(Default)]
pub(super) struct Brackets {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    last: u8,
}

impl Brackets {
    /// Takes the next byte. False if the text is not a series of objects and arrays, in an encoding
    /// like UTF-8.
    pub fn take(&mut self, byte: u8) -> bool {
        match byte {
            0 => return false,
            _ if self.is_escaped => self.is_escaped = false,
            _ if byte.is_ascii_whitespace() => return true,
            b'\\' if self.is_in_string => self.is_escaped = true,
            _ if self.is_in_string => self.is_in_string = byte != b'"',
            b'{' | b'[' => self.depth += 1,
            // A byte order mark.
            0xEF | 0xBB | 0xBF => {}
            _ if self.depth == 0 => return false,
            b'}' | b']' => self.depth -= 1,
            b'"' => self.is_in_string = true,
            _ => {}
        }
        self.last = byte;
        true
    }

    pub fn end(&self) -> End {
        // A backend that forgets to escape a quote seems to end within a string.
        let has_stray_quote = self.is_in_string && matches!(self.last, b'}' | b']');
        match self.depth {
            0 if matches!(self.last, b'}' | b']') => End::Whole,
            1.. if !has_stray_quote => End::Cut,
            _ => End::Unsure,
        }
    }
}
