//! An incremental parser of `multipart/form-data` (RFC 7578). It holds none of the body.

use encoding_rs::Encoding;
use memchr::memmem::{self, Finder};

use super::media_type::{charset, essence, strict_parameter, strict_parameters};

const MAX_HEADERS: usize = 16;
const MAX_HEAD: usize = 8 << 10;

/// The error for a body that ends before [`Event::End`].
pub const UNFINISHED: &str = "it ends before its closing boundary";

/// How much of a form's framing is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Refuses what a backend could split differently, and bounds each head. It is for a form that is
    /// validated as it streams to the backend.
    Strict,
    /// Takes any boundary and any length of head, and a boundary after a bare LF for content.
    Tolerant,
}

/// Turns a form's bytes into [`Event`]s. Errors are phrases about the form, such as [`UNFINISHED`].
pub struct Parser {
    mode: Mode,
    /// A line break, `--` and the boundary. In strict mode it lacks the CR, since some parsers ask for none.
    delimiter: Finder<'static>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    Preamble,
    AfterDelimiter,
    Head,
    ContentStart,
    Content,
    Epilogue,
}

/// What the parser has found next.
pub enum Event<'b> {
    /// The start of a part.
    Head(PartHead),
    /// Some of that part's content. It comes in one piece if the input has all of it.
    Content { bytes: &'b [u8], is_last: bool },
    /// The closing boundary. To read on checks that only white space follows.
    End,
}

impl Parser {
    pub fn new(content_type: &str, mode: Mode) -> Result<Self, &'static str> {
        let is_plain = |it: &str| (1..=200).contains(&it.len()) && !it.contains(['\\', ',']);
        let delimiter = match (strict_parameter(content_type, "boundary").as_deref(), mode) {
            (Some([boundary]), Mode::Strict) if is_plain(boundary) => format!("\n--{boundary}"),
            (Some([boundary]), Mode::Tolerant) => format!("\r\n--{boundary}"),
            _ => return Err("its Content-Type needs one `boundary`"),
        };
        Ok(Self {
            mode,
            delimiter: Finder::new(&delimiter).into_owned(),
            state: State::Start,
        })
    }

    /// Whether the closing boundary has been read.
    pub fn has_ended(&self) -> bool {
        self.state == State::Epilogue
    }

    /// Reads the next event, and advances `input` past it. `None` asks for more input, which must be
    /// appended to what is left.
    pub fn read<'b>(&mut self, input: &mut &'b [u8]) -> Result<Option<Event<'b>>, &'static str> {
        loop {
            let (rest, delimiter) = (*input, self.delimiter.needle());
            let dash_boundary = delimiter.trim_ascii_start();
            let (length, state, event) = match self.state {
                State::Start if rest.len() < dash_boundary.len() => return Ok(None),
                State::Start if rest.starts_with(dash_boundary) => {
                    (dash_boundary.len(), State::AfterDelimiter, None)
                }
                State::Start => (0, State::Preamble, None),
                // The line break that ends a head must not serve as a delimiter's too.
                State::ContentStart if rest.starts_with(dash_boundary) => {
                    return Err("a part has no line break after its content");
                }
                State::Preamble | State::ContentStart | State::Content => {
                    let (bytes, length, is_last) = self.until_delimiter(rest)?;
                    let event = Some(Event::Content { bytes, is_last });
                    match (self.state, is_last) {
                        _ if length == 0 => return Ok(None),
                        (State::Preamble, false) => (length, State::Preamble, None),
                        (State::Preamble, true) => (length, State::AfterDelimiter, None),
                        (_, false) => (length, State::Content, event),
                        (_, true) => (length, State::AfterDelimiter, event),
                    }
                }
                State::AfterDelimiter => match rest {
                    [] | [b'-' | b'\r'] => return Ok(None),
                    [b'\r', b'\n', ..] => (2, State::Head, None),
                    [b'-', b'-', ..] => (2, State::Epilogue, Some(Event::End)),
                    _ => return Err("a line starts with its boundary, and goes on"),
                },
                State::Head => {
                    let Some(length) = self.head_length(rest)? else {
                        return Ok(None);
                    };
                    let head = PartHead::parse(&rest[..length])?;
                    (length, State::ContentStart, Some(Event::Head(head)))
                }
                State::Epilogue if rest.is_empty() => return Ok(None),
                State::Epilogue if rest.trim_ascii().is_empty() => (rest.len(), self.state, None),
                State::Epilogue => return Err("something follows its closing boundary"),
            };
            (*input, self.state) = (&rest[length..], state);
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// The bytes that are certain to be content, how far to advance, and whether that passes a delimiter.
    fn until_delimiter<'b>(&self, rest: &'b [u8]) -> Result<(&'b [u8], usize, bool), &'static str> {
        let length = self.delimiter.needle().len();
        let Some(start) = self.delimiter.find(rest) else {
            let certain = rest.len().saturating_sub(length);
            return Ok((&rest[..certain], certain, false));
        };
        let content = match self.mode {
            Mode::Strict => {
                (rest[..start].strip_suffix(b"\r")).ok_or("its lines must end in CR LF")?
            }
            Mode::Tolerant => &rest[..start],
        };
        Ok((content, start + length, true))
    }

    /// The length of the head that `rest` starts with, including its empty line. `None` if it is incomplete.
    fn head_length(&self, rest: &[u8]) -> Result<Option<usize>, &'static str> {
        let (max, endless) = match self.mode {
            Mode::Strict => (MAX_HEAD, "a part's headers do not end within 8KiB"),
            Mode::Tolerant => (usize::MAX, "a part's headers do not end"),
        };
        match memmem::find(&rest[..rest.len().min(max)], b"\r\n\r\n") {
            Some(end)
                if self.delimiter.find(&rest[..end]).is_none() && !rest.starts_with(b"--") =>
            {
                Ok(Some(end + 4))
            }
            None if rest.len() < max => Ok(None),
            _ => Err(endless),
        }
    }
}

