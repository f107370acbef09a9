//! The schemas of simple types. What JSON Schema cannot say exactly is said in words.

use serde_json::{Value, json};
use utoipa::Number;
use utoipa::openapi::schema::{Object, ObjectBuilder, SchemaFormat, SchemaType, Type};

use super::{Described, Direction, any_of, array, markdown, pattern, typed};
use crate::codec::{Form, Options, Scalar};
use crate::json::Decimal;
use crate::openapi::sample;
use crate::xsd::Occurs;
use crate::xsd::simple::{Bound, Facets, Primitive, SimpleType, Temporal, Variety};

/// The most values of an enumeration whose documentation is listed.
const MAX_DOCUMENTED_VALUES: usize = 50;

pub(super) fn schema(scalar: &Scalar, direction: Direction, options: Options) -> Described {
    let facets = &scalar.simple.facets;
    let primitive = match &scalar.form {
        Form::Atom(primitive) => *primitive,
        Form::List(item) => {
            let occurs = Occurs {
                min: facets.min_length.unwrap_or(0),
                max: facets.max_length.unwrap_or(Occurs::UNBOUNDED),
            };
            return array(schema(item, direction, options), occurs, direction);
        }
    };
    let is_quoted = options.quote_numbers && scalar.is_wide();
    let (mut schema, mut words) = (unrestricted(scalar, primitive, is_quoted), Vec::new());
    let values = facets
        .enumeration
        .iter()
        .flat_map(|enumeration| &enumeration.values);
    let enumerated: Vec<Value> = values
        .clone()
        .filter_map(|(text, _)| literal(scalar, text, options))
        .collect();
    let documented: Vec<String> = values
        .filter_map(|(text, note)| {
            Some(format!(
                "- `{text}`: {}",
                markdown(note.as_ref()?).replace('\n', " ")
            ))
        })
        .collect();
    words.extend(
        (1..=MAX_DOCUMENTED_VALUES)
            .contains(&documented.len())
            .then(|| documented.join("\n")),
    );

    if direction == Direction::Request && enumerated.is_empty() {
        restrict(&mut schema, &mut words, scalar, primitive, is_quoted);
    }
    let needs_example =
        !matches!(primitive, Primitive::String | Primitive::Boolean) && !primitive.is_number();
    if enumerated.is_empty() && (needs_example || schema.pattern.is_some() || !words.is_empty()) {
        schema
            .examples
            .extend(sample::scalar(scalar).and_then(|text| literal(scalar, &text, options)));
    }
    schema.description = (!words.is_empty()).then(|| words.join(" "));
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

pub(super) fn with_default(
    scalar: &Scalar,
    text: &str,
    fixed: bool,
    direction: Direction,
    options: Options,
) -> Described {
    let mut schema = schema(scalar, direction, options);
    if let (
        Described::T(utoipa::openapi::Schema::Object(object)),
        Direction::Request,
        Some(value),
    ) = (&mut schema, direction, literal(scalar, text, options))
    {
        match fixed {
            true => (object.enum_values, object.examples) = (Some(vec![value]), Vec::new()),
            // Schemas do give defaults that their own type forbids.
            false => object.default = scalar.simple.check(text).is_ok().then_some(value),
        }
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
        Primitive::Decimal if is_quoted => quoted(r"^-?[0-9]+(\.[0-9]+)?$", "decimal"),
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

fn restrict(
    schema: &mut Object,
    words: &mut Vec<String>,
    scalar: &Scalar,
    primitive: Primitive,
    is_quoted: bool,
) {
    let (facets, said) = (&scalar.simple.facets, words.len());
    if let Variety::Union(members) = &scalar.simple.variety {
        let forms: Vec<String> = members
            .iter()
            .map(|member| match &member.facets.enumeration {
                Some(enumeration) => enumeration
                    .values
                    .iter()
                    .map(|(value, _)| format!("`{value}`"))
                    .collect::<Vec<_>>()
                    .join(", "),
                None => member
                    .facets
                    .patterns
                    .last()
                    .map_or(format!("a value of {}", member.builtin), |pattern| {
                        format!("text that matches `{}`", pattern.source)
                    }),
            })
            .collect();
        words.push(format!("One of: {}.", forms.join("; ")));
    }
    let mut patterns: Vec<String> = Vec::new();
    match primitive {
        Primitive::String => {
            (schema.min_length, schema.max_length) = (facets.min_length, facets.max_length)
        }
        Primitive::Temporal(kind) => patterns.push(temporal_pattern(kind)),
        _ if primitive.is_binary() => {
            words.extend(
                facets
                    .min_length
                    .map(|min| format!("At least {min} bytes.")),
            );
            words.extend(facets.max_length.map(|max| format!("At most {max} bytes.")));
        }
        _ => {}
    }
    for pattern in &facets.patterns {
        let is_text = matches!(primitive, Primitive::String | Primitive::Temporal(_));
        let (translated, is_exact) = pattern::ecma(&pattern.syntax);
        patterns.extend(is_text.then_some(translated));
        words.extend(
            (!is_text || !is_exact).then(|| format!("In XML it must match `{}`.", pattern.source)),
        );
    }
    if let Some(last) = patterns.pop() {
        schema.pattern = Some(last);
        let others: Vec<Value> = patterns
            .iter()
            .map(|pattern| json!({"pattern": pattern}))
            .collect();
        schema.extensions = (!others.is_empty()).then(|| [("allOf", others)].into_iter().collect());
    }
    restrict_range(
        schema,
        words,
        facets,
        primitive,
        primitive.is_number() && !is_quoted,
    );
    // What only the description says is given to programs too, in XML Schema's own terms.
    if words.len() > said && schema.extensions.is_none() {
        schema.extensions = Some(
            [("x-facets", facets_json(&scalar.simple))]
                .into_iter()
                .collect(),
        );
    }
}

fn facets_json(simple: &SimpleType) -> Value {
    let facets = &simple.facets;
    let bound = |bound: &Option<Bound>, inclusive| {
        json!(
            bound
                .as_ref()
                .filter(|bound| bound.inclusive == inclusive)
                .map(|bound| &bound.text)
        )
    };
    let members = match &simple.variety {
        Variety::Union(members) => Value::from_iter(
            members
                .iter()
                .map(|member| json!({"base": member.builtin, "facets": facets_json(member)})),
        ),
        _ => Value::Null,
    };
    let all = [
        ("minInclusive", bound(&facets.lower, true)),
        ("minExclusive", bound(&facets.lower, false)),
        ("maxInclusive", bound(&facets.upper, true)),
        ("maxExclusive", bound(&facets.upper, false)),
        ("minLength", json!(facets.min_length)),
        ("maxLength", json!(facets.max_length)),
        ("totalDigits", json!(facets.total_digits)),
        ("fractionDigits", json!(facets.fraction_digits)),
        (
            "pattern",
            json!(facets.patterns.last().map(|pattern| &pattern.source)),
        ),
        (
            "enumeration",
            json!(
                facets
                    .enumeration
                    .as_ref()
                    .map(|enumeration| Vec::from_iter(
                        enumeration.values.iter().map(|(value, _)| value)
                    ))
            ),
        ),
        ("memberTypes", members),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_null())
        .collect()
}

fn restrict_range(
    schema: &mut Object,
    words: &mut Vec<String>,
    facets: &Facets,
    primitive: Primitive,
    is_number: bool,
) {
    if let (Primitive::Integer { min, max }, true) = (primitive, is_number) {
        let most = facets
            .total_digits
            .and_then(|digits| 10_i128.checked_pow(digits.try_into().ok()?))
            .map_or(i128::MAX, |power| power - 1);
        (schema.minimum, schema.maximum) = (whole(min.max(-most)), whole(max.min(most)));
    }
    let limits = [
        (
            &facets.lower,
            [&mut schema.exclusive_minimum, &mut schema.minimum],
            ["More than", "At least"],
        ),
        (
            &facets.upper,
            [&mut schema.exclusive_maximum, &mut schema.maximum],
            ["Less than", "At most"],
        ),
    ];
    for (bound, slots, phrases) in limits {
        let Some(Bound {
            text, inclusive, ..
        }) = bound
        else {
            continue;
        };
        match exact_number(text).filter(|_| is_number) {
            Some(number) => *slots[usize::from(*inclusive)] = Some(number),
            None => words.push(format!("{} {text}.", phrases[usize::from(*inclusive)])),
        }
    }
    if matches!(primitive, Primitive::Float | Primitive::Double)
        && (facets.lower.is_some() || facets.upper.is_some())
    {
        (schema.schema_type, schema.pattern) = (Type::Number.into(), None);
    }
    words.extend(
        facets
            .total_digits
            .map(|digits| format!("At most {digits} digits.")),
    );
    // `multipleOf: 0.01` would do, if validators did not test it in floating point.
    words.extend(
        facets
            .fraction_digits
            .filter(|_| primitive == Primitive::Decimal)
            .map(|digits| format!("At most {digits} digits after the point.")),
    );
}

fn whole(value: i128) -> Option<Number> {
    isize::try_from(value)
        .map(Number::Int)
        .or(usize::try_from(value).map(Number::UInt))
        .ok()
}

/// The number, if the document can hold it without rounding.
fn exact_number(text: &str) -> Option<Number> {
    let decimal = Decimal::parse(text).ok()?;
    match decimal.clone().into_integer() {
        Some(integer) => whole(integer.saturated()),
        None => text
            .parse()
            .ok()
            .filter(|float: &f64| Decimal::parse(&float.to_string()) == Ok(decimal))
            .map(Number::Float),
    }
}

/// The JSON for a text of the schema's own, if the document can hold it without rounding.
fn literal(scalar: &Scalar, text: &str, options: Options) -> Option<Value> {
    let value = sample::json(scalar, text, options)?.to_vec();
    let held: Value = serde_json::from_slice(&value).ok()?;
    (!held.is_number()
        || Decimal::parse(&held.to_string()) == Decimal::parse(crate::xml::trim(text)))
    .then_some(held)
}

fn temporal_pattern(kind: Temporal) -> String {
    let (year, month, day) = ("-?[0-9]{4,}", "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])");
    let time = r"([01][0-9]|2[0-4]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?";
    let start = match kind {
        Temporal::DateTime => format!("{year}-{month}-{day}T{time}"),
        Temporal::Date => format!("{year}-{month}-{day}"),
        Temporal::Time => time.to_owned(),
        Temporal::YearMonth => format!("{year}-{month}"),
        Temporal::Year => year.to_owned(),
        Temporal::MonthDay => format!("--{month}-{day}"),
        Temporal::Month => format!("--{month}"),
        Temporal::Day => format!("---{day}"),
        Temporal::Duration => return r"^-?P([0-9]+Y)?([0-9]+M)?([0-9]+D)?(T([0-9]+H)?([0-9]+M)?([0-9]+(\.[0-9]+)?S)?)?$".to_owned(),
    };
    format!("^{start}(Z|[+-](0[0-9]|1[0-4]):[0-5][0-9])?$")
}
