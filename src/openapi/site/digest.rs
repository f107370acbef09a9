//! A document cut down to what a browser can draw.
//!
//! Swagger UI expands every `$ref` of an operation when it is opened, and some contracts reach
//! thousands of types from each. Such schemas are written out here to a depth that fits a budget.

use serde_json::{Map, Value, json};
use utoipa::openapi::OpenApi;

/// How many JSON objects one request's or reply's schema may expand to.
const BUDGET: usize = 600;
const MAX_DEPTH: usize = 12;
/// How many of a type's variants are listed.
const MAX_VARIANTS: usize = 40;

pub(super) fn for_browser(document: &OpenApi, api: &str) -> Vec<u8> {
    let mut document = serde_json::to_value(document).expect("a document serialises");
    let components = document["components"]["schemas"].clone();
    let is_light = schemas_of(&mut document["paths"])
        .iter()
        .all(|schema| Expansion::run(&components, schema, usize::MAX, 4 * BUDGET).is_some());
    let mut note = format!("Download: [OpenAPI document](../../openapi/{api}.json).");
    if !is_light {
        for schema in schemas_of(&mut document["paths"]) {
            let deepest = (1..=MAX_DEPTH)
                .map_while(|depth| Expansion::run(&components, schema, depth, BUDGET))
                .last();
            *schema = deepest
                .or_else(|| Expansion::run(&components, schema, 1, usize::MAX))
                .unwrap_or_default();
        }
        if let Some(schemas) = document["components"]["schemas"].as_object_mut() {
            schemas
                .retain(|name, _| crate::openapi::problems::SCHEMA_NAMES.contains(&name.as_str()));
        }
        note.push_str(" It has the deeper types that this page leaves out.");
    }
    let description = document["info"]["description"].as_str().unwrap_or_default();
    document["info"]["description"] = format!("{description}\n\n{note}").trim_start().into();
    serde_json::to_vec(&document).expect("a value serialises")
}

/// The schema of every parameter, request and reply.
fn schemas_of(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(members) => {
            let inside = members.iter_mut().filter(|(key, _)| *key != "example");
            inside
                .flat_map(|(key, member)| {
                    if key == "schema" {
                        vec![member]
                    } else {
                        schemas_of(member)
                    }
                })
                .collect()
        }
        Value::Array(items) => items.iter_mut().flat_map(schemas_of).collect(),
        _ => Vec::new(),
    }
}

struct Expansion<'d> {
    components: &'d Value,
    budget: usize,
    /// The components being expanded, outermost first.
    open: Vec<&'d str>,
}

impl<'d> Expansion<'d> {
    /// The schema with references replaced to this depth, unless that is over budget.
    fn run(components: &'d Value, schema: &'d Value, depth: usize, budget: usize) -> Option<Value> {
        Self {
            components,
            budget,
            open: Vec::new(),
        }
        .expand(schema, depth)
    }

    fn expand(&mut self, value: &'d Value, depth: usize) -> Option<Value> {
        match value {
            Value::Array(items) => items.iter().map(|item| self.expand(item, depth)).collect(),
            Value::Object(members) => {
                self.budget = self.budget.checked_sub(1)?;
                let name = members
                    .get("$ref")
                    .and_then(Value::as_str)
                    .and_then(|location| location.rsplit('/').next());
                match name {
                    Some(name) => self.component(name, members.get("description"), depth),
                    None => self.members(members, depth),
                }
            }
            other => Some(other.clone()),
        }
    }

    fn component(
        &mut self,
        name: &'d str,
        description: Option<&Value>,
        depth: usize,
    ) -> Option<Value> {
        let target = &self.components[name];
        let is_leaf = target
            .get("properties")
            .or(target.get("oneOf"))
            .or(target.get("items"))
            .is_none();
        if !is_leaf && (depth == 0 || self.open.contains(&name) || self.open.len() == 4 * MAX_DEPTH)
        {
            return Some(
                json!({"title": name, "type": target.get("type").unwrap_or(&json!("object"))}),
            );
        }
        self.open.push(name);
        let mut expanded = self.expand(target, depth.saturating_sub(1))?;
        self.open.pop();
        expanded["title"] = name.into();
        description
            .into_iter()
            .for_each(|description| expanded["description"] = description.clone());
        Some(expanded)
    }

    fn members(&mut self, members: &'d Map<String, Value>, depth: usize) -> Option<Value> {
        let is_variants = members.get("discriminator").is_some_and(|discriminator| {
            discriminator.get("mapping").is_some_and(Value::is_object)
        });
        let mut expanded = Map::new();
        for (key, member) in members {
            match (key.as_str(), member) {
                ("discriminator", _) if is_variants => {}
                ("oneOf", Value::Array(variants)) if is_variants => {
                    let shown = if depth > MAX_DEPTH {
                        variants.len()
                    } else {
                        MAX_VARIANTS
                    };
                    let variants: Option<Value> = variants
                        .iter()
                        .take(shown)
                        .map(|variant| self.expand(variant, depth))
                        .collect();
                    expanded.insert(key.clone(), variants?);
                }
                _ => drop(expanded.insert(key.clone(), self.expand(member, depth)?)),
            }
        }
        Some(expanded.into())
    }
}
