//! `tools/list`, and the choice of what a `tools/call` does. The gateway's tools for large APIs are served here.

use super::rpc::Request;
use super::{Error, Exchange, invalid_params, result};
use crate::config::catalog::mcp::{MAX_MATCHES, OwnTool, Tool, vocabulary};
use crate::config::catalog::public_schema::json::{Json, anything, array, object, of_serde, text};
use crate::formats::json::{Value, pointer_segment};
use crate::limits::Load;
use crate::problem::{Code, FieldError, Problem};
use crate::soap::codec::suggestion;

/// How long a client may keep the list of tools. A reload can change it, and no client is told.
pub const LIST_TTL_MS: u64 = 60_000;
const DEFAULT_MATCHES: usize = 10;
/// How much of a description a search shows, in characters.
const SHOWN: usize = 200;
/// The work of a list, a search or a description, as the size of a message that takes as long.
const LOOKUP: Load = Load::Request(16 * 1024);

impl<'a> Exchange<'a, '_, '_> {
    pub(super) async fn list_tools(&mut self, request: &Request) -> Result<Json, Error> {
        let (target, access) = (self.target.clone(), self.access.clone());
        let listing = self.reservation.run(LOOKUP, move || {
            let (api, tools) = (target.api(), target.api().tools());
            let usable = || tools.all.iter().filter(|tool| access.allows(api, tool));
            let listed = tools
                .all
                .iter()
                .filter(|tool| tool.listed.is_some() && access.allows(api, tool));
            let entries = Vec::from_iter(listed.flat_map(|tool| &tool.listed));
            let words = vocabulary(
                usable()
                    .filter(|_| tools.is_searched)
                    .map(|tool| &*tool.name),
            );
            let own = OwnTool::ALL.into_iter().filter(|own| match own {
                OwnTool::Search | OwnTool::Call => tools.is_searched,
                OwnTool::Describe => {
                    tools.is_searched || entries.iter().any(|entry| entry.is_partial)
                }
                OwnTool::Wait => usable().any(|tool| api.operations[tool.operation].job.is_some()),
            });
            array(
                (entries.iter().map(|entry| entry.json.clone()))
                    .chain(own.map(|own| own.entry(&api.title, &words))),
            )
        });
        let mut result = object([("tools", listing.await?)]);
        if request.is_stateless {
            result.insert("ttlMs", of_serde(&LIST_TTL_MS));
            result.insert("cacheScope", text("private"));
        }
        Ok(result)
    }

    pub(super) async fn call_tool(&mut self, request: &mut Request) -> Result<Json, Error> {
        let mut given @ Value::Object(_) = take_arguments(&mut request.params) else {
            return Err(invalid_params(
                "expected `arguments` to be an object".to_owned(),
            ));
        };
        let (tools, name) = (self.api().tools(), request.text("name").unwrap_or_default());
        if let Some(index) = tools
            .all
            .iter()
            .position(|tool| tool.name == name && tool.listed.is_some())
        {
            return self.call(index, given, request.knows_tasks).await;
        }
        let own = OwnTool::ALL.into_iter().find(|own| {
            own.name() == name
                && (tools.is_searched || matches!(own, OwnTool::Describe | OwnTool::Wait))
        });
        let own =
            own.ok_or_else(|| invalid_params(format!("the server has no tool `{name:.128}`")))?;
        self.log_context.operation = Some(own.name());
        let answered = match (own, first_argument(own, &given)) {
            (_, Err(problem)) => Err(problem),
            (OwnTool::Search, Ok(query)) => self.search(query, given.get("limit")).await,
            (OwnTool::Describe, Ok(name)) => self.describe(name, given.get("type")).await,
            (OwnTool::Wait, Ok(id)) => return self.wait_for_job(id).await,
            (OwnTool::Call, Ok(name)) => match (self.find(name), take_arguments(&mut given)) {
                (Err(problem), _) => Err(problem),
                (Ok(index), arguments @ Value::Object(_)) => {
                    return self.call(index, arguments, request.knows_tasks).await;
                }
                _ => Err(wrong("arguments", "expected an object".to_owned())),
            },
        };
        Ok(answered.map_or_else(|problem| self.fail(problem), result::structured))
    }

    /// The tool error for a problem that concerns no operation's call.
    pub(super) fn fail(&mut self, problem: Problem) -> Json {
        let document = problem.to_json(self.downstream.id.as_str());
        self.problem = Some(problem);
        result::error(String::from_utf8_lossy(&document).into_owned())
    }

