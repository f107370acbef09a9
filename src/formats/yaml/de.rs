//! Deserializes the tree into a policy type.
//!
//! Serde stops at the first error. So each error is recorded, its value is left out, and the tree is read again,
//! until what is left is a valid policy.

use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Visitor};

use super::Source;
use super::diagnostic::{PRIVATE_KEYS, nearest, suggest};
use super::expand::expand;
use super::source::KeyPath;
use super::tree::{Node, Value};

/// The most errors in one file. With more, it is taken not to be a policy at all.
const MAX_ERRORS: usize = 100;

pub(super) fn read<T: DeserializeOwned + Default>(source: &mut Source) -> T {
    for _ in 0..MAX_ERRORS {
        if source.top().was_left_out() {
            return T::default();
        }
        let reader = Reader {
            source,
            node: &source.root,
            path: KeyPath::new(),
        };
        match T::deserialize(reader) {
            Ok(policy) => return policy,
            Err(error) => error.note_in(source),
        }
    }
    source.left_out.push(KeyPath::new());
    T::default()
}

/// A deserialization error. It never holds a value, which might have come from the environment.
#[derive(Debug, thiserror::Error)]
#[error("{kind:?}")]
struct Error {
    kind: Kind,
    path: Option<KeyPath>,
}

#[derive(Debug)]
enum Kind {
    Expected(String),
    UnknownWord(&'static [&'static str]),
    UnknownKey(&'static [&'static str]),
    MissingKey(&'static str),
    Reference(String),
}

impl Error {
    fn new(kind: Kind) -> Self {
        Self { kind, path: None }
    }

    /// Sets the path unless one is set, since the innermost value is the one at fault.
    fn at(mut self, path: &KeyPath) -> Self {
        self.path.get_or_insert_with(|| path.clone());
        self
    }

    fn note_in(self, source: &mut Source) {
        let path = self.path.unwrap_or_default();
        let key_ref = source.key_ref(path.clone());
        let name = match key_ref.dotted() {
            top if top.is_empty() => "the file".to_owned(),
            keys => format!("`{keys}`"),
        };
        let is_private = path.iter().any(|key| PRIVATE_KEYS.contains(&key.as_str()));
        let found = match key_ref.find().1.map(|node| &node.value) {
            Some(Value::Text(_)) if is_private && !matches!(self.kind, Kind::UnknownWord(_)) => {
                "text".to_owned()
            }
            Some(Value::Text(_)) => format!("`{:.80}`", key_ref.written()),
            Some(Value::List(_)) => "a list".to_owned(),
            Some(Value::Map(_)) => "a map".to_owned(),
            Some(Value::Null) | None => "empty".to_owned(),
        };
        match self.kind {
            Kind::Expected(expected) => {
                key_ref.report(format!("{name} is {found}; expected {expected}"))
            }
            Kind::UnknownWord(known) => {
                let help = suggest(&key_ref.written(), known);
                key_ref.report_with_help(format!("{name} cannot be {found}"), help);
            }
            Kind::MissingKey(key) => key_ref
                .key(key)
                .report(format!("{name} needs the key `{key}`")),
            Kind::Reference(error) => key_ref.report(format!("{name}: {error}")),
            Kind::UnknownKey(known) => {
                let (key, parent) = path.split_last().expect("a key has a path");
                key_ref.report_with_help(format!("unknown key {name}"), suggest(key, known));
                // The key that was meant is not also reported as missing.
                let meant = nearest(key, known).map(|key| [parent, &[key.to_owned()]].concat());
                let absent = |path: &KeyPath| source.key_ref(path.clone()).find().1.is_none();
                source.left_out.extend(meant.filter(absent));
            }
        }
        source.left_out.push(path);
    }
}

impl de::Error for Error {
    /// An error from one of the policy's own types, which says what it expected.
    fn custom<T: std::fmt::Display>(expected: T) -> Self {
        Self::new(Kind::Expected(expected.to_string()))
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(expected)
    }

    fn invalid_value(_: de::Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(expected)
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self::new(Kind::UnknownWord(known))
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::new(Kind::UnknownKey(known))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(Kind::MissingKey(key))
    }
}

struct Reader<'a> {
    source: &'a Source,
    node: &'a Node,
    path: KeyPath,
}

impl<'a> Reader<'a> {
    fn text(&self, expected: &str) -> Result<String, Error> {
        let Value::Text(text) = &self.node.value else {
            return Err(de::Error::custom(expected));
        };
        expand(text, self.source).map_err(|error| Error::new(Kind::Reference(error.to_string())))
    }

    fn parse<T: std::str::FromStr>(&self, expected: &str) -> Result<T, Error> {
        let parsed = self.text(expected)?.parse();
        parsed.map_err(|_| de::Error::custom(expected))
    }

    fn children(&self) -> Children<'a> {
        let children: Vec<(String, &Node)> = match &self.node.value {
            Value::Map(entries) => entries.iter().map(|e| (e.key.clone(), &e.node)).collect(),
            Value::List(items) => (0..).map(|i: usize| i.to_string()).zip(items).collect(),
            Value::Null | Value::Text(_) => Vec::new(),
        };
        let readers = children.into_iter().map(|(key, node)| Reader {
            source: self.source,
            node,
            path: [&self.path[..], &[key]].concat(),
        });
        let kept = readers.filter(|reader| !self.source.left_out.contains(&reader.path));
        Children(kept.collect())
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let path = self.path.clone();
        seed.deserialize(self).map_err(|error| error.at(&path))
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(_) => visitor.visit_string(self.text("text")?),
            Value::List(_) => visitor.visit_seq(self.children()),
            Value::Map(_) => visitor.visit_map(self.children()),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        const EXPECTED: &str = "true or false";
        // YAML also spells them `True` and `TRUE`.
        let flag = self.text(EXPECTED)?.to_ascii_lowercase().parse();
        visitor.visit_bool(flag.map_err(|_| <Error as de::Error>::custom(EXPECTED))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = visitor.visit_u32(self.parse("a whole number")?);
        number.map_err(|_: Error| de::Error::custom("a whole number above 0"))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.parse("a number, such as 0.5")?)
    }

    /// A key that is present must have a value.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::List(_) => visitor.visit_seq(self.children()),
            _ => Err(de::Error::custom("a list, such as [a, b]")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Map(_) | Value::Null => visitor.visit_map(self.children()),
            _ => Err(de::Error::custom("a map of keys and values")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Map(_) | Value::Null => visitor.visit_map(self.children()),
            _ => Err(de::Error::custom(format!(
                "a map with keys among: {}",
                keys.join(", ")
            ))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text(&words.join(" or "))?.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// The items of a list, or the values of a map, that are yet to be read.
struct Children<'a>(std::collections::VecDeque<Reader<'a>>);

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.0.pop_front().map(|item| item.read(seed)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(Reader { path, .. }) = self.0.front() else {
            return Ok(None);
        };
        let key = path.last().expect("a child has a key").as_str();
        let key = seed.deserialize(key.into_deserializer());
        key.map(Some).map_err(|error: Error| error.at(path))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.0
            .pop_front()
            .expect("a value follows its key")
            .read(seed)
    }
}
