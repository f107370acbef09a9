//! Static analysis of an expression: the paths that it reads, and the shape of its result.

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr as Node, LiteralValue, operators,
};

use super::names;
use crate::formats::json::Value;

/// A variable, and the keys that lead into it.
pub type Path = Vec<String>;

/// The step of a path that stands for each item of a list.
pub const EACH: &str = "*";

/// What is known of an expression's result without running it.
#[derive(Debug, Clone, PartialEq)]
pub enum StaticShape {
    /// The value at this path, copied unchanged.
    Moved(Path),
    Constant(Value<'static>),
    /// Some value of this JSON Schema type.
    Typed(&'static str),
    List(Box<StaticShape>),
    Object(Vec<(String, StaticShape)>),
    Either(Vec<StaticShape>),
    Unknown,
}

/// The expression as a path, if it is only a variable and keys.
pub(super) fn as_path(tree: &IdedExpr) -> Option<Path> {
    match &tree.expr {
        Node::Ident(name) => Some(vec![name.clone()]),
        Node::Select(select) if !select.test => below(&select.operand, &select.field),
        Node::Call(call) if call.func_name == operators::INDEX => {
            below(&call.args[0], text(&call.args[1])?)
        }
        _ => None,
    }
}

fn below(operand: &IdedExpr, key: &str) -> Option<Path> {
    let mut path = as_path(operand)?;
    path.push(key.to_owned());
    Some(path)
}

fn text(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Node::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Adds each path that the expression follows, as far as its keys are written out.
pub(super) fn paths(tree: &mut IdedExpr, found: &mut Vec<Path>) {
    let path = match &tree.expr {
        Node::Select(select) => below(&select.operand, &select.field),
        Node::Call(CallExpr {
            func_name, args, ..
        }) => match (func_name.as_str(), &args[..]) {
            (operators::IN, [key, operand])
            | (operators::OPT_INDEX | operators::OPT_SELECT, [operand, key]) => {
                text(key).and_then(|key| below(operand, key))
            }
            _ => as_path(tree),
        },
        _ => as_path(tree),
    };
    match path {
        Some(path) => found.push(path),
        None => names::children(tree)
            .into_iter()
            .for_each(|child| paths(child, found)),
    }
}

/// The paths that an expression follows, through its loops and indexes too.
#[derive(Default)]
pub struct Followed {
    pub paths: Vec<Path>,
    /// The paths whose last key the expression expects may be absent, as with `has`.
    pub tested: Vec<Path>,
    /// The variables of the loops around the part that is being read, each with the path that it stands for.
    loops: Vec<(String, Option<Path>)>,
}

impl super::Expr {
    pub fn followed(&self) -> Followed {
        let mut followed = Followed::default();
        followed.read(&mut self.captured.clone());
        followed
    }
}

impl Followed {
    /// Returns the path that the tree's value lies at, if that can be told.
    fn read(&mut self, tree: &mut IdedExpr) -> Option<Path> {
        use operators::{CONDITIONAL, IN, INDEX, OPT_INDEX, OPT_SELECT};
        match &mut tree.expr {
            Node::Ident(name) => match self.loops.iter().rfind(|(own, _)| own == name) {
                Some((_, path)) => path.clone(),
                None => Some(vec![name.clone()]),
            },
            Node::Select(select) => {
                let operand = self.read(&mut select.operand)?;
                Some(self.step(operand, &select.field, select.test)).filter(|_| !select.test)
            }
            Node::Call(call) => {
                let target = call.target.as_mut().and_then(|target| self.read(target));
                let paths = Vec::from_iter(call.args.iter_mut().map(|arg| self.read(arg)));
                match (call.func_name.as_str(), &paths[..]) {
                    (name @ (INDEX | OPT_INDEX | OPT_SELECT), [Some(operand), _]) => {
                        let key = text(&call.args[1]).unwrap_or(EACH);
                        Some(self.step(operand.clone(), key, name != INDEX))
                    }
                    (IN, [_, Some(operand)]) => {
                        self.step(operand.clone(), text(&call.args[0])?, true);
                        None
                    }
                    (CONDITIONAL, [_, path, None] | [_, None, path])
                        if call.args[1..].iter().any(is_null) =>
                    {
                        path.clone()
                    }
                    ("reverse" | "slice", _) => target,
                    _ => None,
                }
            }
            Node::Comprehension(each) => {
                let list = self.read(&mut each.iter_range);
                let item = list.clone().filter(|_| each.iter_var2.is_none());
                let item = item.map(|list| [list, vec![EACH.to_owned()]].concat());
                let outer = self.loops.len();
                self.loops
                    .extend([(each.iter_var.clone(), item), (each.accu_var.clone(), None)]);
                self.loops
                    .extend(each.iter_var2.clone().map(|name| (name, None)));
                self.read(&mut each.loop_step);
                self.loops.truncate(outer);
                // `filter` gives a list of the same items.
                let list = list?;
                let same = StaticShape::List(
                    StaticShape::Either(vec![StaticShape::Moved(vec![each.iter_var.clone()])])
                        .into(),
                );
                (StaticShape::added_by(each).map(StaticShape::of) == Some(same)).then_some(list)
            }
            _ => {
                for child in names::children(tree) {
                    self.read(child);
                }
                None
            }
        }
    }

    fn step(&mut self, mut path: Path, key: &str, is_tested: bool) -> Path {
        path.push(key.to_owned());
        self.paths.push(path.clone());
        self.tested.extend(is_tested.then(|| path.clone()));
        path
    }
}

fn is_null(tree: &IdedExpr) -> bool {
    matches!(tree.expr, Node::Literal(LiteralValue::Null))
}

impl StaticShape {
    pub(super) fn of(tree: &IdedExpr) -> Self {
        match &tree.expr {
            _ if let Some(path) = as_path(tree) => Self::Moved(path),
            Node::Select(select) if select.test => Self::Typed("boolean"),
            Node::Literal(literal) => match literal {
                LiteralValue::Null => Self::Constant(Value::Null),
                LiteralValue::Boolean(flag) => Self::Constant(Value::Bool(**flag)),
                LiteralValue::Int(number) => {
                    Self::Constant(Value::Number(number.to_string().into()))
                }
                LiteralValue::String(text) => {
                    Self::Constant(Value::String(text.inner().to_owned().into()))
                }
                LiteralValue::Double(_) | LiteralValue::UInt(_) => Self::Typed("number"),
                LiteralValue::Bytes(_) => Self::Unknown,
            },
            Node::List(list) => {
                Self::List(Self::Either(list.elements.iter().map(Self::of).collect()).into())
            }
            Node::Map(map) => {
                let members = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(pair) if !pair.optional => {
                        Some((text(&pair.key)?.to_owned(), Self::of(&pair.value)))
                    }
                    _ => None,
                });
                members
                    .collect::<Option<_>>()
                    .map_or(Self::Typed("object"), Self::Object)
            }
            Node::Call(call) => Self::of_call(call),
            Node::Comprehension(each) => Self::of_loop(each),
            _ => Self::Unknown,
        }
    }

    fn of_call(call: &CallExpr) -> Self {
        use operators::*;
        match (call.func_name.as_str(), &call.args[..]) {
            (CONDITIONAL, [_, then, otherwise]) => {
                Self::Either(vec![Self::of(then), Self::of(otherwise)])
            }
            (ADD, both) if both.iter().any(|side| Self::of(side).is_text()) => {
                Self::Typed("string")
            }
            (
                LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | EQUALS | NOT_EQUALS | GREATER_EQUALS
                | LESS_EQUALS | GREATER | LESS | IN | "bool" | "contains" | "startsWith"
                | "endsWith" | "matches",
                _,
            ) => Self::Typed("boolean"),
            ("int" | "uint" | "size" | "indexOf" | "lastIndexOf", _) => Self::Typed("integer"),
            ("double" | SUBSTRACT | MULTIPLY | DIVIDE | MODULO | NEGATE, _) => {
                Self::Typed("number")
            }
            (
                "string" | "toJson" | "join" | "format" | "replace" | "substring" | "trim"
                | "charAt" | "lowerAscii" | "upperAscii",
                _,
            ) => Self::Typed("string"),
            ("split", _) => Self::List(Self::Typed("string").into()),
            _ => Self::Unknown,
        }
    }

    /// `map` and `filter` start with an empty list, and add a list of one item at each step.
    fn added_by(each: &ComprehensionExpr) -> Option<&IdedExpr> {
        let step = match &each.loop_step.expr {
            Node::Call(test) if test.func_name == operators::CONDITIONAL => &test.args[1].expr,
            step => step,
        };
        match (&each.accu_init.expr, step) {
            (Node::List(_), Node::Call(add)) if let [_, added] = &add.args[..] => Some(added),
            _ => None,
        }
    }

    fn of_loop(each: &ComprehensionExpr) -> Self {
        match (&each.accu_init.expr, Self::added_by(each)) {
            (_, Some(added)) => {
                let item = match Self::of(&each.iter_range) {
                    Self::Moved(path) => Self::Moved([path, vec![EACH.to_owned()]].concat()),
                    Self::List(item) => *item,
                    _ => Self::Unknown,
                };
                Self::of(added).with(&each.iter_var, &item)
            }
            (Node::Literal(LiteralValue::Boolean(_)), _) => Self::Typed("boolean"),
            _ => Self::Unknown,
        }
    }

    fn is_text(&self) -> bool {
        matches!(
            self,
            Self::Typed("string") | Self::Constant(Value::String(_))
        )
    }

    /// This shape, with `value` substituted for `variable`.
    pub fn with(self, variable: &str, value: &Self) -> Self {
        match (self, value) {
            (Self::Moved(path), Self::Moved(start)) if path[0] == variable => {
                Self::Moved([start, &path[1..]].concat())
            }
            (Self::Moved(path), _) if path == [variable] => value.clone(),
            (Self::Moved(path), _) if path[0] == variable => Self::Unknown,
            (Self::List(item), _) => Self::List(item.with(variable, value).into()),
            (Self::Object(members), _) => Self::Object(
                members
                    .into_iter()
                    .map(|(key, member)| (key, member.with(variable, value)))
                    .collect(),
            ),
            (Self::Either(cases), _) => Self::Either(
                cases
                    .into_iter()
                    .map(|case| case.with(variable, value))
                    .collect(),
            ),
            (other, _) => other,
        }
    }

    /// Collects each value that is copied unchanged: its destination, below `at`, and its source.
    pub fn moves(&self, at: &[String], found: &mut Vec<(Path, Path)>) {
        let below = |key: &str| [at, &[key.to_owned()]].concat();
        match self {
            Self::Moved(path) => found.push((at.to_vec(), path.clone())),
            Self::List(item) => item.moves(&below(EACH), found),
            Self::Object(members) => members
                .iter()
                .for_each(|(key, member)| member.moves(&below(key), found)),
            Self::Either(cases) => cases.iter().for_each(|case| case.moves(at, found)),
            Self::Constant(_) | Self::Typed(_) | Self::Unknown => {}
        }
    }
}
