//! An API's tools: their names, their entries in a client's list, and their calls.

use std::collections::HashSet;

use http::Method;
use rmcp::model::{self, ToolAnnotations};

use super::arguments::Arguments;
use super::levels::{self, Purpose};
use super::output::{self, Output};
use super::own_tools::OwnTool;
use super::search::Index;
use super::types::Types;
use super::{McpEndpoint, Offer};
use crate::auth::Rule;
use crate::config::catalog::public_schema::json::{Json, of_serde};
use crate::config::catalog::public_schema::{PublicSchema, Signature};
use crate::config::catalog::{Api, Operation};
use crate::formats::digest::Digest;
use crate::formats::json::Value;
use crate::problem::FieldError;
use crate::rest::route::RestCall;
use crate::soap::codec::unique;
use crate::soap::wsdl::unescaped;

/// With more tools than this, an API lists only those that are pinned. A model chooses badly among more.
const MAX_LISTED: usize = 40;
/// The longest name that common clients take.
const MAX_NAME: usize = 64;
/// The sizes that a tool's schemas are kept to, in bytes: for its arguments, and for its result.
const LISTED_SIZES: [usize; 2] = [8_000, 4_000];
const DESCRIBED_SIZES: [usize; 2] = [12_000, 8_000];

/// The tools of one API.
#[derive(Debug)]
pub struct Tools {
    pub all: Vec<Tool>,
    /// The distinct ways in which their operations authenticate a caller. Scopes are left aside.
    pub rules: Vec<Rule>,
    /// Whether there are too many to list, so that clients search them.
    pub is_searched: bool,
    types: Types,
    index: Index,
}

/// An operation as a tool. One that takes several HTTP methods is a tool for each.
#[derive(Debug)]
pub struct Tool {
    pub name: String,
    /// Its index among the API's operations.
    pub operation: usize,
    /// Its index in [`Tools::rules`], unless it is open to all.
    pub rule: Option<usize>,
    /// Its entry in the list of tools, if it has one.
    pub listed: Option<Entry>,
    route: usize,
    method: Method,
    arguments: Arguments,
    output: Option<Output>,
}

/// What a client is told of a tool.
#[derive(Debug)]
pub struct Entry {
    pub json: Json,
    /// Whether its schemas only name some of their types.
    pub is_partial: bool,
}

impl Tools {
    pub(super) fn of(api: &Api, endpoint: &McpEndpoint) -> Self {
        let public = PublicSchema::of(api);
        let (mut all, mut pinned) = (Vec::new(), Vec::new());
        let (mut types, mut rules) = (Types::default(), Vec::<Rule>::new());
        for offer in &endpoint.offers {
            let operation = &api.operations[offer.operation];
            let rule = operation.auth.clone().map(|rule| {
                let rule = Rule {
                    scopes: Vec::new(),
                    ..rule
                };
                rules
                    .iter()
                    .position(|known| *known == rule)
                    .unwrap_or_else(|| {
                        rules.push(rule);
                        rules.len() - 1
                    })
            });
            let signatures = distinct(operation, &public.operations[offer.operation]);
            for signature in &signatures {
                let of_body = signature
                    .body
                    .iter()
                    .flat_map(|body| body.content.0.values());
                let schemas = (signature.parameters.iter().map(|own| &own.schema))
                    .chain(of_body.flat_map(|media| &media.schema))
                    .chain(
                        Output::reply_schemas(operation, signature)
                            .into_iter()
                            .flatten(),
                    );
                schemas.for_each(|schema| types.add(schema, &public.definitions));
                let name = match signatures.len() {
                    1 => operation.name.clone(),
                    _ => format!(
                        "{}_{}",
                        operation.name,
                        signature.method.as_str().to_lowercase()
                    ),
                };
                all.push(Tool::of(name, (offer, operation), rule, signature, &types));
                pinned.push(offer.is_pinned);
            }
        }
        settle_names(&mut all);

        let is_searched = all.len() > MAX_LISTED;
        for (tool, _) in all
            .iter_mut()
            .zip(pinned)
            .filter(|(_, is_pinned)| *is_pinned || !is_searched)
        {
            tool.listed = Some(tool.entry(api, &types, LISTED_SIZES));
        }
        let documents = all.iter().filter(|_| is_searched).map(|tool| {
            let operation = &api.operations[tool.operation];
            let texts = operation
                .summary
                .iter()
                .chain(&operation.tags)
                .chain(&operation.description);
            (
                &*tool.name,
                Vec::from_iter(texts.map(|text| unescaped(text))).join(" "),
            )
        });
        let index = Index::of(documents);
        Self {
            all,
            rules,
            is_searched,
            types,
            index,
        }
    }

    /// The tools that have some word of a request, best first.
    pub fn search(&self, request: &str) -> impl Iterator<Item = &Tool> {
        self.index
            .search(request)
            .into_iter()
            .map(|index| &self.all[index])
    }

    /// A tool's entry, with more levels of its schemas than a list has room for.
    pub fn describe(&self, api: &Api, tool: &Tool) -> Json {
        tool.entry(api, &self.types, DESCRIBED_SIZES).json
    }

    /// The schema of a type that a tool's schemas reach. Otherwise the names of those that they do reach.
    pub fn describe_type(&self, tool: &Tool, name: &str) -> Result<Json, Vec<String>> {
        let of_result = tool
            .output
            .iter()
            .map(|output| (&output.schema, output.purpose));
        let mut known = Vec::new();
        for (schema, purpose) in [(&tool.arguments.schema, Purpose::Arguments)]
            .into_iter()
            .chain(of_result)
        {
            let reached = self.types.reached_from(schema);
            if let Some(found) = self.types.get(name).filter(|_| reached.contains(name)) {
                return Ok(
                    levels::write(found.schema(), purpose, &self.types, DESCRIBED_SIZES[0]).schema,
                );
            }
            known.extend(reached);
        }
        Err(known)
    }

