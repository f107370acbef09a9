//! Reads the keywords of one schema. Each is enforced, is an annotation, or is reported as an issue.

use indexmap::IndexMap;

use super::equality::canonical;
use super::node::{Bound, Discriminator, Divisor, Values};
use super::{Compiler, Count, Format, Pattern, Schema, SchemaId, SchemaLocation, Types};
use crate::formats::json::{self, Decimal, Value};
use crate::formats::yaml::{Diagnostic, Shape, suggest};

/// The known keywords, from which a misspelt one gets its suggestion.
#[rustfmt::skip]
const KEYWORDS: [&str; 44] = [
    "type", "properties", "required", "items", "enum", "const", "format", "pattern", "description",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "additionalProperties",
    "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "exclusiveMinimum",
    "exclusiveMaximum", "multipleOf", "uniqueItems", "prefixItems", "contains", "minProperties",
    "maxProperties", "patternProperties", "propertyNames", "dependentRequired", "dependentSchemas",
    "nullable", "discriminator", "contentMediaType", "title", "default", "examples", "readOnly",
    "$defs",
];

/// What a keyword's value should have been.
type Expected = &'static str;

pub(super) fn read(
    compiler: &mut Compiler,
    id: SchemaId,
    location: &SchemaLocation,
    passed_over: &[&str],
) -> Schema {
    let mut reader = Reader {
        compiler,
        id,
        location,
        schema: Schema::default(),
    };
    match (&location.data.shape, location.data.flag()) {
        (Shape::Map(_), _) | (_, Some(true)) => {}
        (_, Some(false)) => reader.schema.types = Types::NONE,
        _ => {
            let message = "expected a schema, such as `{ type: string }`";
            reader.issue(location.diagnostic(message));
        }
    }
    // `type` comes first, since it decides what the scalars of `enum` are.
    let (first, rest): (Vec<_>, Vec<_>) =
        location.data.members().partition(|(key, _)| *key == "type");
    for (keyword, data) in first.into_iter().chain(rest) {
        let value = location.inner(data);
        if !passed_over.contains(&keyword)
            && let Err(expected) = reader.keyword(keyword, &value)
        {
            reader.issue(value.diagnostic(format!("`{keyword}` must be {expected}")));
        }
    }
    reader.schema
}

struct Reader<'a> {
    compiler: &'a mut Compiler,
    id: SchemaId,
    location: &'a SchemaLocation,
    schema: Schema,
}

