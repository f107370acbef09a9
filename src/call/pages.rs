//! Gathers the pages of a list. It gives all of them or an error, never a part.

use std::collections::HashSet;

use http::StatusCode;
use http::header::LINK;
use url::{Position, Url};

use super::{Answer, cannot_map};
use crate::catalog::Paging;
use crate::expr::{Expr, Scope};
use crate::json::{Value, write};
use crate::mapping::{RESPONSE, response_view};
use crate::policy::Scheme;
use crate::problem::{Code, Outcome, Problem};
use crate::spool::Digest;

pub struct Pager<'p> {
    paging: &'p Paging,
    /// The list so far, as an array that is still open.
    list: Vec<u8>,
    count: u64,
    pages: u32,
    /// Of each page's items, or of each cursor.
    seen: HashSet<Digest>,
    /// What expressions see as `page`.
    pub page: Option<Value<'static>>,
    /// The path and query of the next page, where the backend names it.
    pub target: Option<String>,
}

/// One page's call.
pub struct Fetched<'a> {
    pub answer: &'a Answer,
    pub url: &'a Url,
    /// The contract says that a SOAP reply is a page, so there an array that is absent is empty.
    pub is_typed: bool,
    pub max_bytes: u64,
}

impl<'p> Pager<'p> {
    pub fn new(paging: &'p Paging) -> Self {
        let page =
            matches!(paging.scheme, Scheme::Page | Scheme::Offset).then(|| number(paging.first));
        Self {
            paging,
            list: vec![b'['],
            count: 0,
            pages: 0,
            seen: HashSet::new(),
            page,
            target: None,
        }
    }

    pub fn is_at_start(&self) -> bool {
        self.pages == 0
    }

