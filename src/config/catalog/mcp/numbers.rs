//! Keeps numbers exact on their way through a JavaScript client, which holds each as a 64-bit float.
//!
//! A 64-bit integer or a decimal is a string in a tool's arguments and results. So is any other number that a float
//! would change. The operation itself sends and gets plain numbers.

use std::ptr;

use rustc_hash::FxHashMap;

use super::types::{Types, of_item, of_member, type_names};
use crate::config::catalog::public_schema::json::{Json, array, text};
use crate::formats::json::{self, Decimal, Value, pointer_segment};
use crate::formats::meter;
use crate::problem::FieldError;

/// The largest integer that no other is rounded to.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// A float keeps any decimal of this many significant digits.
const SAFE_DIGITS: usize = 15;

/// What a schema says of the size of its numbers.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Small,
    Float,
    /// A 64-bit integer or a decimal.
    Wide,
    Unstated,
}

impl Width {
    /// `None` for a schema whose `type` names no number.
    fn of(schema: &Json) -> Option<Self> {
        type_names(schema).find(|name| is_numeric(name))?;
        Some(match schema.get("format").and_then(Value::as_str) {
            Some("int8" | "int16" | "int32" | "uint8" | "uint16" | "uint32") => Self::Small,
            Some("float" | "double") => Self::Float,
            Some("int64" | "uint64" | "decimal") => Self::Wide,
            _ => Self::Unstated,
        })
    }
}

fn is_numeric(type_name: &str) -> bool {
    matches!(type_name, "integer" | "number")
}

/// Changes one schema, and none inside it, to describe its numbers as a client has them.
pub(super) fn describe(schema: &mut Json) {
    let width = Width::of(schema);
    if !matches!(width, Some(Width::Wide | Width::Unstated)) {
        return;
    }
    let is_wide = width == Some(Width::Wide);
    let note = match type_names(schema).any(|name| name == "number") {
        true => "A decimal number, in quotes.",
        false => "An integer, in quotes.",
    };
    let kept =
        type_names(schema).filter(|name| *name != "string" && !(is_wide && is_numeric(name)));
    let names = Vec::from_iter(kept.chain(["string"]).map(text));
    let names = <[_; 1]>::try_from(names).map_or_else(array, |[only]| only);
    schema.insert("type", names);
    if !is_wide {
        return;
    }
    schema.remove("format");
    for keyword in ["enum", "const", "examples", "default"] {
        match schema.get_mut(keyword) {
            Some(Value::Array(values)) => values.iter_mut().for_each(quote),
            Some(value) => quote(value),
            None => {}
        }
    }
    let before = schema.get("description").and_then(Value::as_str);
    let description = Vec::from_iter(before.into_iter().chain([note])).join(" ");
    schema.insert("description", text(&description));
}

fn quote(value: &mut Value<'_>) {
    if let Value::Number(digits) = value {
        *value = Value::String(std::mem::take(digits));
    }
}

/// Quotes the numbers in a reply that [`describe`] says are strings.
pub(super) fn for_client(reply: &mut Value<'_>, schema: Option<&Json>, types: &Types) {
    let mut visit = |value: &mut Value<'_>, kinds: Kinds, _: &[Step<'_>]| {
        if let Value::Number(digits) = value
            && (kinds.is_wide || !(kinds.is_float || survives_a_float(digits)))
        {
            quote(value);
        }
    };
    Place::new(Vec::from_iter(schema)).walk(reply, types, &mut Vec::new(), &mut visit);
}

/// Takes the quotes off the numbers in a tool's arguments. Returns an error for each number that came with none, and
/// that the client may have rounded.
pub(super) fn from_client(
    arguments: &mut Value<'_>,
    schema: &Json,
    types: &Types,
) -> Vec<FieldError> {
    const UNQUOTED: &str =
        "expected this number in quotes, since a client may round one of so many digits";
    let mut errors = Vec::new();
    let mut visit = |value: &mut Value<'_>, kinds: Kinds, path: &[Step<'_>]| match value {
        Value::String(digits) if kinds.is_numeric && !kinds.is_text && json::is_number(digits) => {
            *value = Value::Number(std::mem::take(digits));
        }
        Value::Number(digits)
            if !kinds.is_float && may_be_rounded(digits, kinds.is_text || kinds.is_wide) =>
        {
            errors.push(FieldError {
                pointer: path.iter().map(Step::segment).collect(),
                detail: UNQUOTED.to_owned(),
            });
        }
        _ => {}
    };
    Place::new(vec![schema]).walk(arguments, types, &mut Vec::new(), &mut visit);
    errors
}

fn survives_a_float(digits: &str) -> bool {
    if digits.len() <= SAFE_DIGITS && !digits.contains(['e', 'E']) {
        return true;
    }
    let printed = digits.parse::<f64>().unwrap_or(f64::NAN).to_string();
    matches!((Decimal::parse(digits), Decimal::parse(&printed)), (Ok(own), Ok(printed)) if own == printed)
}

fn may_be_rounded(digits: &str, is_decimal: bool) -> bool {
    let has_long_fraction = || {
        Decimal::parse(digits)
            .is_ok_and(|own| own.fraction_digits() > 0 && own.total_digits() > SAFE_DIGITS)
    };
    digits.len() > SAFE_DIGITS && is_decimal && has_long_fraction()
        || digits
            .parse::<f64>()
            .is_ok_and(|own| own.abs() > MAX_SAFE_INTEGER)
}

