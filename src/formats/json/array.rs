//! A JSON array. A long one in a large message is kept as its text, since a tree takes many times the size
//! of its text, and the bulk of such a message is in arrays that are read one item at a time.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use super::Value;
use super::parse::items_of;
use crate::formats::meter;

/// A JSON array. Dereferencing it builds all the items of a long one, which [`Array::each`] and [`Array::try_map`]
/// avoid.
#[derive(Debug, Clone)]
pub struct Array<'a>(Form<'a>);

#[derive(Debug, Clone)]
enum Form<'a> {
    Built(Vec<Value<'a>>),
    Long(Box<Long<'a>>),
}

#[derive(Debug, Clone)]
struct Long<'a> {
    /// Valid JSON with at least one item. Borrowed text is as a message had it, and owned text is as
    /// [`Value::to_vec`] writes it.
    text: Cow<'a, str>,
    len: usize,
    built: OnceLock<Vec<Value<'static>>>,
}

impl<'a> Array<'a> {
    pub(super) fn long(text: Cow<'a, str>, len: usize) -> Self {
        let built = OnceLock::new();
        Self(Form::Long(Box::new(Long { text, len, built })))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Built(items) => items.len(),
            Form::Long(long) => long.len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The text of a long one.
    pub fn text(&self) -> Option<&str> {
        match &self.0 {
            Form::Built(_) => None,
            Form::Long(long) => Some(&long.text),
        }
    }

    /// The items, one at a time.
    pub fn each(&self) -> impl Iterator<Item = Cow<'_, Value<'_>>> {
        let (built, long) = match &self.0 {
            Form::Built(items) => (&items[..], None),
            Form::Long(long) => (&[][..], Some(items_of(&long.text))),
        };
        let parsed = long.into_iter().flatten().map(Cow::Owned);
        built.iter().map(Cow::Borrowed).chain(parsed)
    }

    /// The array of what `change` makes of each item. `None` leaves an item out.
    pub fn try_map<E>(
        self,
        mut change: impl for<'v> FnMut(Value<'v>) -> Result<Option<Value<'v>>, E>,
    ) -> Result<Self, E> {
        match self.0 {
            Form::Built(items) => {
                let changed = items.into_iter().map(change);
                changed.filter_map(Result::transpose).collect()
            }
            Form::Long(long) => long.rewrite(&mut change),
        }
    }

    pub(super) fn for_each_mut(&mut self, change: fn(&mut Value<'_>)) {
        match &mut self.0 {
            Form::Built(items) => items.iter_mut().for_each(change),
            Form::Long(long) => *self = long.rewrite_each(change),
        }
    }

    pub(super) fn into_owned(self) -> Array<'static> {
        match self.0 {
            Form::Built(items) => items.into_iter().map(Value::into_owned).collect(),
            Form::Long(long) => match long.text {
                Cow::Owned(text) => Array::long(text.into(), long.len),
                Cow::Borrowed(_) => long.rewrite_each(|_| {}),
            },
        }
    }

    pub(super) fn to_owned_array(&self) -> Array<'static> {
        match &self.0 {
            Form::Built(items) => items.iter().map(Value::to_owned_value).collect(),
            Form::Long(long) => {
                meter::reserve(self.written().map_or(0, str::len));
                Array::long(long.text.clone(), long.len).into_owned()
            }
        }
    }

    /// Its approximate size as JSON, as [`Value::size`] gives it.
    pub(super) fn size(&self) -> usize {
        match &self.0 {
            Form::Built(items) => 2 + items.iter().map(|item| item.size() + 1).sum::<usize>(),
            Form::Long(long) => long.text.len(),
        }
    }

    /// Its text, if it has one that is as [`Value::to_vec`] would write it.
    pub(super) fn written(&self) -> Option<&str> {
        match &self.0 {
            Form::Long(long) if matches!(long.text, Cow::Owned(_)) => Some(&long.text),
            _ => None,
        }
    }
}

