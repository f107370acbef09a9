//! The messages of a generated contract, from XML to JSON and back.

use super::types::{Member, Record, Type, Types};
use crate::formats::json::{self, Decimal, Value};
use crate::formats::meter;
use crate::formats::xml::{self, Reader, ns, trim, write};
use crate::formats::yaml::suggest;
use crate::soap::xsd::simple::parse_boolean;

/// A value that does not fit its type: the path to it, and what is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{}: {detail}", if path.is_empty() { "the message" } else { path })]
pub struct Mismatch {
    path: String,
    detail: String,
}

impl Mismatch {
    pub(super) fn new(detail: impl Into<String>) -> Self {
        Self {
            path: String::new(),
            detail: detail.into(),
        }
    }

    fn within(mut self, name: &str) -> Self {
        self.path.insert_str(0, &format!("/{name:.64}"));
        self
    }
}

impl From<Box<xml::SyntaxError>> for Mismatch {
    fn from(error: Box<xml::SyntaxError>) -> Self {
        Self::new(error.to_string())
    }
}

impl Types {
    /// Reads the open element to its end, into a value for each of the record's members.
    pub fn read_members(
        &self,
        record: &Record,
        reader: &mut Reader<'_>,
    ) -> Result<Vec<Option<Value<'static>>>, Mismatch> {
        let mut values = vec![None; record.members.len()];
        let position = |name: &str, is_attribute| {
            let own = || {
                record
                    .members
                    .iter()
                    .enumerate()
                    .filter(|(_, member)| member.is_attribute == is_attribute)
            };
            let unknown = || {
                Mismatch::new(format!(
                    "is not known here; {}",
                    suggest(name, own().map(|(_, member)| &member.name))
                ))
                .within(name)
            };
            own()
                .find(|(_, member)| member.name == name)
                .ok_or_else(unknown)
        };
        for attribute in reader
            .attributes()
            .iter()
            .filter(|attribute| reader.namespace(attribute.name).is_empty())
        {
            let (index, member) = position(attribute.name.local, true)?;
            values[index] = Some(
                scalar(&member.kind, &attribute.value)
                    .map_err(|error| error.within(&member.name))?,
            );
        }
        loop {
            let (text, child) = reader.text()?;
            if !trim(&text).is_empty() {
                return Err(Mismatch::new("expected elements, found text"));
            }
            let Some(tag) = child else { break };
            meter::check();
            let (index, member) = position(tag.local, false)?;
            let Some(value) = self
                .read(member, reader)
                .map_err(|error| error.within(tag.local))?
            else {
                continue;
            };
            match (&mut values[index], member.repeats) {
                (Some(Value::Array(items)), true) => items.push(value),
                (Some(_), _) => return Err(Mismatch::new("is given twice").within(tag.local)),
                (none, repeats) => {
                    *none = Some(if repeats {
                        Value::Array(vec![value].into())
                    } else {
                        value
                    })
                }
            }
        }
        for (value, _) in values
            .iter_mut()
            .zip(&record.members)
            .filter(|(_, member)| member.repeats && member.is_required)
        {
            value.get_or_insert(Value::Array(Vec::new().into()));
        }
        Ok(values)
    }

    /// Reads one element. Toolkits send nil for what a program left unset, so where null is not allowed,
    /// nil counts as absent.
    fn read(
        &self,
        member: &Member,
        reader: &mut Reader<'_>,
    ) -> Result<Option<Value<'static>>, Mismatch> {
        if reader
            .attribute(ns::is_xsi, "nil")
            .and_then(|flag| parse_boolean(trim(flag)))
            == Some(true)
        {
            reader.skip()?;
            return Ok((member.is_nillable || member.is_required).then_some(Value::Null));
        }
        let Type::Record(index) = member.kind else {
            return match reader.text()? {
                (text, None) => scalar(&member.kind, &text).map(Some),
                _ => Err(Mismatch::new("expected text, found an element")),
            };
        };
        let record = &self.records[index];
        let mut values = self.read_members(record, reader)?;
        if record.is_array {
            return Ok(values.pop().flatten());
        }
        Ok(Some(Value::Object(
            record
                .members
                .iter()
                .zip(values)
                .filter_map(|(member, value)| Some((member.key.clone().into(), value?)))
                .collect(),
        )))
    }

    /// Ends the open start tag, and writes the content. Returns how many keys the record does not declare.
    pub fn write_members(
        &self,
        record: &Record,
        value: &Value<'_>,
        out: &mut String,
    ) -> Result<u64, Mismatch> {
        match value {
            Value::Object(_) if !record.is_array => {}
            Value::Array(_) if record.is_array => {}
            other => {
                return Err(Mismatch::new(format!(
                    "expected {}, found {}",
                    if record.is_array {
                        "an array"
                    } else {
                        "an object"
                    },
                    other.kind()
                )));
            }
        }
        let mut left_out = value
            .members()
            .iter()
            .filter(|(key, _)| record.members.iter().all(|member| member.key != *key))
            .count() as u64;
        for is_attribute in [true, false] {
            out.extend((!is_attribute).then_some('>'));
            for member in record
                .members
                .iter()
                .filter(|member| member.is_attribute == is_attribute)
            {
                let own = if record.is_array {
                    Some(value)
                } else {
                    value.get(&member.key)
                };
                left_out += self
                    .write_member(member, own, out)
                    .map_err(|error| error.within(&member.key))?;
            }
        }
        Ok(left_out)
    }

    fn write_member(
        &self,
        member: &Member,
        value: Option<&Value<'_>>,
        out: &mut String,
    ) -> Result<u64, Mismatch> {
        let takes_null = !member.repeats
            && !member.is_attribute
            && (member.is_nillable || matches!(member.kind, Type::Json));
        match value.filter(|value| takes_null || **value != Value::Null) {
            None if member.is_required && !member.repeats => {
                Err(Mismatch::new("is required, and is absent or null"))
            }
            None => Ok(0),
            Some(Value::Array(items)) if member.repeats => items
                .each()
                .map(|item| self.write(member, &item, out))
                .sum(),
            Some(other) if member.repeats => Err(Mismatch::new(format!(
                "expected an array, found {}",
                other.kind()
            ))),
            Some(value) if member.is_attribute => {
                write::attribute(out, &member.name, &lexical(&member.kind, value)?);
                Ok(0)
            }
            Some(value) => self.write(member, value, out),
        }
    }

    fn write(&self, member: &Member, value: &Value<'_>, out: &mut String) -> Result<u64, Mismatch> {
        meter::check();
        out.extend(["<", &member.name]);
        let mut left_out = 0;
        match &member.kind {
            _ if member.is_nillable && *value == Value::Null => out.push_str(r#" xsi:nil="true">"#),
            Type::Record(index) => {
                left_out = self.write_members(&self.records[*index], value, out)?
            }
            kind => {
                out.push('>');
                write::text(out, &lexical(kind, value)?);
            }
        }
        out.extend(["</", &member.name, ">"]);
        Ok(left_out)
    }
}

