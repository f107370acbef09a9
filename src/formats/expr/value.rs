//! JSON as CEL values and back. CEL has only 64-bit numbers, so any other carries its digits along.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{Adder, Comparer, Divider, Indexer, Multiplier, Negator, Subtractor};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString,
    CelTimestamp, CelUInt, Type,
};
use cel::common::value::{CowVal, FromVal, Val};
use cel::objects::Opaque;
use chrono::SecondsFormat;
use parking_lot::Mutex;

use super::demand::{Demand, WHOLE};
use crate::formats::json::{Member, Value};
use crate::formats::meter;

/// The field of an [`Exact`] that holds its digits.
const DIGITS: &str = "digits";

/// Converts what is demanded of a value, and leaves the rest out.
pub(super) fn to_cel<'v>(json: &'v Value<'_>, demand: &Demand) -> Box<dyn Val + 'v> {
    convert(json, demand, CelString::from)
}

fn to_owned_cel(json: &Value<'_>, demand: &Demand) -> Box<dyn Val> {
    convert(json, demand, |text| CelString::from(text.to_owned()))
}

fn convert<'j, 'v>(
    json: &'j Value<'_>,
    demand: &Demand,
    string: fn(&'j str) -> CelString<'v>,
) -> Box<dyn Val + 'v> {
    meter::check();
    match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::String(text) => Box::new(string(text)),
        Value::Number(digits) => match (digits.parse::<i64>(), digits.parse::<u64>()) {
            (Ok(number), _) => Box::new(CelInt::from(number)),
            (_, Ok(number)) => Box::new(CelUInt::from(number)),
            _ => Box::new(Exact {
                double: CelDouble::from(digits.parse().unwrap_or(f64::NAN)),
                digits: CelString::from(digits.to_string()),
            }),
        },
        Value::Array(items) => {
            let mut converted = Vec::new();
            if let Some(demand) = demand.items() {
                converted.extend(items.each().map(|item| match item {
                    Cow::Borrowed(item) => convert(item, demand, string),
                    Cow::Owned(item) => to_owned_cel(&item, demand),
                }));
            }
            Box::new(CelList::from(converted))
        }
        Value::Object(members) => {
            let entries = members.iter().filter_map(|(key, member)| {
                let member = convert(member, demand.member(key)?, string);
                Some((CelMapKey::String(string(key)), member))
            });
            let mut map = HashMap::with_capacity(demand.most_of(members.len()));
            map.extend(entries);
            Box::new(CelMap::from(map))
        }
    }
}

pub(super) fn parse_json<'b, 'v>(
    arguments: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let text = CelString::from_val(arguments[0].as_ref()).map_or("", CelString::inner);
    let json = crate::formats::json::parse_message(text.as_bytes())
        .map_err(|error| ExecutionError::function_error("parseJson", error))?;
    Ok(CowVal::Owned(to_owned_cel(&json, &WHOLE)))
}

pub(super) fn write_json<'b, 'v>(
    arguments: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let json = to_json(arguments[0].as_ref())
        .map_err(|kind| ExecutionError::function_error("toJson", kind))?;
    Ok(CowVal::Owned(Box::new(CelString::from(json.to_text()))))
}

/// A number that CEL would round, as the text of its digits. Any other value is left as it is.
pub(super) fn as_written<'b, 'v>(
    mut arguments: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.remove(0);
    Ok(
        match CelDouble::from_val(value.as_ref()).and_then(|_| digits_of(value.as_ref())) {
            Some(digits) => CowVal::Owned(Box::new(CelString::from(digits))),
            None => value,
        },
    )
}

fn digits_of(double: &dyn Val) -> Option<String> {
    let digits = double.as_indexer()?.get(&CelString::from(DIGITS)).ok()?;
    Some(CelString::from_val(digits.as_ref())?.inner().to_owned())
}

/// The names of internal functions, which no expression can write.
pub(super) const AS_WRITTEN: &str = "@as_written";
pub(super) const CAPTURE: &str = "@capture";

/// A result that is being passed out of an evaluation. It is taken once, and so is never copied.
#[derive(Debug)]
struct Captured(Mutex<Option<Outcome>>);

/// An expression's value, if it has one. The error names what JSON has no form for.
type Outcome = Result<Option<Value<'static>>, String>;

