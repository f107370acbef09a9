//! Checks a request's value against a schema, within a number of steps that its size decides.

use std::collections::HashSet;

use super::equality::canonical;
use super::{Count, Schema, SchemaId, Schemas, Types};
use crate::formats::json::{Array, Decimal, Member, Value, pointer_segment};
use crate::formats::meter;
use crate::soap::codec::Violation;

/// The steps that any input may take. A step is one schema tried on one value, or 8 bytes scanned. Without a limit,
/// branches that each look into the same nested value would take time that doubles with its depth.
const FREE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 16;
const BYTES_PER_STEP: usize = 8;
/// The deepest nesting of schemas, which the stack must hold.
const MAX_DEPTH: usize = 500;
const MOST_VALUES_SHOWN: usize = 20;

/// Validation ran past its limit of steps or depth.
#[derive(Debug, thiserror::Error)]
#[error("the input takes too much work to check against its schema")]
pub struct TooCostly;

/// Why checking ends before it has seen everything.
enum Halt {
    /// Enough violations were found: one for a trial, or the most that are reported.
    Enough,
    TooCostly,
}

type Checked = Result<(), Halt>;

/// Validates one value, within a budget of steps.
pub struct Validator<'s> {
    schemas: &'s Schemas,
    steps_left: usize,
    depth: usize,
    /// Whether only pass or fail matters, as when a branch of `oneOf` is tried.
    is_trial: bool,
    found: Vec<Violation>,
}

impl<'s> Validator<'s> {
    /// A validator for an input of `size` bytes.
    pub fn new(schemas: &'s Schemas, size: usize) -> Self {
        Self {
            schemas,
            steps_left: FREE_STEPS.saturating_add(size.saturating_mul(STEPS_PER_BYTE)),
            depth: 0,
            is_trial: false,
            found: Vec::new(),
        }
    }

    pub fn run(mut self, id: SchemaId, value: &Value<'_>) -> Result<Vec<Violation>, TooCostly> {
        match self.check(id, value) {
            Err(Halt::TooCostly) => Err(TooCostly),
            Ok(()) | Err(Halt::Enough) => Ok(self.found),
        }
    }

