//! The JSON Schemas of a stream's messages. AsyncAPI shows them too, so they keep to what
//! draft 7 and 2020-12 have in common.

use serde_json::{Value, json};

use crate::config::topics::{MAX_PULSE_SECONDS, MAX_QUEUE, OP_CODES};

/// The name of a workspace, a project or a stream.
pub fn name() -> Value {
    json!({"type": "string", "pattern": "^[A-Za-z0-9_-][A-Za-z0-9_.-]*$", "maxLength": 255})
}

pub fn sql() -> Value {
    json!({"type": "string", "minLength": 1, "description": "One SELECT, with no comments. The caller must be allowed to subscribe to each table."})
}

pub fn example_event() -> Value {
    json!({"opCode": "UPSERT", "value": [{"id": 1, "symbol": "TEA", "price": 4.5}]})
}

pub fn event() -> Value {
    json!({
        "type": "object",
        "required": ["opCode", "value"],
        "additionalProperties": false,
        "properties": {
            "opCode": {"type": "string", "enum": OP_CODES},
            "value": {"type": "array", "items": {"type": "object"}, "description": "Rows, each with its values by column."},
            "count": {"description": "An integer, passed on as it is."},
            "time": {"description": "A date with milliseconds, passed on as it is."},
        },
    })
}

pub fn publish_options() -> Value {
    let scalar = json!(["string", "number", "boolean", "null"]);
    json!({
        "type": ["object", "null"],
        "additionalProperties": {"type": scalar},
        "propertyNames": {"pattern": "^[ -~]*$"},
        "properties": {
            "async": {"type": scalar, "description": "False waits for the engine's acknowledgement."},
            "bufferSize": {"type": scalar, "description": "How often the provider commits."},
        },
    })
}

/// The body of a POST.
pub fn publication() -> Value {
    json!({
        "type": "object",
        "required": ["event"],
        "additionalProperties": false,
        "properties": {"event": event(), "publishOptions": publish_options()},
    })
}

/// The reply to a POST.
pub fn receipt() -> Value {
    json!({
        "type": "object",
        "required": ["reply"],
        "properties": {"reply": {"description": "The provider's first frame, or null if it sent none."}},
    })
}

/// The options of a subscription, which the provider defines.
pub fn subscribe_options() -> Value {
    json!({
        "type": "object",
        "properties": {
            "base": {"type": "boolean", "description": "The current rows come first."},
            "pulseInterval": {"type": "integer", "description": "Seconds in which changes are merged by key."},
            "lossy": {"type": "boolean", "description": "Rows are dropped when the subscriber is behind."},
            "droppable": {"type": "boolean"},
            "queueSize": {"type": "integer"},
            "gd": {"type": "string", "description": "The name of a guaranteed-delivery session. Each caller has its own of that name."},
            "baseDrainTimeout": {"type": "integer"},
            "shineThrough": {"type": "boolean"},
            "preserveBlocks": {"type": "boolean"},
        },
    })
}

/// The options of a subscription to the caller's jobs.
pub fn job_options() -> Value {
    json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "base": {"type": "boolean", "description": "The jobs that there are come first."},
            "pulseInterval": {
                "type": "integer", "minimum": 0, "maximum": MAX_PULSE_SECONDS,
                "description": "Seconds in which changes gather, merged by job.",
            },
            "queueSize": {
                "type": "integer", "minimum": 1, "maximum": MAX_QUEUE,
                "description": "How many changes may wait for the subscriber. Default: 1024. Past it the base is sent again, unless `lossy` or `droppable`.",
            },
            "lossy": {"type": "boolean", "description": "Changes past `queueSize` are dropped, and a LOST frame counts them."},
            "droppable": {"type": "boolean", "description": "A subscriber past `queueSize` is disconnected. It wins over `lossy`."},
        },
    })
}

/// Widens the schema of options for a WebSocket message, where integers and booleans may be quoted.
pub fn bare_or_quoted(mut options: Value) -> Value {
    for option in options["properties"]
        .as_object_mut()
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        if option["type"] != "string" {
            option["type"] = json!([option["type"], "string"]);
        }
    }
    options
}