    /// Adds a page. Gives the whole list if it was the last.
    pub fn add(
        &mut self,
        fetched: Fetched<'_>,
        variables: &Value<'_>,
    ) -> Result<Option<Answer>, Problem> {
        let (paging, (status, headers, body)) = (self.paging, fetched.answer.parts());
        self.pages += 1;
        // Without these, nothing would show that a page is only a part of what it should be.
        let is_confirmed = paging.more.is_some() || paging.total.is_some();
        if !status.is_success() {
            return Err(incomplete(
                "reply_status",
                format!(
                    "page {} came with HTTP status {}",
                    self.pages,
                    status.as_u16()
                ),
            ));
        }
        let response = response_view(status, &headers, &body, None);
        let whole = response.get("body").filter(|whole| **whole != Value::Null);
        let items = match whole.and_then(|whole| paging.items.get(whole)) {
            Some(Value::Array(items)) => &items[..],
            Some(Value::Null) if fetched.is_typed || is_confirmed => &[],
            None if fetched.is_typed || status == StatusCode::NO_CONTENT => &[],
            _ => {
                return Err(incomplete(
                    "page_unreadable",
                    format!("page {} has no array at `items`", self.pages),
                ));
            }
        };
        let start = self.list.len();
        for item in items {
            self.list.extend(item.to_vec().into_iter().chain([b',']));
        }
        self.count += items.len() as u64;
        if self.list.len() as u64 > fetched.max_bytes {
            return Err(incomplete(
                "reply_too_large",
                format!("it is larger than {} bytes", fetched.max_bytes),
            ));
        }

        let scope = Scope::of(variables).and(RESPONSE.0, &response);
        let find = |expression: &Option<Expr>| {
            expression
                .as_ref()
                .map_or(Ok(None), |expression| expression.find(&scope, None))
                .map_err(cannot_map)
        };
        let total = match (find(&paging.total)?, &paging.total) {
            (total, Some(_)) => Some(
                total
                    .and_then(|total| total.scalar_text()?.parse::<u64>().ok())
                    .ok_or_else(|| cannot_map("`total` must give a whole number"))?,
            ),
            (_, None) => None,
        };
        let next = match paging.scheme {
            Scheme::Page => {
                (!items.is_empty()).then(|| number(paging.first + u64::from(self.pages)))
            }
            Scheme::Offset => (!items.is_empty()).then(|| number(paging.first + self.count)),
            Scheme::Link if paging.next.is_none() => {
                next_link(&headers).map(|link| Value::String(link.into()))
            }
            Scheme::Cursor | Scheme::Link => {
                find(&paging.next)?.filter(|next| *next != Value::Null && next.as_str() != Some(""))
            }
        };
        let more = paging
            .more
            .as_ref()
            .map(|more| more.test(&scope))
            .transpose()
            .map_err(cannot_map)?;
        let is_counted = matches!(paging.scheme, Scheme::Page | Scheme::Offset);
        if is_counted && !items.is_empty() && !self.seen.insert(Digest::of(&self.list[start..])) {
            return Err(incomplete(
                "page_repeated",
                format!("page {} is the same as an earlier one", self.pages),
            ));
        }
        match (
            next.filter(|_| more.unwrap_or(total != Some(self.count))),
            more,
            total,
        ) {
            (Some(next), ..) if !is_counted && !self.seen.insert(Digest::of(&next.to_vec())) => {
                Err(incomplete(
                    "page_repeated",
                    format!("page {} leads back to an earlier one", self.pages),
                ))
            }
            (Some(_), ..) if self.pages == paging.max_pages => Err(incomplete(
                "too_many_pages",
                format!("it goes on past the limit of {} pages", self.pages),
            )),
            (Some(next), ..) if paging.scheme == Scheme::Link => {
                self.follow(&next, fetched.url).map(|()| None)
            }
            (Some(next), ..) => {
                self.page = Some(next);
                Ok(None)
            }
            (None, Some(true), _) => Err(incomplete(
                "page_missing",
                format!(
                    "page {} says that there are more, and leads to none",
                    self.pages
                ),
            )),
            (None, _, Some(total)) if total != self.count => Err(incomplete(
                "page_missing",
                format!("{} items came, and the backend counts {total}", self.count),
            )),
            (None, ..)
                if status == StatusCode::PARTIAL_CONTENT && !is_confirmed && !items.is_empty() =>
            {
                Err(incomplete(
                    "page_missing",
                    format!(
                        "page {} is marked as a part, and leads to no other",
                        self.pages
                    ),
                ))
            }
            (None, ..) => {
                write::close(&mut self.list, b']');
                Ok(Some(Answer::new(
                    StatusCode::OK,
                    Some("application/json"),
                    std::mem::take(&mut self.list),
                )))
            }
        }
    }

    /// The gateway's credentials go along, so a link must stay on the backend.
    fn follow(&mut self, link: &Value<'_>, from: &Url) -> Result<(), Problem> {
        let url = link
            .as_str()
            .and_then(|link| from.join(link).ok())
            .filter(|url| url.origin() == from.origin());
        let url = url.ok_or_else(|| {
            incomplete(
                "page_elsewhere",
                "the next page is not at the backend's address".to_owned(),
            )
        })?;
        self.target = Some(url[Position::BeforePath..Position::AfterQuery].to_owned());
        Ok(())
    }
}

fn number(count: u64) -> Value<'static> {
    Value::Number(count.to_string().into())
}

/// RFC 8288, section 3.
fn next_link(headers: &http::HeaderMap) -> Option<String> {
    let links = String::from_iter(
        headers
            .get_all(LINK)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()) + ","),
    );
    links
        .split('<')
        .filter_map(|link| link.split_once('>'))
        .find_map(|(url, parameters)| {
            let mut named = parameters
                .split([';', ','])
                .filter_map(|parameter| parameter.split_once('='));
            let (_, relations) = named.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
            relations
                .split(['"', ' '])
                .any(|relation| relation.eq_ignore_ascii_case("next"))
                .then(|| url.to_owned())
        })
}

pub fn incomplete(reason: &'static str, why: String) -> Problem {
    Problem::new(
        Code::BackendInvalidReply,
        reason,
        format!("the whole list cannot be given: {why}"),
    )
    .with_outcome(Outcome::Answered)
}
