//! Writes an object's children in schema order, and checks which of them may go together.

use super::{Encoder, listed};
use crate::formats::json::{self, Array, Value};
use crate::formats::xml::write;
use crate::soap::codec::{Content, Field, Group, Member, Object};
use crate::soap::xsd::Occurs;

/// An object's members, sorted by what they stand for.
#[derive(Default)]
pub(super) struct Supplied<'v> {
    /// The values by field, and then by attribute.
    pub values: Vec<Option<&'v Value<'v>>>,
    pub text: Option<&'v Value<'v>>,
    pub attributes: Option<&'v Value<'v>>,
    pub nil: bool,
    /// The nodes of `$any`, if there are some.
    pub nodes: Option<&'v Array<'v>>,
    /// How many of the nodes have been written.
    pub nodes_done: usize,
    /// Keys that the schema does not name, under `any: fields`.
    pub loose: Vec<&'v json::Member<'v>>,
}

impl Supplied<'_> {
    pub fn new(object: &Object) -> Self {
        Self {
            values: vec![None; object.fields.len() + object.attributes.len()],
            ..Self::default()
        }
    }

    /// Whether the field has a value. An empty array writes no element, so it chooses no branch.
    pub fn has(&self, object: &Object, field: usize) -> bool {
        match self.values[field] {
            Some(Value::Array(items)) if object.fields[field].repeats() => !items.is_empty(),
            value => value.is_some(),
        }
    }

    fn touches(&self, object: &Object, content: &Content) -> bool {
        match content {
            Content::Field { index, .. } => self.has(object, *index),
            Content::Wildcard { wildcard, .. } => self.has_element_for(wildcard),
            Content::Group(group) => group.parts.iter().any(|part| self.touches(object, part)),
        }
    }

    /// Whether all that the content requires is there.
    fn completes(&self, object: &Object, content: &Content) -> bool {
        match content {
            _ if !self.touches(object, content) => content.can_be_empty(),
            Content::Group(group) if group.is_choice => group
                .parts
                .iter()
                .any(|part| self.touches(object, part) && self.completes(object, part)),
            Content::Group(group) => group.parts.iter().all(|part| self.completes(object, part)),
            Content::Field { .. } | Content::Wildcard { .. } => true,
        }
    }
}

impl Encoder<'_> {
    pub(super) fn children(&mut self, object: &Object, given: &mut Supplied) {
        if object.mixed
            && given.has_text()
            && given.loose.is_empty()
            && !(0..object.fields.len()).any(|field| given.has(object, field))
        {
            return self.mixed_content(object, given);
        }
        self.group(object, &object.content, given);
        self.leftovers(object, given);
    }

    pub(super) fn plain_array(&mut self, object: &Object, value: &Value) {
        self.out.push('>');
        match value {
            Value::Array(items) if items.is_empty() && object.content.can_be_empty() => {}
            _ => self.field(&object.fields[0], object.fields[0].occurs, value),
        }
    }

    fn content(&mut self, object: &Object, content: &Content, given: &mut Supplied) {
        match content {
            Content::Field { index, occurs } => {
                let field = &object.fields[*index];
                self.within(&field.key, |encoder| {
                    match (given.values[*index], field.element()) {
                        (Some(value), _) => encoder.field(field, *occurs, value),
                        (None, _) if occurs.min == 0 || encoder.tolerant => {}
                        (None, Some(element))
                            if field.is_filled_in()
                                && encoder.plans.object(element.type_id).is_none() =>
                        {
                            encoder.open(&element.name);
                            let text = encoder.fixed_text(element);
                            encoder.out.push('>');
                            write::text(&mut encoder.out, &text);
                            encoder.close(&element.name.prefixed);
                        }
                        (None, Some(element)) if element.declared.nillable && !field.repeats() => {
                            encoder.refuse("is required, and may be null")
                        }
                        (None, _) => encoder.refuse("is required"),
                    }
                });
            }
            Content::Wildcard { wildcard, occurs } => {
                self.wildcard(object, wildcard, *occurs, given)
            }
            Content::Group(group) if group.optional && !given.touches(object, content) => {}
            Content::Group(group) => self.group(object, group, given),
        }
    }

    fn group(&mut self, object: &Object, group: &Group, given: &mut Supplied) {
        if !group.is_choice {
            return group
                .parts
                .iter()
                .for_each(|part| self.content(object, part, given));
        }
        let present: Vec<usize> = group
            .fields
            .iter()
            .copied()
            .filter(|field| given.has(object, *field))
            .collect();
        let branches = || {
            group.parts.iter().filter(|part| {
                present.iter().all(|field| part.holds(*field)) && given.touches(object, part)
            })
        };
        let key_of = |field: &usize| object.fields[*field].key.as_str();
        match branches()
            .find(|part| given.completes(object, part))
            .or_else(|| branches().next())
        {
            Some(branch) => self.content(object, branch, given),
            None if !present.is_empty() => self.refuse(format!(
                "{} cannot be given together",
                listed(present.iter().map(key_of), "and")
            )),
            None if group.can_be_empty() || self.tolerant => {}
            None => {
                let firsts = group
                    .parts
                    .iter()
                    .map(|part| part.fields().first().map_or(self.plans.keys.any, key_of));
                self.refuse(format!("needs one of {}", listed(firsts, "or")));
            }
        }
    }

    fn field(&mut self, field: &Field, occurs: Occurs, value: &Value) {
        let write = |encoder: &mut Self, value: &Value| match &field.member {
            Member::Element(element) => encoder.element(element, value),
            Member::Group(item) => encoder.members(*item, value),
        };
        match value {
            _ if !field.repeats() => write(self, value),
            Value::Array(items) if items.len() < occurs.min && !self.tolerant => {
                self.refuse(format!(
                    "must have at least {} items, found {}",
                    occurs.min,
                    items.len()
                ))
            }
            Value::Array(items) if items.len() > occurs.max => self.refuse(format!(
                "must have at most {} items, found {}",
                occurs.max,
                items.len()
            )),
            Value::Array(items)
                if field
                    .element()
                    .is_some_and(|element| self.stream_items(element, items)) => {}
            Value::Array(items) => {
                for (index, item) in items.each().enumerate() {
                    if self.has_given_up() {
                        return;
                    }
                    self.within(index, |encoder| write(encoder, &item));
                }
            }
            _ => self.expected("an array", value),
        }
    }
}
