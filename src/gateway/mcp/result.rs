//! The results of tool calls, as a model reads them. An error first says whether the call was sent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::StatusCode;
use http::header::{CONTENT_RANGE, LINK, LOCATION, RETRY_AFTER};

use super::call::Reply;
use crate::config::catalog::mcp::{OwnTool, PENDING, Tool, Tools};
use crate::config::catalog::public_schema::json::{Json, anything, array, object, text};
use crate::formats::json::{self, Value};
use crate::formats::media_type;
use crate::problem::{Code, Outcome, Problem};
use crate::rest::mapping::reply_text;

/// An error of up to this size is shown whatever `result_size` is.
const SMALL_ERROR: u64 = 4_000;
const REPLAYED: &str = "An earlier call had this idempotency key, so this is that call's result, and nothing was run again.";
const KEY_CONFLICT: &str = "The call was not sent, since an earlier call with other arguments or headers had its idempotency key. If this is a repeat of that call, do not make it again. Only a different call needs a new key.";
const JOB_GONE: &str = "A call with this idempotency key has been made, and its result is no longer kept. A new key would run it again.";

fn text_block(words: String) -> Json {
    object([
        ("type", text("text")),
        ("text", Value::String(words.into())),
    ])
}

fn success(blocks: impl IntoIterator<Item = Json>, structured: Option<Json>) -> Json {
    object([
        ("content", Some(array(blocks))),
        ("structuredContent", structured),
    ])
}

/// A result that is a JSON object. It is there as text too, since some clients show a model nothing else.
pub fn structured(value: Json) -> Json {
    success([text_block(value.to_text())], Some(value))
}

pub fn error(words: String) -> Json {
    object([
        ("content", array([text_block(words)])),
        ("isError", Value::Bool(true)),
    ])
}

/// The result of a call that goes on as a job. `has_wait_tool` says whether the client has been offered that tool.
pub fn pending(id: &str, has_wait_tool: bool) -> Json {
    let next = match has_wait_tool {
        true => format!(
            "Do not make it again. Call {} with the id {id} for its result.",
            OwnTool::Wait.name()
        ),
        false => {
            "Call again with the same arguments and idempotency key for its result.".to_owned()
        }
    };
    let job = object([(PENDING, object([("id", text(id))]))]);
    success(
        [text_block(format!(
            "The call was accepted, and has not ended. {next}"
        ))],
        Some(job),
    )
}

/// The result for an operation's reply.
pub fn of_reply(tools: &Tools, tool: &Tool, reply: &Reply) -> Json {
    let words = reply_text(&reply.headers, &reply.body);
    let notes = notes(reply);
    let outcome = match reply.stored_problem {
        _ if reply.is_in_doubt && tool.key().is_some() => Some(Outcome::Unknown),
        stored => stored.map(|(_, outcome)| outcome.unwrap_or(Outcome::Unknown)),
    };
    // `errors` may have given a job's problem a successful status.
    if outcome.is_some() || !reply.status.is_success() {
        let advice = match outcome {
            Some(outcome) => advice(tool, outcome),
            None => format!(
                "The call was sent, and was answered with HTTP status {}.",
                reply.status.as_u16()
            ),
        };
        let advice = Vec::from_iter([advice].into_iter().chain(notes)).join(" ");
        return error(format!("{advice}\n{}", words.unwrap_or_default()));
    }

    let media_type = media_type::essence(media_type::of(&reply.headers));
    let parsed = (words
        .as_deref()
        .filter(|_| media_type::is_json(&media_type)))
    .and_then(|words| json::parse_translated(words.as_bytes()).ok());
    let value =
        (parsed.map(|reply| tools.structure(tool, reply))).or(reply.body.is_empty().then(anything));
    let fits = tool.takes_result(value.as_ref());
    let written = value.map(|value| value.to_text());
    let block = match (&written, &words) {
        _ if reply.body.is_empty() => {
            text_block("The call succeeded, and has no result.".to_owned())
        }
        (Some(written), _) => text_block(written.clone()),
        (None, Some(words)) if !is_media(&media_type) => text_block(words.to_string()),
        _ => binary_block(&media_type, &reply.body),
    };
    let blocks = [block].into_iter().chain(notes.into_iter().map(text_block));
    if fits {
        return success(blocks, written.map(Value::verbatim));
    }
    // The client would throw this result away, and leave the model to think that the call had failed.
    let note = "The call was sent and succeeded, but its reply does not fit the tool's output schema. The whole reply follows.";
    let blocks = [text_block(note.to_owned())].into_iter().chain(blocks);
    object([("content", array(blocks)), ("isError", Value::Bool(true))])
}

