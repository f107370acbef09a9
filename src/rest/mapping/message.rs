//! What the mappings of requests and of replies share: their headers and their bodies.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue};

use super::rule::{ITEM, MappingError, Rule, Site, unusable};
use crate::formats::expr::{Expr, Path, Scope};
use crate::formats::header_name::SpelledName;
use crate::formats::json::Value;
use crate::formats::media_type::{charset, is_form, is_json, without_parameters};
use crate::formats::urlencoded::encode_pairs;
use crate::formats::yaml::suggest;
use crate::net::hop_by_hop::is_for_one_hop;

/// A mapping's source, which is a map of known keys.
pub(super) struct Keys<'s, 'v>(pub &'s Value<'v>);

impl<'s, 'v> Keys<'s, 'v> {
    pub(super) fn check(source: &'s Value<'v>, known: &[&str], site: &mut Site<'_>) -> Self {
        if !matches!(source, Value::Object(_)) {
            site.report(format!(
                "`{}` is {}; expected a map with keys among: {}",
                site.path.join("."),
                source.kind(),
                known.join(", ")
            ));
        }
        for (key, _) in source
            .members()
            .iter()
            .filter(|(key, _)| !known.contains(&&**key))
        {
            site.key(key)
                .report(format!("unknown key `{key}`; {}", suggest(key, known)));
        }
        Self(source)
    }

    pub(super) fn rule(&self, key: &str, site: &mut Site<'_>) -> Option<Rule> {
        self.0.get(key).map(|source| site.key(key).rule(source))
    }

    /// Compiles a rule that gives names and their values.
    pub(super) fn pairs(&self, key: &str, site: &mut Site<'_>) -> Option<Rule> {
        let rule = self.rule(key, site)?;
        match &rule {
            Rule::Map(entries) => {
                for (name, _) in entries
                    .iter()
                    .filter(|(_, rule)| matches!(rule, Rule::Map(_)))
                {
                    site.key(key).key(name).report(format!(
                        "`{name}` is a map; expected an expression, a list or null"
                    ));
                }
            }
            Rule::Expr(_) | Rule::Remove => {}
            _ => site
                .key(key)
                .report(format!("`{key}` must be a map, an expression or null")),
        }
        Some(rule)
    }
}

/// Each name with its texts. A list repeats the name, and null gives none.
pub(super) fn texts(
    key: &'static str,
    pairs: Option<Value<'_>>,
) -> Result<Vec<(String, Vec<String>)>, MappingError> {
    let members = match &pairs {
        Some(Value::Object(members)) => members,
        Some(Value::Null) | None => return Ok(Vec::new()),
        Some(other) => {
            return Err(unusable(
                key,
                format!("gave {}; expected a map", other.kind()),
            ));
        }
    };
    let of_member = |(name, value): &(std::borrow::Cow<'_, str>, Value<'_>)| {
        let values = if let Value::Array(items) = value {
            items
        } else {
            std::slice::from_ref(value)
        };
        let text = |value: &Value<'_>| {
            value.scalar_text().map(str::to_owned).ok_or_else(|| {
                unusable(
                    key,
                    format!(
                        "gave {} for `{name:.64}`; expected text or a number",
                        value.kind()
                    ),
                )
            })
        };
        Ok((
            name.to_string(),
            values
                .iter()
                .filter(|value| **value != Value::Null)
                .map(text)
                .collect::<Result<_, _>>()?,
        ))
    };
    members.iter().map(of_member).collect()
}

/// The headers that a mapping sets or removes.
#[derive(Debug)]
pub struct Headers(pub Rule);

/// Each header to remove, with the values that replace it.
pub type HeaderChanges = Vec<(SpelledName, Vec<HeaderValue>)>;

impl Headers {
    /// Compiles `headers`. `allowed` names one header that is otherwise reserved for the gateway, and may be set
    /// here.
    pub(super) fn compile(keys: &Keys<'_, '_>, allowed: &str, site: &mut Site<'_>) -> Option<Self> {
        let rule = keys.pairs("headers", site)?;
        for (name, _) in keys.0.get("headers")?.members() {
            if let (Err(error), false) = (header_name(name), name.eq_ignore_ascii_case(allowed)) {
                site.key("headers").key(name).report(error.to_string());
            }
        }
        Some(Self(rule))
    }

