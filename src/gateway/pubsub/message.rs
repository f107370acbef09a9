//! A client's SUBSCRIBE, PUBLISH or UNSUBSCRIBE. Its values are relayed in exactly the text that
//! was checked.

use super::sql::{self, BadQuery};
use crate::config::topics::{Action, BadTopic, Forbidden, OP_CODES, Rules, Topic};
use crate::formats::digest::Digest;
use crate::formats::json::{self, Outline, SyntaxError, Value, write};

/// The allowed keys. Any other might mean something to the backend that no rule has checked.
const KEYS: [&str; 7] = [
    "messageType",
    "topic",
    "authorization",
    "event",
    "publishOptions",
    "subscribeOptions",
    "sql",
];
const EVENT_KEYS: [&str; 4] = ["opCode", "value", "count", "time"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Subscribe,
    Publish,
    Unsubscribe,
}

#[derive(Debug, thiserror::Error)]
pub enum BadMessage {
    #[error("the message is not valid JSON: {0}")]
    Json(#[from] SyntaxError),
    /// `pointer` leads to the value that is wrong.
    #[error("{detail}")]
    Field { pointer: String, detail: String },
    #[error("`topic` is not valid: {0}")]
    Topic(#[from] BadTopic),
    #[error(transparent)]
    Query(#[from] BadQuery),
}

impl BadMessage {
    pub fn at(pointer: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::Field {
            pointer: pointer.into(),
            detail: detail.into(),
        }
    }

    fn expected(pointer: &str, what: &str, found: Option<&Value<'_>>) -> Self {
        let name = pointer.rsplit('/').next().unwrap_or_default();
        Self::at(
            pointer,
            match found {
                None => format!("`{name}` is missing; expected {what}"),
                Some(Value::String(text)) => format!("`{name}` is `{text:.64}`; expected {what}"),
                Some(other) => format!("`{name}` is {}; expected {what}", other.kind()),
            },
        )
    }
}

/// A message that is parsed but not yet validated, so that its sender can be authenticated first.
pub struct Envelope<'a>(Outline<'a>);

impl<'a> Envelope<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BadMessage> {
        let outline = Outline::parse(bytes)?;
        match &outline.value {
            Value::Object(_) => Ok(Self(outline)),
            other => Err(BadMessage::at(
                "",
                format!("the message is {}; expected an object", other.kind()),
            )),
        }
    }

