//! The schemas of simple types.

use serde_json::{Value, json};
use utoipa::openapi::Schema;
use utoipa::openapi::schema::{Object, ObjectBuilder, SchemaFormat, SchemaType, Type};

use super::facets::{facets_json, restrict};
use super::{Described, Direction, any_of, array, extend, typed};
use crate::soap::codec::{Form, Options, Scalar};
use crate::soap::example::sample;
use crate::soap::wsdl::markdown;
use crate::soap::xsd::Occurs;
use crate::soap::xsd::simple::Primitive;

/// The most values of an enumeration whose documentation is listed.
const MAX_DOCUMENTED_VALUES: usize = 50;
const QUOTED_DECIMAL: &str = r"^-?[0-9]+(\.[0-9]+)?$";

pub(super) fn schema(scalar: &Scalar, direction: Direction, options: Options) -> Described {
    let facets = &scalar.simple.facets;
    let primitive = match &scalar.form {
        Form::Atom(primitive) => *primitive,
        Form::List(item) => return list(scalar, item, direction, options),
    };
    let is_quoted = options.quote_numbers && scalar.is_wide();
    let (mut schema, mut notes) = (unrestricted(scalar, primitive, is_quoted), Vec::new());
    let values = facets
        .enumeration
        .iter()
        .flat_map(|enumeration| &enumeration.values)
        // The type's other facets may rule some out.
        .filter(|(text, _)| scalar.simple.check(text).is_ok());
    let enumerated: Vec<Value> = values
        .clone()
        .filter_map(|(text, _)| literal(scalar, text, direction, options))
        .collect();
    let documented: Vec<String> = values
        .filter_map(|(text, note)| {
            Some(format!(
                "- `{text}`: {}",
                markdown(note.as_ref()?).replace('\n', " ")
            ))
        })
        .collect();
    notes.extend(
        (1..=MAX_DOCUMENTED_VALUES)
            .contains(&documented.len())
            .then(|| documented.join("\n")),
    );

    if direction == Direction::Request && enumerated.is_empty() {
        restrict(&mut schema, &mut notes, scalar, primitive, is_quoted);
    }
    let needs_example =
        !matches!(primitive, Primitive::String | Primitive::Boolean) && !primitive.is_number();
    if enumerated.is_empty() && (needs_example || schema.pattern.is_some() || !notes.is_empty()) {
        schema.examples.extend(
            sample::scalar(scalar).and_then(|text| literal(scalar, &text, direction, options)),
        );
    }
    if enumerated
        .iter()
        .chain(&schema.examples)
        .any(Value::is_string)
    {
        allow_quotes(&mut schema, scalar);
    }
    schema.description = (!notes.is_empty()).then(|| notes.join(" "));
    match direction {
        _ if enumerated.is_empty() => schema.into(),
        Direction::Request => ObjectBuilder::from(schema)
            .enum_values(Some(enumerated))
            .into(),
        // A backend may add values at any time, and a client must not fail on them.
        Direction::Reply => any_of(vec![
            ObjectBuilder::from(schema.clone())
                .enum_values(Some(enumerated))
                .into(),
            ObjectBuilder::from(schema)
                .description(None::<String>)
                .into(),
        ]),
    }
}

fn list(scalar: &Scalar, item: &Scalar, direction: Direction, options: Options) -> Described {
    let facets = &scalar.simple.facets;
    let occurs = Occurs {
        min: facets.min_length.unwrap_or(0),
        max: facets.max_length.unwrap_or(Occurs::UNBOUNDED),
    };
    let mut word = schema(item, direction, options);
    if direction == Direction::Reply {
        return array(word, occurs, direction);
    }
    if let (Described::T(Schema::Object(word)), Form::Atom(Primitive::String)) =
        (&mut word, &item.form)
    {
        // White space separates the items.
        word.pattern
            .get_or_insert_with(|| r"^[^ \t\r\n]+$".to_owned());
    }
    let mut list = array(word, occurs, direction);
    if let Described::T(Schema::Array(list)) = &mut list {
        let literal = |text: &str| literal(scalar, text, direction, options);
        if let Some(enumeration) = &facets.enumeration {
            let values = enumeration
                .values
                .iter()
                .filter_map(|(text, _)| literal(text));
            extend(&mut list.extensions, "enum", values.collect());
        } else if let Some(pattern) = facets.patterns.last() {
            list.description = Some(format!(
                "In XML, joined by spaces, it must match `{}`.",
                pattern.source
            ));
            list.examples
                .extend(sample::scalar(scalar).and_then(|text| literal(&text)));
            extend(
                &mut list.extensions,
                "x-facets",
                facets_json(&scalar.simple),
            );
        }
    }
    list
}

