//! The text that tells callers which topics they may use, in OpenAPI and in AsyncAPI.

use crate::config::catalog::{Api, StreamEndpoint};
use crate::config::topics::Rule;

/// What callers may do, as a Markdown table.
pub(super) fn rules_table<'r>(rules: impl Iterator<Item = &'r Rule>) -> String {
    let code = |items: Vec<String>| {
        Vec::from_iter(
            items
                .iter()
                .map(|item| format!("`{}`", item.replace('|', "\\|"))),
        )
        .join(", ")
    };
    let rows = rules.map(|rule| {
        let topics = code(rule.topics.iter().map(ToString::to_string).collect());
        let actions: Vec<_> = rule.actions.iter().map(|action| action.name()).collect();
        format!(
            "| {topics} | {} | {} |\n",
            actions.join(", "),
            code(rule.scopes.clone())
        )
    });
    format!(
        "| Topics | Actions | Further scopes |\n|---|---|---|\n{}",
        String::from_iter(rows)
    )
}

/// The description of one of a stream API's HTTP routes.
pub(super) fn description(api: &Api, endpoint: StreamEndpoint) -> String {
    let rules = api
        .stream
        .iter()
        .flat_map(|stream| stream.rules.with(endpoint.action()));
    format!(
        "{}\nThe same topics are on a WebSocket at `{}`, which `/asyncapi/{}.json` describes.",
        rules_table(rules),
        if api.path.is_empty() { "/" } else { &api.path },
        api.name
    )
}