    /// The REST request for a tool's arguments, which are an object.
    pub fn request(
        &self,
        api: &Api,
        tool: &Tool,
        arguments: Value<'_>,
    ) -> Result<RestCall, Vec<FieldError>> {
        let route = &api.operations[tool.operation].routes[tool.route];
        (tool.arguments).request(arguments, (route, &tool.method), &self.types)
    }

    /// The structured result for a tool's reply.
    pub fn structure<'r>(&self, tool: &Tool, reply: Value<'r>) -> Value<'r> {
        output::structure(tool.output.as_ref(), reply, &self.types)
    }
}

impl Tool {
    fn of(
        name: String,
        (offer, operation): (&Offer, &Operation),
        rule: Option<usize>,
        signature: &Signature,
        types: &Types,
    ) -> Self {
        let may_repeat = offer.may_repeat(
            operation,
            &operation.routes[signature.route],
            &signature.method,
        );
        Self {
            name,
            operation: offer.operation,
            rule,
            listed: None,
            route: signature.route,
            method: signature.method.clone(),
            arguments: Arguments::of(signature, !may_repeat, types),
            output: Output::of(operation, signature, types),
        }
    }

    /// The argument that is its idempotency key, if it needs one.
    pub fn key(&self) -> Option<&str> {
        self.arguments.key.as_deref()
    }

    /// The pointer into its arguments for one in a problem of its operation.
    pub fn pointer(&self, pointer: &str) -> String {
        self.arguments.pointer(pointer)
    }

    /// Whether a client that has listed the tool accepts this as its structured result.
    pub fn takes_result(&self, result: Option<&Value<'_>>) -> bool {
        let schema = self
            .listed
            .as_ref()
            .and_then(|entry| entry.json.get("outputSchema"));
        schema.is_none_or(|schema| result.is_some_and(|result| levels::fits(result, schema)))
    }

    /// What it does: its operation's summary and description, or else its route.
    pub fn description(&self, api: &Api) -> String {
        let operation = &api.operations[self.operation];
        let mut texts = Vec::from_iter(
            operation
                .summary
                .iter()
                .chain(&operation.description)
                .cloned(),
        );
        texts.dedup();
        if texts.is_empty() {
            let path = api.full_path(&operation.routes[self.route]);
            texts.push(format!(
                "The operation {} of {} ({} {path}).",
                operation.name, api.title, self.method
            ));
        }
        texts.splice(..0, operation.deprecated.then(|| "Deprecated.".to_owned()));
        unescaped(&texts.join("\n\n"))
    }

    fn entry(&self, api: &Api, types: &Types, [input_size, output_size]: [usize; 2]) -> Entry {
        let may_repeat = self.key().is_none();
        let hints = ToolAnnotations::from_raw(
            None,
            Some(may_repeat && self.method.is_safe()),
            // With no hint, a client assumes that a write may destroy something.
            (self.method == Method::DELETE).then_some(true),
            Some(may_repeat),
            None,
        );
        let mut tool = model::Tool::new(
            self.name.clone(),
            self.description(api),
            model::JsonObject::new(),
        );
        tool.title = api.operations[self.operation].summary.clone();
        // The SDK's type for a schema would round its numbers.
        let mut json = of_serde(&tool.annotate(hints));
        let input = levels::write(
            &self.arguments.schema,
            Purpose::Arguments,
            types,
            input_size,
        );
        let output = (self.output.as_ref()).map(|output| output.write(types, output_size));
        let is_partial =
            input.is_partial || output.as_ref().is_some_and(|output| output.is_partial);
        json.insert("inputSchema", input.schema);
        (output.into_iter()).for_each(|output| json.insert("outputSchema", output.schema));
        Entry { json, is_partial }
    }
}

/// The signatures that make different calls. Only a pass-through sends its method on.
fn distinct<'s>(operation: &Operation, signatures: &'s [Signature]) -> Vec<&'s Signature> {
    if operation.kind.soap().is_some() || operation.kind.steps().is_some() {
        let with_body = signatures
            .iter()
            .find(|own| own.route == 0 && own.body.is_some());
        return Vec::from_iter(with_body.or(signatures.first()));
    }
    let mut methods = HashSet::new();
    signatures
        .iter()
        .filter(|own| methods.insert(&own.method))
        .collect()
}

/// Makes each name one that clients take, and no other tool has. A name that is fit already stays as it is.
fn settle_names(tools: &mut [Tool]) {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-');
    let mut taken = HashSet::from(OwnTool::ALL.map(|own| own.name().to_owned()));
    let mut keeps = |tool: &Tool| {
        tool.name.len() <= MAX_NAME
            && tool.name.chars().all(is_allowed)
            && taken.insert(tool.name.clone())
    };
    for tool in Vec::from_iter(tools.iter_mut().filter(|tool| !keeps(tool))) {
        let mut name = tool.name.replace(|letter| !is_allowed(letter), "_");
        if name.len() > MAX_NAME || taken.contains(&name) {
            // The end depends only on the operation's name, so that other operations may come and go.
            let end = hex::encode(&Digest::of(tool.name.as_bytes()).0[..3]);
            name = format!("{name:.53}_{end}");
        }
        tool.name = unique(&name, |name| taken.contains(name));
        taken.insert(tool.name.clone());
    }
}