    /// Whether it removes all the existing headers.
    pub fn replaces_all(&self) -> bool {
        !matches!(self.0, Rule::Map(_))
    }

    /// Evaluates the rules. `applies` chooses among those for single headers.
    pub(super) fn changes(
        &self,
        scope: &Scope<'_>,
        applies: impl Fn(&Rule) -> bool,
    ) -> Result<HeaderChanges, MappingError> {
        let mut changes = Vec::new();
        let Rule::Map(entries) = &self.0 else {
            for (name, texts) in texts("headers", self.0.build(scope)?)? {
                changes.push((header_name(&name)?, header_values(&name, texts)?));
            }
            return Ok(changes);
        };
        for (name, rule) in entries.iter().filter(|(_, rule)| applies(rule)) {
            let pair = Value::Object(vec![(
                name.into(),
                rule.build(scope)?.unwrap_or(Value::Null),
            )]);
            let (_, texts) = texts("headers", Some(pair))?.remove(0);
            changes.push((
                name.parse().expect("it was checked at load"),
                header_values(name, texts)?,
            ));
        }
        Ok(changes)
    }
}

fn header_name(name: &str) -> Result<SpelledName, MappingError> {
    let settable = name.parse().ok().filter(|SpelledName { name, .. }| {
        !is_for_one_hop(name) && name != "x-request-id" && name != "content-encoding"
    });
    settable.ok_or_else(|| unusable("headers", format!("cannot set or remove `{name:.64}`")))
}

fn header_values(name: &str, texts: Vec<String>) -> Result<Vec<HeaderValue>, MappingError> {
    let values = texts
        .into_iter()
        .map(HeaderValue::try_from)
        .collect::<Result<_, _>>();
    values.map_err(|_| {
        unusable(
            "headers",
            format!("gave a control character for `{name:.64}`"),
        )
    })
}

/// How a mapping changes a body.
#[derive(Debug, Default)]
pub struct Content {
    /// The rule of `body`, and then each of `set`.
    pub steps: Vec<Rule>,
    /// Whether the first step starts from nothing.
    pub replaces: bool,
    /// A body that is sent unchanged, in place of any steps.
    pub raw: Option<(Raw, Rule)>,
}

/// How a string encodes a raw body.
#[derive(Debug, Clone, Copy)]
pub enum Raw {
    Text,
    Base64,
}

impl Raw {
    pub fn key(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Base64 => "base64",
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; charset=utf-8",
            Self::Base64 => "application/octet-stream",
        }
    }
}

impl Content {
    pub(super) fn compile(keys: &Keys<'_, '_>, site: &mut Site<'_>) -> Self {
        let merges = keys.0.get("merge") != Some(&Value::Bool(false));
        if keys
            .0
            .get("merge")
            .is_some_and(|merge| !matches!(merge, Value::Bool(_)) || keys.0.get("body").is_none())
        {
            site.key("merge")
                .report("`merge` takes true or false, and stands beside `body`");
        }
        let with_item = [site.variables, &[(ITEM, &[])]].concat();
        let replaces = keys
            .0
            .get("body")
            .is_some_and(|body| !merges || !matches!(body, Value::Object(_)));
        let variables = if replaces { site.variables } else { &with_item };
        let mut steps = Vec::from_iter(keys.rule("body", &mut site.with(variables)));
        let mut inner = site.with(&with_item);
        if keys
            .0
            .get("set")
            .is_some_and(|set| !matches!(set, Value::Object(_)))
        {
            inner
                .key("set")
                .report("`set` must be a map whose keys are JSON pointers");
        }
        for (pointer, source) in keys.0.get("set").iter().flat_map(|set| set.members()) {
            let mut set = inner.key("set");
            let mut site = set.key(pointer);
            let (keys, rule) = (site.pointer(pointer), site.rule(source));
            steps.extend(keys.map(|keys| {
                keys.0
                    .into_iter()
                    .rfold(rule, |rule, key| Rule::Map(vec![(key, rule)]))
            }));
        }
        let mut raws = Vec::from_iter(
            [Raw::Text, Raw::Base64]
                .into_iter()
                .filter_map(|raw| Some((raw, keys.rule(raw.key(), site)?))),
        );
        if let Some((raw, _)) = raws.last().filter(|_| raws.len() + steps.len() > 1) {
            site.key(raw.key())
                .report("a body is given by only one of `text`, `base64`, and `body` with `set`");
        }
        Self {
            steps,
            replaces: replaces || !raws.is_empty(),
            raw: raws.pop(),
        }
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.steps
            .iter()
            .chain(self.raw.iter().map(|(_, rule)| rule))
    }

