//! A JSON value that borrows from the text it was read from.

use std::borrow::Cow;

use super::{Array, write};
use crate::formats::meter;

/// A key of an object, and its value.
pub type Member<'a> = (Cow<'a, str>, Value<'a>);

/// A JSON value. Numbers keep their digits, and objects their order.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// The number as it was written. It never passes through a float.
    Number(Cow<'a, str>),
    String(Cow<'a, str>),
    Array(Array<'a>),
    Object(Vec<Member<'a>>),
}

impl<'a> Value<'a> {
    /// JSON text as a part of a value that is only to be written. To every accessor it is a number, since
    /// digits are written as they stand.
    pub fn verbatim(json: String) -> Self {
        Value::Number(json.into())
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        let Value::Object(members) = self else {
            return None;
        };
        members
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value<'a>> {
        let Value::Object(members) = self else {
            return None;
        };
        members
            .iter_mut()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    /// Sets a member of an object, replacing any that has the key.
    pub fn insert(&mut self, key: &str, value: Value<'a>) {
        if let Some(known) = self.get_mut(key) {
            *known = value;
        } else if let Value::Object(members) = self {
            members.push((key.to_owned().into(), value));
        }
    }

    /// An object's members. Any other value has none.
    pub fn members(&self) -> &[Member<'a>] {
        match self {
            Value::Object(members) => members,
            _ => &[],
        }
    }

    /// An array's items. Any other value has none. A long array is built for this, which [`Value::each_item`]
    /// avoids.
    pub fn items(&self) -> &[Value<'a>] {
        match self {
            Value::Array(items) => items,
            _ => &[],
        }
    }

    /// An array's items, one at a time. Any other value has none.
    pub fn each_item(&self) -> impl Iterator<Item = Cow<'_, Value<'_>>> {
        let array = match self {
            Value::Array(array) => Some(array),
            _ => None,
        };
        array.into_iter().flat_map(|array| array.each())
    }

    /// The text of a string, number or boolean.
    pub fn scalar_text(&self) -> Option<&str> {
        match self {
            Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            Value::Number(text) | Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Puts the members of every object in it in order, so that equal values are written alike.
    pub fn sort_keys(&mut self) {
        match self {
            Value::Array(items) => items.for_each_mut(|item| item.sort_keys()),
            Value::Object(members) => {
                members.sort_by(|first, second| first.0.cmp(&second.0));
                members
                    .iter_mut()
                    .for_each(|(_, member)| member.sort_keys());
            }
            _ => {}
        }
    }

    /// Takes a member out of an object.
    pub fn remove(&mut self, key: &str) -> Option<Value<'a>> {
        let Value::Object(members) = self else {
            return None;
        };
        let index = members.iter().position(|(name, _)| name == key)?;
        Some(members.remove(index).1)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        meter::check();
        match self {
            Value::Null => Value::Null,
            Value::Bool(flag) => Value::Bool(flag),
            Value::Number(digits) => Value::Number(owned(digits)),
            Value::String(text) => Value::String(owned(text)),
            Value::Array(items) => Value::Array(items.into_owned()),
            Value::Object(members) => {
                let members = members.into_iter();
                Value::Object(
                    members
                        .map(|(key, value)| (owned(key), value.into_owned()))
                        .collect(),
                )
            }
        }
    }

    /// A copy that borrows its strings and keys.
    pub fn borrowed(&self) -> Value<'_> {
        meter::check();
        match self {
            Value::Null => Value::Null,
            Value::Bool(flag) => Value::Bool(*flag),
            Value::Number(digits) => Value::Number(Cow::Borrowed(digits)),
            Value::String(text) => Value::String(Cow::Borrowed(text)),
            Value::Array(items) => Value::Array(items.iter().map(Value::borrowed).collect()),
            Value::Object(members) => {
                let copies =
                    (members.iter()).map(|(key, value)| (Cow::from(&**key), value.borrowed()));
                Value::Object(copies.collect())
            }
        }
    }

    /// A copy that borrows nothing.
    pub fn to_owned_value(&self) -> Value<'static> {
        match self {
            Value::Array(items) => Value::Array(items.to_owned_array()),
            Value::Object(members) => {
                let copy = |(key, value): &Member| (key.to_string().into(), value.to_owned_value());
                Value::Object(members.iter().map(copy).collect())
            }
            scalar => scalar.clone().into_owned(),
        }
    }

    /// About how many bytes it takes as JSON: no fewer, unless its strings need escapes.
    pub fn size(&self) -> usize {
        match self {
            Value::Null | Value::Bool(_) => 5,
            Value::Number(digits) => digits.len(),
            Value::String(text) => text.len() + 2,
            Value::Array(items) => items.size(),
            Value::Object(members) => {
                let size = |(key, value): &Member| key.len() + 4 + value.size();
                2 + members.iter().map(size).sum::<usize>()
            }
        }
    }

    /// What a message calls this value: "expected a number, found *a string*".
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "an array",
            Value::Object(_) => "an object",
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let size = self.size() + 3;
        meter::reserve(size);
        let mut out = Vec::with_capacity(size);
        self.append_to(&mut out);
        out
    }

    pub fn append_to(&self, out: &mut Vec<u8>) {
        self.write(out, None);
    }

    pub fn to_text(&self) -> String {
        String::from_utf8(self.to_vec()).expect("JSON is UTF-8")
    }

    /// The value as indented JSON, two spaces to a level.
    pub fn to_pretty_vec(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out, Some(0));
        out
    }

    fn write(&self, out: &mut Vec<u8>, level: Option<usize>) {
        let inner = level.map(|level| level + 1);
        match self {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(flag) => write::boolean(out, *flag),
            Value::Number(digits) => out.extend_from_slice(digits.as_bytes()),
            Value::String(text) => write::string(out, text),
            Value::Array(items) if let (Some(text), None) = (items.written(), level) => {
                out.extend_from_slice(text.as_bytes())
            }
            Value::Array(items) => write_list(out, *b"[]", level, items.each(), |out, item| {
                item.write(out, inner)
            }),
            Value::Object(members) => {
                write_list(out, *b"{}", level, members, |out, (key, value)| {
                    write::key(out, key);
                    out.extend(level.map(|_| b' '));
                    value.write(out, inner);
                })
            }
        }
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    level: Option<usize>,
    items: impl IntoIterator<Item = T>,
    write_item: impl Fn(&mut Vec<u8>, T),
) {
    let break_line = |out: &mut Vec<u8>, deeper: usize| {
        if let Some(level) = level {
            out.push(b'\n');
            out.resize(out.len() + 2 * (level + deeper), b' ');
        }
    };
    out.push(open);
    let start = out.len();
    for item in items {
        break_line(out, 1);
        write_item(out, item);
        out.push(b',');
        meter::check();
    }
    if out.len() > start {
        out.pop();
        break_line(out, 0);
    }
    out.push(close);
}

/// A key as one step of an RFC 6901 pointer, with its leading slash.
pub fn pointer_segment(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}
