//! Writes a message straight from its JSON text, with no tree.
//!
//! Objects that are [records](Record) are matched here. Any other value is built, and written as it is from a tree. This
//! reports no violation: at the first, the message is given up, to be written again from its tree.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Encoder;
use super::record::{Record, Slot};
use crate::formats::json::{Array, Cursor};
use crate::formats::meter;
use crate::soap::codec::Element;
use crate::soap::xsd::TypeId;

/// The most XML that is sorted. That takes a copy, for which a large request's memory budget may have no room.
const MAX_SORTED: usize = 1 << 20;

struct Stream<'e, 'p> {
    encoder: &'e mut Encoder<'p>,
    /// `None` for a type that is no record.
    records: FxHashMap<TypeId, Option<Rc<Record<'p>>>>,
    /// For each member of each open object: its rank in the schema's order, and where its XML starts.
    written: Vec<(usize, usize)>,
}

impl Encoder<'_> {
    /// Ends an open start tag, and writes the object of a whole message. The JSON lacks the outermost `wrappers`.
    pub fn stream(&mut self, type_id: TypeId, wrappers: usize, json: &str) {
        let after = Stream::new(self).message(type_id, wrappers, Cursor::new(json));
        if !after.is_some_and(|mut after| after.is_at_end()) {
            self.refuse("cannot be written without a tree");
        }
    }

    /// Writes an element for each item of a tree's long array, from the array's text. If that fails, it writes nothing.
    pub(super) fn stream_items(&mut self, element: &Element, items: &Array) -> bool {
        let Some(json) = (items.text()).filter(|_| self.may_stream && self.violations.is_empty())
        else {
            return false;
        };
        let (length, local_prefixes) = (self.out.len(), self.local_prefixes);
        let (namespaces, attachments) = (self.used_namespaces.len(), self.attachments.len());
        let is_written = Stream::new(self)
            .items(element, Cursor::new(json))
            .is_some();
        self.may_stream = is_written && self.violations.is_empty();
        if !self.may_stream {
            self.out.truncate(length);
            self.local_prefixes = local_prefixes;
            self.used_namespaces.truncate(namespaces);
            self.attachments.truncate(attachments);
            self.violations.clear();
        }
        self.may_stream
    }
}

impl<'e, 'p> Stream<'e, 'p> {
    fn new(encoder: &'e mut Encoder<'p>) -> Self {
        // Otherwise a mistake within nested arrays would double the work at each level.
        encoder.may_stream = false;
        Self {
            encoder,
            records: FxHashMap::default(),
            written: Vec::new(),
        }
    }
}

