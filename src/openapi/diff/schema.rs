//! Compares two of the gateway's own JSON Schemas. A request's may only widen, and a reply's only narrow.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{Finding, items, members};

/// Far deeper than any message that the gateway takes.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Flow {
    /// From the caller.
    In,
    Out,
}

pub(super) struct Comparison<'d> {
    pub old: &'d Value,
    pub new: &'d Value,
    findings: Vec<Finding>,
    /// The pairs of schemas that have been compared for this operation, by address.
    seen: HashSet<(Flow, *const Value, *const Value)>,
    depth: usize,
}

/// A schema with its references followed, and its `null` and open enumeration set apart.
struct Plain<'d> {
    schema: &'d Value,
    nullable: bool,
}

impl<'d> Comparison<'d> {
    pub fn new(old: &'d Value, new: &'d Value) -> Self {
        Self {
            old,
            new,
            findings: Vec::new(),
            seen: HashSet::new(),
            depth: 0,
        }
    }

    pub fn note(&mut self, breaking: bool, place: &str, detail: impl Into<String>) {
        self.findings.push(Finding {
            breaking,
            place: place.trim_end().to_owned(),
            detail: detail.into(),
        });
    }

    /// The findings so far, after which the next operation starts afresh.
    pub fn take(&mut self) -> impl Iterator<Item = Finding> + use<> {
        self.seen.clear();
        std::mem::take(&mut self.findings).into_iter()
    }

    pub fn schemas(&mut self, flow: Flow, place: &str, old: &'d Value, new: &'d Value) {
        let (old, new) = (plain(self.old, old), plain(self.new, new));
        if old.nullable != new.nullable {
            self.note(
                new.nullable == (flow == Flow::Out),
                place,
                if new.nullable {
                    "may now be null"
                } else {
                    "can no longer be null"
                },
            );
        }
        if self.depth < MAX_DEPTH && self.seen.insert((flow, old.schema, new.schema)) {
            self.depth += 1;
            self.plain_schemas(flow, place, old.schema, new.schema);
            self.depth -= 1;
        }
    }

