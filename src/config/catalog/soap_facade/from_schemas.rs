//! Makes a generated contract's types from JSON Schemas.

use super::types::{Member, Record, Type, Types, xml_name};
use crate::formats::json::Value;
use crate::rest::json_schema::{SchemaId, Schemas, Types as JsonTypes};
use crate::soap::codec::unique;

impl Types {
    /// The member for one property. `owner` is the name of the type that it is part of.
    pub fn member(
        &mut self,
        schemas: &Schemas,
        owner: &str,
        key: &str,
        schema: Option<SchemaId>,
        is_required: bool,
    ) -> Member {
        let Some(id) = schema else {
            return Member::new(key, Type::Json, is_required);
        };
        let hint = format!("{owner}_{}", xml_name(key));
        let repeats = schemas[id].admits.is_only(JsonTypes::ARRAY);
        let own = if repeats { schemas.items(id) } else { Some(id) };
        let kind = own.map_or(Type::Json, |id| self.of(schemas, id, &hint));
        let is_optional = ["readOnly", "writeOnly"]
            .iter()
            .any(|keyword| schemas.plain(id, keyword).is_some());
        Member {
            repeats,
            is_nillable: own.is_some_and(|id| schemas[id].admits.meets(JsonTypes::NULL))
                && !matches!(kind, Type::Json),
            is_attribute: !repeats
                && matches!(kind, Type::Simple(..))
                && schemas
                    .plain(id, "xml")
                    .and_then(|xml| xml.get("attribute"))
                    == Some(&Value::Bool(true)),
            description: schemas
                .plain(id, "description")
                .and_then(Value::as_str)
                .map(str::to_owned),
            ..Member::new(key, kind, is_required && !is_optional)
        }
    }

    /// The members of an object that names its properties. `None` for any other schema.
    pub fn members(&mut self, schemas: &Schemas, owner: &str, id: SchemaId) -> Option<Vec<Member>> {
        let properties = is_record(schemas, id)
            .then(|| schemas.properties(id))?
            .into_iter();
        let allowed = properties.filter(|(_, property)| {
            property
                .schema
                .is_none_or(|id| schemas[id].admits != JsonTypes::NONE)
        });
        Some(
            allowed
                .map(|(key, property)| {
                    self.member(schemas, owner, key, property.schema, property.required)
                })
                .collect(),
        )
    }

    fn of(&mut self, schemas: &Schemas, mut id: SchemaId, hint: &str) -> Type {
        let format = schemas
            .plain(id, "format")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let builtin = match (schemas[id].admits.without(JsonTypes::NULL), format) {
            (JsonTypes::STRING, "date") => "date",
            (JsonTypes::STRING, "date-time") => "dateTime",
            (JsonTypes::STRING, "byte" | "base64") => "base64Binary",
            (JsonTypes::STRING, _) => "string",
            (JsonTypes::BOOLEAN, _) => "boolean",
            (JsonTypes::INTEGER, "int32") => "int",
            (JsonTypes::INTEGER, "int64") => "long",
            (JsonTypes::INTEGER, _) => "integer",
            (JsonTypes::NUMBER, "float" | "double") => "double",
            (JsonTypes::NUMBER, _) => "decimal",
            (JsonTypes::ARRAY, _) => "",
            _ if is_record(schemas, id) => "",
            _ => return Type::Json,
        };
        if !builtin.is_empty() {
            let values = schemas
                .parts(id)
                .find_map(|part| part.values.as_ref())
                .filter(|_| builtin == "string");
            return Type::Simple(
                builtin,
                values
                    .iter()
                    .flat_map(|values| &values.listed)
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
            );
        }
        while let (Some(target), true) = (
            schemas[id].reference,
            schemas[id].properties.is_empty() && schemas[id].all_of.is_empty(),
        ) {
            id = target;
        }
        Type::Record(
            self.by_schema
                .get(&id.index())
                .copied()
                .unwrap_or_else(|| self.record(schemas, id, hint)),
        )
    }

    fn record(&mut self, schemas: &Schemas, id: SchemaId, hint: &str) -> usize {
        let own = schemas[id]
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
            .map_or(hint.to_owned(), xml_name);
        let (name, index) = (
            unique(&own, |name| {
                self.records.iter().any(|record| record.name == name)
            }),
            self.records.len(),
        );
        // It is registered before its members are made, since the type may be recursive.
        self.by_schema.insert(id.index(), index);
        self.records.push(Record {
            name: name.clone(),
            ..Record::default()
        });
        let members = self.members(schemas, &name, id);
        self.records[index].is_array = members.is_none();
        for member in
            members.unwrap_or_else(|| vec![self.member(schemas, &name, "item", Some(id), true)])
        {
            self.records[index].add(member);
        }
        index
    }
}

/// Whether a schema is an object's that lists properties. It need not say `type: object`.
fn is_record(schemas: &Schemas, id: SchemaId) -> bool {
    let admits = schemas[id].admits;
    (admits.is_only(JsonTypes::OBJECT) || admits == JsonTypes::ALL)
        && !schemas.properties(id).is_empty()
}
