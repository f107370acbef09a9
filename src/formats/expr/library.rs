//! What all of an API's expressions share: its `vars` and its `helpers`.

use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::Expr as Node;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::absence::{self, Absence};
use super::names::{self, Use};
use super::{Declaration, Demand, ENV, Expr, VARS, calls, functions, inference, paths, value};
use crate::formats::json::{self, Value};

const HELPERS: &str = "helpers";

const MAX_SOURCE: usize = 4096;
/// The largest size of an expression once every helper in it has been expanded.
const MAX_EXPANDED: usize = 64 * 1024;
const MAX_HELPER_DEPTH: usize = 8;

/// An API's `vars` and `helpers`, against which its expressions are compiled.
#[derive(Clone, PartialEq)]
pub struct Library {
    /// The `vars`, as a JSON object.
    vars: Arc<Value<'static>>,
    helpers: IndexMap<String, String>,
}

/// The part of a library that some expressions use. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    /// The `vars` as JSON text, which keeps their digits.
    vars: String,
    helpers: IndexMap<String, String>,
}

#[derive(Default)]
struct Expansion {
    uses: Vec<Use>,
    within: Vec<String>,
    size: usize,
}

impl Default for Library {
    fn default() -> Self {
        Self::new(Value::Object(Vec::new()), IndexMap::new())
    }
}

impl Library {
    pub fn new(vars: Value<'static>, helpers: IndexMap<String, String>) -> Self {
        Self {
            vars: Arc::new(vars),
            helpers,
        }
    }

