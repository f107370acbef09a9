//! `response`, `errors` and `job.pending`: how a reply becomes the one that the caller gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::content::{Content, stale_headers};
use super::failure::{self, FailureRule};
use super::message::{HeaderChanges, Headers, Keys};
use super::removal::Removal;
use super::rule::{Issues, MappingError, Rule, Site, unusable};
use super::view::reply_json;
use super::{RESPONSE, Reads, response_view};
use crate::formats::expr::{Declaration, Demand, Expr, Library, Scope};
use crate::formats::header_name::SpelledName;
use crate::formats::json::edit::Edit;
use crate::formats::json::{self, Pointer, Value};
use crate::formats::media_type::{is_json, without_parameters};
use crate::formats::yaml::suggest;
use crate::problem::Code;

/// The key under which a source keeps what [`ReplyRules::expect_lists`] was told, for the jobs that store it.
const LISTS: &str = "lists";

/// A new status, headers and body for a reply.
#[derive(Debug, Default)]
pub struct Reshape {
    pub status: Option<Rule>,
    pub headers: Option<Headers>,
    pub select: Option<Pointer>,
    /// Whether the contract has a list at `select`, which is then empty where it is absent.
    selects_list: bool,
    pub content: Content,
    /// `select` and `content` as an edit of the text, if they can be.
    pub edit: Option<Edit>,
    pub reads: Reads,
    demand: Demand,
    /// Whether the new body depends on more than the backend's body and the URL, so that the backend's `ETag` does not identify it.
    pub body_varies: bool,
}

/// An operation's `response`.
#[derive(Debug)]
pub struct ReplyMapping {
    pub reshape: Reshape,
    pub failed: Vec<FailureRule>,
    failed_reads: Reads,
    failed_demand: Demand,
}

/// All that an operation does to its replies. A job stores its source, and compiles that again.
#[derive(Debug)]
pub struct ReplyRules {
    /// A map of `response` and `errors`.
    pub source: Value<'static>,
    pub library: Library,
    pub response: Option<ReplyMapping>,
    /// The mapping for each error code. `None` is for every code that is not listed.
    pub errors: Vec<(Option<Code>, Reshape)>,
}

/// The status, headers and body of a reply.
pub type Parts = (StatusCode, HeaderMap, Bytes);

impl Reshape {
    const KEYS: [&str; 9] = [
        "status", "headers", "select", "body", "merge", "rename", "set", "text", "base64",
    ];

    /// Compiles one mapping, which is at `path` in its policy.
    pub fn compile(
        source: &Value<'_>,
        path: &[&str],
        library: &Library,
        variables: &[Declaration],
        issues: &mut Issues,
    ) -> Self {
        let site = &mut Site {
            library,
            variables,
            path: path.iter().map(ToString::to_string).collect(),
            issues,
        };
        Self::of(&Keys::check(source, &Self::KEYS, site), site)
    }

    fn of(keys: &Keys<'_, '_>, site: &mut Site<'_>) -> Self {
        let status = keys.rule("status", site);
        if let Some(rule) = &status
            && !matches!(keys.0.get("status"), Some(Value::String(_)))
            && let Err(error) = status_of(rule, &Scope::new([]))
        {
            site.key("status").report(error.to_string());
        }
        let select = keys.0.get("select").and_then(|pointer| {
            site.key("select")
                .pointer(pointer.as_str().unwrap_or_default())
        });
        let mut reshape = Self {
            status,
            select,
            headers: Headers::compile(keys, "connection", site),
            content: Content::compile(keys, true, site),
            ..Self::default()
        };
        if reshape.select.is_some() && reshape.content.replaces && !reshape.content.builds_on_item {
            site.key("select")
                .report("`select` has no effect, since the new body does not read `item`, which holds what is selected");
        }
        reshape.edit = super::edit::compile(reshape.select.as_ref(), &reshape.content);
        reshape.reads = reshape.expressions().collect();
        reshape.demand = Demand::to_find(reshape.expressions());
        let of_body = Reads::from_iter(
            reshape
                .content
                .expressions()
                .map(|(_, expression)| expression),
        );
        let varying: [&[&str]; 5] = [
            &[super::CALLER.0],
            &[super::JOB.0],
            &[super::REQUEST.0, "headers"],
            &[RESPONSE.0, "headers"],
            &[RESPONSE.0, "cookies"],
        ];
        reshape.body_varies = varying.iter().any(|path| of_body.touches(path))
            || reshape
                .content
                .expressions()
                .any(|(_, own)| own.is_volatile);
        reshape
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_head = self
            .status
            .iter()
            .chain(self.headers.iter().map(|headers| &headers.0));
        of_head
            .flat_map(Rule::expressions)
            .chain(self.content.expressions())
            .map(|(_, expression)| expression)
    }

