//! Reads operations from a backend's own OpenAPI 3.0, OpenAPI 3.1 or Swagger 2 document.

mod bodies;
mod parameters;
mod replies;

use std::collections::HashSet;

use http::Method;

use super::{Input, ParamLocation, Reply};
use crate::formats::yaml::Diagnostic;
use crate::rest::json_schema::{Compiler, SchemaId, SchemaLocation};
use crate::soap::codec::unique;

const METHODS: [Method; 7] = [
    Method::GET,
    Method::HEAD,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
    Method::OPTIONS,
];
const MAX_REFERENCES: usize = 16;

/// A backend's OpenAPI or Swagger document.
pub struct Description {
    root: SchemaLocation,
    is_swagger: bool,
}

/// One operation of a [`Description`].
pub struct Endpoint {
    pub name: String,
    pub method: Method,
    /// A template, such as `/pets/{id}`.
    pub path: String,
    pub operation: SchemaLocation,
    /// The path item, which holds what all methods of the path share.
    item: SchemaLocation,
}

/// Reads the parts of one operation. Each reader's error says why the part cannot be enforced.
pub struct Reader<'a> {
    description: &'a Description,
    endpoint: &'a Endpoint,
    compiler: &'a mut Compiler,
}

impl Description {
    pub fn new(root: SchemaLocation) -> Result<Self, Diagnostic> {
        let is_swagger = match (root.text("swagger"), root.text("openapi")) {
            (Some("2.0" | "2"), _) => true,
            (_, Some(version)) if version.starts_with("3.0") || version.starts_with("3.1") => false,
            _ => {
                let message =
                    "expected `openapi: 3.0`, `openapi: 3.1` or `swagger: 2.0` at the top";
                return Err(root.diagnostic(message));
            }
        };
        Ok(Self { root, is_swagger })
    }

    pub fn about(&self) -> Option<String> {
        Some(self.root.get("info")?.text("description")?.to_owned())
    }

    /// The server URL that the document gives, if it is absolute.
    pub fn address(&self) -> Option<String> {
        let url = if self.is_swagger {
            let schemes = Vec::from_iter(self.root.items("schemes"));
            let is_plain = matches!(&schemes[..], [only] if only.data.text() == Some("http"));
            let scheme = if is_plain { "http" } else { "https" };
            let base = self.root.text("basePath").unwrap_or_default();
            format!("{scheme}://{}{base}", self.root.text("host")?)
        } else {
            let server = self.root.items("servers").next()?;
            let fill = |url: String, (name, variable): (&str, SchemaLocation)| {
                url.replace(
                    &format!("{{{name}}}"),
                    variable.text("default").unwrap_or_default(),
                )
            };
            server
                .members("variables")
                .fold(server.text("url")?.to_owned(), fill)
        };
        url.contains("://").then_some(url)
    }

    pub fn endpoints(&self, compiler: &mut Compiler) -> Result<Vec<Endpoint>, Diagnostic> {
        let (mut endpoints, mut names) = (Vec::new(), HashSet::new());
        for (path, item) in self
            .root
            .members("paths")
            .filter(|(path, _)| path.starts_with('/'))
        {
            let item = resolved(compiler, item)?;
            for method in METHODS {
                let Some(operation) = item.get(&method.as_str().to_lowercase()) else {
                    continue;
                };
                let given = operation.text("operationId").filter(|id| !id.is_empty());
                let name = given.map_or_else(|| name_for(&method, path), str::to_owned);
                let name = unique(&name, |name| names.contains(name));
                names.insert(name.clone());
                endpoints.push(Endpoint {
                    name,
                    method,
                    path: path.to_owned(),
                    operation,
                    item: item.clone(),
                });
            }
        }
        Ok(endpoints)
    }

