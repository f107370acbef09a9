//! CEL expressions over JSON: checked at load, and bounded in cost when they run.

mod absence;
mod calls;
mod demand;
mod functions;
mod inference;
mod library;
mod names;
mod paths;
mod shape;
mod value;

use std::cell::OnceCell;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::extensions::Lists;
use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, Interrupt, RuntimeOptions};

pub use absence::Absence;
pub use demand::Demand;
pub use inference::Usage;
pub use library::{Excerpt, Library};
pub use paths::Path;
pub use shape::{ANY, DATE_TIME, EACH, StaticShape, UUID};

use super::json::Value;
use super::meter;

/// The variable that holds a policy's `vars`.
pub const VARS: &str = "vars";

const MAX_ITERATIONS: u64 = 100_000;
/// The time limit of an evaluation that is not part of a request's work, such as a login's. The [`meter`] bounds
/// the others.
const MAX_TIME: Duration = Duration::from_millis(250);

/// The CEL environment. Building the standard library is costly, so every expression shares one.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)
        .and_then(|()| env.add_extension(cel::extensions::encoders))
        .and_then(|()| {
            env.add_library(Lists::default().with_max_range_size(MAX_ITERATIONS as usize))
        })
        .and_then(|()| functions::register(&mut env))
        .and_then(|()| calls::register(&mut env))
        .expect("no two functions have the same name");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A variable that an expression may use, and its fields. None listed means that any may exist.
