//! Free-form JSON or YAML, such as a JSON Schema, with the line of each value.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::expand::expand;
use super::{Diagnostic, KeyRef, tree};
use crate::formats::json::{self, Value};

/// Limits on a document. The largest published API descriptions have about a tenth of each.
const MAX_BYTES: u64 = 128 << 20;
const MAX_NODES: usize = 10_000_000;
/// The longest line that a diagnostic quotes. A longer one is minified text.
const MAX_QUOTED_LINE: usize = 500;

/// A free-form document, and the file that it came from.
#[derive(Debug)]
pub struct Document {
    pub path: PathBuf,
    pub root: Rc<Data>,
    text: String,
}

/// A value in a [`Document`].
#[derive(Debug)]
pub struct Data {
    /// Its line, which is that of its key if it has one.
    pub line: usize,
    pub shape: Shape,
}

/// The content of a [`Data`].
#[derive(Debug)]
pub enum Shape {
    Scalar(Value<'static>),
    List(Vec<Rc<Data>>),
    Map(IndexMap<String, Rc<Data>>),
}

impl Document {
    /// Reads a file. A diagnostic with no line concerns the file as a whole.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let text = read_text(path)
            .map_err(|error| Diagnostic::new(path, format!("the file cannot be read: {error}")))?;
        let diagnostic = |line, message| quoting(Diagnostic::new(path, message), line, &text);
        let root = match json::parse(text.as_bytes()) {
            Ok(value) => Lines::of(&text).data(&value, 1),
            Err(error) if path.extension().is_some_and(|end| end == "json") => {
                return Err(diagnostic(error.line, format!("this is not JSON: {error}")));
            }
            Err(_) => match tree::parse_up_to(&text, MAX_NODES) {
                (_, issues) if !issues.is_empty() => {
                    return Err(diagnostic(issues[0].line, issues[0].message.clone()));
                }
                (root, _) => of_yaml(&root.unwrap_or_default(), 1, &str::to_owned),
            },
        };
        Ok(Self {
            path: path.to_owned(),
            root,
            text,
        })
    }

    /// The value at a key of a policy, with `${...}` expanded.
    pub fn at(key_ref: &KeyRef<'_>) -> Option<Self> {
        let (line, node) = key_ref.find();
        // A reference that cannot be expanded was reported when the policy was read.
        let expanded = |text: &str| expand(text, key_ref.source).unwrap_or_default();
        Some(Self {
            path: key_ref.source.path.clone(),
            root: of_yaml(node?, line, &expanded),
            text: key_ref.source.text.clone(),
        })
    }

    pub fn diagnostic(&self, at: &Data, message: impl Into<String>) -> Diagnostic {
        quoting(Diagnostic::new(&self.path, message), at.line, &self.text)
    }
}

fn quoting(diagnostic: Diagnostic, line: usize, text: &str) -> Diagnostic {
    let written = text.lines().nth(line.saturating_sub(1));
    let is_short = written.is_some_and(|written| written.len() <= MAX_QUOTED_LINE);
    diagnostic.on_line(line, if is_short { text } else { "" })
}

fn read_text(path: &Path) -> std::io::Result<String> {
    let bytes = crate::formats::tracked_files::read_at_most(path, MAX_BYTES + 1)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other("it is larger than 128MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::other("it is not UTF-8 text")),
    }
}

impl Data {
    pub fn get(&self, key: &str) -> Option<&Rc<Data>> {
        match &self.shape {
            Shape::Map(members) => members.get(key),
            Shape::List(items) => items.get(key.parse::<usize>().ok()?),
            Shape::Scalar(_) => None,
        }
    }

    /// A map's keys and values. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Rc<Data>)> {
        let members = match &self.shape {
            Shape::Map(members) => Some(members),
            _ => None,
        };
        let members = members.into_iter().flatten();
        members.map(|(key, member)| (key.as_str(), member))
    }

    pub fn list(&self) -> Option<&[Rc<Data>]> {
        match &self.shape {
            Shape::List(items) => Some(items),
            _ => None,
        }
    }

    /// A scalar as it was written, whatever it looks like.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(Value::String(text) | Value::Number(text)) => Some(text),
            Shape::Scalar(Value::Bool(flag)) => Some(if *flag { "true" } else { "false" }),
            Shape::Scalar(_) => Some("null"),
            _ => None,
        }
    }

    pub fn flag(&self) -> Option<bool> {
        match self.shape {
            Shape::Scalar(Value::Bool(flag)) => Some(flag),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    pub fn to_value(&self) -> Value<'static> {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => Value::Array(items.iter().map(|item| item.to_value()).collect()),
            Shape::Map(members) => {
                let members = members.iter();
                let members = members.map(|(key, member)| (key.clone().into(), member.to_value()));
                Value::Object(members.collect())
            }
        }
    }
}

fn of_yaml(node: &tree::Node, line: usize, expanded: &dyn Fn(&str) -> String) -> Rc<Data> {
    let shape = match &node.value {
        tree::Value::Null => Shape::Scalar(Value::Null),
        tree::Value::Text(text) => Shape::Scalar(match expanded(text) {
            text if node.is_quoted => Value::String(text.into()),
            text if text.eq_ignore_ascii_case("true") => Value::Bool(true),
            text if text.eq_ignore_ascii_case("false") => Value::Bool(false),
            text if json::is_number(&text) => Value::Number(text.into()),
            text => Value::String(text.into()),
        }),
        tree::Value::List(items) => {
            let items = items.iter().map(|item| of_yaml(item, item.line, expanded));
            Shape::List(items.collect())
        }
        tree::Value::Map(entries) => {
            let member = |entry: &tree::Entry| {
                let member = of_yaml(&entry.node, entry.line, expanded);
                (entry.key.clone(), member)
            };
            Shape::Map(entries.iter().map(member).collect())
        }
    };
    Rc::new(Data { line, shape })
}

/// Finds the lines of JSON's keys, which the parser borrows from the text.
struct Lines {
    /// The address of each line's first byte.
    starts: Vec<usize>,
}

impl Lines {
    fn of(text: &str) -> Self {
        let starts = text.lines().map(|line| line.as_ptr().addr());
        Self {
            starts: starts.collect(),
        }
    }

    fn data(&self, value: &Value<'_>, line: usize) -> Rc<Data> {
        let shape = match value {
            Value::Array(items) => {
                Shape::List(items.iter().map(|item| self.data(item, line)).collect())
            }
            Value::Object(members) => {
                let member = |(key, member): &json::Member<'_>| {
                    let line = match key {
                        Cow::Borrowed(key) => {
                            let is_before = |start: &usize| *start <= key.as_ptr().addr();
                            self.starts.partition_point(is_before)
                        }
                        Cow::Owned(_) => line,
                    };
                    (key.to_string(), self.data(member, line))
                };
                Shape::Map(members.iter().map(member).collect())
            }
            scalar => Shape::Scalar(scalar.clone().into_owned()),
        };
        Rc::new(Data { line, shape })
    }
}
