//! One schema's keywords, compiled.

use std::collections::HashSet;
use std::fmt;
use std::ops::{BitAnd, BitOr};

use indexmap::IndexMap;

use super::{Format, Pattern, SchemaId};
use crate::formats::json::{Decimal, Member, Value};

/// A compiled JSON Schema.
#[derive(Debug, Default)]
pub struct Schema {
    /// The name that references know it by.
    pub name: Option<String>,
    /// Its own `type`. The schema `false` has none.
    pub types: Types,
    /// The types that can pass, once its subschemas are taken into account.
    pub admits: Types,
    /// OpenAPI 3.0's `nullable`: null passes, whatever else is said.
    pub nullable: bool,
    pub values: Option<Values>,
    /// The keywords that hold no schema, as draft 2020-12 spells them.
    pub plain: Vec<Member<'static>>,

    pub bounds: Vec<Bound>,
    pub multiple_of: Option<Divisor>,

    pub length: Count,
    pub pattern: Option<Pattern>,
    pub format: Option<Format>,

    pub first_items: Vec<SchemaId>,
    pub items: Option<SchemaId>,
    pub item_count: Count,
    pub unique_items: bool,
    pub contains: Option<(SchemaId, Count)>,

    pub properties: IndexMap<String, SchemaId>,
    pub pattern_properties: Vec<(Pattern, SchemaId)>,
    pub other_properties: Option<SchemaId>,
    pub property_names: Option<SchemaId>,
    pub property_count: Count,
    pub required: Vec<String>,
    pub dependent_required: Vec<(String, Vec<String>)>,
    pub dependent_schemas: Vec<(String, SchemaId)>,

    pub reference: Option<SchemaId>,
    pub all_of: Vec<SchemaId>,
    pub any_of: Vec<SchemaId>,
    pub one_of: Vec<SchemaId>,
    pub discriminator: Option<Box<Discriminator>>,
    pub not: Option<SchemaId>,
    pub condition: Option<SchemaId>,
    pub then: Option<SchemaId>,
    pub otherwise: Option<SchemaId>,
}

impl Schema {
    pub fn plain(&self, keyword: &str) -> Option<&Value<'static>> {
        let found = self.plain.iter().find(|(key, _)| key == keyword);
        found.map(|(_, value)| value)
    }

    /// The subschemas that always apply to the same value.
    pub fn parts(&self) -> impl Iterator<Item = SchemaId> {
        self.reference.iter().chain(&self.all_of).copied()
    }

    /// The subschemas that apply to the same value in some cases.
    pub fn branches(&self) -> impl Iterator<Item = SchemaId> {
        let choices = self.any_of.iter().chain(&self.one_of);
        let dependent = self.dependent_schemas.iter().map(|(_, id)| id);
        let cases = self.then.iter().chain(&self.otherwise).chain(dependent);
        choices.chain(cases).copied()
    }

    /// Every schema that is tried on the same value.
    pub(super) fn in_place(&self) -> impl Iterator<Item = SchemaId> {
        let tests = self.not.into_iter().chain(self.condition);
        self.parts().chain(self.branches()).chain(tests)
    }

    pub fn children(&self) -> impl Iterator<Item = SchemaId> {
        let patterned = self.pattern_properties.iter().map(|(_, id)| id);
        let listed = self.first_items.iter().chain(self.properties.values());
        let single = [
            self.items,
            self.contains.map(|(id, _)| id),
            self.other_properties,
            self.property_names,
        ];
        let inner = listed.chain(patterned).copied();
        inner
            .chain(single.into_iter().flatten())
            .chain(self.in_place())
    }
}

