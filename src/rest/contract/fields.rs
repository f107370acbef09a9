//! Parameters and form fields: reads their text into an object, whose schema gives them types.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::spelling::{folded, stem};
use crate::formats::json::{self, Decimal, Value, pointer_segment};
use crate::formats::media_type::MediaRange;
use crate::formats::meter;
use crate::formats::urlencoded::{self, Pair};
use crate::rest::json_schema::{
    Count, FILE, Pattern, SchemaId, Schemas, TooCostly, Types, Validator,
};
use crate::soap::codec::Violation;

const MAX_VALUES: usize = 10_000;

/// The part of a request that a parameter travels in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParamLocation {
    Path,
    Query,
    Headers,
    Form,
}

/// The parameters of one location, or the fields of a form.
#[derive(Debug)]
pub struct Fields {
    pub location: ParamLocation,
    /// The schema of the whole object.
    pub schema: SchemaId,
    pub declared: IndexMap<String, Field>,
    pub patterned: Vec<(Pattern, Field)>,
    /// The field for any other name.
    pub others: Field,
    /// The index of each declared name, by its [`folded`] form.
    by_folded: HashMap<String, usize>,
}

/// One parameter or form field.
#[derive(Debug)]
pub struct Field {
    pub schema: Option<SchemaId>,
    pub required: bool,
    pub layout: Layout,
    pub file: Option<File>,
    /// The types that the field may have.
    pub types: Types,
    /// The types that each text may have. In a list, each text is an item.
    pub text_types: Types,
}

/// How a list or an object is serialized: OpenAPI's `style` and `explode`.
#[derive(Debug)]
pub enum Layout {
    /// A list repeats its name: `a=1&a=2`.
    Repeated,
    /// `a=1,2`
    Delimited(char),
    /// `a={"b":1}`
    Json,
    /// `a[b]=1`
    Deep(Box<Fields>),
}

/// The limits on an uploaded file.
#[derive(Debug)]
pub struct File {
    pub size: Count,
    /// The media types that it may have. Empty allows any.
    pub types: Vec<MediaRange>,
}

/// The values that have been read so far, and the violations among them.
#[derive(Default)]
pub(super) struct FieldValues {
    values: IndexMap<String, Vec<Value<'static>>>,
    deep: IndexMap<String, FieldValues>,
    pub violations: Vec<Violation>,
    count: usize,
    size: usize,
}

impl FieldValues {
    pub fn refuse(&mut self, name: &str, detail: impl Into<String>) {
        if self.violations.len() < Violation::MOST_REPORTED {
            self.violations.push(Violation {
                pointer: pointer_segment(&format!("{name:.200}")),
                detail: detail.into(),
            });
        }
    }

    pub fn add_file(&mut self, name: &str) {
        self.push(name, Value::String(FILE.into()));
    }

    fn push(&mut self, name: &str, value: Value<'static>) {
        self.count += 1;
        match self.count {
            ..=MAX_VALUES => self.values.entry(name.to_owned()).or_default().push(value),
            _ if self.violations.is_empty() => {
                self.refuse(name, "is past the limit of 10,000 values")
            }
            _ => {}
        }
    }
}

impl Field {
    fn new(
        schemas: &Schemas,
        location: ParamLocation,
        schema: Option<SchemaId>,
        required: bool,
    ) -> Self {
        let admits = |id: Option<SchemaId>| id.map_or(Types::ALL, |id| schemas[id].admits);
        let types = admits(schema);
        let is_list = types.is_only(Types::ARRAY);
        let each = if is_list {
            schema.and_then(|id| schemas.items(id))
        } else {
            schema
        };
        let file = each.filter(|id| location == ParamLocation::Form && schemas.is_binary(*id));
        let file = file.map(|id| {
            let listed = schemas
                .plain(id, "contentMediaType")
                .and_then(Value::as_str);
            File {
                size: schemas.length(id),
                types: File::types(listed.unwrap_or_default()),
            }
        });
        let layout = match location {
            _ if types.is_only(Types::OBJECT) => Layout::Json,
            ParamLocation::Path | ParamLocation::Headers if is_list => Layout::Delimited(','),
            _ => Layout::Repeated,
        };
        Self {
            schema,
            required,
            layout,
            file,
            types,
            text_types: admits(each),
        }
    }

    pub fn is_list(&self) -> bool {
        self.types.is_only(Types::ARRAY)
    }

