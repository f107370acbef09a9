//! Checks the names in an expression, since CEL's compiler only parses.

use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr};
use cel::{Env, IdedExpr};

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

/// A variable, with the field that is selected from it.
pub(super) type Use = (String, Option<String>);

/// Checks the names in a parsed expression, and returns each use of a variable.
pub(super) fn check(
    tree: &mut IdedExpr,
    variables: &[Declaration],
    env: &Env,
) -> Result<Vec<Use>, String> {
    remove_leading_dots(tree, &[])?;
    qualify(tree, env);
    let mut uses = Vec::new();
    collect(tree, &mut uses);
    let references = tree.references();
    // The names of operators, such as `_==_` and `@in`, do not start with a letter.
    let is_unknown =
        |name: &&str| name.starts_with(char::is_alphabetic) && env.function(name).is_none();
    if let Some(name) = references.functions().into_iter().filter(is_unknown).min() {
        return Err(format!("CEL has no function `{name}`"));
    }
    uses.retain(|(name, _)| references.has_variable(name) && !TYPE_NAMES.contains(&name.as_str()));
    for (name, field) in &uses {
        let Some((_, fields)) = variables.iter().find(|(declared, _)| declared == name) else {
            return Err(format!(
                "there is no variable `{name}` here; {}",
                hint(name, variables.iter().map(|(declared, _)| *declared))
            ));
        };
        if let Some(field) = field.as_ref().filter(|_| !fields.is_empty()) {
            require(name, field, fields.iter().copied())?;
        }
    }
    Ok(uses)
}

/// CEL allows `.response` for the outermost `response`. Without the dot, every later step knows the name. `bound` holds
/// the variables of the loops around the tree.
fn remove_leading_dots(tree: &mut IdedExpr, bound: &[String]) -> Result<(), String> {
    match &mut tree.expr {
        Expr::Ident(name) if name.starts_with('.') => {
            name.remove(0);
            if bound.contains(name) {
                return Err(format!(
                    "`.{name}` stands in a loop whose variable is `{name}` too; rename that variable"
                ));
            }
        }
        Expr::Call(call) if call.func_name.starts_with('.') => _ = call.func_name.remove(0),
        Expr::Comprehension(each) => {
            let inner = [bound, &[each.iter_var.clone(), each.accu_var.clone()]].concat();
            let parts = [
                (&mut each.iter_range, bound),
                (&mut each.accu_init, bound),
                (&mut each.loop_cond, &inner),
                (&mut each.loop_step, &inner),
                (&mut each.result, &inner),
            ];
            return (parts.into_iter())
                .try_for_each(|(part, bound)| remove_leading_dots(part, bound));
        }
        _ => {}
    }
    (children(tree).into_iter()).try_for_each(|child| remove_leading_dots(child, bound))
}

/// Makes `lists.range(3)` one name, where the parser has a method of a variable.
fn qualify(tree: &mut IdedExpr, env: &Env) {
    if let Expr::Call(call) = &mut tree.expr
        && let Some(Expr::Ident(prefix)) = call.target.as_ref().map(|target| &target.expr)
        && let name = format!("{prefix}.{}", call.func_name)
        && env.function(&name).is_some()
    {
        (call.func_name, call.target) = (name, None);
    }
    children(tree)
        .into_iter()
        .for_each(|child| qualify(child, env));
}

pub(super) fn require<'n>(
    variable: &str,
    field: &str,
    fields: impl Iterator<Item = &'n str> + Clone,
) -> Result<(), String> {
    match fields.clone().any(|known| known == field) {
        true => Ok(()),
        false => Err(format!(
            "`{variable}` has no `{field}`; {}",
            hint(field, fields)
        )),
    }
}

fn hint<'n>(found: &str, known: impl Iterator<Item = &'n str>) -> String {
    let known: Vec<&str> = known.collect();
    match known
        .iter()
        .find(|name| strsim::damerau_levenshtein(found, name) <= name.len().div_ceil(3))
    {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "none is defined".to_owned(),
        None => format!("expected one of: {}", known.join(", ")),
    }
}

fn collect(tree: &mut IdedExpr, uses: &mut Vec<Use>) {
    match &tree.expr {
        Expr::Ident(name) => uses.push((name.clone(), None)),
        Expr::Select(select) if let Expr::Ident(name) = &select.operand.expr => {
            uses.push((name.clone(), Some(select.field.clone())))
        }
        _ => children(tree)
            .into_iter()
            .for_each(|child| collect(child, uses)),
    }
}

pub(super) fn children(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    fn of_entries(entries: &mut [IdedEntryExpr]) -> Vec<&mut IdedExpr> {
        let parts = entries.iter_mut().flat_map(|entry| match &mut entry.expr {
            EntryExpr::MapEntry(pair) => vec![&mut pair.key, &mut pair.value],
            EntryExpr::StructField(field) => vec![&mut field.value],
        });
        parts.collect()
    }
    match &mut tree.expr {
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Call(call) => call
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .collect(),
        Expr::Comprehension(each) => vec![
            &mut each.iter_range,
            &mut each.accu_init,
            &mut each.loop_cond,
            &mut each.loop_step,
            &mut each.result,
        ],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => of_entries(&mut map.entries),
        Expr::Struct(record) => of_entries(&mut record.entries),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}