/// The headers of a part. In either mode, what two parsers could read differently is refused.
pub struct PartHead {
    pub name: String,
    /// The file's name. A browser sends an empty one where no file was chosen, which counts as none.
    pub file_name: Option<String>,
    /// The part's media type, in lower case and with no parameters.
    pub media_type: Option<String>,
    /// UTF-8 unless the part names another. `None` if that is unknown.
    pub charset: Option<&'static Encoding>,
}

impl PartHead {
    /// Parses a block of headers that ends with its empty line.
    fn parse(block: &[u8]) -> Result<Self, &'static str> {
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
        let kind = essence(&disposition);
        let parameters = strict_parameters(&disposition).unwrap_or_default();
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
            media_type: media_type.as_deref().map(essence),
            charset: charset(content_type.unwrap_or_default()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "--b\r\nContent-Disposition: form-data; name=n\r\n\r\n";

    /// The content of all parts, when the form arrives `step` bytes at a time.
    fn content(form: &str, mode: Mode, step: usize) -> Result<String, &'static str> {
        let mut parser = Parser::new("multipart/form-data; boundary=b", mode)?;
        let (mut pending, mut content) = (Vec::new(), String::new());
        for piece in form.as_bytes().chunks(step) {
            pending.extend(piece);
            let mut rest = &pending[..];
            while let Some(event) = parser.read(&mut rest)? {
                if let Event::Content { bytes, is_last } = event {
                    content += std::str::from_utf8(bytes).unwrap();
                    content.extend(is_last.then_some('|'));
                }
            }
            pending = rest.to_vec();
        }
        parser.has_ended().then_some(content).ok_or(UNFINISHED)
    }

    #[test]
    fn parts_are_the_same_wherever_pieces_end() {
        for preamble in ["", "\r\n", "a preamble --b\r\n"] {
            let form = format!("{preamble}{HEAD}\r\n{HEAD}1\r\n--a\r\r\n--b--\r\n");
            for step in 1..=form.len() {
                for mode in [Mode::Strict, Mode::Tolerant] {
                    assert_eq!(content(&form, mode, step).unwrap(), "|1\r\n--a\r|");
                    assert_eq!(
                        content(&form[..form.len() - 3], mode, step),
                        Err(UNFINISHED)
                    );
                    assert!(content(&format!("{HEAD}--b--\r\n--b--"), mode, step).is_err());
                }
            }
        }
    }

    #[test]
    fn a_boundary_after_a_bare_line_feed_is_refused_only_in_strict_mode() {
        let form = format!("{HEAD}1\n--b\r\n--b--");
        assert!(content(&form, Mode::Strict, 100).is_err());
        assert_eq!(content(&form, Mode::Tolerant, 100).unwrap(), "1\n--b|");
    }
}