    pub fn changes_body(&self) -> bool {
        self.select.is_some() || !self.content.is_empty()
    }

    /// Maps a reply. `variables` is an object of those that expressions see besides `response`. With `is_error`,
    /// the rules that were written for a success are left out, except for removals.
    pub fn apply(
        &self,
        parts: Parts,
        fault: Option<&[u8]>,
        variables: &Value<'_>,
        is_error: bool,
    ) -> Result<Parts, MappingError> {
        self.apply_with(None, parts, fault, variables, is_error)
    }

    /// Maps a success whose body the gateway has translated from XML, so that it needs no check.
    pub fn apply_to_translation(
        &self,
        parts: Parts,
        variables: &Value<'_>,
    ) -> Result<Parts, MappingError> {
        self.apply_with(self.edit.as_ref(), parts, None, variables, false)
    }

    fn apply_with(
        &self,
        edit: Option<&Edit>,
        (status, headers, body): Parts,
        fault: Option<&[u8]>,
        variables: &Value<'_>,
        is_error: bool,
    ) -> Result<Parts, MappingError> {
        let view = view(&self.reads, status, &headers, &body, fault);
        let scope = (Scope::of(variables).and(RESPONSE.0, &view)).expecting(&self.demand);
        let reads_json_alone =
            self.reads.touches(&[RESPONSE.0, "body"]) && !self.reads.touches(&[RESPONSE.0, "text"]);
        if !is_error && reads_json_alone && is_unread(&view, &body) {
            return Err(not_json());
        }
        let applies = |rule: &Rule| {
            !is_error
                || rule
                    .expressions()
                    .iter()
                    .any(|(_, expression)| applies_to_errors(expression))
        };
        let new_status = self
            .status
            .as_ref()
            .filter(|rule| applies(rule))
            .map(|rule| status_of(rule, &scope))
            .transpose()?;
        let own = self.headers.as_ref().filter(|headers| {
            !headers.replaces_all() || applies(&headers.0) || matches!(headers.0, Rule::Remove)
        });
        let mut changes = own.map_or(Ok(HeaderChanges::new()), |own| {
            own.changes(&scope, |rule| applies(rule) || matches!(rule, Rule::Remove))
        })?;
        let mut rules = self.content.rules();
        let new_body = match self.changes_body()
            && (!is_error || (rules.any(applies) && (fault.is_none() || self.content.replaces)))
        {
            true if changes.iter().all(|(own, _)| own.name != CONTENT_TYPE)
                && let Some(edited) = edit.and_then(|edit| edit.apply(&body)) =>
            {
                let json = vec![HeaderValue::from_static("application/json")];
                changes.splice(0..0, stale_headers());
                changes.push((CONTENT_TYPE.into(), json));
                Some(edited.into())
            }
            true => Some(
                self.content
                    .bytes(
                        self.base(&headers, &body, is_error, &scope)?,
                        &scope,
                        &mut changes,
                    )?
                    .into(),
            ),
            false if is_error => self.error_without_removed(&headers, &body, &scope, &mut changes),
            false => None,
        };
        let mut new_headers = match own.is_some_and(Headers::replaces_all) {
            true => headers
                .iter()
                .filter(|(name, _)| name.as_str().starts_with("content-"))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            false => headers.clone(),
        };
        for (SpelledName { name, .. }, values) in changes {
            new_headers.remove(&name);
            for value in values {
                new_headers.append(&name, value);
            }
        }
        let status = new_status.unwrap_or(status);
        let has_none = matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        Ok((
            status,
            new_headers,
            if has_none {
                Bytes::new()
            } else {
                new_body.unwrap_or_else(|| body.clone())
            },
        ))
    }

    /// An error's body without the fields that this removes. `None` if it has none of them.
    fn error_without_removed(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        scope: &Scope<'_>,
        changes: &mut HeaderChanges,
    ) -> Option<Bytes> {
        let mut removal = Removal::of(&self.content, scope)?;
        let (bytes, media_type) = match reply_json(headers, body) {
            Some(mut error) => {
                removal.apply(&mut error);
                removal.has_changed.then_some(())?;
                // The new text is UTF-8, whatever charset the old one named.
                let named = headers.get(CONTENT_TYPE).and_then(|named| {
                    HeaderValue::from_str(without_parameters(named.to_str().ok()?)).ok()
                });
                (error.to_vec(), named)
            }
            // Broken JSON cannot be edited, so the caller gets the status alone.
            None if starts_as_json(body) && removal.is_named_in(body) => (Vec::new(), None),
            None => return None,
        };
        let described = stale_headers().chain([(CONTENT_TYPE.into(), Vec::from_iter(media_type))]);
        changes.splice(0..0, described);
        Some(bytes.into())
    }