    pub fn reader<'a>(&'a self, endpoint: &'a Endpoint, compiler: &'a mut Compiler) -> Reader<'a> {
        Reader {
            description: self,
            endpoint,
            compiler,
        }
    }

    /// Whether the operation is served somewhere else than the rest.
    pub fn has_own_server(&self, endpoint: &Endpoint) -> bool {
        let first = |location: &SchemaLocation| {
            Some(location.items("servers").next()?.text("url")?.to_owned())
        };
        let own = first(&endpoint.operation).or_else(|| first(&endpoint.item));
        own.is_some() && own != first(&self.root)
    }
}

impl Endpoint {
    /// Its summary and its description, as paragraphs.
    pub fn about(&self) -> Option<String> {
        let texts = ["summary", "description"].map(|key| self.operation.text(key).map(str::trim));
        let mut texts: Vec<_> = texts
            .into_iter()
            .flatten()
            .filter(|text| !text.is_empty())
            .collect();
        texts.dedup();
        texts.extend((self.operation.flag("deprecated") == Some(true)).then_some("Deprecated."));
        (!texts.is_empty()).then(|| texts.join("\n\n"))
    }
}

/// Which parts of an operation to read, and which of its parameters callers give.
pub trait Wanted {
    fn part(&self, param_location: ParamLocation) -> bool;
    fn parameter(&self, param_location: ParamLocation, name: &str) -> bool;
    /// The caller's parameter that a mapping moves to this one.
    fn source(&self, param_location: ParamLocation, name: &str) -> Option<&str>;
}

impl Reader<'_> {
    pub fn input(&mut self, wanted: &dyn Wanted) -> Result<Input, Diagnostic> {
        let parameters = self.parameters()?;
        let mut fields = |param_location| match wanted.part(param_location) {
            true => self.fields(param_location, &parameters, wanted),
            false => Ok(None),
        };
        Ok(Input {
            mapped_body: None,
            params: fields(ParamLocation::Path)?,
            query: fields(ParamLocation::Query)?,
            headers: fields(ParamLocation::Headers)?,
            bodies: match wanted.part(ParamLocation::Form) {
                true => Some(self.bodies(&parameters, wanted)?),
                false => None,
            },
        })
    }

    /// Reads the replies. One whose schema is unusable is documented without it.
    pub fn replies(&mut self) -> Vec<Reply> {
        let operation = self.endpoint.operation.clone();
        let replies = operation.members("responses");
        replies
            .filter_map(|(status, reply)| self.reply(status, reply))
            .collect()
    }

    fn schema(
        &mut self,
        location: &SchemaLocation,
        passed_over: &[&str],
    ) -> Result<SchemaId, Diagnostic> {
        let id = self.compiler.compile_foreign(location, passed_over);
        self.compiler
            .issues(id)
            .into_iter()
            .next()
            .map_or(Ok(id), Err)
    }

    /// The operation's `consumes` or `produces`, or else the document's.
    fn swagger_types(&self, key: &str) -> Vec<String> {
        let locations = [&self.endpoint.operation, &self.description.root];
        let listed = locations
            .into_iter()
            .find(|location| location.items(key).next().is_some());
        let listed = listed.into_iter().flat_map(|location| location.items(key));
        listed
            .filter_map(|item| item.data.text().map(str::to_owned))
            .collect()
    }

    fn warn(&mut self, warning: Diagnostic) {
        if !self.compiler.warnings.contains(&warning) {
            self.compiler.warnings.push(warning);
        }
    }
}

/// The target of an object that is a `$ref`, or else the object itself.
fn resolved(
    compiler: &mut Compiler,
    mut location: SchemaLocation,
) -> Result<SchemaLocation, Diagnostic> {
    for _ in 0..MAX_REFERENCES {
        match location.text("$ref") {
            Some(reference) => location = compiler.follow(&location, reference)?.0,
            None => return Ok(location),
        }
    }
    Err(location.diagnostic("these references go round in a circle"))
}

/// A default name for an operation: `GET /pets/{id}` is `get_pets_id`.
fn name_for(method: &Method, path: &str) -> String {
    let method = method.as_str().to_lowercase();
    let words = path
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    Vec::from_iter([method.as_str()].into_iter().chain(words)).join("_")
}