/// What a reply's head says that its body does not: that it is a replay or a part, and where more is to be found.
fn notes(reply: &Reply) -> Vec<String> {
    let mut notes = Vec::new();
    if reply.headers.contains_key("idempotent-replayed") {
        notes.push(REPLAYED.to_owned());
    }
    if reply.status == StatusCode::PARTIAL_CONTENT {
        notes.push("This is only a part of the whole.".to_owned());
    }
    for name in [CONTENT_RANGE, LINK, LOCATION] {
        for value in reply.headers.get_all(&name) {
            let value = String::from_utf8_lossy(value.as_bytes());
            notes.push(format!("The reply has the header `{name}: {value}`."));
        }
    }
    notes
}

fn is_media(media_type: &str) -> bool {
    media_type.starts_with("image/") || media_type.starts_with("audio/")
}

fn binary_block(media_type: &str, body: &[u8]) -> Json {
    let (data, own_type) = (
        Value::String(BASE64_STANDARD.encode(body).into()),
        text(media_type),
    );
    match media_type.split_once('/').filter(|_| is_media(media_type)) {
        Some((kind, _)) => object([("type", text(kind)), ("data", data), ("mimeType", own_type)]),
        None => {
            let resource = object([
                ("uri", text("foregate:reply")),
                ("mimeType", own_type),
                ("blob", data),
            ]);
            object([("type", text("resource")), ("resource", resource)])
        }
    }
}

/// The error for a call's problem. `document` is what a REST caller would have got.
pub fn of_problem(tool: &Tool, problem: &Problem, document: &[u8], max_size: u64) -> Json {
    let outcome = problem.outcome.unwrap_or(Outcome::NotSent);
    let mut words = match (problem.code, tool.key()) {
        (Code::IdempotencyConflict, _) => KEY_CONFLICT.to_owned(),
        (Code::JobGone, _) => JOB_GONE.to_owned(),
        // What a limit refuses may be a client's repeat of a call that has run.
        (code, Some(key)) if outcome == Outcome::NotSent && code != Code::InvalidRequest => {
            let advice = advice(tool, outcome);
            format!(
                "{advice} If you try again, keep its `{key}`, in case an earlier try got through."
            )
        }
        _ => advice(tool, outcome),
    };
    let wait = problem.headers.iter().find(|(name, _)| name == RETRY_AFTER);
    if let Some(seconds) = wait.and_then(|(_, value)| value.to_str().ok()) {
        words += &format!(" Wait {seconds} s before trying again.");
    }
    let max_size = max_size.max(SMALL_ERROR);
    error(match document.len() as u64 <= max_size {
        true => format!("{words}\n{}", String::from_utf8_lossy(document)),
        false => format!(
            "{words}\nThe error `{}` is larger than the limit of {max_size} bytes, so none of it is shown.",
            problem.code_name()
        ),
    })
}

fn advice(tool: &Tool, outcome: Outcome) -> String {
    match (outcome, tool.key()) {
        (Outcome::NotSent, _) => "The call was not sent, so it had no effect.".to_owned(),
        (Outcome::Answered, None) => "The call was sent, and the service answered.".to_owned(),
        (Outcome::Answered, Some(key)) => {
            format!(
                "The call was sent, and the service answered. Another call needs a new `{key}`."
            )
        }
        (Outcome::Unknown, None) => {
            "The call was sent, and no answer came. It is safe to call again.".to_owned()
        }
        (Outcome::Unknown, Some(key)) => format!(
            "The call was sent, and may or may not have had its effect. Find that out before calling with a new `{key}`, which would run it again."
        ),
    }
}
