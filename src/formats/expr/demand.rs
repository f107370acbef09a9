//! The parts of their variables that expressions can observe. Converting JSON for CEL costs more than most
//! evaluations do, so only those parts are converted.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr as Node, LiteralValue, operators};

use super::absence::LACKS;
use super::{Expr, names};

/// What is observed of a value, besides its kind. A string, number or boolean is always observed whole.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Demand {
    is_whole: bool,
    members: Vec<(String, Demand)>,
    /// What is observed of each item of a list. A map that is treated like a list is observed whole.
    items: Option<Box<Demand>>,
}

/// The demand for all of a value.
pub(super) static WHOLE: Demand = Demand {
    is_whole: true,
    members: Vec::new(),
    items: None,
};

impl<'e> Extend<&'e Expr> for Demand {
    fn extend<T: IntoIterator<Item = &'e Expr>>(&mut self, expressions: T) {
        (expressions.into_iter()).for_each(|own| self.add(&own.demand));
    }
}

/// The demand of all these expressions, with a member for each variable.
impl<'e> FromIterator<&'e Expr> for Demand {
    fn from_iter<T: IntoIterator<Item = &'e Expr>>(expressions: T) -> Self {
        let mut all = Self::default();
        all.extend(expressions);
        all
    }
}

impl Demand {
    /// The demand of expressions that are given to [`Expr::find`], which follows a plain path without CEL.
    pub fn to_find<'e>(expressions: impl Iterator<Item = &'e Expr>) -> Self {
        expressions.filter(|own| own.path.is_none()).collect()
    }

    /// The demand of trees whose results are taken whole, with a member for each variable.
    pub(super) fn of(trees: [&mut IdedExpr; 2]) -> Self {
        let mut walk = Walk::default();
        trees.into_iter().for_each(|tree| walk.visit(tree, &WHOLE));
        walk.free
    }

    /// What is observed of an object's member, if anything is.
    pub(super) fn member(&self, key: &str) -> Option<&Self> {
        if self.is_whole || self.items.is_some() {
            return Some(&WHOLE);
        }
        let found = self.members.iter().find(|(own, _)| own == key);
        found.map(|(_, demand)| demand)
    }

    /// The most members that can be observed of an object that has `count`.
    pub(super) fn most_of(&self, count: usize) -> usize {
        match self.is_whole || self.items.is_some() {
            true => count,
            false => count.min(self.members.len()),
        }
    }

    /// What is observed of a list's items, unless the list may as well be empty.
    pub(super) fn items(&self) -> Option<&Self> {
        match self.is_whole {
            true => Some(&WHOLE),
            false => self.items.as_deref(),
        }
    }

    /// Whether a value that is converted for this demand also meets the other.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let covers = |own: Option<&Self>, other| own.is_some_and(|own| own.covers(other));
        self.is_whole
            || !other.is_whole
                && (other.items.as_deref()).is_none_or(|items| covers(self.items(), items))
                && (other.members.iter()).all(|(key, member)| covers(self.member(key), member))
    }

    fn add(&mut self, other: &Self) {
        if self.is_whole || other.is_whole {
            return *self = WHOLE.clone();
        }
        for (key, member) in &other.members {
            match self.members.iter_mut().find(|(own, _)| own == key) {
                Some((_, own)) => own.add(member),
                None => self.members.push((key.clone(), member.clone())),
            }
        }
        if let Some(items) = &other.items {
            self.items.get_or_insert_default().add(items);
        }
    }

    /// The demand on an object, if this is the demand on one of its members.
    fn in_member(&self, key: &str) -> Self {
        Self {
            members: vec![(key.to_owned(), self.clone())],
            ..Self::default()
        }
    }

    /// The demand on a list, if this is the demand on its items.
    fn in_items(&self) -> Self {
        Self {
            items: Some(Box::new(self.clone())),
            ..Self::default()
        }
    }

    /// The demand on a value, if this is the demand on what `index` finds in it.
    fn at_index(&self, index: &IdedExpr) -> Self {
        match &index.expr {
            Node::Literal(LiteralValue::String(key)) => self.in_member(key.inner()),
            _ => self.in_items(),
        }
    }
}

/// Passes the demand on an expression's result down to its variables. Whatever it does not know is taken whole.
#[derive(Default)]
struct Walk {
    free: Demand,
    /// The variables of the loops around the current part.
    bound: Vec<(String, Demand)>,
}

impl Walk {
    fn visit(&mut self, tree: &mut IdedExpr, demand: &Demand) {
        let nothing = Demand::default();
        match &mut tree.expr {
            Node::Ident(name) => match self.bound.iter_mut().rfind(|(own, _)| own == name) {
                Some((_, own)) => own.add(demand),
                None => self.free.add(&demand.in_member(name)),
            },
            Node::Select(select) => {
                let of_member = if select.test { &nothing } else { demand };
                self.visit(&mut select.operand, &of_member.in_member(&select.field));
            }
            Node::List(list) => {
                let of_item = demand.items().unwrap_or(&nothing);
                (list.elements.iter_mut()).for_each(|item| self.visit(item, of_item));
            }
            Node::Call(call) => self.call(call, demand),
            Node::Comprehension(each) => self.comprehension(each, demand),
            _ => (names::children(tree).into_iter()).for_each(|part| self.visit(part, &WHOLE)),
        }
    }

    fn call(&mut self, call: &mut CallExpr, demand: &Demand) {
        use operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
        let target = call.target.as_deref_mut();
        let operands = Vec::from_iter(target.into_iter().chain(&mut call.args));
        let demands = match (call.func_name.as_str(), &operands[..]) {
            (CONDITIONAL, _) => vec![WHOLE.clone(), demand.clone(), demand.clone()],
            (ADD, _) => vec![demand.clone(), demand.clone()],
            (INDEX | OPT_INDEX | OPT_SELECT, [_, index]) => vec![demand.at_index(index)],
            ("size", [_]) => vec![Demand::default().in_items()],
            (LACKS, [_, keys, _]) if let Node::List(keys) = &keys.expr => {
                let keys = keys.elements.iter().rev();
                vec![keys.fold(Demand::default(), |inner, key| inner.at_index(key))]
            }
            _ => Vec::new(),
        };
        for (at, operand) in operands.into_iter().enumerate() {
            self.visit(operand, demands.get(at).unwrap_or(&WHOLE));
        }
    }

    fn comprehension(&mut self, each: &mut ComprehensionExpr, demand: &Demand) {
        let start = self.bound.len();
        self.bound.push((each.accu_var.clone(), Demand::default()));
        self.visit(&mut each.result, demand);
        self.bound.push((each.iter_var.clone(), Demand::default()));
        self.visit(&mut each.loop_cond, &WHOLE);
        let mut of_step = self.bound[start].1.clone();
        self.visit(&mut each.loop_step, &of_step);
        // A step's result is what the next step reads.
        if !of_step.covers(&self.bound[start].1) {
            of_step = WHOLE.clone();
            self.visit(&mut each.loop_step, &of_step);
        }
        let of_range = match each.iter_var2 {
            None => self.bound[start + 1].1.in_items(),
            Some(_) => WHOLE.clone(),
        };
        self.bound.truncate(start);
        self.visit(&mut each.accu_init, &of_step);
        self.visit(&mut each.iter_range, &of_range);
    }
}
