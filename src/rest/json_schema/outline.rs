//! What a schema says once its references and `allOf` are taken together.

use indexmap::IndexMap;

use super::{Count, Format, Schema, SchemaId, Schemas, Types};
use crate::formats::json::Value;

/// A property that an object's schema declares, in any of its parts or branches.
#[derive(Debug, Clone, Copy)]
pub struct Property {
    /// Its schema. `None` for one that is only listed as required.
    pub schema: Option<SchemaId>,
    /// Whether every request must have it.
    pub required: bool,
}

impl Schemas {
    /// The schema itself, and all that always hold with it. `X or null` counts as `X`.
    pub fn parts(&self, id: SchemaId) -> impl Iterator<Item = &Schema> {
        let ids = self.closure(id, |schema| {
            let sole = [&schema.any_of, &schema.one_of].map(|branches| self.sole_branch(branches));
            schema.parts().chain(sole.into_iter().flatten()).collect()
        });
        ids.into_iter().map(|id| &self[id])
    }

    /// The schema itself, and all that hold with it always or in some cases.
    pub fn cases(&self, id: SchemaId) -> impl Iterator<Item = &Schema> {
        let all = self.closure(id, |schema| {
            schema.parts().chain(schema.branches()).collect()
        });
        all.into_iter().map(|id| &self[id])
    }

    pub fn properties(&self, id: SchemaId) -> IndexMap<&str, Property> {
        let undeclared = Property {
            schema: None,
            required: false,
        };
        let mut properties = IndexMap::new();
        let declarers = self.parts(id).chain(self.cases(id));
        for (name, declared) in declarers.flat_map(|schema| &schema.properties) {
            let known = properties.entry(name.as_str()).or_insert(undeclared);
            if known.schema.is_none_or(|id| self[id].admits == Types::ALL) {
                known.schema = Some(*declared);
            }
        }
        for name in self.parts(id).flat_map(|schema| &schema.required) {
            let known = properties.entry(name.as_str()).or_insert(undeclared);
            known.required = !known.schema.is_some_and(|id| self.is_read_only(id));
        }
        properties
    }

    pub fn items(&self, id: SchemaId) -> Option<SchemaId> {
        self.parts(id).find_map(|schema| schema.items)
    }

    pub fn other_properties(&self, id: SchemaId) -> Option<SchemaId> {
        self.parts(id).find_map(|schema| schema.other_properties)
    }

    pub fn format(&self, id: SchemaId) -> Option<Format> {
        self.parts(id).find_map(|schema| schema.format)
    }

    pub fn length(&self, id: SchemaId) -> Count {
        self.parts(id).fold(Count::default(), |all, schema| Count {
            min: all.min.max(schema.length.min),
            max: all.max.min(schema.length.max),
        })
    }

    /// The nearest value of a keyword that holds no schema.
    pub fn plain(&self, id: SchemaId, keyword: &str) -> Option<&Value<'static>> {
        self.parts(id).find_map(|schema| schema.plain(keyword))
    }

    pub fn is_read_only(&self, id: SchemaId) -> bool {
        self.plain(id, "readOnly").is_some()
    }

    /// Whether it describes binary content, in the keywords of OpenAPI 3.0 or of 3.1.
    pub fn is_binary(&self, id: SchemaId) -> bool {
        match self.format(id) {
            Some(format) => format.name == "binary",
            None => self.plain(id, "contentMediaType").is_some(),
        }
    }

    fn sole_branch(&self, branches: &[SchemaId]) -> Option<SchemaId> {
        let mut others = branches
            .iter()
            .filter(|id| self[**id].admits != Types::NULL);
        others.next().copied().filter(|_| others.next().is_none())
    }

    fn closure(&self, id: SchemaId, next: impl Fn(&Schema) -> Vec<SchemaId>) -> Vec<SchemaId> {
        let (mut all, mut done) = (vec![id], 0);
        while let Some(&id) = all.get(done) {
            for id in next(&self[id]) {
                if !all.contains(&id) {
                    all.push(id);
                }
            }
            done += 1;
        }
        all
    }
}