/// Each method takes a cursor at a value, and returns the one after it.
impl<'p> Stream<'_, 'p> {
    fn message<'j>(
        &mut self,
        type_id: TypeId,
        wrappers: usize,
        mut json: Cursor<'j>,
    ) -> Option<Cursor<'j>> {
        let plans = self.encoder.plans;
        let record = self
            .record(type_id)
            .filter(|_| plans[type_id].variants.is_empty())?;
        if wrappers == 0 {
            json.enter(b'{')?;
            return self.object(&record, json, true);
        }
        let inner = Some(record.slots.first()?.element).filter(|it| it.is_ordinary())?;
        self.encoder.out.push('>');
        self.encoder.open(&inner.name);
        self.encoder.xsi_type_if_encoded(inner.type_id);
        json = self.message(inner.type_id, wrappers - 1, json)?;
        self.encoder.close(&inner.name.prefixed);
        Some(json)
    }

    fn items<'j>(&mut self, element: &Element, mut json: Cursor<'j>) -> Option<Cursor<'j>> {
        json.enter(b'[')?;
        let mut is_first = true;
        while json.has_more(std::mem::take(&mut is_first), b']')? {
            (!self.encoder.has_given_up()).then_some(())?;
            json = self.element(element, json)?;
        }
        Some(json)
    }

    #[inline]
    fn record(&mut self, type_id: TypeId) -> Option<Rc<Record<'p>>> {
        let (plans, is_encoded) = (self.encoder.plans, self.encoder.encoding.is_some());
        let make = || Record::of(plans, type_id, is_encoded).map(Rc::new);
        self.records.entry(type_id).or_insert_with(make).clone()
    }

    /// Does what [`Encoder::element`] does.
    #[inline(never)]
    fn element<'j>(&mut self, element: &Element, mut json: Cursor<'j>) -> Option<Cursor<'j>> {
        let (plans, declared, mut content) = (self.encoder.plans, element.type_id, json);
        let is_array = plans.sole_array(declared).is_some();
        if content.enter(if is_array { b'[' } else { b'{' }).is_some()
            && element.is_ordinary()
            && let Some(actual) = self.actual_type(declared, &mut content)
            && let Some(record) = self.record(actual)
        {
            self.encoder.open(&element.name);
            if actual != declared || self.encoder.encoding.is_some() {
                self.encoder.xsi_type(actual);
            }
            json = if is_array {
                self.encoder.out.push('>');
                self.array(&record.slots[0], content)?
            } else {
                self.object(&record, content, plans[declared].variants.is_empty())?
            };
            self.encoder.close(&element.name.prefixed);
        } else {
            self.encoder.element(element, &json.value()?);
        }
        self.encoder.violations.is_empty().then_some(json)
    }

    /// The type of the object that has been entered. Where there is a choice, its first key must be `$type`.
    #[inline]
    fn actual_type(&self, declared: TypeId, json: &mut Cursor) -> Option<TypeId> {
        let plans = self.encoder.plans;
        if plans[declared].variants.is_empty() {
            return Some(declared);
        }
        (json.has_more(true, b'}')? && json.key()? == plans.keys.xsi_type).then_some(())?;
        self.encoder.variant(declared, json.value()?.as_str()?)
    }

    /// Writes the members of an object that has been entered. They leave in the schema's order.
    #[inline(never)]
    fn object<'j>(
        &mut self,
        record: &Record<'p>,
        mut json: Cursor<'j>,
        mut is_first: bool,
    ) -> Option<Cursor<'j>> {
        let (attributes, outer) = (record.object.attributes.len(), self.written.len());
        let (mut next, mut required, mut is_ordered, mut has_content) = (0, 0, true, false);
        while json.has_more(std::mem::take(&mut is_first), b'}')? {
            let index = record.slot_of_key(&mut json, next)?;
            let (slot, out) = (&record.slots[index], &mut self.encoder.out);
            if index < next {
                // Only a key that is given twice makes them more than the slots.
                (self.written.len() - outer <= record.slots.len()).then_some(())?;
                is_ordered = false;
            }
            (next, required) = (index + 1, required + usize::from(slot.occurs.min > 0));
            if !has_content && index >= attributes {
                self.written.push((2 * attributes, out.len()));
                out.push('>');
                has_content = true;
            }
            self.written.push((2 * index + 1, out.len()));
            if slot.occurs.max > 1 {
                json.enter(b'[')?;
                json = self.array(slot, json)?;
            } else if let Some(after) = slot.copy_plain(json, out) {
                self.encoder.uses(slot.element.name.namespace);
                json = after;
            } else if index < attributes {
                json = self.attribute(record, index, json)?;
            } else {
                json = self.element(slot.element, json)?;
            }
        }
        if !is_ordered {
            self.put_in_order(outer)?;
        }
        if !has_content {
            self.encoder.out.push('>');
        }
        self.written.truncate(outer);
        (required == record.required).then_some(json)
    }

    #[inline(never)]
    fn attribute<'j>(
        &mut self,
        record: &Record,
        index: usize,
        mut json: Cursor<'j>,
    ) -> Option<Cursor<'j>> {
        (self.encoder).attribute(&record.object.attributes[index], Some(&json.value()?));
        Some(json)
    }

    /// Writes the items of an array that has been entered.
    #[inline(never)]
    fn array<'j>(&mut self, slot: &Slot<'p>, mut json: Cursor<'j>) -> Option<Cursor<'j>> {
        let mut count = 0;
        while json.has_more(count == 0, b']')? {
            if self.encoder.has_given_up() {
                return None;
            } else if let Some(after) = slot.copy_plain(json, &mut self.encoder.out) {
                self.encoder.uses(slot.element.name.namespace);
                json = after;
            } else {
                json = self.element(slot.element, json)?;
            }
            count += 1;
        }
        ((slot.occurs.min..=slot.occurs.max).contains(&count)).then_some(json)
    }

    /// Sorts the XML of the innermost object's members, which are those from `outer` on. `None` if one is repeated,
    /// or they are too long.
    #[inline(never)]
    fn put_in_order(&mut self, outer: usize) -> Option<()> {
        let (written, out) = (&self.written[outer..], &mut self.encoder.out);
        let first = written[0].1;
        (out.len() - first <= MAX_SORTED).then_some(())?;
        let ends = (written[1..].iter().map(|next| next.1)).chain([out.len()]);
        let mut members = Vec::from_iter(written.iter().zip(ends));
        members.sort_unstable();
        (members.windows(2).all(|pair| pair[0].0.0 < pair[1].0.0)).then_some(())?;
        meter::reserve(out.len() - first);
        let unordered = out[first..].to_owned();
        out.truncate(first);
        for ((_, start), end) in members {
            out.push_str(&unordered[start - first..end - first]);
        }
        Some(())
    }
}