/// Lets a number be a string too, for one that the document can show only in quotes.
fn allow_quotes(schema: &mut Object, scalar: &Scalar) {
    if let SchemaType::Type(kind @ (Type::Integer | Type::Number)) = &schema.schema_type
        && scalar.is_wide()
    {
        schema.schema_type = SchemaType::Array(vec![kind.clone(), Type::String]);
        schema.pattern = Some(QUOTED_DECIMAL.to_owned());
    }
}

/// The schema of a value that has a default, or is `fixed`.
pub(super) fn with_default(
    scalar: &Scalar,
    text: &str,
    fixed: bool,
    direction: Direction,
    options: Options,
) -> Described {
    let mut schema = schema(scalar, direction, options);
    // Schemas do give defaults that their own type forbids.
    let is_usable = direction == Direction::Request && (fixed || scalar.simple.check(text).is_ok());
    match (
        &mut schema,
        literal(scalar, text, direction, options).filter(|_| is_usable),
    ) {
        (Described::T(Schema::Object(object)), Some(value)) => {
            if value.is_string() {
                allow_quotes(object, scalar);
            }
            match fixed {
                true => (object.enum_values, object.examples) = (Some(vec![value]), Vec::new()),
                false => object.default = Some(value),
            }
        }
        (Described::T(Schema::Array(list)), Some(value)) if fixed => {
            list.examples.clear();
            extend(&mut list.extensions, "enum", json!([value]));
        }
        _ => {}
    }
    schema
}

pub(super) fn binary() -> Object {
    ObjectBuilder::from(formatted(Type::String, "byte"))
        .content_encoding("base64".to_owned())
        .build()
}

fn formatted(kind: Type, format: &str) -> Object {
    ObjectBuilder::new()
        .schema_type(kind)
        .format(Some(SchemaFormat::Custom(format.to_owned())))
        .build()
}

fn unrestricted(scalar: &Scalar, primitive: Primitive, is_quoted: bool) -> Object {
    let builtin = scalar.simple.builtin;
    let quoted = |pattern: &str, format| {
        ObjectBuilder::from(formatted(Type::String, format))
            .pattern(Some(pattern.to_owned()))
            .build()
    };
    match primitive {
        Primitive::String => typed(Type::String),
        Primitive::Boolean => typed(Type::Boolean),
        Primitive::Integer { .. } if is_quoted => quoted("^-?[0-9]+$", "integer"),
        Primitive::Decimal if is_quoted => quoted(QUOTED_DECIMAL, "decimal"),
        Primitive::Integer { min, max } if i32::try_from(min).and(i32::try_from(max)).is_ok() => {
            formatted(Type::Integer, "int32")
        }
        Primitive::Integer { min, max } if i64::try_from(min).and(i64::try_from(max)).is_ok() => {
            formatted(Type::Integer, "int64")
        }
        Primitive::Integer { .. } => typed(Type::Integer),
        Primitive::Decimal => formatted(Type::Number, "decimal"),
        Primitive::Float | Primitive::Double => ObjectBuilder::from(formatted(
            Type::Number,
            if primitive == Primitive::Float {
                "float"
            } else {
                "double"
            },
        ))
        .schema_type(SchemaType::Array(vec![Type::Number, Type::String]))
        .pattern(Some("^(-?INF|NaN)$".to_owned()))
        .build(),
        // Not `date-time` or `date`: RFC 3339 demands a zone for the one and forbids it for the other.
        Primitive::Temporal(_) | Primitive::QName => {
            formatted(Type::String, &format!("xsd-{builtin}"))
        }
        Primitive::Base64 | Primitive::Hex | Primitive::Attachment => binary(),
    }
}

/// The JSON for a value that the XML Schema spells out. `None` for a reply's number that the document
/// would round, since a reply does not quote it.
fn literal(scalar: &Scalar, text: &str, direction: Direction, options: Options) -> Option<Value> {
    let value: Value =
        serde_json::from_slice(&sample::json(scalar, text, options)?.to_vec()).ok()?;
    let is_quoted_here = value.is_string() && scalar.is_wide() && !options.quote_numbers;
    (direction == Direction::Request || !is_quoted_here).then_some(value)
}