    pub fn is_empty(&self) -> bool {
        self.rules().next().is_none()
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = (Path, &Expr)> {
        self.rules().flat_map(Rule::expressions)
    }

    /// Applies the steps to `base`. `None` is no body.
    pub fn apply<'v>(
        &self,
        base: Option<Value<'v>>,
        scope: &Scope<'_>,
    ) -> Result<Option<Value<'v>>, MappingError> {
        self.finish(self.start(base, scope)?, scope)
    }

    /// The value that the merging steps apply to: `base`, or whatever replaces it.
    pub fn start<'v>(
        &self,
        base: Option<Value<'v>>,
        scope: &Scope<'_>,
    ) -> Result<Option<Value<'v>>, MappingError> {
        match self.steps.first().filter(|_| self.replaces) {
            None => Ok(base),
            Some(Rule::Remove) => Ok(None),
            Some(rule) => rule.build(scope),
        }
    }

    /// Applies the merging steps to what [`start`](Self::start) gave.
    pub fn finish<'v>(
        &self,
        start: Option<Value<'v>>,
        scope: &Scope<'_>,
    ) -> Result<Option<Value<'v>>, MappingError> {
        let mut merging = self.steps.iter().skip(usize::from(self.replaces));
        merging.try_fold(start, |body, rule| rule.merge(body, scope, None))
    }

    /// The new body's bytes, in the form that the headers name. If they name none, it is added to them.
    pub(super) fn bytes(
        &self,
        base: Option<Value<'_>>,
        scope: &Scope<'_>,
        headers: &mut HeaderChanges,
    ) -> Result<Vec<u8>, MappingError> {
        let named = headers
            .iter()
            .find(|(own, _)| own.name == CONTENT_TYPE)
            .and_then(|(_, values)| values.first()?.to_str().ok());
        let (bytes, natural) = match (&self.raw, self.apply(base, scope)?, named) {
            (Some((raw, rule)), ..) => {
                let given = rule.build(scope)?.unwrap_or(Value::Null);
                let bytes = given.as_str().and_then(|text| match raw {
                    Raw::Text => Some(text.into()),
                    Raw::Base64 => BASE64_STANDARD.decode(text).ok(),
                });
                (
                    bytes.ok_or_else(|| unusable(raw.key(), "gave something else"))?,
                    Some(raw.media_type()),
                )
            }
            (_, None, _) => (Vec::new(), None),
            (_, Some(form @ Value::Object(_)), Some(named)) if is_form(named) => {
                (encode_pairs(&texts("body", Some(form))?).into(), None)
            }
            (_, Some(body), Some(named)) if !is_json(named) => match body.scalar_text() {
                Some(text) => (text.into(), None),
                None if body == Value::Null => (Vec::new(), None),
                None => {
                    return Err(unusable(
                        "body",
                        format!("gave {}, which cannot be sent as {named:.64}", body.kind()),
                    ));
                }
            },
            (_, Some(body), _) => (body.to_vec(), Some("application/json")),
        };
        // Text leaves as UTF-8, whatever it came as.
        let is_text = !matches!(self.raw, Some((Raw::Base64, _)));
        if let Some(other) =
            named.filter(|named| is_text && charset(named.as_bytes()) != Some(encoding_rs::UTF_8))
        {
            let mended =
                HeaderValue::try_from(format!("{}; charset=utf-8", without_parameters(other)));
            headers.push((CONTENT_TYPE.into(), mended.into_iter().collect()));
        } else if named.is_none() {
            headers.push((
                CONTENT_TYPE.into(),
                natural.map(HeaderValue::from_static).into_iter().collect(),
            ));
        }
        headers.splice(0..0, stale_headers());
        Ok(bytes)
    }
}

/// The removal of the headers that described a body's old bytes. `ETag` stays, since it names the
/// version that a caller's `If-Match` must give to the backend.
pub(super) fn stale_headers() -> impl Iterator<Item = (SpelledName, Vec<HeaderValue>)> {
    let names = [
        "content-encoding",
        "content-digest",
        "content-md5",
        "content-range",
        "digest",
    ];
    names
        .into_iter()
        .map(|name| (HeaderName::from_static(name).into(), Vec::new()))
}
