//! Who may do what with which topics. What no rule allows is refused.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Also to unsubscribe, and to read the stream in a query.
    Subscribe,
    Publish,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Subscribe => "subscribe",
            Self::Publish => "publish",
        }
    }
}

/// One entry of `stream.allow`.
#[derive(Debug, Clone)]
pub struct Rule {
    pub topics: Vec<Pattern>,
    pub actions: Vec<Action>,
    /// The required scopes. A caller needs all of them.
    pub scopes: Vec<String>,
}

/// An API's `stream.allow`.
#[derive(Debug, Clone, Default)]
pub struct Rules(pub Vec<Rule>);

/// Why the rules refuse an action.
#[derive(Debug, thiserror::Error)]
pub enum Forbidden {
    #[error("no rule lets anyone {} to {topic}", action.name())]
    NoRule { action: Action, topic: String },
    #[error("the caller lacks the scope `{missing}`, which it needs to {} to {topic}", action.name())]
    Scope {
        action: Action,
        topic: String,
        missing: String,
    },
}

impl Rules {
    /// Finds the first rule that lets a caller with these scopes act on a stream, or on some stream
    /// of a project.
    pub fn allow(
        &self,
        action: Action,
        names: &[&str],
        scopes: &[String],
    ) -> Result<&Rule, Forbidden> {
        let mut missing = None;
        for rule in self.with(action) {
            if rule.topics.iter().any(|pattern| pattern.matches(names)) {
                match rule.scopes.iter().find(|scope| !scopes.contains(scope)) {
                    Some(scope) => missing = missing.or(Some(scope)),
                    None => return Ok(rule),
                }
            }
        }
        let topic = format!("/{}", names.join("/"));
        Err(match missing.cloned() {
            Some(missing) => Forbidden::Scope {
                action,
                topic,
                missing,
            },
            None => Forbidden::NoRule { action, topic },
        })
    }

    /// The rules that cover an action.
    pub fn with(&self, action: Action) -> impl Iterator<Item = &Rule> {
        self.0
            .iter()
            .filter(move |rule| rule.actions.contains(&action))
    }
}
