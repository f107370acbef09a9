//! The layouts of records that have been read: the XML between their values, and the JSON that it
//! became. Those of one type form a tree, since optional fields make them branch.

use std::ops::Range;

use crate::formats::xml::plain_text_at;
use crate::soap::codec::Scalar;
use crate::soap::xsd::simple::{Primitive, Variety};

pub(super) const MAX_STEPS: usize = 4096;
const MAX_KEPT_JSON: usize = 256 * 1024;
const MAX_BRANCHES: usize = 8;

#[derive(Default)]
pub(super) struct Layouts<'p, 'a> {
    steps: Vec<Step<'p, 'a>>,
    json: Vec<u8>,
}

/// The XML and the JSON before a value, or after the last one.
struct Step<'p, 'a> {
    xml: &'a [u8],
    json: Range<usize>,
    value: Option<&'p Scalar>,
    next: Option<usize>,
    /// The step to try if this one does not fit.
    branch: Option<usize>,
}

/// A plain value, whose text is the same in the message and the output.
#[derive(Clone, Copy)]
pub(super) struct Value<'p> {
    pub scalar: &'p Scalar,
    pub in_xml: usize,
    pub in_json: usize,
    pub length: usize,
}

impl<'p, 'a> Layouts<'p, 'a> {
    /// Writes the JSON for the content at `position` for as long as it fits a layout of the tree that
    /// starts at `next`. If all of one fits, this gives the position after it.
    #[inline(never)]
    pub fn copy(
        &self,
        mut next: Option<usize>,
        document: &str,
        position: usize,
        out: &mut Vec<u8>,
        mut note: impl FnMut(Value<'p>),
    ) -> Option<usize> {
        let mut rest = &document.as_bytes()[position..];
        loop {
            let step = &self.steps[next?];
            let fit = rest
                .strip_prefix(step.xml)
                .and_then(|after| match step.value {
                    Some(scalar) => after.split_at_checked(plain_length(scalar, document, after)?),
                    None => after.starts_with(b"</").then_some((&[], after)),
                });
            let Some((text, after)) = fit else {
                next = step.branch;
                continue;
            };
            out.extend_from_slice(&self.json[step.json.clone()]);
            let in_xml = document.len() - after.len() - text.len();
            let Some(scalar) = step.value else {
                return Some(in_xml);
            };
            note(Value {
                scalar,
                in_xml,
                in_json: out.len(),
                length: text.len(),
            });
            out.extend_from_slice(text);
            (rest, next) = (after, step.next);
        }
    }

    /// Adds the layout of a record, which is the end of `xml` and `json` from these positions on.
    pub fn add(
        &mut self,
        first: &mut Option<usize>,
        (xml, mut in_xml): (&'a [u8], usize),
        (json, mut in_json): (&[u8], usize),
        values: &[Value<'p>],
    ) {
        if self.steps.len() + values.len() >= MAX_STEPS
            || self.json.len() + json.len() - in_json > MAX_KEPT_JSON
        {
            return;
        }
        let mut previous: Option<usize> = None;
        for value in values.iter().map(Some).chain([None]) {
            let xml = &xml[in_xml..value.map_or(xml.len(), |value| value.in_xml)];
            let json = &json[in_json..value.map_or(json.len(), |value| value.in_json)];
            let eldest = previous.map_or(*first, |previous| self.steps[previous].next);
            let branches = || std::iter::successors(eldest, |index| self.steps[*index].branch);
            let known = branches().find(|index| {
                let step = &self.steps[*index];
                step.xml == xml
                    && self.json[step.json.clone()] == *json
                    && step.value.map(std::ptr::from_ref)
                        == value.map(|value| std::ptr::from_ref(value.scalar))
            });
            if known.is_none() {
                let new = Some(self.steps.len());
                match (branches().enumerate().last(), previous) {
                    (Some((count, _)), _) if count + 1 == MAX_BRANCHES => return,
                    (Some((_, youngest)), _) => self.steps[youngest].branch = new,
                    (None, Some(previous)) => self.steps[previous].next = new,
                    (None, None) => *first = new,
                }
                self.steps.push(Step {
                    xml,
                    json: self.json.len()..self.json.len() + json.len(),
                    value: value.map(|value| value.scalar),
                    next: None,
                    branch: None,
                });
                self.json.extend_from_slice(json);
            }
            previous = known.or(Some(self.steps.len() - 1));
            if let Some(value) = value {
                (in_xml, in_json) = (value.in_xml + value.length, value.in_json + value.length);
            }
        }
    }
}

/// The length of the plain value that `rest`, the end of the document, starts with.
#[inline(always)]
fn plain_length(scalar: &Scalar, document: &str, rest: &[u8]) -> Option<usize> {
    let simple = &*scalar.simple;
    match &simple.variety {
        Variety::Atomic(primitive)
            if !matches!(primitive, Primitive::String) && simple.facets.enumeration.is_none() =>
        {
            let after = primitive.after_plain(rest)?;
            after.starts_with(b"<").then_some(rest.len() - after.len())
        }
        _ => {
            let text = plain_text_at(document, document.len() - rest.len())?;
            simple.is_plain(text).then_some(text.len())
        }
    }
}