    /// The position of a tool that the caller may use.
    fn find(&self, name: &str) -> Result<usize, Problem> {
        let (api, tools) = (self.api(), self.api().tools());
        let is_usable = |tool: &Tool| self.access.allows(api, tool);
        let found = tools
            .all
            .iter()
            .position(|tool| tool.name == name && is_usable(tool));
        found.ok_or_else(|| {
            let names = tools
                .all
                .iter()
                .filter(|tool| is_usable(tool))
                .map(|tool| &*tool.name);
            wrong(
                "operation",
                format!("there is no such operation{}", suggestion(name, names)),
            )
        })
    }

    async fn search(&mut self, query: &str, limit: Option<&Json>) -> Result<Json, Problem> {
        let limit = match limit.filter(|limit| **limit != Value::Null) {
            None => DEFAULT_MATCHES,
            Some(limit) => (limit.scalar_text().and_then(|text| text.parse().ok()))
                .filter(|limit| (1..=MAX_MATCHES).contains(limit))
                .ok_or_else(|| {
                    wrong(
                        "limit",
                        format!("expected an integer from 1 to {MAX_MATCHES}"),
                    )
                })?,
        };
        let (target, access, query) = (
            self.target.clone(),
            self.access.clone(),
            format!("{query:.1000}"),
        );
        let searching = self.reservation.run(LOOKUP, move || {
            let api = target.api();
            let mut found = api
                .tools()
                .search(&query)
                .filter(|tool| access.allows(api, tool));
            let shown = array(found.by_ref().take(limit).map(|tool| {
                let mut description = tool.description(api);
                if let Some((end, _)) = description.char_indices().nth(SHOWN) {
                    description.replace_range(end.., "...");
                }
                object([
                    ("name", text(&tool.name)),
                    ("description", text(&description)),
                ])
            }));
            object([
                ("operations", shown),
                ("more", Value::Bool(found.next().is_some())),
            ])
        });
        Ok(searching.await?)
    }

    async fn describe(&mut self, name: &str, type_name: Option<&Json>) -> Result<Json, Problem> {
        let (index, target) = (self.find(name)?, self.target.clone());
        let type_name = match type_name {
            None | Some(Value::Null) => None,
            Some(Value::String(name)) => {
                Some(format!("{name:.500}")).filter(|name| !name.is_empty())
            }
            Some(_) => return Err(wrong("type", "expected a string".to_owned())),
        };
        let describing = self.reservation.run(LOOKUP, move || {
            let (api, tools) = (target.api(), target.api().tools());
            let Some(name) = &type_name else {
                return Ok(tools.describe(api, &tools.all[index]));
            };
            let schema = tools
                .describe_type(&tools.all[index], name)
                .map_err(|known| {
                    let hint = suggestion(name, known.iter().map(String::as_str));
                    wrong(
                        "type",
                        format!("the operation's schemas have no such type{hint}"),
                    )
                })?;
            Ok(object([("type", text(name)), ("schema", schema)]))
        });
        describing.await?
    }
}

/// The argument that one of the gateway's tools needs, if it has been given no unknown one.
fn first_argument(tool: OwnTool, given: &Json) -> Result<&str, Problem> {
    let names = tool.arguments();
    if let Some((unknown, _)) = given
        .members()
        .iter()
        .find(|(key, _)| !names.contains(&&**key))
    {
        let hint = match tool {
            OwnTool::Call => "; the operation's own arguments go inside `arguments`".to_owned(),
            _ => suggestion(unknown, names.iter().copied()),
        };
        return Err(wrong(
            unknown,
            format!("the tool has no such argument{hint}"),
        ));
    }
    (given.get(names[0]).and_then(Value::as_str))
        .ok_or_else(|| wrong(names[0], "expected a string".to_owned()))
}

fn wrong(argument: &str, detail: String) -> Problem {
    let pointer = pointer_segment(&format!("{argument:.200}"));
    bad_arguments(vec![FieldError { pointer, detail }])
}

pub(super) fn bad_arguments(errors: Vec<FieldError>) -> Problem {
    Problem::new(
        Code::InvalidRequest,
        "bad_arguments",
        "the tool's arguments are wrong",
    )
    .with_errors(errors)
}

/// Takes `arguments` out of an object. Absent or null, they are empty.
fn take_arguments(holder: &mut Json) -> Json {
    let given = holder.remove("arguments");
    (given.filter(|given| *given != Value::Null)).unwrap_or(anything())
}
