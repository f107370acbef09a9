//! Checks all of a JSON document, and builds only its first two levels. So a message that is passed
//! on costs no more than its own bytes, however many values it has.

use std::borrow::Cow;

use super::parse::{Parsed, Parser, read_document};
use super::{MAX_DEPTH, SyntaxError, Value};

const LEVELS: usize = 2;
/// The most keys in each object that is built.
const MAX_KEYS: usize = 100;

/// A JSON document that has been checked in full, and built to two levels.
pub struct Outline<'a> {
    /// The top two levels. Deeper objects are empty, and an array has only its first item that is not an object.
    pub value: Value<'a>,
    /// The value of each of its own members, as it was written.
    pub texts: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, SyntaxError> {
        let mut walk = Walk {
            texts: Vec::with_capacity(8),
            keys: Vec::with_capacity(16),
        };
        let value = read_document(bytes, MAX_DEPTH, |parser| walk.value(parser, 0))?;
        Ok(Self {
            value,
            texts: walk.texts,
        })
    }
}

struct Walk<'a> {
    texts: Vec<&'a str>,
    /// The keys of the deeper objects that are open.
    keys: Vec<(Cow<'a, str>, ())>,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    fn value(&mut self, parser: &mut Parser<'a>, depth: usize) -> Parsed<Value<'a>> {
        match parser.peek() {
            Some(b'{') if depth < LEVELS => self.build(parser, depth + 1),
            Some(b'{') => parser
                .skip(depth, &mut self.keys)
                .map(|()| Value::Object(Vec::new())),
            Some(b'[') if depth < MAX_DEPTH => self.array(parser, depth + 1),
            _ => parser.value(depth),
        }
    }

    fn build(&mut self, parser: &mut Parser<'a>, depth: usize) -> Parsed<Value<'a>> {
        let (start, mut count) = (parser.position, 0);
        let members = parser.list(b'}', |parser| {
            count += 1;
            if count > MAX_KEYS {
                return Err(parser.error(format!("an object has more than {MAX_KEYS} keys")));
            }
            let (key, from) = (parser.key()?, parser.position);
            let value = self.value(parser, depth)?;
            if depth == 1 {
                self.texts
                    .push(parser.text[from..parser.position].trim_ascii());
            }
            Ok((key, value))
        })?;
        parser.refuse_repeats(&members, start)?;
        Ok(Value::Object(members))
    }

    fn array(&mut self, parser: &mut Parser<'a>, depth: usize) -> Parsed<Value<'a>> {
        let mut kept = Vec::new();
        parser.list(b']', |parser| {
            match self.value(parser, depth)? {
                Value::Object(_) => {}
                other if kept.is_empty() => kept.push(other),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Value::Array(kept.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_two_levels_and_the_texts_of_the_first() {
        let outline =
            Outline::parse(br#"{"a": {"b":[{"c":1}, 2, 3],"d":{"e":1}} ,"f":"\u00e9"}"#).unwrap();
        assert_eq!(outline.value.to_text(), r#"{"a":{"b":[2],"d":{}},"f":"é"}"#);
        assert_eq!(
            outline.texts,
            [r#"{"b":[{"c":1}, 2, 3],"d":{"e":1}}"#, r#""\u00e9""#]
        );
    }

    #[test]
    fn it_refuses_what_the_parser_does_in_the_same_words() {
        let text = br#"{"a":{"b":[{"c":1.5,"d":{"c":"\n"},"e":[[],true]},{"c":null}]},"b":-1}"#;
        let deep = [99, 100].map(|depth| {
            format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth)).into_bytes()
        });
        let changed = (0..text.len()).flat_map(|at| {
            b"{}[],:\"\\ac0 \xff".map(|byte| [&text[..at], &[byte], &text[at + 1..]].concat())
        });
        for bytes in changed.chain(deep) {
            let results = [
                Outline::parse(&bytes).err(),
                crate::formats::json::parse(&bytes).err(),
            ];
            let [ours, theirs] = results.map(|error| error.map(|error| error.to_string()));
            assert_eq!(ours, theirs, "{}", bytes.escape_ascii());
        }
    }
}
