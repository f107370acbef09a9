//! Leaves a message its structure, and each value only its shape: `Ab-12` becomes `Xx-99`.
//!
//! That shows most of what goes wrong in translation. It works on messages that are broken or cut
//! short, since those are the ones that get captured: what cannot be read is masked whole.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::json::{self, Value};

pub(super) const HIDDEN: &str = "[redacted]";

/// A name with one of these in it holds a secret, of which not even the shape is kept.
const SECRET_WORDS: [&str; 13] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "session",
    "credential",
    "auth",
    "signature",
    "nonce",
    "cookie",
    "security",
    "assertion",
];
/// The attributes that are about the message, and not its data.
const STRUCTURAL: [&str; 6] = [
    "xsi:type",
    "xsi:nil",
    "xml:lang",
    "arrayType",
    "encodingStyle",
    "mustUnderstand",
];

/// It has the names whose values are kept.
#[derive(Clone, Copy)]
pub(super) struct Redactor<'r>(pub &'r [String]);

/// What a value keeps. It passes down to whatever lies within, and the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Treatment {
    Shape,
    Reveal,
    Hide,
}

impl Treatment {
    fn apply(self, text: &str) -> String {
        match self {
            Self::Hide if !text.trim().is_empty() => HIDDEN.to_owned(),
            Self::Reveal => text.to_owned(),
            _ => shape(text),
        }
    }
}

fn shape(text: &str) -> String {
    let mask = |c: char| match c {
        _ if c.is_numeric() => '9',
        _ if c.is_uppercase() => 'X',
        _ if c.is_ascii_punctuation() || c.is_ascii_whitespace() => c,
        _ => 'x',
    };
    text.chars().map(mask).collect()
}

impl Redactor<'_> {
    fn treatment(self, name: &str, around: Treatment) -> Treatment {
        let lower = name.to_lowercase();
        let own = match self
            .0
            .iter()
            .any(|revealed| revealed == "*" || revealed == name)
        {
            _ if SECRET_WORDS.iter().any(|word| lower.contains(word)) => Treatment::Hide,
            true => Treatment::Reveal,
            false => Treatment::Shape,
        };
        own.max(around)
    }

    /// A query may carry the gateway's own key, under any name.
    pub fn line(self, line: &str) -> String {
        let Some((start, query)) = line.split_once('?') else {
            return line.to_owned();
        };
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, _)) => format!("{name}={HIDDEN}"),
            None => HIDDEN.to_owned(),
        });
        format!("{start}?{}", Vec::from_iter(pairs).join("&"))
    }

    /// `None` for a kind of body that has no structure to show.
    pub fn body(self, content_type: &str, text: &str) -> Option<String> {
        if content_type.contains("json") {
            return Some(match json::parse(text.as_bytes()) {
                Ok(mut value) => {
                    self.json(&mut value, Treatment::Shape);
                    value.to_text()
                }
                Err(_) => shape(text),
            });
        }
        let is_markup = content_type.contains("ml") || text.trim_start().starts_with('<');
        is_markup.then(|| self.xml(text))
    }

    fn json(self, value: &mut Value<'_>, treatment: Treatment) {
        match value {
            Value::Object(members) => members
                .iter_mut()
                .for_each(|(key, member)| self.json(member, self.treatment(key, treatment))),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item, treatment)),
            Value::Number(text) if treatment != Treatment::Hide => {
                *text = treatment
                    .apply(text)
                    .replace('x', "e")
                    .replace('X', "E")
                    .into()
            }
            Value::Number(text) | Value::String(text) => {
                *value = Value::String(treatment.apply(text).into())
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// It ends with the root element, so attachments are left out.
    fn xml(self, text: &str) -> String {
        let (mut reader, mut out, mut open) = (Reader::from_str(text), String::new(), Vec::new());
        reader.config_mut().check_end_names = false;
        loop {
            let (start, around) = (
                reader.buffer_position() as usize,
                open.last().copied().unwrap_or(Treatment::Shape),
            );
            let event = reader.read_event();
            let (rest, raw) = (
                text.get(start..),
                text.get(start..reader.buffer_position() as usize),
            );
            let (rest, raw) = (rest.unwrap_or_default(), raw.unwrap_or_default());
            match event {
                Ok(Event::Start(tag)) => {
                    open.push(self.tag(&tag, around, open.len(), ">", &mut out))
                }
                Ok(Event::Empty(tag)) => _ = self.tag(&tag, around, open.len(), "/>", &mut out),
                Ok(Event::End(_)) => {
                    out += raw;
                    if open.pop().is_none() || open.is_empty() {
                        return out;
                    }
                }
                Ok(Event::Decl(_)) => out += raw,
                Ok(Event::Eof) => return out,
                Ok(_) if around == Treatment::Hide && out.ends_with(HIDDEN) => {}
                Ok(_) => out += &around.apply(raw),
                Err(_) => return out + &shape(rest),
            }
        }
    }

    /// Writes a start tag, and gives the treatment of the element's content.
    fn tag(
        self,
        tag: &BytesStart<'_>,
        around: Treatment,
        depth: usize,
        end: &str,
        out: &mut String,
    ) -> Treatment {
        let name = text_of(tag.name().as_ref());
        let own = match local(&name) {
            // Sessions and signatures travel there, under names of any kind.
            "Header" if depth == 1 => Treatment::Hide,
            "Envelope" | "Body" if depth < 2 => around,
            "faultcode" => Treatment::Reveal.max(around),
            local => self.treatment(local, around),
        };
        *out += &format!("<{name}");
        for attribute in tag.attributes().map_while(Result::ok) {
            let (name, value) = (
                text_of(attribute.key.as_ref()),
                text_of(attribute.value.as_ref()),
            );
            let is_structural = name.starts_with("xmlns")
                || STRUCTURAL.contains(&&*name)
                || STRUCTURAL.contains(&local(&name));
            let value = if is_structural {
                value
            } else {
                self.treatment(local(&name), own).apply(&value)
            };
            *out += &format!(" {name}=\"{}\"", value.replace('"', "&quot;"));
        }
        *out += end;
        own
    }
}

