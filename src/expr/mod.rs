//! CEL expressions over JSON: checked at load, and bounded in cost when they run.

mod names;
mod value;

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::common::ast::CallExpr;
use cel::common::types::DYN_TYPE;
use cel::{Context, Deadline, Env, IdedExpr, RuntimeOptions};

use crate::json::Value;

const MAX_SOURCE: usize = 4096;
const MAX_ITERATIONS: u64 = 100_000;
const MAX_TIME: Duration = Duration::from_millis(250);

/// Building the standard library is costly, so every expression shares one.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)
        .expect("the extension fits the standard library");
    env.add_overload(
        value::CAPTURE,
        value::CAPTURE,
        vec![DYN_TYPE],
        value::capture,
    )
    .expect("no one else has that name");
    env.set_options(
        RuntimeOptions::default()
            .with_max_iterations(MAX_ITERATIONS)
            .with_interrupt_check_frequency(64),
    );
    Arc::new(env)
});

/// A variable that an expression may use, and its fields. None listed means that any may exist.
pub type Declaration = (&'static str, &'static [&'static str]);

pub struct Expr {
    source: String,
    /// The expression inside a call of [`value::capture`].
    captured: IdedExpr,
    /// Each use of a variable, with the field that is selected from it.
    uses: Vec<(String, Option<String>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{source_text}` {cause}")]
pub struct EvalError {
    source_text: String,
    cause: String,
}

/// The values of the variables.
pub struct Scope<'v>(Context<'v, 'v>);

impl<'v> Scope<'v> {
    pub fn new(variables: impl IntoIterator<Item = (&'v str, &'v Value<'v>)>) -> Self {
        let mut context = Context::with_env(ENV.clone());
        for (name, json) in variables {
            context.add_variable_as_val(name, value::to_cel(json));
        }
        Self(context)
    }
}

impl Expr {
    pub fn compile(source: &str, variables: &[Declaration]) -> Result<Self, String> {
        if source.len() > MAX_SOURCE {
            return Err(format!("an expression may have {MAX_SOURCE} bytes at most"));
        }
        let program = ENV
            .compile(source)
            .map_err(|errors| match errors.errors.first() {
                Some(first) => format!(
                    "the expression is not valid CEL at character {}: {}",
                    first.pos.1, first.msg
                ),
                None => "the expression is not valid CEL".to_owned(),
            })?;
        let uses = names::check(&program, variables, &ENV)?;
        let call = CallExpr {
            func_name: value::CAPTURE.to_owned(),
            target: None,
            args: vec![program.expression().clone()],
        };
        Ok(Self {
            source: source.to_owned(),
            captured: IdedExpr {
                id: 0,
                expr: cel::common::ast::Expr::Call(call),
            },
            uses,
        })
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.uses.iter().any(|(name, _)| name == variable)
    }

    pub fn may_read(&self, variable: &str, field: &str) -> bool {
        self.uses.iter().any(|(name, selected)| {
            name == variable && selected.as_ref().is_none_or(|selected| selected == field)
        })
    }

    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value<'static>, EvalError> {
        let deadline = Deadline::after(MAX_TIME);
        let mut context = scope.0.new_inner_scope();
        context.set_interrupt(&deadline);
        let result = context
            .resolve(&self.captured)
            .map_err(|error| self.error(format!("failed: {error:.200}")))?;
        value::captured(&result)
            .map_err(|kind| self.error(format!("gave {kind}, which JSON cannot hold")))
    }

    /// A condition must give a real boolean: nothing is taken for true or false.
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

    pub fn error(&self, cause: impl Into<String>) -> EvalError {
        EvalError {
            source_text: self.source.clone(),
            cause: cause.into(),
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLES: [Declaration; 1] = [("response", &["status", "body"])];

    fn run(source: &str, body: &str) -> Result<String, String> {
        let text = format!(r#"{{"status":200,"body":{body}}}"#);
        let response = crate::json::parse(text.as_bytes()).unwrap();
        let value =
            Expr::compile(source, &VARIABLES)?.evaluate(&Scope::new([("response", &response)]));
        Ok(String::from_utf8(value.map_err(|error| error.to_string())?.to_vec()).unwrap())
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
        ] {
            let error = Expr::compile(source, &VARIABLES).unwrap_err();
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