    fn check(&mut self, id: SchemaId, value: &Value<'_>) -> Checked {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Err(Halt::TooCostly);
        }
        self.depth += 1;
        let checked = self.keywords(&self.schemas[id], value);
        self.depth -= 1;
        checked
    }

    fn keywords(&mut self, schema: &Schema, value: &Value<'_>) -> Checked {
        let kind = Types::of(value);
        if schema.nullable && kind == Types::NULL {
            return Ok(());
        }
        if schema.admits == Types::NONE {
            return self.fail(|| "is not allowed".to_owned());
        }
        if !schema.admits.meets(kind) {
            return self.fail(|| format!("expected {}, found {}", schema.admits, value.kind()));
        }
        self.listed(schema, value)?;
        match value {
            Value::Number(text) => self.number(schema, text)?,
            Value::String(text) => self.string(schema, text)?,
            Value::Array(items) => self.array(schema, items)?,
            Value::Object(members) => self.object(schema, value, members)?,
            Value::Null | Value::Bool(_) => {}
        }
        for part in schema.parts() {
            self.check(part, value)?;
        }
        self.choices(schema, value, kind)
    }

    fn listed(&mut self, schema: &Schema, value: &Value<'_>) -> Checked {
        let Some(values) = &schema.values else {
            return Ok(());
        };
        if values.canonical.contains(&self.canonical(value)?) {
            return Ok(());
        }
        self.fail(|| {
            let shown = values.listed.iter().take(MOST_VALUES_SHOWN);
            let shown: Vec<_> = shown.map(Value::to_vec).collect();
            let more = if values.listed.len() > shown.len() {
                ", ..."
            } else {
                ""
            };
            let shown = shown.join(&b", "[..]);
            format!("expected one of: {}{more}", String::from_utf8_lossy(&shown))
        })
    }

    fn number(&mut self, schema: &Schema, text: &str) -> Checked {
        self.scan(text.len())?;
        let is_bounded = !schema.bounds.is_empty() || schema.multiple_of.is_some();
        if !is_bounded && schema.format.is_none() {
            return Ok(());
        }
        let number = match Decimal::parse(text) {
            Ok(number) => number,
            Err(error) => return self.fail(|| error.to_string()),
        };
        self.scan(number.total_digits())?;
        for bound in schema.bounds.iter().filter(|bound| !bound.holds(&number)) {
            self.fail(|| format!("expected {bound}"))?;
        }
        if let Some(divisor) = &schema.multiple_of
            && !divisor.divides(&number)
        {
            self.fail(|| format!("expected a multiple of {}", divisor.number))?;
        }
        self.fail_with(
            schema
                .format
                .and_then(|format| format.number_violation(&number)),
        )
    }

    fn string(&mut self, schema: &Schema, text: &str) -> Checked {
        if std::ptr::eq(text, super::FILE) {
            return Ok(());
        }
        if schema.length != Count::default() {
            self.scan(text.len())?;
            let detail = schema
                .length
                .violation(text.chars().count() as u64, "characters");
            if let Some(detail) = detail {
                return self.fail(|| detail);
            }
        }
        if let Some(pattern) = &schema.pattern {
            self.scan(text.len())?;
            if !pattern.is_match(text) {
                self.fail(|| format!("expected text that matches {}", pattern.written))?;
            }
        }
        if let Some(format) = schema.format {
            self.scan(text.len())?;
            self.fail_with(format.text_violation(text))?;
        }
        Ok(())
    }

    fn array(&mut self, schema: &Schema, items: &Array<'_>) -> Checked {
        self.fail_with(schema.item_count.violation(items.len() as u64, "items"))?;
        let schemas = schema.first_items.iter().chain(schema.items.iter().cycle());
        for (index, (item, id)) in items.each().zip(schemas).enumerate() {
            self.within(&index, |inner| inner.check(*id, &item))?;
        }
        if schema.unique_items {
            let mut seen = HashSet::new();
            for (index, item) in items.each().enumerate() {
                if !seen.insert(self.canonical(&item)?) {
                    self.fail_at(&index, || "repeats an earlier item".to_owned())?;
                }
            }
        }
        if let Some((id, count)) = schema.contains {
            let mut found = 0;
            for item in items.each() {
                found += u64::from(self.passes(id, &item)?);
            }
            self.fail_with(count.violation(found, "items that match `contains`"))?;
        }
        Ok(())
    }

    fn object(&mut self, schema: &Schema, whole: &Value<'_>, members: &[Member<'_>]) -> Checked {
        self.fail_with(
            schema
                .property_count
                .violation(members.len() as u64, "keys"),
        )?;
        for name in &schema.required {
            // OpenAPI 3.0: a property that is read-only is required in replies alone.
            if !self.has(members, name)?
                && !(schema.properties.get(name)).is_some_and(|id| self.schemas.is_read_only(*id))
            {
                self.fail_at(name, || "is required".to_owned())?;
            }
        }
        self.spend(members.len())?;
        for (key, member) in members {
            self.within(key, |inner| inner.member(schema, key, member))?;
        }
        for (name, needed) in &schema.dependent_required {
            for other in needed {
                if self.has(members, name)? && !self.has(members, other)? {
                    self.fail_at(other, || format!("is required with `{name}`"))?;
                }
            }
        }
        for (name, id) in &schema.dependent_schemas {
            if self.has(members, name)? {
                self.check(*id, whole)?;
            }
        }
        Ok(())
    }

    fn member(&mut self, schema: &Schema, key: &str, member: &Value<'_>) -> Checked {
        self.scan(key.len() * (1 + schema.pattern_properties.len()))?;
        if let Some(names) = schema.property_names
            && !self.passes(names, &Value::String(key.into()))?
        {
            return self.fail(|| "is not a name that is allowed".to_owned());
        }
        let patterned = schema.pattern_properties.iter();
        let patterned = patterned.filter(|(pattern, _)| pattern.is_match(key));
        let named = schema.properties.get(key).into_iter();
        let mut is_declared = false;
        for id in named.chain(patterned.map(|(_, id)| id)) {
            is_declared = true;
            self.check(*id, member)?;
        }
        match schema.other_properties.filter(|_| !is_declared) {
            Some(id) if self.schemas[id].admits == Types::NONE => {
                self.fail(|| unknown(schema, key))
            }
            Some(id) => self.check(id, member),
            None => Ok(()),
        }
    }

    fn choices(&mut self, schema: &Schema, value: &Value<'_>, kind: Types) -> Checked {
        let named = schema.discriminator.as_ref().and_then(|discriminator| {
            let label = value.get(&discriminator.property)?.as_str()?;
            discriminator.branches.get(label).copied()
        });
        for (branches, is_exclusive) in [(&schema.any_of, false), (&schema.one_of, true)] {
            match named.filter(|id| branches.contains(id)) {
                Some(id) => self.check(id, value)?,
                None if branches.is_empty() => {}
                None => self.choice(branches, is_exclusive, value, kind)?,
            }
        }
        if let Some(not) = schema.not
            && self.passes(not, value)?
        {
            self.fail(|| "has a form that is not allowed".to_owned())?;
        }
        let case = match schema.condition {
            Some(condition) if self.passes(condition, value)? => schema.then,
            _ => schema.otherwise,
        };
        case.map_or(Ok(()), |id| self.check(id, value))
    }

    fn choice(
        &mut self,
        branches: &[SchemaId],
        is_exclusive: bool,
        value: &Value<'_>,
        kind: Types,
    ) -> Checked {
        let schemas = self.schemas;
        self.scan(branches.len())?;
        let candidates = || {
            branches
                .iter()
                .filter(|id| schemas[**id].admits.meets(kind))
        };
        // Where the type leaves one branch, its own violations say the most.
        if let (Some(only), None) = (candidates().next(), candidates().nth(1)) {
            return self.check(*only, value);
        }
        let mut passed = 0;
        for id in candidates() {
            passed += usize::from(self.passes(*id, value)?);
            if passed > usize::from(is_exclusive) {
                break;
            }
        }
        let forms = branches.len();
        match passed {
            0 => self.fail(|| format!("has none of the {forms} forms that are allowed")),
            1 => Ok(()),
            _ => self.fail(|| format!("has several of the {forms} forms; expected just one")),
        }
    }

    fn passes(&mut self, id: SchemaId, value: &Value<'_>) -> Result<bool, Halt> {
        let was_trial = std::mem::replace(&mut self.is_trial, true);
        let checked = self.check(id, value);
        self.is_trial = was_trial;
        match checked {
            Ok(()) => Ok(true),
            Err(Halt::Enough) => Ok(false),
            Err(Halt::TooCostly) => Err(Halt::TooCostly),
        }
    }

    fn has(&mut self, members: &[Member<'_>], name: &str) -> Result<bool, Halt> {
        self.scan(members.len())?;
        Ok(members.iter().any(|(key, _)| key == name))
    }

    fn canonical(&mut self, value: &Value<'_>) -> Result<Vec<u8>, Halt> {
        let bytes = canonical(value);
        self.scan(bytes.len())?;
        Ok(bytes)
    }

    /// Validates a nested value. Pointers are built only for violations, so a value that passes pays nothing for
    /// them.
    fn within(
        &mut self,
        step: &dyn std::fmt::Display,
        check: impl FnOnce(&mut Self) -> Checked,
    ) -> Checked {
        let known = self.found.len();
        let checked = check(self);
        for violation in &mut self.found[known..] {
            let segment = pointer_segment(&format!("{step:.200}"));
            violation.pointer.insert_str(0, &segment);
        }
        checked
    }

    fn fail(&mut self, detail: impl FnOnce() -> String) -> Checked {
        if !self.is_trial {
            self.found.push(Violation {
                pointer: String::new(),
                detail: detail(),
            });
        }
        match self.is_trial || self.found.len() == Violation::MOST_REPORTED {
            true => Err(Halt::Enough),
            false => Ok(()),
        }
    }

    fn fail_with(&mut self, detail: Option<String>) -> Checked {
        detail.map_or(Ok(()), |detail| self.fail(|| detail))
    }

    fn fail_at(
        &mut self,
        step: &dyn std::fmt::Display,
        detail: impl FnOnce() -> String,
    ) -> Checked {
        self.within(step, |inner| inner.fail(detail))
    }

    fn scan(&mut self, bytes: usize) -> Checked {
        self.spend(bytes / BYTES_PER_STEP)
    }

    fn spend(&mut self, steps: usize) -> Checked {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Halt::TooCostly)?;
        meter::check();
        Ok(())
    }
}

fn unknown(schema: &Schema, key: &str) -> String {
    if schema.properties.is_empty() {
        return "is not allowed".to_owned();
    }
    let help = crate::formats::yaml::suggest(&format!("{key:.64}"), schema.properties.keys());
    format!("is not a known key; {help}")
}