fn text_of(bytes: &(impl AsRef<[u8]> + ?Sized)) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into_owned()
}

fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(reveal: &[&str], content_type: &str, text: &str) -> String {
        let reveal: Vec<_> = reveal.iter().map(|name| name.to_string()).collect();
        Redactor(&reveal).body(content_type, text).unwrap()
    }

    #[test]
    fn an_envelope_keeps_its_structure_and_only_the_values_that_are_asked_for() {
        let envelope = |header: &str, order: &str| {
            format!(
                "<s:Envelope xmlns:s=\"urn:s\"><s:Header>{header}</s:Header><s:Body>{order}</s:Body></s:Envelope>"
            )
        };
        let text = envelope(
            "<who>Ann</who>",
            "<o no=\"A7\" xsi:type=\"o:Big\"><name>Zoë 1<!--c--></name><userPassword>a&amp;b</userPassword></o>",
        );
        let expected = |no, name| {
            envelope(
                "<who>[redacted]</who>",
                &format!(
                    "<o no=\"{no}\" xsi:type=\"o:Big\"><name>{name}</name><userPassword>[redacted]</userPassword></o>"
                ),
            )
        };
        assert_eq!(
            redact(&[], "text/xml", &text),
            expected("X9", "Xxx 9<!--x-->")
        );
        assert_eq!(
            redact(&["no"], "text/xml", &text),
            expected("A7", "Xxx 9<!--x-->")
        );
        assert_eq!(
            redact(&["*"], "text/xml", &(text + "an attachment")),
            expected("A7", "Zoë 1<!--c-->")
        );
    }

    #[test]
    fn no_value_shows_wherever_a_message_is_cut() {
        for (content_type, text) in [
            (
                "text/xml",
                "<a b='QQ' c=QQ><![CDATA[QQ]]><?pi QQ?><d>QQ &QQ; & QQ</d><e f=\"QQ>\"/></a>",
            ),
            ("application/json", r#"{"a":["QQ",{"b":"QQ"}],"c":-1.5e3}"#),
        ] {
            for end in 1..=text.len() {
                let redacted = redact(&[], content_type, &text[..end]);
                assert!(!redacted.contains('Q'), "{redacted}");
            }
        }
        let json = r#"{"id":1.10,"n":-1.5e3,"apiKey":{"a":[1,"b"]},"ok":true}"#;
        assert_eq!(
            redact(&["id"], "application/json", json),
            r#"{"id":1.10,"n":-9.9e9,"apiKey":{"a":["[redacted]","[redacted]"]},"ok":true}"#
        );
    }
}