    /// A SOAP fault's JSON without the fields that this removes. `None` if it has none of them.
    pub fn fault_without_removed(&self, fault: &[u8], variables: &Value<'_>) -> Option<Vec<u8>> {
        let scope = Scope::of(variables);
        let mut removal = Removal::of(&self.content, &scope)?;
        let mut fault = json::parse_translated(fault).ok()?;
        // The top level is the gateway's own: `code`, `message` and so on.
        removal.apply_within(&mut fault);
        removal.has_changed.then(|| fault.to_vec())
    }

    /// The value that `body` and `set` are merged into.
    fn base<'b>(
        &self,
        headers: &HeaderMap,
        body: &'b [u8],
        is_error: bool,
        scope: &Scope<'_>,
    ) -> Result<Option<Value<'b>>, MappingError> {
        let Content {
            replaces,
            builds_on_item,
            ..
        } = self.content;
        if (replaces && !builds_on_item) || body.trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut whole = match reply_json(headers, body) {
            None if replaces && is_error => return Ok(None),
            parsed => parsed.ok_or_else(not_json)?,
        };
        if is_error && let Some(mut removal) = Removal::of(&self.content, scope) {
            removal.apply_within(&mut whole);
        }
        match self.select.as_ref().filter(|_| !is_error) {
            Some(pointer) => match pointer.take(whole) {
                None | Some(Value::Null) if self.selects_list => {
                    Ok(Some(Value::Array(Default::default())))
                }
                Some(part) if part != Value::Null || !replaces => Ok(Some(part)),
                _ => Err(unusable("select", "found nothing")),
            },
            None => Ok(Some(whole)),
        }
    }
}

fn view<'r>(
    reads: &Reads,
    status: StatusCode,
    headers: &'r HeaderMap,
    body: &'r [u8],
    fault: Option<&'r [u8]>,
) -> Value<'r> {
    let shown = if reads.needs_body(RESPONSE.0) {
        body
    } else {
        &[]
    };
    let mut view = response_view(
        status,
        headers,
        shown,
        fault.and_then(|fault| json::parse_translated(fault).ok()),
    );
    if reads.touches(&[RESPONSE.0, "base64"]) {
        view.insert("base64", Value::String(BASE64_STANDARD.encode(body).into()));
    }
    reads.prune(&[RESPONSE.0], view)
}

/// Whether `response.body` is null because the body is not JSON, so that a path into it would pass for a missing
/// value.
fn is_unread(view: &Value<'_>, body: &[u8]) -> bool {
    view.get("body") == Some(&Value::Null) && !matches!(body.trim_ascii(), b"" | b"null")
}

fn starts_as_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
}

fn not_json() -> MappingError {
    unusable("response", "needs a reply that is valid JSON")
}

/// Whether an expression was written with errors in mind, and so applies to them too.
pub fn applies_to_errors(expression: &Expr) -> bool {
    ["status", "fault"]
        .iter()
        .any(|field| expression.may_read(RESPONSE.0, field))
}

fn status_of(rule: &Rule, scope: &Scope<'_>) -> Result<StatusCode, MappingError> {
    let given = rule
        .build(scope)?
        .and_then(|value| value.scalar_text()?.parse::<StatusCode>().ok());
    given
        .filter(|status| (200..600).contains(&status.as_u16()))
        .ok_or_else(|| unusable("status", "must be a number from 200 to 599"))
}

impl ReplyMapping {
    /// Whether the reply must be buffered for it.
    pub fn needs_body(&self) -> bool {
        let Reshape { status, reads, .. } = &self.reshape;
        !self.failed.is_empty()
            || status.is_some()
            || self.reshape.changes_body()
            || reads.needs_body(RESPONSE.0)
    }