    /// Converts text to the field's type. Text that fits none stays text, and the validator says what was expected.
    fn typed(&self, text: &str) -> Result<Value<'static>, String> {
        let types = self.text_types;
        let takes = |wanted| types != Types::ALL && types.meets(wanted);
        let is_structure = takes(Types::OBJECT | Types::ARRAY) && text.starts_with(['{', '[']);
        if matches!(self.layout, Layout::Json) || (is_structure && !takes(Types::STRING)) {
            let value = json::parse(text.as_bytes()).map(Value::into_owned);
            return value.map_err(|error| format!("is not valid JSON: {error}"));
        }
        // A backend that reads an integer would not take `1.0` or `1e3` for one.
        let is_number =
            takes(Types::FRACTION) || takes(Types::INTEGER) && !text.contains(['.', 'e', 'E']);
        Ok(match text {
            "true" | "false" if takes(Types::BOOLEAN) => Value::Bool(text == "true"),
            "" if takes(Types::NULL) && !takes(Types::STRING) => Value::Null,
            _ if is_number && json::is_number(text) => Value::Number(text.to_owned().into()),
            // Such as the month `03`.
            _ if is_number && !takes(Types::STRING) && is_padded_number(text) => {
                let number = Decimal::parse(text).map_err(|error| error.to_string())?;
                Value::Number(number.to_string().into())
            }
            _ => Value::String(text.to_owned().into()),
        })
    }
}

impl File {
    /// Parses a list of media types. `application/octet-stream` is how OpenAPI says any file.
    pub fn types(listed: &str) -> Vec<MediaRange> {
        let types = listed.split(',').map(str::trim);
        match types.clone().any(|name| name == "application/octet-stream") {
            true => Vec::new(),
            false => types.flat_map(str::parse).collect(),
        }
    }
}

fn is_padded_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

impl Fields {
    pub fn new(schemas: &Schemas, location: ParamLocation, schema: SchemaId) -> Self {
        let field = |id, required| Field::new(schemas, location, id, required);
        let declared: IndexMap<_, _> = (schemas.properties(schema).into_iter())
            .map(|(name, property)| (name.to_owned(), field(property.schema, property.required)))
            .collect();
        let patterned = schemas
            .parts(schema)
            .flat_map(|part| &part.pattern_properties);
        let patterned = patterned.map(|(pattern, id)| (pattern.clone(), field(Some(*id), false)));
        Self {
            location,
            schema,
            by_folded: declared.keys().map(|name| folded(name)).zip(0..).collect(),
            declared,
            patterned: patterned.collect(),
            others: field(schemas.other_properties(schema), false),
        }
    }

    pub fn has_files(&self) -> bool {
        let mut all = self.declared.values().chain([&self.others]);
        all.any(|field| field.file.is_some())
    }

    /// The field that a name belongs to. `None` if the name is refused, which is recorded as a violation.
    pub(super) fn field(&self, given: &mut FieldValues, name: &str) -> Option<&Field> {
        if let Some(field) = self.declared.get(name) {
            return Some(field);
        }
        if let Some(meant) = self.resembled(name) {
            given.refuse(
                name,
                format!("could be taken for `{meant}`; write it just so"),
            );
            return None;
        }
        let patterned = self
            .patterned
            .iter()
            .find(|(pattern, _)| pattern.is_match(name));
        Some(patterned.map_or(&self.others, |(_, field)| field))
    }

    pub(super) fn add(&self, given: &mut FieldValues, name: &str, bytes: &[u8]) {
        given.size += name.len() + bytes.len();
        if let Some((outer, inner, key)) = self.deep_name(name) {
            return inner.add(given.deep.entry(outer.to_owned()).or_default(), key, bytes);
        }
        let Some(field) = self.field(given, name) else {
            return;
        };
        let text = match std::str::from_utf8(bytes) {
            Ok(text) => text,
            // Nothing reads it, so it may be in the backend's own charset.
            Err(_) if field.schema.is_none() => "",
            Err(_) => return given.refuse(name, "is not UTF-8 text"),
        };
        let texts: &mut dyn Iterator<Item = &str> = match field.layout {
            Layout::Deep(_) => return given.refuse(name, format!("expected `{name}[key]`")),
            Layout::Delimited(_) if text.is_empty() => {
                given.values.entry(name.to_owned()).or_default();
                return;
            }
            Layout::Delimited(_) if self.location == ParamLocation::Headers => {
                &mut text.split(',').map(str::trim)
            }
            Layout::Delimited(delimiter) => &mut text.split(delimiter),
            Layout::Repeated | Layout::Json => &mut std::iter::once(text),
        };
        for text in texts {
            match field.typed(text) {
                Ok(value) => given.push(name, value),
                Err(detail) => given.refuse(name, detail),
            }
        }
    }

