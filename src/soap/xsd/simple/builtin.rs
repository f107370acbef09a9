//! The built-in simple types.

use std::sync::{Arc, LazyLock};

use super::{Pattern, Patterns, Primitive, SimpleType, Temporal, Variety, WhiteSpace};

const NONE_BELOW: i128 = i128::MIN;
const NONE_ABOVE: i128 = i128::MAX;

const fn integer(min: i128, max: i128) -> Primitive {
    Primitive::Integer { min, max }
}

const ATOMIC: &[(&str, Primitive)] = &[
    ("string", Primitive::String),
    ("anySimpleType", Primitive::String),
    ("normalizedString", Primitive::String),
    ("token", Primitive::String),
    ("anyURI", Primitive::String),
    ("boolean", Primitive::Boolean),
    ("decimal", Primitive::Decimal),
    ("float", Primitive::Float),
    ("double", Primitive::Double),
    ("integer", integer(NONE_BELOW, NONE_ABOVE)),
    ("nonNegativeInteger", integer(0, NONE_ABOVE)),
    ("positiveInteger", integer(1, NONE_ABOVE)),
    ("nonPositiveInteger", integer(NONE_BELOW, 0)),
    ("negativeInteger", integer(NONE_BELOW, -1)),
    ("long", integer(i64::MIN as i128, i64::MAX as i128)),
    ("int", integer(i32::MIN as i128, i32::MAX as i128)),
    ("short", integer(i16::MIN as i128, i16::MAX as i128)),
    ("byte", integer(i8::MIN as i128, i8::MAX as i128)),
    ("unsignedLong", integer(0, u64::MAX as i128)),
    ("unsignedInt", integer(0, u32::MAX as i128)),
    ("unsignedShort", integer(0, u16::MAX as i128)),
    ("unsignedByte", integer(0, u8::MAX as i128)),
    ("dateTime", Primitive::Temporal(Temporal::DateTime)),
    ("dateTimeStamp", Primitive::Temporal(Temporal::DateTime)),
    ("date", Primitive::Temporal(Temporal::Date)),
    ("time", Primitive::Temporal(Temporal::Time)),
    ("gYearMonth", Primitive::Temporal(Temporal::YearMonth)),
    ("gYear", Primitive::Temporal(Temporal::Year)),
    ("gMonthDay", Primitive::Temporal(Temporal::MonthDay)),
    ("gMonth", Primitive::Temporal(Temporal::Month)),
    ("gDay", Primitive::Temporal(Temporal::Day)),
    ("duration", Primitive::Temporal(Temporal::Duration)),
    ("dayTimeDuration", Primitive::Temporal(Temporal::Duration)),
    ("yearMonthDuration", Primitive::Temporal(Temporal::Duration)),
    ("base64Binary", Primitive::Base64),
    ("hexBinary", Primitive::Hex),
    ("QName", Primitive::QName),
    ("NOTATION", Primitive::QName),
];

const NCNAME: &str = r"[\i-[:]][\c-[:]]*";
const TOKENS: [(&str, &str); 7] = [
    ("language", "[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,8})*"),
    ("NMTOKEN", r"\c+"),
    ("Name", r"\i\c*"),
    ("NCName", NCNAME),
    ("ID", NCNAME),
    ("IDREF", NCNAME),
    ("ENTITY", NCNAME),
];
const LISTS: [(&str, &str); 3] = [
    ("NMTOKENS", "NMTOKEN"),
    ("IDREFS", "IDREF"),
    ("ENTITIES", "ENTITY"),
];

static TOKEN_PATTERNS: LazyLock<[Arc<Pattern>; 7]> = LazyLock::new(|| {
    let mut patterns = Patterns::default();
    TOKENS.map(|(_, source)| patterns.compile(&[source]).expect("a valid pattern"))
});

/// The local names of the built-in simple types.
pub fn builtin_names() -> impl Iterator<Item = &'static str> {
    ATOMIC
        .iter()
        .map(|(name, _)| *name)
        .chain(TOKENS.into_iter().chain(LISTS).map(|(name, _)| name))
}

/// The type for one of [`builtin_names`].
pub fn builtin(name: &'static str) -> SimpleType {
    if let Some((_, item)) = LISTS.iter().find(|(list, _)| *list == name) {
        let mut list = SimpleType::new(name, Variety::List(Arc::new(builtin(item))));
        list.facets.min_length = Some(1);
        return list;
    }
    let primitive = ATOMIC
        .iter()
        .find(|(atomic, _)| *atomic == name)
        .map_or(Primitive::String, |(_, primitive)| *primitive);
    let mut simple = SimpleType::new(name, Variety::Atomic(primitive));
    simple.facets.patterns.extend(
        TOKENS
            .iter()
            .position(|(token, _)| *token == name)
            .map(|index| TOKEN_PATTERNS[index].clone()),
    );
    simple.white_space = match name {
        "string" | "anySimpleType" => WhiteSpace::Preserve,
        "normalizedString" => WhiteSpace::Replace,
        _ => WhiteSpace::Collapse,
    };
    simple
}