impl PartialEq for Captured {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Captured {}

impl Opaque for Captured {
    fn runtime_type_name(&self) -> &str {
        CAPTURE
    }
}

/// Takes a result as JSON from inside the evaluation. The only entry point that enforces CEL's
/// limits converts its result on the way out, which would round an [`Exact`].
pub(super) fn capture<'b, 'v>(
    arguments: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let result = arguments[0].as_ref();
    let value = CelOptional::from_val(result).map_or(Some(result), CelOptional::inner);
    let json = Captured(Mutex::new(Some(value.map(to_json).transpose())));
    <Box<dyn Val>>::try_from(cel::Value::Opaque(Arc::new(json))).map(CowVal::Owned)
}

/// Takes the JSON that [`capture`] has wrapped.
pub(super) fn captured(result: &cel::Value) -> Outcome {
    let cel::Value::Opaque(opaque) = result else {
        unreachable!("`capture` made it")
    };
    let captured = opaque.downcast_ref::<Captured>();
    (captured.and_then(|captured| captured.0.lock().take())).expect("`capture` made it")
}

fn to_json(value: &dyn Val) -> Result<Value<'static>, String> {
    // A list may hold one large string many times over, at no cost until it is copied out.
    meter::check();
    let number = |digits: String| Ok(Value::Number(digits.into()));
    if let Some(text) = CelString::from_val(value) {
        Ok(Value::String(text.inner().to_owned().into()))
    } else if let Some(flag) = CelBool::from_val(value) {
        Ok(Value::Bool(**flag))
    } else if let Some(whole) = CelInt::from_val(value) {
        number(whole.to_string())
    } else if let Some(whole) = CelUInt::from_val(value) {
        number(whole.to_string())
    } else if let Some(double) = CelDouble::from_val(value) {
        match digits_of(value) {
            Some(digits) => number(digits),
            None if double.is_finite() => number(double.to_string()),
            None => Err(double.to_string()),
        }
    } else if let Some(time) = CelTimestamp::from_val(value) {
        let text = time.inner().to_rfc3339_opts(SecondsFormat::AutoSi, true);
        Ok(Value::String(text.into()))
    } else if CelNull::from_val(value).is_some() {
        Ok(Value::Null)
    } else if let Some(list) = CelList::from_val(value) {
        list.inner()
            .iter()
            .map(|item| to_json(item.as_ref()))
            .collect::<Result<_, _>>()
            .map(Value::Array)
    } else if let Some(map) = CelMap::from_val(value) {
        let mut members = Vec::new();
        for (key, member) in map.inner() {
            let key = CelString::from_val(key.inner()).ok_or("a map whose keys are not strings")?;
            members.push((key.inner().to_owned().into(), to_json(member.as_ref())?));
        }
        // A CEL map has no order, and the result must not vary from run to run.
        members.sort_by(|first: &Member, second| first.0.cmp(&second.0));
        Ok(Value::Object(members))
    } else {
        Err(format!("a value of the type {}", value.get_type().name()))
    }
}

/// A number that acts as a double in every operator, and keeps the digits that it was written with.
#[derive(Debug, Clone)]
struct Exact {
    double: CelDouble,
    digits: CelString<'static>,
}

macro_rules! operators_of_the_double {
    ($($accessor:ident: $operator:ident),*) => {$(
        fn $accessor<'b, 'v>(&'b self) -> Option<&'b (dyn $operator + 'v)> where Self: 'v {
            Some(&self.double)
        }
    )*};
}

impl Val for Exact {
    operators_of_the_double!(as_adder: Adder, as_subtractor: Subtractor, as_multiplier: Multiplier, as_divider: Divider, as_negator: Negator);

    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelDouble::cel_type()
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(&self.double)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.double.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(&self.double)
    }
}

impl Indexer for Exact {
    fn get<'b, 'v>(&'b self, field: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        match CelString::from_val(field).map(CelString::inner) {
            Some(DIGITS) => Ok(CowVal::Owned(Box::new(self.digits.clone()))),
            other => Err(ExecutionError::no_such_key(other.unwrap_or_default())),
        }
    }

    fn steal<'v>(self: Box<Self>, field: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(field).map(CowVal::into_owned)
    }
}