impl Long<'_> {
    fn build(&self) -> Vec<Value<'static>> {
        meter::reserve(self.len * size_of::<Value>());
        let mut items = Vec::with_capacity(self.len);
        items.extend(items_of(&self.text).map(Value::into_owned));
        items
    }

    fn rewrite<E>(
        &self,
        mut change: impl for<'v> FnMut(Value<'v>) -> Result<Option<Value<'v>>, E>,
    ) -> Result<Array<'static>, E> {
        let (mut out, mut len) = (vec![b'['], 0);
        for item in items_of(&self.text) {
            if let Some(item) = change(item)? {
                item.append_to(&mut out);
                out.push(b',');
                len += 1;
            }
        }
        if len == 0 {
            return Ok(Array::default());
        }
        super::write::close(&mut out, b']');
        out.shrink_to_fit();
        let text = String::from_utf8(out).expect("JSON is UTF-8");
        Ok(Array::long(text.into(), len))
    }

    fn rewrite_each(&self, change: fn(&mut Value<'_>)) -> Array<'static> {
        let Ok(array) = self.rewrite::<std::convert::Infallible>(|mut item| {
            change(&mut item);
            Ok(Some(item))
        });
        array
    }
}

impl<'a> Deref for Array<'a> {
    type Target = Vec<Value<'a>>;

    fn deref(&self) -> &Self::Target {
        match &self.0 {
            Form::Built(items) => items,
            Form::Long(long) => long.built.get_or_init(|| long.build()),
        }
    }
}

impl DerefMut for Array<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        if let Form::Long(long) = &mut self.0 {
            self.0 = Form::Built(long.built.take().unwrap_or_else(|| long.build()));
        }
        match &mut self.0 {
            Form::Built(items) => items,
            Form::Long(_) => unreachable!("it has just been built"),
        }
    }
}

impl Default for Array<'_> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.each().eq(other.each())
    }
}

impl<'a> From<Vec<Value<'a>>> for Array<'a> {
    fn from(items: Vec<Value<'a>>) -> Self {
        Self(Form::Built(items))
    }
}

impl<'a> FromIterator<Value<'a>> for Array<'a> {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<'a> IntoIterator for Array<'a> {
    type Item = Value<'a>;
    type IntoIter = std::vec::IntoIter<Value<'a>>;

    fn into_iter(mut self) -> Self::IntoIter {
        std::mem::take(&mut *self).into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::Form;
    use crate::formats::json::{Value, parse, parse_message};

    fn message() -> String {
        let row = |n| format!(r#" {{"z": "\u00e9{n}", "a": [ {n}, 1.10 ]}} "#);
        let rows = Vec::from_iter((0..10_000).map(row)).join(",");
        format!(r#"{{"rows": [{rows}], "nested": [[], [{rows}]], "short": [1]}}"#)
    }

    #[test]
    fn a_long_array_reads_and_writes_as_a_built_one_does() {
        let text = message();
        let mut built = parse(text.as_bytes()).unwrap();
        let mut long = parse_message(text.as_bytes()).unwrap();
        let is_long = |key| matches!(long.get(key), Some(Value::Array(array)) if matches!(array.0, Form::Long(_)));
        assert_eq!(
            ["rows", "nested", "short"].map(is_long),
            [true, true, false]
        );
        assert_eq!(long, built);
        assert_eq!(long.to_vec(), built.to_vec());
        assert_eq!(long.to_pretty_vec(), built.to_pretty_vec());
        assert_eq!(long.to_owned_value().to_vec(), built.to_vec());
        assert_eq!(
            long.get("rows").unwrap().items(),
            built.get("rows").unwrap().items()
        );
        built.sort_keys();
        long.sort_keys();
        assert_eq!(long.to_vec(), built.to_vec());
    }

    #[test]
    fn an_error_deep_in_a_long_array_is_found_at_once() {
        let text = message().replacen(r#""a": [ 9000,"#, r#""z": [ 9000,"#, 1);
        assert_eq!(
            parse_message(text.as_bytes()).unwrap_err().to_string(),
            parse(text.as_bytes()).unwrap_err().to_string()
        );
    }
}