/// A set of JSON types. The default is all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const FRACTION: Self = Self(8);
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    pub(super) const NAMED: [(&str, Self, &str); 7] = [
        ("object", Self::OBJECT, "an object"),
        ("array", Self::ARRAY, "an array"),
        ("string", Self::STRING, "a string"),
        ("number", Self::NUMBER, "a number"),
        ("integer", Self::INTEGER, "an integer"),
        ("boolean", Self::BOOLEAN, "a boolean"),
        ("null", Self::NULL, "null"),
    ];

    pub fn of(value: &Value<'_>) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(text) if !text.contains(['.', 'e', 'E']) => Self::INTEGER,
            Value::Number(text) => match Decimal::parse(text) {
                Ok(number) if number.fraction_digits() == 0 => Self::INTEGER,
                _ => Self::FRACTION,
            },
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// Whether the two have a type in common.
    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether it is this type and no other, null aside.
    pub fn is_only(self, other: Self) -> bool {
        self.without(Self::NULL) == other
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.entries().map(|(name, ..)| name)
    }

    fn entries(self) -> impl Iterator<Item = (&'static str, Self, &'static str)> {
        let has_fractions = self.meets(Self::FRACTION);
        Self::NAMED
            .into_iter()
            .filter(move |(_, named, _)| match *named {
                Self::NUMBER => has_fractions,
                Self::INTEGER => self.meets(Self::INTEGER) && !has_fractions,
                named => self.meets(named),
            })
    }
}

impl Default for Types {
    fn default() -> Self {
        Self::ALL
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.entries().map(|(.., words)| words).collect();
        f.write_str(&words.join(" or "))
    }
}

/// The values of `enum` or `const`.
#[derive(Debug)]
pub struct Values {
    pub listed: Vec<Value<'static>>,
    pub(super) canonical: HashSet<Vec<u8>>,
}

/// A minimum or a maximum of a number.
#[derive(Debug)]
pub struct Bound {
    pub limit: Decimal,
    pub is_upper: bool,
    pub is_exclusive: bool,
}

impl Bound {
    pub(super) fn holds(&self, number: &Decimal) -> bool {
        match (self.is_upper, self.is_exclusive) {
            (true, true) => *number < self.limit,
            (true, false) => *number <= self.limit,
            (false, true) => *number > self.limit,
            (false, false) => *number >= self.limit,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match (self.is_upper, self.is_exclusive) {
            (true, true) => "less than",
            (true, false) => "at most",
            (false, true) => "more than",
            (false, false) => "at least",
        };
        write!(f, "{words} {}", self.limit)
    }
}

/// `multipleOf`, as a whole number and the places that its point was moved to make one.
#[derive(Debug)]
pub struct Divisor {
    pub number: Decimal,
    whole: u128,
    places: usize,
}

impl Divisor {
    pub(super) const MAX_DIGITS: usize = 36;

    pub(super) fn new(number: Decimal) -> Option<Self> {
        let places = number.fraction_digits();
        let digits: String = shifted(&number, places).map(char::from).collect();
        let whole = digits.parse().ok()?;
        let fits = (1..10u128.pow(Self::MAX_DIGITS as u32)).contains(&whole);
        (fits && !number.to_string().starts_with('-')).then_some(Self {
            number,
            whole,
            places,
        })
    }

    pub(super) fn divides(&self, number: &Decimal) -> bool {
        let carry = |rest: u128, digit: u8| (rest * 10 + u128::from(digit - b'0')) % self.whole;
        number.fraction_digits() <= self.places && shifted(number, self.places).fold(0, carry) == 0
    }
}

/// The digits before the point, once that has moved right by so many places.
fn shifted(number: &Decimal, places: usize) -> impl Iterator<Item = u8> {
    let text = number.to_string();
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction:0<places$.places$}");
    digits.into_bytes().into_iter()
}

/// A `min…` and a `max…` keyword.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count {
    pub min: u64,
    pub max: u64,
}

impl Count {
    /// Describes how `found` is out of range, if it is. `things` names what is counted.
    pub fn violation(self, found: u64, things: &str) -> Option<String> {
        let (words, limit) = match found {
            _ if found < self.min => ("at least", self.min),
            _ if found > self.max => ("at most", self.max),
            _ => return None,
        };
        Some(format!(
            "the number of {things} is {found}; expected {words} {limit}"
        ))
    }
}

impl Default for Count {
    fn default() -> Self {
        Self {
            min: 0,
            max: u64::MAX,
        }
    }
}

/// The property whose value chooses a branch of `oneOf` or `anyOf`.
#[derive(Debug)]
pub struct Discriminator {
    pub property: String,
    pub branches: IndexMap<String, SchemaId>,
}
