//! An operation's `request`: how a caller's query, headers and body become the backend's.

use super::content::Content;
use super::message::{HeaderChanges, Headers, Keys, texts};
use super::origins::{self, Origin, anchored};
use super::rule::{Issues, MappingError, Rule, Site, names_items};
use super::{KnownKeys, REQUEST, Reads};
use crate::formats::expr::{Declaration, Demand, EACH, Expr, Library, Path, Scope, Usage};
use crate::formats::json::{Value, pointer_segment};
use crate::formats::urlencoded::{self, encode_pairs};
use crate::rest::contract::may_give;
use crate::soap::codec::Violation;

const BODY: [&str; 2] = [REQUEST.0, "body"];

/// A compiled `request` mapping.
#[derive(Debug, Default)]
pub struct RequestMapping {
    pub query: Option<Rule>,
    pub headers: Option<Headers>,
    pub content: Content,
    /// The placeholders of `to` that are expressions, by their text.
    pub holes: Vec<(String, Expr)>,
    pub reads: Reads,
    pub demand: Demand,
    pub origins: Vec<Origin>,
    /// The keys that a caller's body is held to, where neither a schema nor the backend's contract sees that body.
    pub known_keys: Option<KnownKeys>,
}

/// A parameter that the caller gave, and that the gateway fills in.
#[derive(Debug, thiserror::Error)]
#[error("the query parameter `{0:.64}` is set by the gateway, and cannot be given")]
pub struct Conflict(String);

impl RequestMapping {
    pub const KEYS: [&str; 8] = [
        "query", "headers", "body", "merge", "rename", "set", "text", "base64",
    ];

    pub fn compile(
        source: &Value<'_>,
        holes: Vec<(String, Expr)>,
        library: &Library,
        variables: &[Declaration],
        issues: &mut Issues,
    ) -> Self {
        let site = &mut Site {
            library,
            variables,
            path: vec![REQUEST.0.to_owned()],
            issues,
        };
        let keys = Keys::check(source, &Self::KEYS, site);
        let (query, headers, content) = (
            keys.pairs("query", site),
            Headers::compile(&keys, "", site),
            Content::compile(&keys, false, site),
        );
        let mut mapping = Self {
            query,
            headers,
            origins: Origin::all(&content),
            content,
            holes,
            ..Self::default()
        };
        let paths = mapping.expressions().flat_map(|(at, expression)| {
            (expression.paths.iter()).map(move |path| anchored(&at, path))
        });
        mapping.reads = Reads(paths.collect());
        mapping.demand = Demand::to_find(mapping.expressions().map(|(_, own)| own));
        mapping
            .demand
            .extend(mapping.holes.iter().map(|(_, hole)| hole));
        mapping
    }

    /// Every expression in it, with the keys that lead there in the body, the query or the headers.
    pub fn expressions(&self) -> impl Iterator<Item = (Path, &Expr)> {
        let of_head = (self.query.iter()).chain(self.headers.iter().map(|headers| &headers.0));
        (of_head.flat_map(Rule::expressions))
            .chain(self.holes.iter().map(|(_, hole)| (Path::new(), hole)))
            .chain(self.content.expressions())
    }

    /// What its expressions do with each part of the request, by the path below `request`.
    pub fn usages(&self) -> Vec<(Path, &Usage)> {
        let all = self.expressions().flat_map(|(at, expression)| {
            (expression.usages.iter()).map(move |(path, usage)| (anchored(&at, path), usage))
        });
        let of_request = all.filter(|(path, _)| path[0] == REQUEST.0);
        of_request
            .map(|(path, usage)| (path[1..].to_vec(), usage))
            .collect()
    }

    /// The values that its expressions cannot do without, and that a request lacks.
    pub fn missing(&self, scope: &Scope<'_>) -> Vec<Violation> {
        let (mut found, request) = (Vec::new(), [REQUEST.0.to_owned()]);
        for (path, usage) in self.usages() {
            if let (Usage::Reached { is_needed: true }, Some(request)) =
                (usage, scope.get(&request))
            {
                origins::find_missing(request, &path, &[REQUEST.0.to_owned()], &mut found);
            }
        }
        found
    }

    /// Whether the request's body must be buffered for it.
    pub fn needs_body(&self) -> bool {
        !self.content.is_empty() || self.reads.needs_body(REQUEST.0)
    }