/// Converts a simple value's text. Bounds, lengths and patterns are for the operation's own schema to check.
fn scalar(kind: &Type, text: &str) -> Result<Value<'static>, Mismatch> {
    let (word, expected) = (trim(text), |what: &str| {
        Mismatch::new(format!("expected {what}, found `{text:.64}`"))
    });
    Ok(match kind {
        Type::Simple("string", _) => Value::String(text.to_owned().into()),
        Type::Simple("base64Binary", _) => {
            Value::String(text.split_ascii_whitespace().collect::<String>().into())
        }
        Type::Simple("date" | "dateTime", _) => Value::String(word.to_owned().into()),
        Type::Simple("boolean", _) => {
            Value::Bool(parse_boolean(word).ok_or_else(|| expected("true or false"))?)
        }
        Type::Simple(..) if json::is_number(word) => Value::Number(word.to_owned().into()),
        Type::Simple(..) => Value::Number(
            Decimal::parse(word)
                .map_err(|_| expected("a number"))?
                .to_string()
                .into(),
        ),
        Type::Json | Type::Record(_) => json::parse(text.as_bytes())
            .map_err(|_| expected("JSON"))?
            .into_owned(),
    })
}

fn lexical(kind: &Type, value: &Value<'_>) -> Result<String, Mismatch> {
    let text = match (kind, value) {
        (Type::Simple("string" | "date" | "dateTime" | "base64Binary", _), Value::String(text))
        | (Type::Simple("double", _), Value::Number(text)) => Some(text.to_string()),
        (Type::Simple("boolean", _), Value::Bool(flag)) => Some(flag.to_string()),
        (Type::Simple("decimal", _), Value::Number(digits)) if !digits.contains(['e', 'E']) => {
            Some(digits.to_string())
        }
        (Type::Simple("decimal", _), Value::Number(digits)) => {
            Decimal::parse(digits).ok().map(|number| number.to_string())
        }
        (Type::Simple("int" | "long" | "integer", _), Value::Number(digits)) => {
            let whole = Decimal::parse(digits)
                .ok()
                .filter(|number| number.fraction_digits() == 0);
            whole.map(|number| number.to_string().split('.').take(1).collect())
        }
        (Type::Simple(..), _) => None,
        (Type::Json | Type::Record(_), _) => Some(value.to_text()),
    };
    let expected = if let Type::Simple(builtin, _) = kind {
        builtin
    } else {
        "string"
    };
    let text = text.ok_or_else(|| {
        Mismatch::new(format!(
            "expected an xsd:{expected}, found {}",
            value.kind()
        ))
    })?;
    match write::forbidden_char(&text) {
        Some(forbidden) => Err(Mismatch::new(format!(
            "holds U+{:04X}, which XML cannot carry",
            forbidden as u32
        ))),
        None => Ok(text),
    }
}