    pub fn vars(&self) -> &Value<'static> {
        &self.vars
    }

    /// Compiles an expression. Errors call it `name`, and never quote its text, which may hold a secret.
    pub fn compile(
        &self,
        name: &str,
        source: &str,
        variables: &[Declaration],
    ) -> Result<Expr, String> {
        self.compile_with(name, source, variables, Absence::Fails)
    }

    /// The same, with a choice of what [`Expr::find`] makes of a value that is absent.
    pub fn compile_with(
        &self,
        name: &str,
        source: &str,
        variables: &[Declaration],
        absence: Absence,
    ) -> Result<Expr, String> {
        let mut expansion = Expansion::default();
        let (mut tree, mut paths) = (self.expand(source, variables, &mut expansion)?, Vec::new());
        calls::adapt(&mut tree)?;
        paths::paths(&mut tree, &mut paths);
        paths.iter().try_for_each(|path| self.check_path(path))?;
        let references = tree.references();
        let is_volatile = (functions::VOLATILE.iter()).any(|name| references.has_function(name));
        let (path, mut tolerant) = (paths::as_indexed_path(&tree), tree.clone());
        absence::tolerate(&mut tolerant, absence);
        let (shape, usages) = inference::infer(&tolerant);
        let demand = Box::new(Demand::of([&mut tree, &mut tolerant]));
        let [strict, tolerant] = [tree, tolerant].map(|mut tree| {
            calls::add_cost_checks(&mut tree);
            Box::new(calls::call(value::CAPTURE, vec![tree]))
        });
        let uses = expansion.uses;
        Ok(Expr {
            name: name.to_owned(),
            strict,
            tolerant,
            path,
            usages,
            is_volatile: is_volatile || paths.iter().any(|path| *path == ["request", "id"]),
            vars: uses
                .iter()
                .any(|(name, _)| name == VARS)
                .then(|| self.vars.clone()),
            uses,
            demand,
            paths,
            shape,
        })
    }

    /// Refuses a path that can never have a value.
    fn check_path(&self, path: &[String]) -> Result<(), String> {
        match path {
            [_, headers, name, ..]
                if headers == "headers" && path[0] != VARS && name.contains(char::is_uppercase) =>
            {
                Err(format!(
                    "header names are in lower case here: `{}`",
                    name.to_lowercase()
                ))
            }
            [variable, keys @ ..] if variable == VARS => {
                let mut value = &*self.vars;
                for key in keys.iter() {
                    if !matches!(value, Value::Object(_)) {
                        break;
                    }
                    names::require(VARS, key, value.members().iter().map(|(name, _)| &**name))?;
                    value = value.get(key).unwrap_or(value);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Checks a helper for errors that do not depend on where it is used.
    pub fn check_helper(&self, name: &str, variables: &[Declaration]) -> Result<(), String> {
        let mut expansion = Expansion {
            within: vec![name.to_owned()],
            ..Expansion::default()
        };
        self.expand(&self.helpers[name], variables, &mut expansion)
            .map(drop)
    }

    pub fn excerpt<'e>(&self, expressions: impl Iterator<Item = &'e Expr>) -> Excerpt {
        let expressions: Vec<_> = expressions.collect();
        let is_read = |variable, name: &str| {
            expressions
                .iter()
                .any(|expression| expression.may_read(variable, name))
        };
        let vars = self
            .vars
            .members()
            .iter()
            .filter(|(name, _)| is_read(VARS, name));
        let mut helpers = self.helpers.clone();
        helpers.retain(|name, _| is_read(HELPERS, name));
        Excerpt {
            vars: Value::Object(vars.cloned().collect()).to_text(),
            helpers,
        }
    }

    fn expand(
        &self,
        source: &str,
        variables: &[Declaration],
        expansion: &mut Expansion,
    ) -> Result<IdedExpr, String> {
        expansion.size += source.len();
        if source.len() > MAX_SOURCE || expansion.size > MAX_EXPANDED {
            return Err(format!(
                "an expression may have {MAX_SOURCE} bytes at most, and {MAX_EXPANDED} with its helpers"
            ));
        }
        let program = ENV.compile(source).map_err(|errors| match errors.errors.first() {
            Some(first) => format!("the expression is not valid CEL at character {}; text needs quotes of its own, as in \"'text'\"", first.pos.1),
            None => "the expression is not valid CEL".to_owned(),
        })?;
        let mut tree = program.expression().clone();
        let declared = [variables, &[(VARS, &[]), (HELPERS, &[])]].concat();
        for used in names::check(&mut tree, &declared, &ENV)? {
            match (used.0.as_str(), &used.1) {
                (VARS, Some(name)) => names::require(
                    VARS,
                    name,
                    self.vars.members().iter().map(|(name, _)| &**name),
                )?,
                (HELPERS, Some(name)) => {
                    names::require(HELPERS, name, self.helpers.keys().map(String::as_str))?
                }
                (HELPERS, None) => {
                    return Err("a helper is used by its name, as `helpers.NAME`".to_owned());
                }
                _ => {}
            }
            expansion.uses.push(used);
        }
        self.substitute(&mut tree, variables, expansion)?;
        Ok(tree)
    }

    /// Inlines helpers, so that each is evaluated only if its branch is taken.
    fn substitute(
        &self,
        tree: &mut IdedExpr,
        variables: &[Declaration],
        expansion: &mut Expansion,
    ) -> Result<(), String> {
        let name = match &tree.expr {
            Node::Select(select) if matches!(&select.operand.expr, Node::Ident(name) if name == HELPERS) => {
                match select.test {
                    true => {
                        return Err(
                            "`has` cannot be asked of a helper; compare it with null".to_owned()
                        );
                    }
                    false => select.field.clone(),
                }
            }
            _ => {
                return names::children(tree)
                    .into_iter()
                    .try_for_each(|child| self.substitute(child, variables, expansion));
            }
        };
        if expansion.within.contains(&name) || expansion.within.len() == MAX_HELPER_DEPTH {
            return Err(format!(
                "the helper `{name}` uses itself, or lies within {MAX_HELPER_DEPTH} others"
            ));
        }
        let source = self
            .helpers
            .get(&name)
            .ok_or("`helpers` cannot be the name of a loop's variable")?;
        expansion.within.push(name.clone());
        *tree = self
            .expand(source, variables, expansion)
            .map_err(|error| format!("in `helpers.{name}`: {error}"))?;
        expansion.within.pop();
        Ok(())
    }
}

impl From<&Excerpt> for Library {
    fn from(excerpt: &Excerpt) -> Self {
        let vars = json::parse(excerpt.vars.as_bytes()).unwrap_or(Value::Object(Vec::new()));
        Self::new(vars.into_owned(), excerpt.helpers.clone())
    }
}

impl std::fmt::Debug for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Library(..)")
    }
}