impl Reader<'_> {
    fn keyword(&mut self, keyword: &str, value: &SchemaLocation) -> Result<(), Expected> {
        let has = |other: &str| self.location.data.get(other).is_some();
        match keyword {
            "type" => self.types(value)?,
            "nullable" | "x-nullable" => self.schema.nullable |= flag(value)?,
            "enum" | "const" if self.schema.values.is_some() => {
                return Err("given alone, with no `enum` or `const` beside it");
            }
            "enum" => self.values(&list(value)?),
            "const" => self.values(std::slice::from_ref(value)),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                self.bound(keyword, value)?;
            }
            "multipleOf" => {
                let divisor = Divisor::new(number(value)?);
                let divisor = divisor.ok_or("a number above 0, of at most 36 digits")?;
                self.keep(keyword, Value::Number(divisor.number.to_string().into()));
                self.schema.multiple_of = Some(divisor);
            }
            "minLength" => self.schema.length.min = self.count(keyword, value)?,
            "maxLength" => self.schema.length.max = self.count(keyword, value)?,
            "minItems" => self.schema.item_count.min = self.count(keyword, value)?,
            "maxItems" => self.schema.item_count.max = self.count(keyword, value)?,
            "minProperties" => self.schema.property_count.min = self.count(keyword, value)?,
            "maxProperties" => self.schema.property_count.max = self.count(keyword, value)?,
            "pattern" => {
                self.schema.pattern = self.pattern(text(value)?, value);
                self.keep(keyword, string(value)?);
            }
            "format" => self.format(text(value)?, value),
            "contentEncoding" => match text(value)? {
                "base64" if !has("format") => self.format("byte", value),
                "base64" if matches!(self.location.text("format"), Some("byte" | "base64")) => {}
                _ => return Err("base64, with no other `format`"),
            },

            "items" if value.data.list().is_some() => self.schema.first_items = self.each(value)?,
            "prefixItems" => self.schema.first_items = self.each(value)?,
            "items" => self.schema.items = Some(self.one(value)),
            "additionalItems" if self.location.items("items").next().is_some() => {
                self.schema.items = Some(self.one(value));
            }
            "additionalItems" => return Err("given beside a list of `items`"),
            "uniqueItems" => self.schema.unique_items = self.switch(keyword, value)?,
            "contains" => self.contains(value)?,
            "minContains" | "maxContains" if has("contains") => {}
            "minContains" | "maxContains" => return Err("given beside `contains`"),

            "properties" => self.schema.properties = self.named(value)?,
            "patternProperties" => {
                for (written, id) in self.named(value)? {
                    let pattern = self.pattern(&written, value).map(|pattern| (pattern, id));
                    self.schema.pattern_properties.extend(pattern);
                }
            }
            "additionalProperties" => self.schema.other_properties = Some(self.one(value)),
            "propertyNames" => self.schema.property_names = Some(self.one(value)),
            "required" if value.data.flag().is_some() => {
                return Err("a list of names, beside the `properties` that it names");
            }
            "required" => self.schema.required = names(value)?,
            "dependentRequired" | "dependentSchemas" | "dependencies" => self.dependents(value)?,

            "$ref" => match self.compiler.refer(value, text(value)?) {
                Ok(id) => self.schema.reference = Some(id),
                Err(diagnostic) => self.issue(diagnostic),
            },
            "allOf" => self.schema.all_of = self.each(value)?,
            "anyOf" => self.schema.any_of = self.each(value)?,
            "oneOf" => self.schema.one_of = self.each(value)?,
            "discriminator" => self.discriminator(value),
            "not" => self.schema.not = Some(self.one(value)),
            "if" => self.schema.condition = Some(self.one(value)),
            "then" | "else" if !has("if") => return Err("given beside `if`"),
            "then" => self.schema.then = Some(self.one(value)),
            "else" => self.schema.otherwise = Some(self.one(value)),

            "title" | "description" if value.data.is_null() => {}
            "title" | "description" | "contentMediaType" => self.keep(keyword, string(value)?),
            "readOnly" | "writeOnly" | "deprecated" => drop(self.switch(keyword, value)?),
            "xml" => self.keep(keyword, value.data.to_value()),
            "default" => self.keep(keyword, self.typed(value)),
            "example" | "examples" if self.schema.plain("examples").is_some() => {}
            "example" => self.keep("examples", Value::Array(vec![self.typed(value)].into())),
            "examples" => {
                let examples = self
                    .location
                    .items(keyword)
                    .map(|example| self.typed(&example));
                self.keep(keyword, Value::Array(examples.collect()));
            }
            // Inside a document it would change what references mean.
            "$id" | "id"
                if std::rc::Rc::ptr_eq(&self.location.data, &self.location.document.root) => {}
            "$schema" | "$comment" | "$defs" | "definitions" | "externalDocs" => {}
            _ if keyword.starts_with("x-") => {}
            _ => self.issue(Diagnostic {
                help: Some(suggest(keyword, KEYWORDS)),
                ..value.diagnostic(format!("`{keyword}` is not a keyword that is enforced"))
            }),
        }
        Ok(())
    }

    fn types(&mut self, value: &SchemaLocation) -> Result<(), Expected> {
        self.schema.types = Types::NONE;
        for name in list(value).unwrap_or_else(|_| vec![value.clone()]) {
            let name = text(&name)?;
            let known = Types::NAMED.iter().find(|(known, ..)| *known == name);
            let types = match known {
                Some((_, types, _)) => *types,
                // Swagger 2's upload.
                None if name == "file" => {
                    self.format("binary", value);
                    Types::STRING
                }
                None => {
                    self.schema.types = Types::ALL;
                    return Err("object, array, string, number, integer, boolean or null");
                }
            };
            self.schema.types = self.schema.types | types;
        }
        Ok(())
    }

    /// Reads a value. A scalar takes the schema's type, as elsewhere in a policy: under `type: string`, `1.10` is
    /// text.
    fn typed(&self, value: &SchemaLocation) -> Value<'static> {
        let types = self.schema.types;
        match (value.data.to_value(), value.data.text()) {
            (Value::Number(_) | Value::Bool(_), Some(text)) if types.is_only(Types::STRING) => {
                Value::String(text.to_owned().into())
            }
            (Value::String(text), _) if !types.meets(Types::STRING) && json::is_number(&text) => {
                Value::Number(text)
            }
            (other, _) => other,
        }
    }

    fn values(&mut self, values: &[SchemaLocation]) {
        let listed: Vec<_> = values.iter().map(|value| self.typed(value)).collect();
        self.keep("enum", Value::Array(listed.clone().into()));
        self.schema.values = Some(Values {
            canonical: listed.iter().map(canonical).collect(),
            listed,
        });
    }

    fn bound(&mut self, keyword: &str, value: &SchemaLocation) -> Result<(), Expected> {
        let is_upper = keyword.ends_with("aximum");
        let (inclusive, exclusive) = match is_upper {
            true => ("maximum", "exclusiveMaximum"),
            false => ("minimum", "exclusiveMinimum"),
        };
        // Before draft 6, `exclusive…` was a flag on the other keyword.
        let flag = self.location.flag(exclusive);
        if keyword == exclusive && flag.is_some() {
            let lacks_bound = flag == Some(true) && self.location.get(inclusive).is_none();
            return if lacks_bound { Err("a number") } else { Ok(()) };
        }
        let (limit, is_exclusive) = (number(value)?, keyword == exclusive || flag == Some(true));
        let keyword = if is_exclusive { exclusive } else { inclusive };
        self.keep(keyword, Value::Number(limit.to_string().into()));
        self.schema.bounds.push(Bound {
            limit,
            is_upper,
            is_exclusive,
        });
        Ok(())
    }

    fn count(&mut self, keyword: &str, value: &SchemaLocation) -> Result<u64, Expected> {
        let count = number(value).ok().and_then(Decimal::into_integer);
        let count = count.and_then(|count| u64::try_from(count.saturated()).ok());
        let count = count.ok_or("a whole number, 0 or more")?;
        self.keep(keyword, Value::Number(count.to_string().into()));
        Ok(count)
    }

    fn switch(&mut self, keyword: &str, value: &SchemaLocation) -> Result<bool, Expected> {
        let is_on = flag(value)?;
        if is_on {
            self.keep(keyword, Value::Bool(true));
        }
        Ok(is_on)
    }

    fn pattern(&mut self, written: &str, at: &SchemaLocation) -> Option<Pattern> {
        let known = self.compiler.patterns.entry(written.to_owned());
        let compiled = known.or_insert_with(|| Pattern::new(written)).clone();
        let issue = |cause| at.diagnostic(format!("the pattern cannot be enforced: {cause}"));
        compiled.map_err(|cause| self.issue(issue(cause))).ok()
    }

    fn format(&mut self, name: &str, at: &SchemaLocation) {
        if let Some(format) = Format::named(name) {
            if self.schema.format.replace(format).is_none() {
                self.keep("format", Value::String(format.name.into()));
            }
            return;
        }
        // OpenAPI lets a document make formats up.
        let is_foreign = self.compiler.is_foreign || at.document.root.get("paths").is_some();
        if is_foreign && !self.compiler.unknown_formats.insert(name.to_owned()) {
            return;
        }
        let diagnostic = at.diagnostic(format!("the format `{name}` is not one that is enforced"));
        if is_foreign {
            self.compiler.warnings.push(diagnostic);
        } else {
            let help = Some(suggest(name, Format::names()));
            self.issue(Diagnostic { help, ..diagnostic });
        }
    }

    fn contains(&mut self, value: &SchemaLocation) -> Result<(), Expected> {
        let location = self.location;
        let mut limit = |keyword, default| {
            let value = location.get(keyword);
            let count = value.map_or(Ok(default), |value| self.count(keyword, &value));
            count.map_err(|_| "given with whole numbers as `minContains` and `maxContains`")
        };
        let count = Count {
            min: limit("minContains", 1)?,
            max: limit("maxContains", u64::MAX)?,
        };
        self.schema.contains = Some((self.one(value), count));
        Ok(())
    }

    fn dependents(&mut self, value: &SchemaLocation) -> Result<(), Expected> {
        for (name, dependent) in members(value)? {
            if dependent.data.list().is_some() {
                let needed = names(&dependent)?;
                self.schema.dependent_required.push((name, needed));
            } else {
                let id = self.one(&dependent);
                self.schema.dependent_schemas.push((name, id));
            }
        }
        Ok(())
    }

    /// Reads `discriminator`. Without `oneOf` or `anyOf` there is nothing to choose among, and it is only an
    /// annotation.
    fn discriminator(&mut self, value: &SchemaLocation) {
        let Some(property) = value.text("propertyName") else {
            return;
        };
        let mut choices = Vec::new();
        for branch in self
            .location
            .items("oneOf")
            .chain(self.location.items("anyOf"))
        {
            let target = branch.text("$ref");
            if let Some(Ok((target, name))) = target.map(|to| self.compiler.follow(&branch, to)) {
                choices.push((name, target, self.one(&branch)));
            }
        }
        let mut branches = IndexMap::new();
        for (label, to) in value.members("mapping") {
            let to = to.data.text().unwrap_or_default();
            let target = self.compiler.follow(value, to).ok();
            let chosen = choices.iter().find(|(name, choice, _)| match &target {
                Some((target, _)) => std::rc::Rc::ptr_eq(&target.data, &choice.data),
                None => name == to,
            });
            branches.extend(chosen.map(|(.., id)| (label.to_owned(), *id)));
        }
        for (name, _, id) in choices {
            if branches.values().all(|mapped| *mapped != id) {
                branches.entry(name).or_insert(id);
            }
        }
        self.schema.discriminator = (!branches.is_empty()).then(|| {
            let property = property.to_owned();
            Box::new(Discriminator { property, branches })
        });
    }

    fn one(&mut self, value: &SchemaLocation) -> SchemaId {
        self.compiler.id_of(value)
    }

    fn each(&mut self, value: &SchemaLocation) -> Result<Vec<SchemaId>, Expected> {
        Ok(list(value)?.iter().map(|item| self.one(item)).collect())
    }

    fn named(&mut self, value: &SchemaLocation) -> Result<IndexMap<String, SchemaId>, Expected> {
        let members = members(value)?.into_iter();
        Ok(members
            .map(|(name, member)| (name, self.one(&member)))
            .collect())
    }

    fn keep(&mut self, keyword: &str, value: Value<'static>) {
        self.schema.plain.push((keyword.to_owned().into(), value));
    }

    fn issue(&mut self, diagnostic: Diagnostic) {
        self.compiler.issue(self.id, diagnostic);
    }
}

