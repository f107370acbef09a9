//! Finds the end of an XML document's root element, in constant memory.

use super::End;

/// Enough of a name to tell the root's from others.
const LONGEST_NAME: usize = 128;

/// Tracks the root element. It counts only tags with the root's name, so the end is found even if the
/// markup inside is not well-formed.
#[derive(Default)]
pub(super) struct Root {
    encoding: Encoding,
    state: State,
    root: Vec<u8>,
    name: Vec<u8>,
    depth: u64,
    has_markup: bool,
    /// The last two characters.
    recent: [u8; 2],
}

#[derive(Default, Clone, Copy)]
enum Encoding {
    #[default]
    Undecided,
    FirstByte(u8),
    LikeAscii,
    Utf16 {
        is_big_endian: bool,
        half: Option<u8>,
    },
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Text,
    /// After `<`.
    Name,
    /// After a tag's name, with the quote of the attribute value that it is in.
    Tag(Option<u8>),
    /// In a comment, a CDATA section or a processing instruction, which ends in this and `>`.
    Until(&'static [u8]),
    /// In a DOCTYPE or one of its declarations.
    Declaration,
}

impl Root {
    /// Takes the next byte. False if the text is not XML.
    pub fn take(&mut self, byte: u8) -> bool {
        match self.encoding {
            Encoding::LikeAscii => return self.take_character(byte),
            Encoding::Undecided => {
                (self.encoding, self.has_markup) = (Encoding::FirstByte(byte), byte == b'<')
            }
            Encoding::FirstByte(first) => {
                let utf16 = |is_big_endian| Encoding::Utf16 {
                    is_big_endian,
                    half: None,
                };
                self.encoding = match [first, byte] {
                    [0xFE, 0xFF] | [0, _] => utf16(true),
                    [0xFF, 0xFE] | [_, 0] => utf16(false),
                    _ => Encoding::LikeAscii,
                };
                return self.take(first) && self.take(byte);
            }
            Encoding::Utf16 {
                is_big_endian,
                half,
            } => {
                self.encoding = Encoding::Utf16 {
                    is_big_endian,
                    half: half.xor(Some(byte)),
                };
                if let Some(first) = half {
                    return self.take_character(match (is_big_endian, first, byte) {
                        (true, 0, low) | (false, low, 0) => low,
                        _ => u8::MAX,
                    });
                }
            }
        }
        true
    }

    fn take_character(&mut self, character: u8) -> bool {
        let recent = self.recent;
        self.recent = [recent[1], character];
        self.has_markup |= character == b'<';
        self.state = match (self.state, character) {
            // No name or attribute value holds a `<`, so there it follows a mistake in the markup.
            (State::Text | State::Name | State::Tag(_), b'<') => {
                self.name.clear();
                State::Name
            }
            // The end of a DOCTYPE's internal subset.
            (State::Text, b']') if self.root.is_empty() => State::Declaration,
            // A byte order mark is not ASCII.
            (State::Text, _) if self.root.is_empty() && character.is_ascii_graphic() => {
                return false;
            }
            (State::Name, _) => self.in_name(character),
            (State::Tag(None), b'>') => self.end_tag(recent[1] == b'/'),
            (State::Tag(None), b'"' | b'\'') if recent[1] == b'=' || recent[0] == b'=' => {
                State::Tag(Some(character))
            }
            (State::Tag(Some(quote)), _) if character == quote => State::Tag(None),
            (State::Until(end), b'>') if recent.ends_with(end) => State::Text,
            (State::Declaration, b'[' | b'>') => State::Text,
            (state, _) => state,
        };
        true
    }

    fn in_name(&mut self, character: u8) -> State {
        match (&self.name[..], character) {
            ([], b'?') => State::Until(b"?"),
            (b"!", b'-') => State::Until(b"--"),
            (b"!", b'[') => State::Until(b"]]"),
            (b"!", _) => State::Declaration,
            (_, b'>') => self.end_tag(false),
            ([_, ..], b'/') | (_, b' ' | b'\t' | b'\r' | b'\n') => State::Tag(None),
            (name, _) => {
                let most = LONGEST_NAME + usize::from(name.starts_with(b"/"));
                self.name.push(character);
                self.name.truncate(most);
                State::Name
            }
        }
    }

    fn end_tag(&mut self, is_empty_element: bool) -> State {
        if self.root.is_empty() {
            self.root = self.name.clone();
        }
        match self.name.strip_prefix(b"/") {
            Some(name) if name == self.root => self.depth = self.depth.saturating_sub(1),
            None if self.name == self.root && !is_empty_element => self.depth += 1,
            _ => {}
        }
        State::Text
    }

    pub fn end(&self) -> End {
        match (self.has_markup, self.root.is_empty() || self.depth > 0) {
            (false, _) => End::Unsure,
            (true, true) => End::Cut,
            (true, false) => End::Whole,
        }
    }
}