    /// Builds the message that an HTTP request stands for. The values of `more` are JSON.
    pub fn compose<'m>(
        message_type: &str,
        topic: &str,
        more: impl Iterator<Item = (&'m str, &'m str)>,
    ) -> Vec<u8> {
        let mut out = vec![b'{'];
        write::member(&mut out, "messageType", message_type);
        write::member(&mut out, "topic", topic);
        more.for_each(|(key, text)| copy_member(&mut out, key, text));
        write::close(&mut out, b'}');
        out
    }

    /// The message's credentials. Clients that have none leave the key out, or make it null or
    /// empty.
    pub fn authorization(&self) -> Result<Option<&str>, BadMessage> {
        match self.0.value.get("authorization") {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(&**text).filter(|text| !text.is_empty())),
            other => Err(BadMessage::expected("/authorization", "a string", other)),
        }
    }

    pub fn topic(&self) -> Option<&str> {
        self.0.value.get("topic")?.as_str()
    }

    pub fn check(&self) -> Result<Message<'_>, BadMessage> {
        let message = &self.0.value;
        check_keys(message, "", &KEYS)?;
        let verb = match message.get("messageType").and_then(Value::as_str) {
            Some("SUBSCRIBE") => Verb::Subscribe,
            Some("PUBLISH") => Verb::Publish,
            Some("UNSUBSCRIBE") => Verb::Unsubscribe,
            _ => {
                let found = message.get("messageType");
                return Err(BadMessage::expected(
                    "/messageType",
                    "SUBSCRIBE, PUBLISH or UNSUBSCRIBE",
                    found,
                ));
            }
        };
        let no_topic = || BadMessage::expected("/topic", "a string", message.get("topic"));
        let topic = Topic::parse(self.topic().ok_or_else(no_topic)?)?;
        check_options(message, "subscribeOptions")?;
        check_options(message, "publishOptions")?;

        let query = message.get("sql").filter(|sql| **sql != Value::Null);
        let tables = match (verb, topic, query) {
            (Verb::Publish, Topic::Project(_), _) => {
                return Err(BadMessage::at(
                    "/topic",
                    "PUBLISH needs the topic of a stream: /WORKSPACE/PROJECT/STREAM",
                ));
            }
            (_, Topic::Project(_), Some(Value::String(query))) => sql::tables(query)?,
            (Verb::Unsubscribe, _, None) | (_, Topic::Stream(_) | Topic::Jobs, None) => Vec::new(),
            (_, Topic::Project(_), _) => {
                return Err(BadMessage::expected(
                    "/sql",
                    "a SELECT, since the topic names no stream",
                    query,
                ));
            }
            (.., Some(_)) => {
                return Err(BadMessage::at(
                    "/sql",
                    "`sql` goes with the topic of a project: /WORKSPACE/PROJECT",
                ));
            }
        };
        match (verb, message.get("event")) {
            (Verb::Publish, event) => check_event(event)?,
            (_, None | Some(Value::Null)) => {}
            _ => return Err(BadMessage::at("/event", "`event` goes with PUBLISH alone")),
        }
        Ok(Message {
            verb,
            topic,
            tables,
            outline: &self.0,
        })
    }
}

fn copy_member(out: &mut Vec<u8>, key: &str, text: &str) {
    write::key(out, key);
    out.extend_from_slice(text.as_bytes());
    out.push(b',');
}

fn check_keys(object: &Value<'_>, pointer: &str, known: &[&str]) -> Result<(), BadMessage> {
    match object
        .members()
        .iter()
        .find(|(key, _)| !known.contains(&&**key))
    {
        None => Ok(()),
        Some((key, _)) => {
            let key = format!("{key:.64}");
            let detail = format!(
                "the key `{key}` is unknown; expected one of: {}",
                known.join(", ")
            );
            Err(BadMessage::at(
                format!("{pointer}{}", json::pointer_segment(&key)),
                detail,
            ))
        }
    }
}

/// Checks a map of options. Their meaning is up to the provider, but none may have the name of a
/// key of the message itself.
fn check_options(message: &Value<'_>, key: &str) -> Result<(), BadMessage> {
    let options = match message.get(key) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::Object(options)) => options,
        other => return Err(BadMessage::expected(&format!("/{key}"), "an object", other)),
    };
    for (name, value) in options {
        let pointer = || format!("/{key}{}", json::pointer_segment(&format!("{name:.64}")));
        if name.contains(|c| !matches!(c, ' '..='~'))
            || KEYS.iter().any(|own| own.eq_ignore_ascii_case(name))
        {
            return Err(BadMessage::at(
                pointer(),
                format!("`{name:.64}` is not an option"),
            ));
        } else if matches!(value, Value::Array(_) | Value::Object(_)) {
            return Err(BadMessage::expected(
                &pointer(),
                "a string, a number or a boolean",
                Some(value),
            ));
        }
    }
    Ok(())
}

fn check_event(event: Option<&Value<'_>>) -> Result<(), BadMessage> {
    let Some(event @ Value::Object(_)) = event else {
        return Err(BadMessage::expected("/event", "an object", event));
    };
    check_keys(event, "/event", &EVENT_KEYS)?;
    let op_code = event.get("opCode");
    if !op_code
        .and_then(Value::as_str)
        .is_some_and(|code| OP_CODES.contains(&code))
    {
        return Err(BadMessage::expected(
            "/event/opCode",
            &format!("one of: {}", OP_CODES.join(", ")),
            op_code,
        ));
    }
    match event.get("value") {
        Some(Value::Array(rows)) if rows.iter().all(|row| matches!(row, Value::Object(_))) => {
            Ok(())
        }
        other => Err(BadMessage::expected(
            "/event/value",
            "an array of objects",
            other,
        )),
    }
}

