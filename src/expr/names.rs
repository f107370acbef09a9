//! Checks the names in an expression, since CEL's compiler only parses.

use cel::common::ast::{EntryExpr, Expr};
use cel::{Env, IdedExpr, Program};

use super::Declaration;

const TYPE_NAMES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];

/// Returns each use of a variable, with the field that is selected from it.
pub(super) fn check(
    program: &Program,
    variables: &[Declaration],
    env: &Env,
) -> Result<Vec<(String, Option<String>)>, String> {
    let references = program.references();
    // The names of operators, such as `_==_` and `@in`, do not start with a letter.
    let is_unknown =
        |name: &&str| name.starts_with(char::is_alphabetic) && env.function(name).is_none();
    if let Some(name) = references.functions().into_iter().filter(is_unknown).min() {
        return Err(format!("CEL has no function `{name}`"));
    }
    let mut uses = Vec::new();
    collect(program.expression(), &mut uses);
    uses.retain(|(name, _)| references.has_variable(name) && !TYPE_NAMES.contains(&name.as_str()));
    for (name, field) in &uses {
        let Some((_, fields)) = variables.iter().find(|(declared, _)| declared == name) else {
            return Err(format!(
                "there is no variable `{name}` here; {}",
                hint(name, variables.iter().map(|(declared, _)| *declared))
            ));
        };
        if let Some(field) = field
            .as_ref()
            .filter(|field| !fields.is_empty() && !fields.contains(&field.as_str()))
        {
            return Err(format!(
                "`{name}` has no `{field}`; {}",
                hint(field, fields.iter().copied())
            ));
        }
    }
    Ok(uses)
}

fn hint<'n>(found: &str, known: impl Iterator<Item = &'n str>) -> String {
    let known: Vec<&str> = known.collect();
    match known
        .iter()
        .find(|name| strsim::damerau_levenshtein(found, name) <= name.len().div_ceil(3))
    {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}

fn collect(expression: &IdedExpr, uses: &mut Vec<(String, Option<String>)>) {
    let entries = |entries: &'_ [cel::common::ast::IdedEntryExpr], uses: &mut Vec<_>| {
        for entry in entries {
            match &entry.expr {
                EntryExpr::MapEntry(pair) => [&pair.key, &pair.value]
                    .into_iter()
                    .for_each(|part| collect(part, uses)),
                EntryExpr::StructField(field) => collect(&field.value, uses),
            }
        }
    };
    match &expression.expr {
        Expr::Ident(name) => uses.push((name.clone(), None)),
        Expr::Select(select) => match &select.operand.expr {
            Expr::Ident(name) => uses.push((name.clone(), Some(select.field.clone()))),
            _ => collect(&select.operand, uses),
        },
        Expr::Call(call) => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .for_each(|part| collect(part, uses)),
        Expr::Comprehension(each) => {
            [
                &each.iter_range,
                &each.accu_init,
                &each.loop_cond,
                &each.loop_step,
                &each.result,
            ]
            .into_iter()
            .for_each(|part| collect(part, uses));
        }
        Expr::List(list) => list.elements.iter().for_each(|item| collect(item, uses)),
        Expr::Map(map) => entries(&map.entries, uses),
        Expr::Struct(record) => entries(&record.entries, uses),
        Expr::Literal(_) | Expr::Unspecified => {}
    }
}
