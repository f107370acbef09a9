//! An operation's parameters, gathered into one object for each place.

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

/// How a value is laid out, in the words of either version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// A list repeats its name, and an object gives its properties as if they were parameters.
    Exploded,
    Delimited(char),
    Json,
    Deep,
}

impl Reader<'_> {
    /// The path's and the operation's, which win.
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
                    self.warn(new.mistake(format!("the cookie `{name}` is passed on unchecked")));
                }
                (Some(_), Some("path" | "query" | "header" | "formData" | "body")) => {}
                _ => return Err(new.mistake("a parameter needs a `name`, and a place as its `in`")),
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

    /// `None` where the place has no parameter.
    pub(super) fn fields(
        &mut self,
        place: ParamLocation,
        parameters: &[SchemaLocation],
        wanted: &dyn Wanted,
    ) -> Result<Option<Fields>, Diagnostic> {
        let word = match place {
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
                .source(place, name)
                .or(wanted.parameter(place, name).then_some(name))
            else {
                continue;
            };
            let (id, style) = self.parameter(place, parameter)?;
            // A route has all of its own parameters, and may have fewer than the document's path.
            let is_required =
                parameter.flag("required") == Some(true) && place != ParamLocation::Path;
            let schemas = &self.compiler.schemas;
            if style == Style::Exploded
                && place == ParamLocation::Query
                && schemas[id].admits.is_only(Types::OBJECT)
            {
                spread(schemas, id, is_required, &mut object);
                object
                    .properties
                    .retain(|name, _| wanted.parameter(place, name));
                object.required.retain(|name| wanted.parameter(place, name));
                continue;
            }
            object.properties.insert(name.to_owned(), id);
            object.required.extend(is_required.then(|| name.to_owned()));
            styles.push((name, style, parameter));
        }
        if object.properties.is_empty()
            && object.other_properties.is_none()
            && place != ParamLocation::Query
        {
            return Ok(None);
        }
        let id = self.compiler.build(&self.endpoint.operation, object);
        let mut fields = Fields::new(&self.compiler.schemas, place, id);
        for (name, style, parameter) in styles {
            lay_out(
                &self.compiler.schemas,
                place,
                &mut fields.declared[name],
                style,
            )
            .map_err(|why| parameter.mistake(format!("`{name}` {why}")))?;
        }
        Ok(Some(fields))
    }

    fn parameter(
        &mut self,
        place: ParamLocation,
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
                    return Err(parameter.mistake("its `collectionFormat` is not one of Swagger 2"));
                }
            };
            let id = self.schema(parameter, &OWN_KEYS)?;
            return Ok((self.or_empty(parameter, id), style));
        }
        let (schema, style) = match parameter.members("content").next() {
            Some((name, media)) if is_json(name) => (media.get("schema"), Style::Json),
            Some((_, media)) => (media.get("schema"), Style::Exploded),
            None => (parameter.get("schema"), style(place, parameter)?),
        };
        // The parameter's own words go with its schema, which other places may share.
        let mut described = Schema {
            all_of: Vec::from_iter(schema.map(|spot| self.schema(&spot, &[])).transpose()?),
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

    /// Empty text is read as null, where it cannot be a string.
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
pub(super) fn style(place: ParamLocation, spot: &SchemaLocation) -> Result<Style, Diagnostic> {
    let is_form = matches!(place, ParamLocation::Query | ParamLocation::Form);
    let name = spot
        .text("style")
        .unwrap_or(if is_form { "form" } else { "simple" });
    Ok(
        match (name, spot.flag("explode").unwrap_or(name == "form")) {
            ("deepObject", _) => Style::Deep,
            ("form" | "spaceDelimited" | "pipeDelimited", true) if is_form => Style::Exploded,
            ("form" | "simple", _) => Style::Delimited(','),
            ("spaceDelimited", _) => Style::Delimited(' '),
            ("pipeDelimited", _) => Style::Delimited('|'),
            _ => return Err(spot.mistake(format!("the style `{name}` cannot be read"))),
        },
    )
}

/// An error says what about the field cannot be read.
pub(super) fn lay_out(
    schemas: &Schemas,
    place: ParamLocation,
    field: &mut Field,
    style: Style,
) -> Result<(), &'static str> {
    let is_object = field.types.is_only(Types::OBJECT);
    field.layout = match (style, field.schema) {
        (Style::Json, _) => Layout::Json,
        _ if field.file.is_some() => Layout::Repeated,
        (Style::Deep, Some(id)) if field.types.meets(Types::OBJECT) => {
            let inner = Fields::new(schemas, place, id);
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

/// Gives an object's properties to the query itself.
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