/// A validated message.
pub struct Message<'m> {
    pub verb: Verb,
    pub topic: Topic<'m>,
    /// The streams that its query reads.
    tables: Vec<String>,
    outline: &'m Outline<'m>,
}

impl Message<'_> {
    pub fn subscribe_options(&self) -> &[json::Member<'_>] {
        self.outline
            .value
            .get("subscribeOptions")
            .map_or(&[], Value::members)
    }

    /// Checks the message against the rules, and adds to `used` the scopes that a subscription
    /// depends on.
    pub fn authorize(
        &self,
        rules: &Rules,
        scopes: &[String],
        used: &mut Vec<String>,
    ) -> Result<(), Forbidden> {
        let action = match self.verb {
            Verb::Publish => Action::Publish,
            Verb::Subscribe | Verb::Unsubscribe => Action::Subscribe,
        };
        let allow = |names: &[&str]| rules.allow(action, names, scopes);
        let granting = match self.topic {
            Topic::Jobs if action == Action::Publish => {
                return Err(Forbidden::NoRule {
                    action,
                    topic: self.topic.to_string(),
                });
            }
            Topic::Jobs => return Ok(()),
            Topic::Stream(names) if self.verb != Verb::Subscribe => return allow(&names).map(drop),
            Topic::Project(names) if self.verb != Verb::Subscribe => {
                return allow(&names).map(drop);
            }
            Topic::Stream(names) => vec![allow(&names)?],
            Topic::Project([workspace, project]) => {
                let tables = self.tables.iter();
                tables
                    .map(|table| allow(&[workspace, project, table]))
                    .collect::<Result<_, _>>()?
            }
        };
        for scope in granting.into_iter().flat_map(|rule| &rule.scopes) {
            if !used.contains(scope) {
                used.push(scope.clone());
            }
        }
        Ok(())
    }

    /// Appends the message as the backend gets it: with this `authorization`, with a `gd` session
    /// that is the `subscriber`'s own, and with every other value as it came.
    pub fn write(&self, authorization: Option<&str>, subscriber: Option<&str>, out: &mut Vec<u8>) {
        out.push(b'{');
        for ((key, value), text) in self.outline.value.members().iter().zip(&self.outline.texts) {
            match (&**key, subscriber) {
                ("authorization", _) => {}
                ("subscribeOptions", Some(subscriber))
                    if let Some(options) = with_own_session(value, subscriber) =>
                {
                    copy_member(out, key, &options.to_text())
                }
                _ => copy_member(out, key, text),
            }
        }
        if let Some(authorization) = authorization {
            write::member(out, "authorization", authorization);
        }
        write::close(out, b'}');
    }
}

/// Adds a per-subscriber suffix to the name of the guaranteed-delivery session, or returns `None`
/// if the options name none. All callers are one user to the provider, so the name alone would give
/// one caller another's events.
fn with_own_session<'v>(options: &Value<'v>, subscriber: &str) -> Option<Value<'v>> {
    let mut changed = None;
    for (key, value) in options.members() {
        let name = value.scalar_text().filter(|name| !name.is_empty());
        if let Some(name) = name.filter(|_| key.trim().eq_ignore_ascii_case("gd")) {
            let suffix = hex::encode(&Digest::of(subscriber.as_bytes()).0[..12]);
            let own = Value::String(format!("{name}_{suffix}").into());
            changed
                .get_or_insert_with(|| options.clone())
                .insert(key, own);
        }
    }
    changed
}