    /// The rule of `failed` that holds for a reply, with its detail.
    pub fn failure(
        &self,
        (status, headers, body): &Parts,
        variables: &Value<'_>,
    ) -> Result<Option<(&FailureRule, String)>, MappingError> {
        let rules = self.failed.iter().filter(|rule| rule.applies_to(*status));
        if rules.clone().next().is_none() {
            return Ok(None);
        }
        let view = view(&self.failed_reads, *status, headers, body, None);
        // Other replies, such as files, hide no error in their JSON.
        let seems_json = starts_as_json(body)
            && headers
                .get(CONTENT_TYPE)
                .is_none_or(|named| is_json(named.to_str().unwrap_or_default()));
        let is_unchecked = status.is_success() && is_unread(&view, body);
        if is_unchecked && seems_json {
            return Err(not_json());
        }
        let scope = (Scope::of(variables).and(RESPONSE.0, &view)).expecting(&self.failed_demand);
        let found = failure::first(rules, &scope)?;
        // A caller may choose the reply's format, as with `Accept`, and must not pass a guard by that.
        if found.is_none() && is_unchecked && self.failed.iter().any(FailureRule::guards_a_record) {
            return Err(not_json());
        }
        Ok(found)
    }
}

impl ReplyRules {
    /// Compiles the rules. `variables` are those of `response`. Of them, `errors` does not see `job`.
    pub fn compile(
        source: Value<'static>,
        library: &Library,
        variables: &[Declaration],
        issues: &mut Issues,
    ) -> Self {
        let top = &mut Site {
            library,
            variables,
            path: Vec::new(),
            issues,
        };
        let response = source.get("response").map(|source| {
            let site = &mut top.key("response");
            let keys = Keys::check(source, &[&Reshape::KEYS[..], &["failed"]].concat(), site);
            let failed = source.get("failed").map_or(Vec::new(), |failed| {
                FailureRule::compile_all(failed, &mut site.key("failed"))
            });
            ReplyMapping {
                reshape: Reshape::of(&keys, site),
                failed_reads: failed.iter().flat_map(FailureRule::expressions).collect(),
                failed_demand: failed.iter().flat_map(FailureRule::expressions).collect(),
                failed,
            }
        });
        let of_errors = [super::REQUEST, super::CALLER, RESPONSE];
        let (mut errors, mut top) = (Vec::new(), top.with(&of_errors));
        if source
            .get("errors")
            .is_some_and(|errors| !matches!(errors, Value::Object(_)))
        {
            top.key("errors")
                .report("`errors` must be a map whose keys are codes");
        }
        for (name, source) in source
            .get("errors")
            .iter()
            .flat_map(|errors| errors.members())
        {
            let mut all = top.key("errors");
            let site = &mut all.key(name);
            let code = Code::ALL.into_iter().find(|code| code.name() == name);
            if code.is_none() && name != "default" {
                site.report(format!(
                    "there is no code `{name}`; {}",
                    suggest(name, Code::ALL.map(Code::name))
                ));
            }
            let reshape = Reshape::of(&Keys::check(source, &Reshape::KEYS, site), site);
            if reshape.reads.needs_body(super::REQUEST.0) {
                site.report(
                    "`errors` cannot read the request's body, since a refused one is not read",
                );
            }
            errors.push((code, reshape));
        }
        let lists = ["select", "body"].map(|key| {
            source
                .get(LISTS)
                .is_some_and(|lists| lists.get(key) == Some(&Value::Bool(true)))
        });
        let mut rules = Self {
            source,
            library: library.clone(),
            response,
            errors,
        };
        rules.expect_lists(lists);
        rules
    }

    /// Says whether the backend's contract makes a list of what `response` selects, and of the body that it gives.
    pub fn expect_lists(&mut self, [select, body]: [bool; 2]) {
        if let Some(ReplyMapping { reshape, .. }) =
            self.response.as_mut().filter(|_| select || body)
        {
            (reshape.selects_list, reshape.content.gives_list) = (select, body);
            let lists = [
                ("select".into(), Value::Bool(select)),
                ("body".into(), Value::Bool(body)),
            ];
            self.source.insert(LISTS, Value::Object(lists.into()));
        }
    }

    pub fn for_error(&self, code: Code) -> Option<&Reshape> {
        let listed = |wanted| self.errors.iter().find(|(own, _)| *own == wanted);
        listed(Some(code))
            .or_else(|| listed(None))
            .map(|(_, reshape)| reshape)
    }

    pub fn response_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.response.iter().flat_map(|response| {
            let failed = response.failed.iter().flat_map(FailureRule::expressions);
            response.reshape.expressions().chain(failed)
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.response_expressions().chain(
            self.errors
                .iter()
                .flat_map(|(_, reshape)| reshape.expressions()),
        )
    }
}
