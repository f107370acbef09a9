//! A JSON object as the values of a template's holes.

use super::Encoder;
use crate::formats::json::Value;
use crate::formats::xml::write;
use crate::soap::codec::Template;
use crate::soap::xsd::TypeId;

impl Encoder<'_> {
    /// Writes a template. `holes` is the record that has a simple field for each hole, in their order.
    pub fn template(&mut self, template: &Template, holes: TypeId, value: &Value) {
        let plans = self.plans;
        let (Some(record), Value::Object(members)) = (plans.object(holes), value) else {
            return self.expected("an object", value);
        };
        let given = self.sort_members(record, members, false, false);
        for (hole, value) in template.holes.iter().zip(given.values) {
            let declared = record.declaration(&hole.name);
            let scalar = declared.and_then(|element| plans.scalar(element.type_id));
            let text = self.within(&hole.name, |encoder| {
                let Some((scalar, value)) = scalar.zip(value) else {
                    encoder.refuse("is required");
                    return None;
                };
                encoder.lexical(scalar, value, None)
            });
            self.out += &hole.before;
            match hole.is_in_attribute {
                true => write::attribute_value(&mut self.out, &text.unwrap_or_default()),
                false => write::text(&mut self.out, &text.unwrap_or_default()),
            }
        }
        self.out += &template.end;
    }
}
