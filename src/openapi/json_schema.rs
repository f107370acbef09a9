//! Compiled JSON Schemas written out again, so that the documents say what is enforced.

use std::collections::{HashMap, HashSet};

use utoipa::openapi::{RefOr, Schema as Described};

use super::exact;
use crate::formats::json::{Member, Value};
use crate::rest::json_schema::{Schema, SchemaId, Schemas, Types};
use crate::soap::codec::unique;

pub(super) struct Writer<'s> {
    pub schemas: &'s Schemas,
    prefix: &'s str,
    names: HashMap<SchemaId, String>,
    taken: HashSet<String>,
    pending: Vec<SchemaId>,
}

pub(super) fn text(text: &str) -> Value<'static> {
    Value::String(text.to_owned().into())
}

pub(super) fn object<const N: usize>(members: [(&str, Value<'static>); N]) -> Value<'static> {
    Value::Object(
        members
            .map(|(key, value)| (key.to_owned().into(), value))
            .into(),
    )
}

fn texts(names: &[String]) -> Value<'static> {
    Value::Array(names.iter().map(|name| text(name)).collect())
}

impl<'s> Writer<'s> {
    /// `reserved` are the names that the document has a use for already.
    pub fn new(schemas: &'s Schemas, prefix: &'s str, reserved: &[&str]) -> Self {
        Self {
            schemas,
            prefix,
            names: HashMap::new(),
            taken: reserved.iter().map(|name| (*name).to_owned()).collect(),
            pending: Vec::new(),
        }
    }

    /// Every component that the schemas handed out so far refer to.
    pub fn into_components(mut self) -> Vec<(String, RefOr<Described>)> {
        let mut components = Vec::new();
        while let Some(&id) = self.pending.get(components.len()) {
            let schema = exact::schema(&self.own(id));
            components.push((self.names[&id].clone(), schema));
        }
        components
    }

    /// Always an object. One that references lead to is a reference.
    pub fn schema(&mut self, id: SchemaId) -> Value<'static> {
        match self.schemas[id].name {
            Some(_) => object([("$ref", self.location(id))]),
            None => self.own(id),
        }
    }

    fn inner(&mut self, id: SchemaId) -> Value<'static> {
        match self.schemas[id].types {
            Types::NONE => Value::Bool(false),
            _ => self.schema(id),
        }
    }

    fn own(&mut self, id: SchemaId) -> Value<'static> {
        let schema = &self.schemas[id];
        if schema.types == Types::NONE {
            return object([("not", object([]))]);
        }
        let is_simple = schema
            .parts()
            .chain(schema.branches())
            .chain(schema.not)
            .next()
            .is_none();
        let own_null = if schema.nullable && is_simple {
            Types::NULL
        } else {
            Types::NONE
        };
        let mut members: Vec<Member<'static>> = Vec::new();
        if schema.types != Types::ALL {
            let mut names: Vec<_> = (schema.types | own_null).names().map(text).collect();
            let types = if names.len() == 1 {
                names.remove(0)
            } else {
                Value::Array(names.into())
            };
            members.push(("type".into(), types));
        }
        members.extend(schema.plain.iter().cloned());
        if let Some((_, Value::Array(listed))) = members.iter_mut().find(|(key, _)| key == "enum")
            && own_null == Types::NULL
            && !listed.contains(&Value::Null)
        {
            listed.push(Value::Null);
        }
        self.structure(schema, &mut members);
        self.applicators(schema, &mut members);
        if schema.nullable && !is_simple {
            let words =
                |(key, _): &Member<'_>| matches!(&**key, "title" | "description" | "readOnly");
            let (mut outer, rest): (Vec<_>, Vec<_>) = members.into_iter().partition(words);
            let choice = vec![Value::Object(rest), object([("type", text("null"))])];
            outer.push(("anyOf".into(), Value::Array(choice.into())));
            return Value::Object(outer);
        }
        Value::Object(members)
    }

    fn structure(&mut self, schema: &Schema, members: &mut Vec<Member<'static>>) {
        if !schema.required.is_empty() {
            members.push(("required".into(), texts(&schema.required)));
        }
        let patterned = schema.pattern_properties.iter();
        let maps: [(&str, Vec<(&String, SchemaId)>); 3] = [
            (
                "properties",
                schema
                    .properties
                    .iter()
                    .map(|(name, id)| (name, *id))
                    .collect(),
            ),
            (
                "patternProperties",
                patterned
                    .map(|(pattern, id)| (&pattern.written, *id))
                    .collect(),
            ),
            (
                "dependentSchemas",
                schema
                    .dependent_schemas
                    .iter()
                    .map(|(name, id)| (name, *id))
                    .collect(),
            ),
        ];
        for (keyword, named) in maps.into_iter().filter(|(_, named)| !named.is_empty()) {
            let named = named
                .into_iter()
                .map(|(name, id)| (name.clone().into(), self.inner(id)));
            members.push((keyword.into(), Value::Object(named.collect())));
        }
        if !schema.dependent_required.is_empty() {
            let lists = schema.dependent_required.iter();
            let lists = lists.map(|(name, needed)| (name.clone().into(), texts(needed)));
            members.push(("dependentRequired".into(), Value::Object(lists.collect())));
        }
        for (keyword, id) in [
            ("additionalProperties", schema.other_properties),
            ("propertyNames", schema.property_names),
            ("items", schema.items),
            ("contains", schema.contains.map(|(id, _)| id)),
            ("not", schema.not),
            ("if", schema.condition),
            ("then", schema.then),
            ("else", schema.otherwise),
        ] {
            members.extend(id.map(|id| (keyword.into(), self.inner(id))));
        }
    }

    fn applicators(&mut self, schema: &Schema, members: &mut Vec<Member<'static>>) {
        members.extend(
            schema
                .reference
                .map(|id| ("$ref".into(), self.location(id))),
        );
        // Tools read a schema in place more surely than one under `allOf`.
        let mut all_of = &schema.all_of[..];
        let only_describes = |(key, _): &Member<'_>| matches!(&**key, "description" | "examples");
        if let ([only], true) = (all_of, members.iter().all(only_describes))
            && let Value::Object(mut inner) = self.schema(*only)
        {
            inner.retain(|(key, _)| members.iter().all(|(own, _)| own != key));
            members.splice(0..0, inner);
            all_of = &[];
        }
        for (keyword, ids) in [
            ("prefixItems", &schema.first_items[..]),
            ("allOf", all_of),
            ("anyOf", &schema.any_of),
            ("oneOf", &schema.one_of),
        ] {
            if !ids.is_empty() {
                let listed = ids.iter().map(|id| self.inner(*id)).collect();
                members.push((keyword.into(), Value::Array(listed)));
            }
        }
        if let Some(discriminator) = &schema.discriminator {
            let schemas = self.schemas;
            let targets = discriminator.branches.iter();
            let targets = targets.filter_map(|(label, id)| Some((label, schemas[*id].reference?)));
            let mapping = targets.map(|(label, id)| (label.clone().into(), self.location(id)));
            let mapping = Value::Object(mapping.collect());
            let described = object([
                ("propertyName", text(&discriminator.property)),
                ("mapping", mapping),
            ]);
            members.push(("discriminator".into(), described));
        }
    }

    fn location(&mut self, id: SchemaId) -> Value<'static> {
        if !self.names.contains_key(&id) {
            // OpenAPI 3.1, section 4.8.7.1, allows these characters only.
            let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
            let label = self.schemas[id]
                .name
                .as_deref()
                .filter(|name| !name.is_empty());
            let label = label.unwrap_or("Schema").replace(is_odd, "_");
            let name = unique(&format!("{}{label}", self.prefix), |name| {
                self.taken.contains(name)
            });
            self.taken.insert(name.clone());
            self.names.insert(id, name);
            self.pending.push(id);
        }
        text(&format!("#/components/schemas/{}", self.names[&id]))
    }
}
