//! MCP's JSON-RPC messages. Revision 2026-07-28 states its version and the client's capabilities in each request, and
//! repeats parts of it in headers. The two before it agree on a version with `initialize`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, StatusCode};
use rmcp::model::{ErrorCode, ErrorData, Implementation, ProtocolVersion, TASKS_EXTENSION_ID};
use serde_json::json;

use crate::config::catalog::public_schema::json::{Json, anything, object, of_serde, text};
use crate::formats::json::{self, Value};

/// The revisions that are served, newest first.
pub const VERSIONS: [ProtocolVersion; 3] = [
    ProtocolVersion::V_2026_07_28,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
];

const VERSION_HEADER: &str = "mcp-protocol-version";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

/// A request that has passed the checks which all methods share.
pub struct Request {
    id: Json,
    pub method: String,
    pub params: Json,
    /// Whether it is of revision 2026-07-28.
    pub is_stateless: bool,
    pub knows_tasks: bool,
}

/// A JSON-RPC error, with the HTTP status that carries it.
pub struct Refusal {
    id: Option<Json>,
    pub status: StatusCode,
    pub error: Box<ErrorData>,
}

impl Refusal {
    pub fn to_json(&self) -> Vec<u8> {
        let id = self.id.clone();
        object([
            ("jsonrpc", Some(text("2.0"))),
            ("id", id),
            ("error", Some(of_serde(&self.error))),
        ])
        .to_vec()
    }
}

impl Request {
    /// Reads a message. `None` is a notification, or a reply to a request that this server never makes.
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Result<Option<Self>, Refusal> {
        let refusal = |id, error| Refusal {
            id,
            status: StatusCode::BAD_REQUEST,
            error: Box::new(error),
        };
        let mut message = json::parse(body)
            .map_err(|error| refusal(None, ErrorData::parse_error(error.to_string(), None)))?
            .into_owned();
        let (id, params) = (
            message.remove("id"),
            message.remove("params").unwrap_or(anything()),
        );
        let has_fit_id = matches!(id, None | Some(Value::String(_) | Value::Number(_)));
        let method = message.get("method").and_then(Value::as_str);
        let is_reply = message.get("result").or(message.get("error")).is_some();
        let is_message = message.get("jsonrpc") == Some(&text("2.0")) && has_fit_id;
        let (id, method) = match (id, method) {
            (Some(id), Some(method)) if is_message && matches!(params, Value::Object(_)) => {
                (id, method)
            }
            (None, Some(_)) if is_message => return Ok(None),
            (_, None) if is_message && is_reply => return Ok(None),
            (id, _) => {
                let error = ErrorData::invalid_request("expected one JSON-RPC 2.0 message", None);
                return Err(refusal(id.filter(|_| has_fit_id), error));
            }
        };

        let meta = |key| params.get("_meta")?.get(key);
        let has_handshake = |version: &str| {
            let mut known = ProtocolVersion::KNOWN_VERSIONS.iter();
            known.any(|own| own.as_str() == version && own.has_initialize())
        };
        // Some clients send their newest version's header with `initialize`, which is there to settle that.
        let is_stateless = meta(VERSION_KEY).is_some()
            || (method != "initialize"
                && header(headers, VERSION_HEADER).is_some_and(|own| !has_handshake(&own)));
        if is_stateless && let Err(error) = check_stateless(headers, method, &params) {
            return Err(refusal(Some(id), error));
        }
        let tasks =
            meta(CAPABILITIES_KEY).and_then(|all| all.get("extensions")?.get(TASKS_EXTENSION_ID));
        Ok(Some(Self {
            id,
            method: method.to_owned(),
            is_stateless,
            knows_tasks: is_stateless && tasks.is_some(),
            params,
        }))
    }

    /// A parameter that is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.params.get(name)?.as_str()
    }

    /// The answer to `initialize`: the client's revision if that is served, and otherwise the newest that has this method.
    pub fn agreed_version(&self) -> ProtocolVersion {
        let mut served = VERSIONS.into_iter().filter(ProtocolVersion::has_initialize);
        let wanted = served.find(|own| Some(own.as_str()) == self.text("protocolVersion"));
        wanted.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    pub fn reply(&self, mut result: Json, server: &Implementation) -> Vec<u8> {
        if self.is_stateless {
            complete(&mut result);
            result.insert("_meta", object([(SERVER_INFO_KEY, of_serde(server))]));
        }
        object([
            ("jsonrpc", text("2.0")),
            ("id", self.id.clone()),
            ("result", result),
        ])
        .to_vec()
    }

    pub fn refusal(&self, error: ErrorData) -> Refusal {
        let status = match error.code {
            ErrorCode::METHOD_NOT_FOUND if self.is_stateless => StatusCode::NOT_FOUND,
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        Refusal {
            id: Some(self.id.clone()),
            status,
            error: Box::new(error),
        }
    }
}

/// Marks a result of revision 2026-07-28 as final, unless it says what it is.
pub fn complete(result: &mut Json) {
    if result.get("resultType").is_none() {
        result.insert("resultType", text("complete"));
    }
}

/// Checks a request of revision 2026-07-28, in the order that the specification gives.
fn check_stateless(headers: &HeaderMap, method: &str, params: &Json) -> Result<(), ErrorData> {
    let meta = |key| params.get("_meta")?.get(key);
    let (Some(Value::String(version)), Some(Value::Object(_))) =
        (meta(VERSION_KEY), meta(CAPABILITIES_KEY))
    else {
        let message =
            format!("expected `{VERSION_KEY}` and `{CAPABILITIES_KEY}` in `params._meta`");
        return Err(ErrorData::invalid_params(message, None));
    };
    let name = match method {
        "tools/call" | "prompts/get" => params.get("name"),
        "resources/read" => params.get("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params.get("taskId"),
        _ => None,
    };
    // A proxy may route or authorize by these headers, so they must say what the body does.
    let repeated = [
        (VERSION_HEADER, Some(&**version)),
        ("mcp-method", Some(method)),
        ("mcp-name", name.and_then(Value::as_str)),
    ];
    for (name, value) in repeated {
        if value.is_some() && header(headers, name).as_deref() != value {
            let message = format!("expected one `{name}` header, with the value that the body has");
            return Err(ErrorData::header_mismatch(message, None));
        }
    }
    if version != VERSIONS[0].as_str() {
        let data = json!({"supported": VERSIONS, "requested": format!("{version:.64}")});
        let message = format!(
            "a request that states its version must be of {}",
            VERSIONS[0]
        );
        return Err(ErrorData::new(
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
            message,
            Some(data),
        ));
    }
    Ok(())
}

/// The value of a header that is there once. `=?base64?...?=` stands for text that a header cannot carry.
fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let mut values = headers.get_all(name).iter();
    let value = values
        .next()
        .filter(|_| values.next().is_none())?
        .to_str()
        .ok()?
        .trim();
    match value
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}
