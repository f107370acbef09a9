//! The fast path for large messages, which are mostly records that differ only in their values. Once one has been
//! read, the next need only be compared with it.
//!
//! If content is the same as some earlier content of its type, byte for byte apart from plain values, and stands at
//! the same depth under the same declarations, then so is its JSON.

use rustc_hash::FxHashMap;

use super::layouts::{Layouts, MAX_STEPS, Value};
use super::{Decoder, Result};
use crate::formats::xml::Shortcuts;
use crate::soap::codec::Object;

/// The shortest message that takes this path. In a shorter one there is too little to gain.
const MIN_MESSAGE: usize = 4096;
const MAX_RECORD: usize = 16 * 1024;
/// How many more misses than hits a type may have, before no more of its records are compared.
const MAX_NET_MISSES: usize = 16;

#[derive(Default)]
pub(super) struct Repeats<'p, 'a> {
    /// An index into `kinds`, by the address of the object's plan.
    indexes: FxHashMap<usize, usize>,
    kinds: Vec<Kind>,
    layouts: Layouts<'p, 'a>,
    /// The plain values of the records that are being learnt, and how many of those are open.
    values: Vec<Value<'p>>,
    learning: usize,
    /// Counts the side effects that a copy of the output would not repeat.
    invalidations: usize,
}

/// What is known of the records of one type.
struct Kind {
    context: (usize, usize),
    first: Option<usize>,
    misses_left: usize,
}

impl<'p> Repeats<'p, '_> {
    #[inline(always)]
    pub fn note(&mut self, value: Value<'p>) {
        if self.learning > 0 {
            self.values.push(value);
            self.limit_values();
        }
    }

    /// Drops the values once there are more than a stored record could have.
    #[inline(always)]
    fn limit_values(&mut self) {
        if self.values.len() > MAX_STEPS {
            self.values.clear();
            self.invalidate();
        }
    }

    /// Invalidates the open records as layouts, since output has been moved or state has changed.
    pub fn invalidate(&mut self) {
        self.invalidations += 1;
    }
}

impl<'p, 'a> Decoder<'p, 'a> {
    /// Writes the members for the children of the element that has just been opened.
    #[inline(always)]
    pub(super) fn record(&mut self, object: &Object) -> Result<()> {
        match self.reader.shortcuts {
            Shortcuts::WhereTheyPay if self.reader.document().len() >= MIN_MESSAGE => {
                self.compared_record(object)
            }
            Shortcuts::Always => self.compared_record(object),
            _ => self.members(object, None),
        }
    }

    fn compared_record(&mut self, object: &Object) -> Result<()> {
        let Some(context) = self.reader.context() else {
            return self.members(object, None);
        };
        let key = std::ptr::from_ref(object).addr();
        // Most types come once, so the first record is not learnt.
        let Some(&index) = self.repeats.indexes.get(&key) else {
            self.repeats.indexes.insert(key, self.repeats.kinds.len());
            self.repeats.kinds.push(Kind {
                context,
                first: None,
                misses_left: MAX_NET_MISSES,
            });
            return self.members(object, None);
        };
        let kind = &self.repeats.kinds[index];
        let (mut first, misses_left) = (
            kind.first.filter(|_| kind.context == context),
            kind.misses_left,
        );
        if misses_left == 0 {
            return self.members(object, None);
        }
        if self.copy_record(first) {
            self.repeats.kinds[index].misses_left += 1;
        } else {
            self.learn_record(object, &mut first)?;
            self.repeats.kinds[index] = Kind {
                context,
                first,
                misses_left: misses_left - 1,
            };
        }
        Ok(())
    }

    /// Reads the rest of the element if its content has a known layout. Otherwise it does nothing.
    #[inline(always)]
    fn copy_record(&mut self, first: Option<usize>) -> bool {
        let (start, noted) = (self.out.len(), self.repeats.values.len());
        let (document, position) = (self.reader.document(), self.reader.position());
        let end_tag = match self.repeats.learning {
            0 => self
                .repeats
                .layouts
                .copy(first, document, position, &mut self.out, |_| {}),
            _ => self
                .repeats
                .layouts
                .copy(first, document, position, &mut self.out, |value| {
                    self.repeats.values.push(value)
                }),
        };
        // Past the limit, the general path says where it was reached.
        let is_copied = self.check_output_size().is_ok()
            && end_tag.is_some_and(|end_tag| self.reader.close_at(end_tag));
        if !is_copied {
            self.out.truncate(start);
            self.repeats.values.truncate(noted);
        }
        self.repeats.limit_values();
        is_copied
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
            self.repeats.layouts.add(
                first,
                (&xml[..end_tag], in_xml),
                (&self.out, in_json),
                &self.repeats.values[noted..],
            );
        }
        if self.repeats.learning == 0 {
            self.repeats.values.clear();
        }
        read
    }

    fn side_effects(&self) -> (u64, [usize; 4]) {
        (
            self.drift.total(),
            [
                self.repeats.invalidations,
                self.extra_nodes.len(),
                self.allowance,
                self.growth.get(),
            ],
        )
    }
}