fn text(value: &SchemaLocation) -> Result<&str, Expected> {
    value.data.text().ok_or("text")
}

fn string(value: &SchemaLocation) -> Result<Value<'static>, Expected> {
    Ok(Value::String(text(value)?.to_owned().into()))
}

fn flag(value: &SchemaLocation) -> Result<bool, Expected> {
    value.data.flag().ok_or("true or false")
}

fn number(value: &SchemaLocation) -> Result<Decimal, Expected> {
    let number = value.data.text().and_then(|text| Decimal::parse(text).ok());
    number.ok_or("a number")
}

fn list(value: &SchemaLocation) -> Result<Vec<SchemaLocation>, Expected> {
    let items = value.data.list().filter(|items| !items.is_empty());
    let items = items.ok_or("a list that is not empty")?;
    Ok(items.iter().map(|item| value.inner(item)).collect())
}

fn members(value: &SchemaLocation) -> Result<Vec<(String, SchemaLocation)>, Expected> {
    if !matches!(value.data.shape, Shape::Map(_)) {
        return Err("a map");
    }
    let members = value.data.members();
    Ok(members
        .map(|(name, member)| (name.to_owned(), value.inner(member)))
        .collect())
}

fn names(value: &SchemaLocation) -> Result<Vec<String>, Expected> {
    let mut names = Vec::new();
    for name in value.data.list().ok_or("a list of names")? {
        let name = name.text().ok_or("a list of names")?.to_owned();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}