    /// Reads a query, or a form of type `application/x-www-form-urlencoded`.
    pub(super) fn read_pairs(&self, encoded: &[u8]) -> FieldValues {
        let mut given = FieldValues::default();
        for pair in urlencoded::pairs(encoded) {
            meter::check();
            let (name, text) = pair.bytes();
            let name = String::from_utf8_lossy(&name);
            // Some backends split at a semicolon too.
            let hidden = pair.0.split(|byte| *byte == b';').skip(1);
            let mut hidden = hidden.filter(|pair| pair.contains(&b'='));
            match hidden.find_map(|pair| self.resembled(&Pair(pair).lossy().0)) {
                Some(other) => given.refuse(
                    &name,
                    format!("could be taken to give `{other}`; write `;` as %3B"),
                ),
                None => self.add(&mut given, &name, &text),
            }
        }
        given
    }

    pub(super) fn check(
        &self,
        schemas: &Schemas,
        given: FieldValues,
    ) -> Result<Vec<Violation>, TooCostly> {
        let (size, mut violations) = (given.size, Vec::new());
        let object = self.object(given, &mut violations);
        let mut others = Validator::new(schemas, size).run(self.schema, &object)?;
        // A value that was refused is not missing as well.
        others.retain(|new| violations.iter().all(|known| known.pointer != new.pointer));
        violations.extend(others);
        Ok(self.with_location(violations))
    }

    /// Validates a single value as soon as it arrives, before the rest of its form.
    pub(super) fn check_early(
        &self,
        schemas: &Schemas,
        given: &FieldValues,
        name: &str,
    ) -> Result<Vec<Violation>, TooCostly> {
        let field = self.declared.get(name).unwrap_or(&self.others);
        let is_decided = self.declared.contains_key(name) || self.patterned.is_empty();
        let schema = field
            .schema
            .filter(|_| is_decided && !field.types.meets(Types::ARRAY));
        let (Some(schema), Some([value])) = (schema, given.values.get(name).map(Vec::as_slice))
        else {
            return Ok(Vec::new());
        };
        let mut found = Validator::new(schemas, given.size).run(schema, value)?;
        for violation in &mut found {
            violation
                .pointer
                .insert_str(0, &pointer_segment(&format!("{name:.200}")));
        }
        Ok(found)
    }

    pub(super) fn with_location(&self, mut violations: Vec<Violation>) -> Vec<Violation> {
        let location = match self.location {
            ParamLocation::Path => " (in the path)",
            ParamLocation::Query => " (in the query)",
            ParamLocation::Headers => " (in the headers)",
            ParamLocation::Form => " (in the form)",
        };
        for violation in &mut violations {
            violation.detail.push_str(location);
        }
        violations
    }

    fn object(&self, mut given: FieldValues, violations: &mut Vec<Violation>) -> Value<'static> {
        let mut members = Vec::new();
        for (name, mut values) in std::mem::take(&mut given.values) {
            let field = self.field(&mut given, &name).unwrap_or(&self.others);
            let is_whole = matches!(field.layout, Layout::Json) || !field.is_list();
            let value = match values.len() {
                1 if is_whole => values.remove(0),
                // A form's part may hold a list of objects as one JSON array.
                1 if matches!(values[0], Value::Array(_))
                    && !field.text_types.meets(Types::ARRAY) =>
                {
                    values.remove(0)
                }
                _ if field.types.meets(Types::ARRAY) || field.types == Types::NONE => {
                    Value::Array(values.into())
                }
                // Backends differ on which of the two wins.
                _ => {
                    given.refuse(&name, "is given twice");
                    continue;
                }
            };
            members.push((name.into(), value));
        }
        for (name, inner) in given.deep {
            if let Layout::Deep(fields) = &self.declared[&name].layout {
                let known = violations.len();
                let object = fields.object(inner, violations);
                for violation in &mut violations[known..] {
                    violation.pointer.insert_str(0, &pointer_segment(&name));
                }
                members.push((name.into(), object));
            }
        }
        violations.extend(given.violations);
        Value::Object(members)
    }

    /// The parts of a name such as `filter[year]`, and the fields within.
    fn deep_name<'n>(&self, name: &'n str) -> Option<(&'n str, &Self, &'n str)> {
        let (outer, key) = name.strip_suffix(']')?.split_once('[')?;
        match &self.declared.get(outer)?.layout {
            Layout::Deep(inner) => Some((outer, inner, key)),
            _ => None,
        }
    }

    /// The declared name that some backend would read this one as, which would get it past its schema.
    fn resembled(&self, name: &str) -> Option<&str> {
        let mut forms = [name, stem(name)].into_iter();
        let index = forms.find_map(|form| self.by_folded.get(&folded(form)))?;
        self.declared
            .get_index(*index)
            .map(|(name, _)| name.as_str())
    }
}
