//! Imports an operation's parameters, as one object for each location.

use super::{Reader, Wanted, resolved};
use crate::formats::json::Value;
use crate::formats::media_type::is_json;
use crate::formats::yaml::Diagnostic;
use crate::rest::contract::{Field, Fields, Layout, ParamLocation};
use crate::rest::json_schema::{Schema, SchemaId, SchemaLocation, Schemas, Types};

/// The keys of a Swagger 2 parameter that are not keywords of its schema.
const OWN_KEYS: [&str; 5] = [
    "name",
    "in",
    "required",
    "allowEmptyValue",
    "collectionFormat",
];

/// How a value is serialized, in either version of the specification.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// A list repeats its name, and an object gives its properties as if they were parameters.
    Exploded,
    Delimited(char),
    Json,
    Deep,
}

impl Reader<'_> {
    /// The path's parameters and the operation's, which override them.
    pub(super) fn parameters(&mut self) -> Result<Vec<SchemaLocation>, Diagnostic> {
        let (mut all, endpoint) = (Vec::<SchemaLocation>::new(), self.endpoint);
        for listed in endpoint
            .item
            .items("parameters")
            .chain(endpoint.operation.items("parameters"))
        {
            let new = resolved(self.compiler, listed)?;
            match (new.text("name"), new.text("in")) {
                (Some(name), Some("cookie")) => {
                    self.warn(
                        new.diagnostic(format!("the cookie `{name}` is passed on unchecked")),
                    );
                }
                (Some(_), Some("path" | "query" | "header" | "formData" | "body")) => {}
                _ => {
                    return Err(
                        new.diagnostic("a parameter needs a `name`, and a place as its `in`")
                    );
                }
            }
            all.retain(|old| {
                ["name", "in"]
                    .iter()
                    .any(|key| old.text(key) != new.text(key))
            });
            all.push(new);
        }
        Ok(all)
    }

    /// The parameters in one location. `None` if it has none.
    pub(super) fn fields(
        &mut self,
        param_location: ParamLocation,
        parameters: &[SchemaLocation],
        wanted: &dyn Wanted,
    ) -> Result<Option<Fields>, Diagnostic> {
        let word = match param_location {
            ParamLocation::Path => "path",
            ParamLocation::Query => "query",
            ParamLocation::Headers => "header",
            ParamLocation::Form => "formData",
        };
        let mut object = Schema {
            types: Types::OBJECT,
            ..Schema::default()
        };
        let mut styles = Vec::new();
        for parameter in parameters
            .iter()
            .filter(|parameter| parameter.text("in") == Some(word))
        {
            let name = parameter.text("name").unwrap_or_default();
            let Some(name) = wanted
                .source(param_location, name)
                .or(wanted.parameter(param_location, name).then_some(name))
            else {
                continue;
            };
            let (id, style) = self.parameter(param_location, parameter)?;
            // A route has all of its own parameters, and may have fewer than the document's path.
            let is_required =
                parameter.flag("required") == Some(true) && param_location != ParamLocation::Path;
            let schemas = &self.compiler.schemas;
            if style == Style::Exploded
                && param_location == ParamLocation::Query
                && schemas[id].admits.is_only(Types::OBJECT)
            {
                spread(schemas, id, is_required, &mut object);
                object
                    .properties
                    .retain(|name, _| wanted.parameter(param_location, name));
                object
                    .required
                    .retain(|name| wanted.parameter(param_location, name));
                continue;
            }
            object.properties.insert(name.to_owned(), id);
            object.required.extend(is_required.then(|| name.to_owned()));
            styles.push((name, style, parameter));
        }
        if object.properties.is_empty()
            && object.other_properties.is_none()
            && param_location != ParamLocation::Query
        {
            return Ok(None);
        }
        let id = self.compiler.build(&self.endpoint.operation, object);
        let mut fields = Fields::new(&self.compiler.schemas, param_location, id);
        for (name, style, parameter) in styles {
            lay_out(
                &self.compiler.schemas,
                param_location,
                &mut fields.declared[name],
                style,
            )
            .map_err(|why| parameter.diagnostic(format!("`{name}` {why}")))?;
        }
        Ok(Some(fields))
    }

    fn parameter(
        &mut self,
        param_location: ParamLocation,
        parameter: &SchemaLocation,
    ) -> Result<(SchemaId, Style), Diagnostic> {
        if self.description.is_swagger {
            let style = match parameter.text("collectionFormat").unwrap_or("csv") {
                "csv" => Style::Delimited(','),
                "ssv" => Style::Delimited(' '),
                "tsv" => Style::Delimited('\t'),
                "pipes" => Style::Delimited('|'),
                "multi" => Style::Exploded,
                _ => {
                    return Err(
                        parameter.diagnostic("its `collectionFormat` is not one of Swagger 2")
                    );
                }
            };
            let id = self.schema(parameter, &OWN_KEYS)?;
            return Ok((self.or_empty(parameter, id), style));
        }
        let (schema, style) = match parameter.members("content").next() {
            Some((name, media)) if is_json(name) => (media.get("schema"), Style::Json),
            Some((_, media)) => (media.get("schema"), Style::Exploded),
            None => (parameter.get("schema"), style(param_location, parameter)?),
        };
        // The parameter's description goes with its schema, which others may share.
        let mut described = Schema {
            all_of: Vec::from_iter(
                schema
                    .map(|location| self.schema(&location, &[]))
                    .transpose()?,
            ),
            ..Schema::default()
        };
        if let Some(text) = parameter.text("description") {
            described
                .plain
                .push(("description".into(), Value::String(text.to_owned().into())));
        }
        if let Some(example) = parameter.get("example") {
            described.plain.push((
                "examples".into(),
                Value::Array(vec![example.data.to_value()].into()),
            ));
        }
        let id = self.compiler.build(parameter, described);
        Ok((self.or_empty(parameter, id), style))
    }

    /// Extends a schema to allow empty text, which is read as null where it cannot be a string.
    fn or_empty(&mut self, parameter: &SchemaLocation, id: SchemaId) -> SchemaId {
        let may_be_empty = parameter.flag("allowEmptyValue") == Some(true);
        if !may_be_empty
            || self.compiler.schemas[id]
                .admits
                .meets(Types::STRING | Types::ARRAY)
        {
            return id;
        }
        let nullable = Schema {
            all_of: vec![id],
            nullable: true,
            ..Schema::default()
        };
        self.compiler.build(parameter, nullable)
    }
}

