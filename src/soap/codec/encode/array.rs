//! JSON arrays as `soapenc:Array` (SOAP 1.1, section 5.4.2; SOAP 1.2 Part 2, section 3.1.6).

use super::{Encoder, Encoding, XSD, XSI};
use crate::formats::json::Value;
use crate::formats::xml::write;
use crate::soap::codec::Shape;
use crate::soap::xsd::{ArrayType, TypeId};

// Indexes into `FIXED_PREFIXES`.
const SOAPENC: usize = 4;
const ENC: usize = 5;

impl Encoder<'_> {
    pub(super) fn encoded_array(&mut self, array: ArrayType, value: &Value) {
        let mut sizes = vec![0; array.dimensions];
        measure(value, &mut sizes);
        let sizes_text: Vec<String> = sizes.iter().map(usize::to_string).collect();
        if self.encoding == Some(Encoding::Soap12) {
            let item_type = self
                .item_type(array.item)
                .filter(|name| !name.contains('['))
                .unwrap_or_else(|| self.any_type());
            self.standard_attribute(ENC, "itemType", &item_type);
            self.standard_attribute(ENC, "arraySize", &sizes_text.join(" "));
        } else {
            let item_type = self
                .item_type(array.item)
                .unwrap_or_else(|| self.any_type());
            self.standard_attribute(
                SOAPENC,
                "arrayType",
                &format!("{item_type}[{}]", sizes_text.join(",")),
            );
            // Toolkits that were not built from the WSDL know only the base type.
            if self.encoding.is_some() {
                let array = self.standard_name(SOAPENC, "Array");
                self.standard_attribute(XSI, "type", &array);
            }
        }
        self.out.push('>');
        self.rows(array.item, &sizes, value);
    }

    fn any_type(&mut self) -> String {
        self.standard_name(XSD, "anyType")
    }

    fn standard_attribute(&mut self, namespace: usize, local: &str, value: &str) {
        let name = self.standard_name(namespace, local);
        write::attribute(&mut self.out, &name, value);
    }

    fn item_type(&mut self, item: TypeId) -> Option<String> {
        match (&self.plans[item].name, &self.plans[item].shape) {
            (Some(name), _) => {
                self.uses(name.namespace);
                Some(name.prefixed.clone())
            }
            (None, Shape::Array(inner)) => Some(format!(
                "{}[{}]",
                self.item_type(inner.item)?,
                ",".repeat(inner.dimensions - 1)
            )),
            (None, _) => None,
        }
    }

    fn rows(&mut self, item: TypeId, sizes: &[usize], value: &Value) {
        match (sizes, value) {
            _ if self.has_given_up() => {}
            ([], _) => {
                self.out.push_str("<item");
                if let Value::Null = value {
                    return self.nil();
                }
                self.value(item, value, None);
                self.close("item");
            }
            ([size, inner @ ..], Value::Array(rows)) if rows.len() == *size => {
                rows.each().enumerate().for_each(|(index, row)| {
                    self.within(index, |encoder| encoder.rows(item, inner, &row))
                });
            }
            ([size, ..], Value::Array(rows)) => self.refuse(format!(
                "must have {size} items like the first row, found {}",
                rows.len()
            )),
            _ => self.expected("an array", value),
        }
    }
}

/// Fills in the length of each dimension, which its first row sets.
fn measure(value: &Value, sizes: &mut [usize]) {
    if let (Value::Array(rows), [size, inner @ ..]) = (value, sizes) {
        *size = rows.len();
        rows.each().take(1).for_each(|row| measure(&row, inner));
    }
}