    /// Whether it sets or removes this key of the body, or replaces them all.
    pub fn decides(&self, key: &str) -> bool {
        let names = |rule: &Rule| matches!(rule, Rule::Map(entries) if entries.iter().any(|(own, _)| own == key));
        self.content.replaces || self.content.steps.iter().any(names)
    }

    /// The query for the backend. What is left of the caller's keeps its spelling.
    pub fn query(
        &self,
        given: &str,
        scope: &Scope<'_>,
    ) -> Result<Result<String, Conflict>, MappingError> {
        let Some(rule) = &self.query else {
            return Ok(Ok(given.to_owned()));
        };
        let own = encode_pairs(&texts("query", rule.build(scope)?)?);
        let Rule::Map(entries) = rule else {
            return Ok(Ok(own));
        };
        let mut kept = Vec::new();
        for pair in urlencoded::pairs(given.as_bytes()) {
            let (name, pair) = (pair.lossy().0.into_owned(), String::from_utf8_lossy(pair.0));
            match entries.iter().find(|(own, _)| *own == name) {
                Some((_, Rule::Remove)) => {}
                Some(_) if self.reads.touches(&[REQUEST.0, "query", &name]) => {}
                None if !entries.iter().any(|(own, _)| may_give(&pair, own)) => kept.push(pair),
                _ => return Ok(Err(Conflict(name))),
            }
        }
        kept.extend((!own.is_empty()).then_some(own.into()));
        Ok(Ok(kept.join("&")))
    }

    pub fn header_changes(&self, scope: &Scope<'_>) -> Result<HeaderChanges, MappingError> {
        self.headers
            .as_ref()
            .map_or(Ok(Vec::new()), |headers| headers.changes(scope, |_| true))
    }

    /// The bytes for an HTTP backend. The headers that go with them are added to `headers`.
    pub fn body(
        &self,
        given: Option<Value<'_>>,
        scope: &Scope<'_>,
        headers: &mut HeaderChanges,
    ) -> Result<Vec<u8>, MappingError> {
        self.content.bytes(given, scope, headers)
    }

    /// The fields of a caller's body that the gateway fills in, or that a backend might take for those.
    pub fn conflicts(&self, given: &Value<'_>) -> Vec<Violation> {
        let mut found = Vec::new();
        for rule in self.content.steps.iter().filter(|_| !self.content.replaces) {
            self.find_conflicts(rule, given, &BODY, "", &mut found);
        }
        found.truncate(Violation::MOST_REPORTED);
        found
    }

    fn find_conflicts(
        &self,
        rule: &Rule,
        given: &Value<'_>,
        path: &[&str],
        pointer: &str,
        found: &mut Vec<Violation>,
    ) {
        let Rule::Map(entries) = rule else { return };
        if found.len() >= Violation::MOST_REPORTED {
            return;
        }
        if let Some(each) = rule.for_each() {
            let path = [path, &[EACH]].concat();
            return given.each_item().enumerate().for_each(|(index, item)| {
                self.find_conflicts(each, &item, &path, &format!("{pointer}/{index}"), found)
            });
        }
        for (index, item) in given
            .each_item()
            .enumerate()
            .filter(|_| !names_items(entries))
        {
            self.find_conflicts(rule, &item, path, &format!("{pointer}/{index}"), found);
        }
        for (key, member) in given.members() {
            let path = || [path, &[key]].concat();
            let pointer = || format!("{pointer}{}", pointer_segment(key));
            match entries.iter().find(|(own, _)| own == key) {
                Some((_, inner @ Rule::Map(_))) => {
                    self.find_conflicts(inner, member, &path(), &pointer(), found)
                }
                Some((_, Rule::Remove)) => {}
                Some(_) if self.reads.touches(&path()) => {}
                None if !entries.iter().any(|(own, _)| same_but_for_case(own, key)) => {}
                _ => found.push(Violation {
                    pointer: pointer(),
                    detail: "is set by the gateway, and cannot be given".to_owned(),
                }),
            }
        }
    }

    /// Rewrites a violation in the mapped body to point where the caller gave the value.
    pub fn in_callers_terms(&self, violation: Violation) -> Violation {
        origins::in_callers_terms(&self.origins, self.content.replaces, violation)
    }
}

/// A key as Go's and .NET's JSON readers compare it, which ignore case.
pub fn without_case(key: &str) -> impl Iterator<Item = char> {
    key.chars()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
}

fn same_but_for_case(one: &str, other: &str) -> bool {
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => without_case(one).eq(without_case(other)),
    }
}
