//! Calls of CEL's own functions. None can be interrupted, so none may take a time that a message chooses.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr as Node};

use super::library::VARS;
use super::{names, sketch, value};

/// Refuses what may cost more than its input is long, and makes `string` keep a number's digits.
pub(super) fn adapt(tree: &mut IdedExpr) -> Result<(), String> {
    names::children(tree).into_iter().try_for_each(adapt)?;
    let Node::Call(call) = &mut tree.expr else {
        return Ok(());
    };
    let (what, given) = match call.func_name.as_str() {
        "distinct" => {
            return Err(
                "`distinct` cannot be used, since its time grows with the square of a list"
                    .to_owned(),
            );
        }
        "matches" => ("pattern", call.args.last()),
        "join" => ("separator", call.args.first()),
        "replace" => ("replacement", call.args.get(1)),
        "format" => ("template", call.target.as_deref()),
        "string" if call.args.len() == 1 => {
            let inner = CallExpr {
                func_name: value::AS_WRITTEN.to_owned(),
                target: None,
                args: std::mem::take(&mut call.args),
            };
            call.args.push(IdedExpr {
                id: 0,
                expr: Node::Call(inner),
            });
            return Ok(());
        }
        _ => return Ok(()),
    };
    let is_fixed = |given: &IdedExpr| {
        matches!(given.expr, Node::Literal(_))
            || sketch::as_path(given).is_some_and(|path| path[0] == VARS)
    };
    match given.is_none_or(is_fixed) {
        true => Ok(()),
        false => Err(format!(
            "the {what} of `{}` must be written out, or be one of `vars`",
            call.func_name
        )),
    }
}