/// Reads the `style` and `explode` of a parameter, or of a form field's encoding.
pub(super) fn style(
    param_location: ParamLocation,
    location: &SchemaLocation,
) -> Result<Style, Diagnostic> {
    let is_form = matches!(param_location, ParamLocation::Query | ParamLocation::Form);
    let name = location
        .text("style")
        .unwrap_or(if is_form { "form" } else { "simple" });
    Ok(
        match (name, location.flag("explode").unwrap_or(name == "form")) {
            ("deepObject", _) => Style::Deep,
            ("form" | "spaceDelimited" | "pipeDelimited", true) if is_form => Style::Exploded,
            ("form" | "simple", _) => Style::Delimited(','),
            ("spaceDelimited", _) => Style::Delimited(' '),
            ("pipeDelimited", _) => Style::Delimited('|'),
            _ => return Err(location.diagnostic(format!("the style `{name}` cannot be read"))),
        },
    )
}

/// Sets a field's layout from its style. An error says what cannot be read.
pub(super) fn lay_out(
    schemas: &Schemas,
    param_location: ParamLocation,
    field: &mut Field,
    style: Style,
) -> Result<(), &'static str> {
    let is_object = field.types.is_only(Types::OBJECT);
    field.layout = match (style, field.schema) {
        (Style::Json, _) => Layout::Json,
        _ if field.file.is_some() => Layout::Repeated,
        (Style::Deep, Some(id)) if field.types.meets(Types::OBJECT) => {
            let inner = Fields::new(schemas, param_location, id);
            if (inner.declared.values().chain([&inner.others]))
                .any(|field| field.text_types.is_only(Types::OBJECT))
            {
                return Err(
                    "is a `deepObject` with objects in it, for which OpenAPI gives no form",
                );
            }
            Layout::Deep(Box::new(inner))
        }
        (Style::Delimited(_), _) if is_object => {
            return Err("is an object written as a list, which cannot be read");
        }
        (Style::Delimited(delimiter), _) if field.is_list() => Layout::Delimited(delimiter),
        _ if is_object => Layout::Json,
        _ => Layout::Repeated,
    };
    Ok(())
}

/// Adds an exploded object's properties to the query's own schema.
fn spread(schemas: &Schemas, id: SchemaId, is_required: bool, query: &mut Schema) {
    let properties = schemas.properties(id);
    for (name, property) in &properties {
        query
            .properties
            .extend(property.schema.map(|id| ((*name).to_owned(), id)));
        query
            .required
            .extend((is_required && property.required).then(|| (*name).to_owned()));
    }
    let others = schemas.other_properties(id);
    query.other_properties = others
        .filter(|id| schemas[*id].admits != Types::NONE)
        .or(query.other_properties);
}