/// One step of the way to a value.
enum Step<'v> {
    Key(&'v str),
    Index(usize),
}

impl Step<'_> {
    fn segment(&self) -> String {
        match self {
            Self::Key(key) => pointer_segment(&format!("{key:.200}")),
            Self::Index(index) => format!("/{index}"),
        }
    }
}

/// Whether a value is or may hold a number, in quotes or not. No other needs its schemas looked up.
fn may_hold_number(value: &Value<'_>) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::String(text) => json::is_number(text),
        Value::Number(_) | Value::Array(_) | Value::Object(_) => true,
    }
}

/// What at least one of a value's schemas allows it to be.
#[derive(Clone, Copy)]
struct Kinds {
    is_numeric: bool,
    is_text: bool,
    is_float: bool,
    is_wide: bool,
}

impl Kinds {
    fn of(schemas: &[&Json]) -> Self {
        let has = |test: fn(&str) -> bool| schemas.iter().any(|own| type_names(own).any(test));
        let has_width = |width| schemas.iter().any(|own| Width::of(own) == Some(width));
        Self {
            is_numeric: has(is_numeric),
            is_text: has(|name| name == "string"),
            is_float: has_width(Width::Float),
            is_wide: has_width(Width::Wide),
        }
    }
}

/// A place in a value, such as one field of a list's records. Its schemas are looked up once for all those records.
struct Place<'s> {
    given: Vec<&'s Json>,
    /// One for each set of schemas that has applied here. Only a discriminator makes them differ.
    variants: Vec<Variant<'s>>,
    is_discriminated: bool,
}

struct Variant<'s> {
    schemas: Vec<&'s Json>,
    kinds: Kinds,
    /// The members that are declared, as far as they have been met.
    members: FxHashMap<&'s str, Place<'s>>,
    /// The place of every other member.
    others: Option<Box<Place<'s>>>,
    /// The place of each item that `prefixItems` names, and then that of the rest.
    items: Vec<Place<'s>>,
}

impl<'s> Place<'s> {
    fn new(given: Vec<&'s Json>) -> Self {
        Self {
            given,
            variants: Vec::new(),
            is_discriminated: false,
        }
    }

    /// Calls `visit` with each number in a value, in quotes or not, what its schemas allow, and the way to it.
    fn walk<'v, 't>(
        &mut self,
        value: &'v mut Value<'t>,
        types: &'s Types,
        path: &mut Vec<Step<'v>>,
        visit: &mut impl FnMut(&mut Value<'t>, Kinds, &[Step<'_>]),
    ) {
        meter::check();
        let variant = self.variant_for(value, types);
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(_) | Value::String(_) => visit(value, variant.kinds, path),
            Value::Array(items) => {
                let places = variant.items();
                let last = places.len() - 1;
                for (index, item) in items.iter_mut().enumerate() {
                    path.push(Step::Index(index));
                    places[index.min(last)].walk(item, types, path, visit);
                    path.pop();
                }
            }
            Value::Object(members) => {
                for (key, member) in members.iter_mut().filter(|(_, own)| may_hold_number(own)) {
                    path.push(Step::Key(key));
                    variant.member(key).walk(member, types, path, visit);
                    path.pop();
                }
            }
        }
    }

    fn variant_for(&mut self, value: &Value<'_>, types: &'s Types) -> &mut Variant<'s> {
        if !self.variants.is_empty() && !self.is_discriminated {
            return &mut self.variants[0];
        }
        let schemas = types.applying_to(value, self.given.clone());
        self.is_discriminated |= schemas.iter().any(|own| own.get("discriminator").is_some());
        let address = |schema: &&Json| ptr::from_ref(*schema);
        let is_same =
            |own: &Variant<'_>| (own.schemas.iter().map(address)).eq(schemas.iter().map(address));
        match self.variants.iter().position(is_same) {
            Some(known) => &mut self.variants[known],
            None => self.variants.push_mut(Variant {
                kinds: Kinds::of(&schemas),
                schemas,
                members: FxHashMap::default(),
                others: None,
                items: Vec::new(),
            }),
        }
    }
}

impl<'s> Variant<'s> {
    fn member(&mut self, key: &str) -> &mut Place<'s> {
        if self.members.contains_key(key) {
            return self.members.get_mut(key).expect("it is there");
        }
        let place = || Place::new(of_member(&self.schemas, key));
        let properties = self.schemas.iter().filter_map(|own| own.get("properties"));
        match (properties.flat_map(Value::members)).find(|(name, _)| name == key) {
            Some((name, _)) => self.members.entry(name).or_insert_with(place),
            None => self.others.get_or_insert_with(|| Box::new(place())),
        }
    }

    fn items(&mut self) -> &mut [Place<'s>] {
        if self.items.is_empty() {
            let leading = self.schemas.iter().filter_map(|own| own.get("prefixItems"));
            let count = leading.map(|all| all.items().len()).max().unwrap_or(0);
            let place = |index| Place::new(of_item(&self.schemas, index));
            self.items = Vec::from_iter((0..=count).map(place));
        }
        &mut self.items
    }
}