    fn plain_schemas(&mut self, flow: Flow, place: &str, old: &'d Value, new: &'d Value) {
        let (old_forms, new_forms) = (forms(self.old, old), forms(self.new, new));
        if !old_forms.is_empty() || !new_forms.is_empty() {
            return self.alternatives(flow, place, (old, old_forms), (new, new_forms));
        }
        let (old_kinds, new_kinds) = (kinds(old), kinds(new));
        if old_kinds != new_kinds {
            let (narrow, wide) = if flow == Flow::In {
                (&old_kinds, &new_kinds)
            } else {
                (&new_kinds, &old_kinds)
            };
            let fits = |kind: &&str| {
                wide.contains(kind) || (*kind == "integer" && wide.contains("number"))
            };
            let breaking = !(wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(fits)));
            let show = |kinds: &BTreeSet<&str>| {
                if kinds.is_empty() {
                    "anything".to_owned()
                } else {
                    Vec::from_iter(kinds.iter().copied()).join(" or ")
                }
            };
            self.note(
                breaking,
                place,
                format!("was {}, and is now {}", show(&old_kinds), show(&new_kinds)),
            );
            if breaking {
                return;
            }
        } else if old["format"] != new["format"] {
            let rank = |schema: &Value| {
                ["int32", "int64", ""]
                    .iter()
                    .position(|format| schema["format"].as_str().unwrap_or_default() == *format)
            };
            let is_wider = rank(old)
                .zip(rank(new))
                .map(|(old, new)| new > old)
                .or(new["format"].is_null().then_some(true));
            let is_float = new_kinds.contains("number");
            let show = |schema: &'d Value| schema["format"].as_str().unwrap_or("plain");
            self.note(
                !is_float && is_wider != Some(flow == Flow::In),
                place,
                format!("was {}, and is now {}", show(old), show(new)),
            );
        }
        self.enumeration(flow, place, old, new);
        self.constraints(place, old, new);
        self.properties(flow, place, old, new);
        if old.get("items").is_some() && new.get("items").is_some() {
            self.schemas(flow, &format!("{place}/*"), &old["items"], &new["items"]);
        }
        // A problem with typed faults, or a node of a certain namespace.
        for (old, new) in items(&old["allOf"])
            .iter()
            .zip(items(&new["allOf"]))
            .filter(|_| old.get("type").is_none())
        {
            self.schemas(flow, place, old, new);
        }
    }

    /// Variants by their `$type`, or faults by their name. A plain object is the variant that it became.
    fn alternatives(
        &mut self,
        flow: Flow,
        place: &str,
        (old, old_forms): (&'d Value, Forms<'d>),
        (new, new_forms): (&'d Value, Forms<'d>),
    ) {
        let only = |forms: &Forms<'d>, plain: &'d Value| {
            let shared = |(_, form): &&(&str, &Value)| {
                members(&plain["properties"])
                    .filter(|(key, _)| form["properties"].get(key).is_some())
                    .count()
            };
            forms.iter().rev().max_by_key(shared).map(|(_, form)| *form)
        };
        match (
            only(&new_forms, old).filter(|_| old_forms.is_empty()),
            only(&old_forms, new).filter(|_| new_forms.is_empty()),
        ) {
            (Some(form), _) => {
                self.note(false, place, "now has variants, told apart by `$type`");
                return self.schemas(flow, place, old, form);
            }
            (_, Some(form)) => {
                self.note(true, place, "no longer has variants");
                return self.schemas(flow, place, form, new);
            }
            _ => {}
        }
        for (name, form) in &old_forms {
            match new_forms.iter().find(|(other, _)| other == name) {
                Some((_, successor)) => {
                    self.schemas(flow, &format!("{place}({name})"), form, successor)
                }
                None => self.note(
                    flow == Flow::In,
                    place,
                    format!("can no longer be `{name}`"),
                ),
            }
        }
        for (name, _) in new_forms
            .iter()
            .filter(|(name, _)| old_forms.iter().all(|(other, _)| other != name))
        {
            self.note(false, place, format!("may now be `{name}`"));
        }
    }

    /// Callers are told to expect new values in replies, so only requests can break here.
    fn enumeration(&mut self, flow: Flow, place: &str, old: &Value, new: &Value) {
        let lacking = |these: &Value, those: &Value| {
            let known: HashSet<String> =
                items(&those["enum"]).iter().map(Value::to_string).collect();
            let values = items(&these["enum"])
                .iter()
                .filter(|value| !value.is_null())
                .map(Value::to_string);
            Some(
                values
                    .filter(|value| !known.contains(value))
                    .collect::<Vec<_>>()
                    .join(", "),
            )
            .filter(|list| !list.is_empty())
        };
        match (old.get("enum"), new.get("enum")) {
            (Some(_), None) => self.note(false, place, "is no longer limited to a list of values"),
            (None, Some(_)) => self.note(
                flow == Flow::In,
                place,
                "is now limited to a list of values",
            ),
            _ => {
                lacking(old, new).into_iter().for_each(|values| {
                    self.note(
                        flow == Flow::In,
                        place,
                        format!("can no longer be {values}"),
                    )
                });
                lacking(new, old)
                    .into_iter()
                    .for_each(|values| self.note(false, place, format!("may now be {values}")));
            }
        }
    }

    /// Only a request's schema has these.
    fn constraints(&mut self, place: &str, old: &Value, new: &Value) {
        const LIMITS: [&str; 10] = [
            "minimum",
            "exclusiveMinimum",
            "minLength",
            "minItems",
            "maximum",
            "exclusiveMaximum",
            "maxLength",
            "maxItems",
            "pattern",
            "not",
        ];
        let worded = |schema: &'_ Value| {
            members(&schema["x-facets"])
                .map(|(key, _)| key.clone())
                .collect::<Vec<_>>()
        };
        let extra: BTreeSet<String> = worded(old).into_iter().chain(worded(new)).collect();
        let pairs = LIMITS.iter().map(|key| (*key, &old[key], &new[key])).chain(
            extra
                .iter()
                .map(|key| (key.as_str(), &old["x-facets"][key], &new["x-facets"][key])),
        );
        for (key, before, after) in pairs
            .filter(|(_, before, after)| before != after)
            .filter(|_| new.get("enum").is_none())
        {
            let number = |value: &Value| {
                crate::json::Decimal::parse(value.to_string().trim_matches('"')).ok()
            };
            let is_looser = match number(before)
                .zip(number(after))
                .filter(|_| key != "pattern")
            {
                Some((before, after)) => (after < before) == key.to_lowercase().contains("min"),
                None => after.is_null(),
            };
            let show = |value: &Value| {
                if value.is_null() {
                    "none".to_owned()
                } else {
                    value.to_string()
                }
            };
            self.note(
                !is_looser,
                place,
                format!("its {key} went from {} to {}", show(before), show(after)),
            );
        }
    }

    fn properties(&mut self, flow: Flow, place: &str, old: &'d Value, new: &'d Value) {
        let is_required = |schema: &Value, key: &str| {
            items(&schema["required"])
                .iter()
                .any(|required| required == key)
        };
        for (key, before) in members(&old["properties"]) {
            let place = format!("{place}/{key}");
            match new["properties"].get(key) {
                Some(after) => self.schemas(flow, &place, before, after),
                None => self.note(
                    flow == Flow::Out || new["additionalProperties"] == false,
                    &place,
                    "is gone",
                ),
            }
        }
        for (key, _) in members(&new["properties"]) {
            let (place, is_new) = (
                format!("{place}/{key}"),
                old["properties"].get(key).is_none(),
            );
            match (is_required(old, key), is_required(new, key), flow) {
                (false, true, Flow::In) => self.note(
                    true,
                    &place,
                    if is_new {
                        "is new, and required"
                    } else {
                        "is now required"
                    },
                ),
                _ if is_new => self.note(false, &place, "is new"),
                (true, false, _) => self.note(flow == Flow::Out, &place, "is now optional"),
                _ => {}
            }
        }
        if old.get("type").is_some() {
            for rule in items(&new["allOf"]).iter().filter(|rule| {
                !items(&old["allOf"])
                    .iter()
                    .any(|before| implies(before, rule))
            }) {
                self.note(
                    true,
                    place,
                    if rule.get("pattern").is_some() {
                        "has a further pattern"
                    } else {
                        "has changed which of its keys go together"
                    },
                );
            }
        }
    }
}

