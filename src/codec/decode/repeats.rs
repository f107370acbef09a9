//! A large message is mostly records that differ only in their values. Once one has been read, the
//! next need only be compared with it.
//!
//! If content is the same as some earlier content of its type, byte for byte apart from plain
//! values, and stands at the same depth under the same declarations, then so is its JSON. The
//! layouts that a type has been seen in are kept as a tree, since optional fields make them branch.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Decoder, Drift, Result};
use crate::codec::{Object, Scalar};
use crate::xml::{Shortcuts, plain_text_at};

/// In a shorter message there is too little to gain.
const LEAST_MESSAGE: usize = 4096;
const MAX_RECORD: usize = 16 * 1024;
const MAX_STEPS: usize = 4096;
const MAX_KEPT_JSON: usize = 256 * 1024;
const MAX_BRANCHES: usize = 8;
/// How many more misses than hits a type may have, before no more of its records are compared.
const PATIENCE: usize = 16;

#[derive(Default)]
pub(super) struct Repeats<'p, 'a> {
    /// By the address of the object's plan.
    kinds: FxHashMap<usize, Kind>,
    steps: Vec<Step<'p, 'a>>,
    json: Vec<u8>,
    /// The plain values of the records that are being learnt, and how many of those are open.
    values: Vec<Value<'p>>,
    learning: usize,
    /// Counts what has been done that a copy of the output would not do again.
    upsets: usize,
}

#[derive(Clone, Copy)]
struct Kind {
    place: (usize, usize),
    first: Option<usize>,
    patience: usize,
}

/// What stands before a value, or after the last one.
struct Step<'p, 'a> {
    xml: &'a [u8],
    json: Range<usize>,
    value: Option<&'p Scalar>,
    next: Option<usize>,
    /// The step to try if this one does not fit.
    branch: Option<usize>,
}

/// Its text is the same in the message and the output.
#[derive(Clone, Copy)]
pub(super) struct Value<'p> {
    pub scalar: &'p Scalar,
    pub in_xml: usize,
    pub in_json: usize,
    pub length: usize,
}

impl<'p> Repeats<'p, '_> {
    #[inline(always)]
    pub fn note(&mut self, value: Value<'p>) {
        if self.learning > 0 {
            self.values.push(value);
            if self.values.len() > MAX_STEPS {
                self.values.clear();
                self.upset();
            }
        }
    }

    /// Output has been moved, or state has changed, so no open record can stand for another.
    pub fn upset(&mut self) {
        self.upsets += 1;
    }
}

impl<'p, 'a> Decoder<'p, 'a> {
    /// Writes the members for the children of the element that has just been opened.
    #[inline(always)]
    pub(super) fn record(&mut self, object: &Object) -> Result<()> {
        match self.reader.shortcuts {
            Shortcuts::WhereTheyPay if self.reader.document().len() >= LEAST_MESSAGE => {
                self.compared_record(object)
            }
            Shortcuts::Always => self.compared_record(object),
            _ => self.members(object, None),
        }
    }

    fn compared_record(&mut self, object: &Object) -> Result<()> {
        let Some(place) = self.reader.place() else {
            return self.members(object, None);
        };
        let key = std::ptr::from_ref(object).addr();
        // Most types come once, so the first record is not learnt.
        let Some(&(mut kind)) = self.repeats.kinds.get(&key) else {
            self.repeats.kinds.insert(
                key,
                Kind {
                    place,
                    first: None,
                    patience: PATIENCE,
                },
            );
            return self.members(object, None);
        };
        if kind.patience == 0 {
            return self.members(object, None);
        }
        if kind.place != place {
            (kind.place, kind.first) = (place, None);
        }
        if self.copy_record(kind.first) {
            kind.patience += 1;
        } else {
            kind.patience -= 1;
            self.learn_record(object, &mut kind.first)?;
        }
        self.repeats.kinds.insert(key, kind);
        Ok(())
    }

    /// Reads the rest of the element if its content has a known layout. Otherwise it does nothing.
    #[inline(never)]
    fn copy_record(&mut self, mut next: Option<usize>) -> bool {
        let (document, mut position) = (self.reader.document(), self.reader.position());
        let (start, noted) = (self.out.len(), self.repeats.values.len());
        while let Some(index) = next {
            let step = &self.repeats.steps[index];
            next = step.branch;
            if !document.as_bytes()[position..].starts_with(step.xml) {
                continue;
            }
            let (json, in_xml) = (
                &self.repeats.json[step.json.clone()],
                position + step.xml.len(),
            );
            let Some(scalar) = step.value else {
                // Past the limit, the general way says where it was reached.
                if self.out.len() + json.len() + self.strays.len() < self.max_output
                    && self.reader.close_at(in_xml)
                {
                    self.out.extend_from_slice(json);
                    return true;
                }
                continue;
            };
            if let Some(text) = plain_text_at(document, in_xml)
                && scalar.simple.is_plain(text)
            {
                self.out.extend_from_slice(json);
                let (in_json, length) = (self.out.len(), text.len());
                self.out.extend_from_slice(text.as_bytes());
                (position, next) = (in_xml + length, step.next);
                self.repeats.note(Value {
                    scalar,
                    in_xml,
                    in_json,
                    length,
                });
            }
        }
        self.out.truncate(start);
        self.repeats.values.truncate(noted);
        false
    }

    #[inline(never)]
    fn learn_record(&mut self, object: &Object, first: &mut Option<usize>) -> Result<()> {
        let (in_xml, in_json, noted) = (
            self.reader.position(),
            self.out.len(),
            self.repeats.values.len(),
        );
        let before = self.side_effects();
        self.repeats.learning += 1;
        let read = self.members(object, None);
        self.repeats.learning -= 1;
        if read.is_ok()
            && self.side_effects() == before
            && self.reader.position() - in_xml <= MAX_RECORD
        {
            let xml = &self.reader.document().as_bytes()[..self.reader.position()];
            let end_tag = memchr::memrchr(b'<', xml).expect("the element has an end tag");
            self.repeats.add(
                first,
                (&xml[..end_tag], in_xml),
                (&self.out, in_json),
                noted,
            );
        }
        if self.repeats.learning == 0 {
            self.repeats.values.clear();
        }
        read
    }

    fn side_effects(&self) -> (Drift, [usize; 4]) {
        (
            self.drift,
            [
                self.repeats.upsets,
                self.strays.len(),
                self.allowance,
                self.growth.get(),
            ],
        )
    }
}

impl<'a> Repeats<'_, 'a> {
    /// Adds the layout of a record, which is the end of `xml` and `json` from these places on.
    fn add(
        &mut self,
        first: &mut Option<usize>,
        (xml, mut in_xml): (&'a [u8], usize),
        (json, mut in_json): (&[u8], usize),
        noted: usize,
    ) {
        let values = &self.values[noted..];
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
