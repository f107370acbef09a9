//! Imports an operation's request bodies. If some media types can be validated, only those are accepted.

use super::parameters::{lay_out, style};
use super::{Reader, Wanted, resolved};
use crate::formats::media_type::{FORM, MULTIPART, MediaRange, essence, is_json};
use crate::formats::yaml::Diagnostic;
use crate::rest::contract::{Bodies, Body, Content, Fields, File, ParamLocation};
use crate::rest::json_schema::{Count, SchemaId, SchemaLocation, Types};

/// A media type as the document has it, its schema, and what holds its `encoding`.
type Offer = (String, Option<SchemaLocation>, Option<SchemaLocation>);

impl Reader<'_> {
    pub(super) fn bodies(
        &mut self,
        parameters: &[SchemaLocation],
        wanted: &dyn Wanted,
    ) -> Result<Bodies, Diagnostic> {
        if let Some(fields) = self.fields(ParamLocation::Form, parameters, wanted)? {
            return Ok(self.swagger_form(fields));
        }
        let in_body = parameters
            .iter()
            .find(|parameter| parameter.text("in") == Some("body"));
        let (body, offers): (SchemaLocation, Vec<Offer>) =
            match (in_body, self.endpoint.operation.get("requestBody")) {
                (Some(parameter), _) => {
                    let mut types = self.swagger_types("consumes");
                    types.extend(types.is_empty().then(|| "application/json".to_owned()));
                    let offers = types
                        .into_iter()
                        .map(|name| (name, parameter.get("schema"), None));
                    (parameter.clone(), offers.collect())
                }
                (None, Some(body)) => {
                    let body = resolved(self.compiler, body)?;
                    let offer = |(name, media): (&str, SchemaLocation)| {
                        (name.to_owned(), media.get("schema"), Some(media))
                    };
                    let offers = body.members("content").map(offer).collect();
                    (body, offers)
                }
                (None, None) => return Ok(Bodies::default()),
            };
        let (mut accepted, mut unchecked) = (Vec::new(), Vec::new());
        for (name, schema, media) in offers {
            let range: MediaRange = (essence(&name).parse())
                .map_err(|_| body.diagnostic(format!("`{name}` is not a media type")))?;
            let schema = schema
                .map(|location| self.schema(&location, &[]))
                .transpose()?;
            match self.body(range, schema, media.as_ref())? {
                Ok(body) => accepted.push(body),
                Err(body) => unchecked.push(body),
            }
        }
        if accepted.is_empty() && !unchecked.is_empty() {
            let name = &self.endpoint.name;
            self.warn(body.diagnostic(format!(
                "the body of `{name}` is passed on unchecked, since it is neither JSON nor a form"
            )));
            accepted = unchecked;
        }
        // The narrowest range decides.
        accepted.sort_by_key(|body| body.types[0].to_string().matches('*').count());
        Ok(Bodies {
            accepted,
            required: body.flag("required") == Some(true),
            description: body.text("description").map(str::to_owned),
        })
    }

    /// Imports one body. The inner error is a body whose schema cannot be validated in this media type.
    fn body(
        &mut self,
        range: MediaRange,
        schema: Option<SchemaId>,
        media: Option<&SchemaLocation>,
    ) -> Result<Result<Body, Body>, Diagnostic> {
        let (name, schemas) = (range.to_string(), &self.compiler.schemas);
        let body = |range, content| Body {
            types: vec![range],
            schema,
            content,
        };
        let unread = || Content::Bytes(Count::default());
        let Some(id) = schema else {
            return Ok(Ok(body(range, unread())));
        };
        let is_structure = schemas[id].admits.meets(Types::OBJECT | Types::ARRAY);
        Ok(match Content::of_string(schemas, id) {
            _ if is_json(&name) && !schemas.is_binary(id) => Ok(body(range, Content::Json)),
            Some(content) => Ok(body(range, content)),
            None if (name == FORM || name == MULTIPART)
                && schemas[id].admits.meets(Types::OBJECT) =>
            {
                Ok(body(range, Content::Form(self.form(id, media)?.into())))
            }
            None if schemas[id].admits == Types::ALL
                && schemas
                    .parts(id)
                    .all(|part| part.children().eq(part.parts())) =>
            {
                Ok(body(range, unread()))
            }
            // Spring writes `*/*` where it reads JSON.
            None if is_structure && range.contains("application/json") => Ok(body(
                "application/json".parse().expect("it is a media type"),
                Content::Json,
            )),
            None => Err(body(range, unread())),
        })
    }

    fn form(&self, id: SchemaId, media: Option<&SchemaLocation>) -> Result<Fields, Diagnostic> {
        let schemas = &self.compiler.schemas;
        let mut fields = Fields::new(schemas, ParamLocation::Form, id);
        for (name, encoding) in media.iter().flat_map(|media| media.members("encoding")) {
            let Some(field) = fields.declared.get_mut(name) else {
                continue;
            };
            if let (Some(file), Some(types)) = (&mut field.file, encoding.text("contentType")) {
                file.types = File::types(types);
            }
            if encoding.get("style").or(encoding.get("explode")).is_some() {
                lay_out(
                    schemas,
                    ParamLocation::Form,
                    field,
                    style(ParamLocation::Form, &encoding)?,
                )
                .map_err(|why| encoding.diagnostic(format!("`{name}` {why}")))?;
            }
        }
        Ok(fields)
    }

    fn swagger_form(&self, fields: Fields) -> Bodies {
        let listed = self.swagger_types("consumes");
        let is_listed = |name: &&str| listed.iter().any(|listed| listed.starts_with(name));
        let mut types: Vec<_> = [FORM, MULTIPART].into_iter().filter(is_listed).collect();
        if fields.has_files() {
            types = vec![MULTIPART];
        } else if types.is_empty() {
            types = vec![FORM];
        }
        Bodies {
            required: fields.declared.values().any(|field| field.required),
            accepted: vec![Body {
                types: types.into_iter().flat_map(str::parse).collect(),
                schema: Some(fields.schema),
                content: Content::Form(fields.into()),
            }],
            description: None,
        }
    }
}