type Forms<'d> = Vec<(&'d str, &'d Value)>;

fn resolved<'d>(document: &'d Value, schema: &'d Value) -> &'d Value {
    schema["$ref"]
        .as_str()
        .and_then(|location| document.pointer(location.strip_prefix('#')?))
        .unwrap_or(schema)
}

fn plain<'d>(document: &'d Value, schema: &'d Value) -> Plain<'d> {
    let schema = resolved(document, schema);
    match items(&schema["anyOf"]) {
        [first, rest @ ..] if name_of(first).is_none() => {
            let inner = plain(document, first);
            Plain {
                nullable: inner.nullable || rest.iter().any(|other| other["type"] == "null"),
                ..inner
            }
        }
        _ => Plain {
            schema,
            nullable: items(&schema["type"]).iter().any(|kind| kind == "null"),
        },
    }
}

fn name_of(form: &Value) -> Option<&str> {
    form["title"]
        .as_str()
        .or(form["properties"]["$type"]["enum"][0].as_str())
}

fn forms<'d>(document: &'d Value, schema: &'d Value) -> Forms<'d> {
    let listed = items(&schema["oneOf"])
        .iter()
        .chain(items(&schema["anyOf"]))
        .map(|form| resolved(document, form));
    listed
        .filter_map(|form| Some((name_of(form)?, form)))
        .collect()
}

/// Empty for a schema that allows every kind.
fn kinds(schema: &Value) -> BTreeSet<&str> {
    // A float's only strings are its three special values.
    let is_float = matches!(schema["format"].as_str(), Some("float" | "double"));
    let listed = items(&schema["type"])
        .iter()
        .chain([&schema["type"]])
        .filter_map(Value::as_str);
    listed
        .filter(|kind| *kind != "null" && !(is_float && *kind == "string"))
        .collect()
}

/// Whether whatever kept to the old rule about keys keeps to the new one: it is the same, or a choice with more branches.
fn implies(old: &Value, new: &Value) -> bool {
    let is_kept = |branch: &Value| {
        items(&new["oneOf"]).iter().any(|other| {
            other == branch || (other.get("not").is_some() && branch.get("not").is_some())
        })
    };
    old == new || (old.get("oneOf").is_some() && items(&old["oneOf"]).iter().all(is_kept))
}