pub type Declaration = (&'static str, &'static [&'static str]);

/// One more variable for a single evaluation: its name and value.
pub type Local<'v> = Option<(&'v str, &'v Value<'v>)>;

/// A compiled CEL expression.
pub struct Expr {
    name: String,
    /// The expression as written, inside a call of [`value::capture`].
    strict: Box<IdedExpr>,
    /// The same, with the tests for absent values that [`absence`] adds.
    tolerant: Box<IdedExpr>,
    uses: Vec<names::Use>,
    demand: Box<Demand>,
    /// Every path that it may read.
    pub paths: Vec<Path>,
    /// The expression as a path, if that is all that it is.
    pub path: Option<Path>,
    pub shape: StaticShape,
    /// What it does with each value that it reaches, through loops and indexes too.
    pub usages: Vec<(Path, Usage)>,
    /// Whether two calls with the same input may differ in it: it reads the time, a UUID or the request's id.
    pub is_volatile: bool,
    /// Its library's `vars`, if it reads them.
    vars: Option<Arc<Value<'static>>>,
}

/// A failed evaluation. It holds neither the expression nor a value, since either may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` {cause}")]
pub struct EvalError {
    pub name: String,
    cause: String,
}

/// The values of the variables.
pub struct Scope<'v> {
    variables: Vec<(&'v str, &'v Value<'v>)>,
    /// What its expressions are expected to read.
    expected: &'v Demand,
    /// CEL's contexts, each built on first use: one that meets the expected demand, and one that meets any. An
    /// expression that is only a path needs neither.
    contexts: [OnceCell<Context<'v, 'v>>; 2],
}

impl<'v> Scope<'v> {
    pub fn new(variables: impl IntoIterator<Item = (&'v str, &'v Value<'v>)>) -> Self {
        Self {
            variables: variables.into_iter().collect(),
            expected: &demand::WHOLE,
            contexts: Default::default(),
        }
    }

    /// A scope with a variable for each member of an object.
    pub fn of(variables: &'v Value<'v>) -> Self {
        Self::new(
            variables
                .members()
                .iter()
                .map(|(name, value)| (&**name, value)),
        )
    }

    /// Adds a variable. It must be called before any expression has run.
    pub fn and(mut self, name: &'v str, value: &'v Value<'v>) -> Self {
        self.variables.push((name, value));
        self
    }

    /// Says which expressions will run, so that the rest of a large value is not converted for CEL. Any other still
    /// gives the right result. It must be called before any expression has run.
    pub fn expecting(self, expected: &'v Demand) -> Self {
        Self { expected, ..self }
    }

    /// The value at a path that starts with a variable's name.
    pub fn get(&self, path: &[String]) -> Option<&'v Value<'v>> {
        let (_, root) = self.variables.iter().find(|(name, _)| *name == path[0])?;
        path[1..]
            .iter()
            .try_fold(*root, |value, key| value.get(key))
    }

    fn context(&self, wanted: &Demand) -> &Context<'v, 'v> {
        let (context, demand) = match self.expected.covers(wanted) {
            true => (&self.contexts[0], self.expected),
            false => (&self.contexts[1], &demand::WHOLE),
        };
        context.get_or_init(|| {
            let mut context = Context::with_env(ENV.clone());
            for (name, json) in &self.variables {
                if let Some(demand) = demand.member(name) {
                    context.add_variable_as_val(*name, value::to_cel(json, demand));
                }
            }
            context
        })
    }
}

impl Expr {
    pub fn uses(&self, variable: &str) -> bool {
        self.uses.iter().any(|(name, _)| name == variable)
    }

    pub fn may_read(&self, variable: &str, field: &str) -> bool {
        self.uses.iter().any(|(name, selected)| {
            name == variable && selected.as_ref().is_none_or(|selected| selected == field)
        })
    }

    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value<'static>, EvalError> {
        self.run(&self.strict, scope, None)?
            .ok_or_else(|| self.no_value())
    }

    /// Evaluates the expression, with `local` as one more variable. `None` if it is a path that has no value, or
    /// if its [`Absence`] leaves it out.
    pub fn find(
        &self,
        scope: &Scope<'_>,
        local: Local<'_>,
    ) -> Result<Option<Value<'static>>, EvalError> {
        let Some(path) = &self.path else {
            return self.run(&self.tolerant, scope, local);
        };
        let own = self.vars.as_deref().map(|vars| (VARS, vars));
        let variables = scope
            .variables
            .iter()
            .map(|(name, value)| (&**name, &**value));
        let root = local
            .into_iter()
            .chain(own)
            .chain(variables)
            .find(|(name, _)| *name == path[0]);
        Ok(root.and_then(|(_, root)| paths::value_at(root, &path[1..])))
    }

    fn run(
        &self,
        tree: &IdedExpr,
        scope: &Scope<'_>,
        local: Local<'_>,
    ) -> Result<Option<Value<'static>>, EvalError> {
        let outer = scope.context(&self.demand);
        let deadline = (!meter::is_running()).then(|| Deadline::after(MAX_TIME));
        let interrupt = || {
            meter::check_time();
            deadline.as_ref().is_some_and(Deadline::is_interrupted)
        };
        meter::check_time();
        let mut context = outer.new_inner_scope();
        context.set_interrupt(&interrupt);
        // These are converted for each evaluation, which may be for each item of a list.
        let vars = self.vars.as_deref().map(|vars| (VARS, vars));
        for (name, json) in vars.into_iter().chain(local) {
            if let Some(demand) = self.demand.member(name) {
                context.add_variable_as_val(name, value::to_cel(json, demand));
            }
        }
        let result = context
            .resolve(tree)
            .map_err(|error| self.error(format!("failed: {}", self.without_values(&error))))?;
        value::captured(&result)
            .map_err(|kind| self.error(format!("gave {kind}, which JSON cannot hold")))
    }

    /// Evaluates a condition. It must give a boolean: no other value is coerced.
    pub fn test(&self, scope: &Scope<'_>) -> Result<bool, EvalError> {
        match self.evaluate(scope)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(self.error(format!("gave {}; expected true or false", other.kind()))),
        }
    }

    /// The text of a string, number or boolean, or `None` for null.
    pub fn text(&self, scope: &Scope<'_>) -> Result<Option<String>, EvalError> {
        match self.evaluate(scope)? {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(flag.to_string())),
            Value::Number(text) | Value::String(text) => Ok(Some(text.into_owned())),
            other => Err(self.error(format!(
                "gave {}; expected a string or a number",
                other.kind()
            ))),
        }
    }

    pub fn no_value(&self) -> EvalError {
        self.error("has no value")
    }

    /// Gives it another name in errors.
    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// The key that it is written under, as in `response.failed.0.when`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn error(&self, cause: impl Into<String>) -> EvalError {
        EvalError {
            name: self.name.clone(),
            cause: cause.into(),
        }
    }

    /// Whether a key is written in one of its paths.
    fn names_key(&self, key: &str) -> bool {
        let used = self.usages.iter().map(|(path, _)| path);
        let mut keys = self.paths.iter().chain(used).flatten();
        keys.any(|own| own == key)
    }

    fn without_values(&self, error: &ExecutionError) -> String {
        use ExecutionError::*;
        match error {
            // The key in `vars.codes[request.body.name]` is a value.
            NoSuchKey(key) if !self.names_key(key.as_str()) => {
                "a map lacks the key that is looked up".to_owned()
            }
            NoSuchKey(_)
            | NoSuchOverload(_)
            | UnexpectedType { .. }
            | Interrupted
            | IterationBudgetExceeded { .. } => format!("{error:.200}"),
            FunctionError { function, .. } => format!("`{function}` cannot take its argument"),
            DivisionByZero(_) | RemainderByZero(_) => "division by zero".to_owned(),
            Overflow(..) => "a number overflowed".to_owned(),
            IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
            _ => "a value is of the wrong type".to_owned(),
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLES: [Declaration; 1] = [("response", &["status", "body"])];

    fn library() -> Library {
        let helpers = [
            ("first", "response.body[0]"),
            ("scaled", "helpers.first * vars.scale"),
            ("endless", "helpers.endless"),
        ];
        let vars = crate::formats::json::parse(br#"{"scale":3,"secret":"hunter2"}"#).unwrap();
        Library::new(
            vars,
            helpers
                .map(|(name, source)| (name.to_owned(), source.to_owned()))
                .into(),
        )
    }

    #[test]
    fn a_helper_is_worked_out_only_where_it_is_reached() {
        let source = "size(response.body) > 0 ? helpers.scaled : 0";
        assert_eq!(
            [run(source, "[2]").unwrap(), run(source, "[]").unwrap()],
            ["6", "0"]
        );
    }

    #[test]
    fn an_excerpt_and_an_error_hold_no_more_than_they_must() {
        let expression = library()
            .compile("it", "helpers.scaled", &VARIABLES)
            .unwrap();
        let excerpt = library().excerpt([&expression].into_iter());
        assert!(!serde_json::to_string(&excerpt).unwrap().contains("hunter2"));
        Library::from(&excerpt)
            .compile("it", "helpers.scaled", &VARIABLES)
            .unwrap();
        for source in [
            "int(vars.secret)",
            "vars.secret + 1",
            "vars.secret < 1",
            "'hunter2'.a",
            "'hunter2' 1",
        ] {
            let error = run(source, "1").unwrap_err();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    fn run(source: &str, body: &str) -> Result<String, String> {
        let text = format!(r#"{{"status":200,"body":{body}}}"#);
        let response = crate::formats::json::parse(text.as_bytes()).unwrap();
        let value = library()
            .compile("it", source, &VARIABLES)?
            .evaluate(&Scope::new([("response", &response)]));
        Ok(String::from_utf8(value.map_err(|error| error.to_string())?.to_vec()).unwrap())
    }

    #[test]
    fn an_item_is_whole_for_an_expression_that_takes_it_whole() {
        let item = crate::formats::json::parse(br#"{"a":1,"b":2}"#).unwrap();
        for (source, expected) in [
            ("item.a + 1", "2"),
            ("item.a + size(item)", "3"),
            ("item.a + item['b']", "3"),
            ("item.a + item.?b.orValue(0)", "3"),
            ("has(item.b) && item.a == 1", "true"),
            ("item.a == 1 && 'b' in item", "true"),
            ("vars.scale + size(vars)", "5"),
        ] {
            let expression = library().compile("it", source, &[("item", &[])]).unwrap();
            let found = expression.find(&Scope::new([]), Some(("item", &item)));
            assert_eq!(found.unwrap().unwrap().to_text(), expected, "{source}");
        }
    }

    #[test]
    fn converting_only_what_is_demanded_changes_no_result() {
        let row = |n: usize| {
            format!(r#"{{"id":{n},"tags":["a","b"],"by":{{"name":"n{n}","age":1.10}},"no":null}}"#)
        };
        let message = |count| {
            let rows = Vec::from_iter((0..count).map(row)).join(",");
            format!(
                r#"{{"rows":[{rows}],"codes":{{"a":{{"x":1}},"b":{{"x":2,"y":3}}}},"key":"b"}}"#
            )
        };
        let sources = [
            "size(it.rows) + size(it.codes) + it.codes.b.size()",
            "it.rows.filter(r, r.id < 2).map(r, r.by.name)",
            "it.rows.filter(r, r.id < 2)",
            "it.rows.map(r, r.id < 2, r.by)[1].age",
            "it.rows.map(it, it.by).map(it, it.name)[0] + it.key",
            "it.rows.exists(r, r.tags.exists(r, r == 'b') && r.id == 2)",
            "it.rows.exists_one(r, r.by == it.rows[1].by)",
            "it.rows.all(r, has(r.by.age) && !has(r.by.other) && r.no == null)",
            "it.rows[0].by == {'name': 'n0'}",
            "it.codes[it.key].x + it.codes['a'].x",
            "it.codes.map(k, it.codes[k].x).sort()",
            "it.codes.b.exists(k, k == 'y')",
            "'y' in it.codes.b && it.codes.b.x == 2",
            "(it.rows + [it.codes.b]).filter(r, has(r.y)).map(r, r.x)",
            "[it.codes.a, it.codes.b][1].y",
            "{'k': it.codes.b}.k.y",
            "(it.key == 'b' ? it.codes.b : it.codes.a).y",
            "it.?codes.?b.orValue({}).y",
            "it.codes[?'b'].optMap(c, c.y).orValue(0)",
            "[?it.codes.?b, ?it.codes.?c].map(c, c.y)",
            "it.rows.slice(0, 3).sortBy(r, -r.id).map(r, r.by.name)",
            "toJson(it.rows[0]) + string(it.rows[1].by.age)",
            "type(it.rows) == list && type(it.codes) == map",
            "[it.rows[1].nothing, it.rows[1].no, it.rows[1].id]",
            "it.rows.filter(r, r.id < 2).map(r, {'a': r.by.other, 'b': r.tags[1]})",
            ".size(it.rows) > 0 && .it.rows[0].id == 0",
            "it.rows.id",
            "it.codes[0]",
            "it.rows[0].by.other + 1",
        ];
        // The second has a list that is kept as text.
        for text in [message(3), message(2_000)] {
            let it = crate::formats::json::parse_message(text.as_bytes()).unwrap();
            for (source, absence) in (sources.iter())
                .flat_map(|source| [Absence::Fails, Absence::Spreads].map(|own| (source, own)))
            {
                let compiled = library().compile_with("it", source, &[("it", &[])], absence);
                let mut expression = compiled.unwrap_or_else(|error| panic!("{source}: {error}"));
                let run = |expression: &Expr, expected: &Demand| {
                    let scope = Scope::new([("it", &it)]).expecting(expected);
                    let found = expression.run(&expression.tolerant, &scope, None);
                    format!("{found:?} {:?}", expression.evaluate(&scope))
                };
                let narrow = run(&expression, &expression.demand);
                let unexpected = run(&expression, &Demand::default());
                *expression.demand = demand::WHOLE.clone();
                let whole = run(&expression, &demand::WHOLE);
                assert_eq!([&narrow, &unexpected], [&whole, &whole], "{source}");
            }
        }
    }

    #[test]
    fn a_filter_over_a_list_demands_only_the_fields_that_it_names() {
        let source = "response.body.filter(it, it.status == 'PAID').map(it, it.payer.name)";
        let expression = library().compile("it", source, &VARIABLES).unwrap();
        let text =
            br#"{"status":200,"body":[{"id":1,"status":"PAID","payer":{"name":"a","tags":[1]}}]}"#;
        let response = crate::formats::json::parse(text).unwrap();
        let scope = Scope::new([("response", &response)]).expecting(&expression.demand);
        let mut shown = library().compile("it", "response", &VARIABLES).unwrap();
        *shown.demand = Demand::default();
        assert_eq!(
            shown.evaluate(&scope).unwrap().to_text(),
            r#"{"body":[{"payer":{"name":"a"},"status":"PAID"}]}"#
        );
    }

    #[test]
    fn a_number_that_is_only_moved_keeps_its_digits() {
        for number in [
            "9007199254740993",
            "18446744073709551615",
            "123456789012345678901234567890",
            "1.10",
            "1e-7",
        ] {
            assert_eq!(
                run("true ? {'n': [response.body][0]} : null", number).unwrap(),
                format!(r#"{{"n":{number}}}"#)
            );
        }
    }

    #[test]
    fn a_decimal_still_compares_and_adds() {
        assert_eq!(
            run(
                "[response.body > 1, 1.1 == response.body, response.body + 0.15]",
                "1.10"
            )
            .unwrap(),
            "[true,true,1.25]"
        );
    }

    #[test]
    fn unknown_names_are_found_at_load() {
        for (source, message) in [
            ("respons.status", "did you mean `response`?"),
            ("response.bdy.x", "did you mean `body`?"),
            ("response.body.startWith('a')", "no function `startWith`"),
            ("response.status ==", "not valid CEL"),
            ("vars.scael", "did you mean `scale`?"),
            (".respons.status", "did you mean `response`?"),
            (".sizeOf(response)", "no function `sizeOf`"),
            ("[1].all(response, .response.status > 0)", "rename that"),
            ("helpers.frist", "did you mean `first`?"),
            ("helpers.endless", "uses itself"),
        ] {
            let error = library().compile("it", source, &VARIABLES).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
        assert_eq!(
            run(
                "response.body.exists(x, type(x) == string && x.lowerAscii() in ['a'])",
                r#"["A"]"#
            )
            .unwrap(),
            "true"
        );
    }

    #[test]
    fn work_is_bounded() {
        let list = format!("[{}0]", "0,".repeat(999));
        assert!(
            run("response.body.all(a, response.body.all(b, a == b))", &list)
                .unwrap_err()
                .contains("failed")
        );
    }
}
