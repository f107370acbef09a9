//! The keys under `job` and `cache`. The comments on fields are what editors show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Lifetime, Off, Pause, Period, ReplyKeys};
use crate::formats::yaml::{Either, Literal, Secret};

/// `none`, or how calls become jobs.
pub type JobSwitch = Either<Off, JobPolicy>;
/// `none`, a time, or a time and who shares the entries.
pub type CacheSwitch = Either<Lifetime, CachePolicy>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobPolicy {
    /// How long a caller waits for the reply before it gets 202. Default: 30s.
    pub wait: Option<Pause>,
    /// How long the job may run, in place of `limits.timeout`. Default: 1h.
    pub timeout: Option<Period>,
    /// How long it is kept once it has ended. Default: 24h.
    pub keep: Option<Period>,
    /// CEL for whether the caller is answered at once, with no wait.
    #[serde(rename = "async")]
    pub is_async: Option<String>,
    /// Reshapes the 202.
    #[schemars(with = "Option<ReplyKeys>")]
    pub pending: Option<Literal>,
    /// For a backend that starts a batch, whose status must then be polled.
    pub poll: Option<PollPolicy>,
    /// Where to post a signed event when the job ends.
    pub notify: Option<NotifyPolicy>,
}

/// How a backend's batch is polled. Conditions are CEL. A job stores these keys as they are written here.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PollPolicy {
    /// Whether the first reply says that the batch began. Default: any 2xx reply does.
    pub accepted: Option<String>,
    /// The backend's id for the batch, from the first reply. Calls use it as {id}.
    #[schemars(required)]
    pub id: Option<String>,
    /// The call that asks how the batch is doing, such as `GET /batch/{id}`.
    #[schemars(required)]
    pub status: Option<Either<String, CallPolicy>>,
    /// The shortest time between status calls. Default: 1s.
    pub every: Option<Period>,
    /// How long status calls may keep failing before the job is `unknown`. Default: 10m.
    pub patience: Option<Period>,
    /// Whether a status reply says that the batch has ended.
    #[schemars(required)]
    pub done: Option<String>,
    /// Whether the batch succeeded. Default: true.
    pub succeeded: Option<String>,
    /// The backend's message, from a refusal or from the last status reply.
    pub error: Option<String>,
    /// The call that fetches the result. Default: the last status reply is the result.
    pub output: Option<Either<String, CallPolicy>>,
    /// The call that stops the batch.
    pub cancel: Option<Either<String, CallPolicy>>,
}

/// A call that the gateway makes by itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallPolicy {
    /// For an HTTP backend: a method and a path, such as `POST /status`.
    pub to: Option<String>,
    /// For a SOAP backend: one of the WSDL's operations.
    pub operation: Option<String>,
    /// CEL for the JSON to send.
    pub body: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyPolicy {
    /// An http:// or https:// URL.
    #[schemars(required)]
    pub url: Option<String>,
    /// The Standard Webhooks signing secret: `whsec_` and the base64 of 24 bytes or more.
    #[schemars(required)]
    pub secret: Option<Secret>,
    /// A PEM file of the CAs to trust for HTTPS, in place of the system's.
    pub ca: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CachePolicy {
    /// How long a successful reply is reused.
    pub ttl: Option<Period>,
    /// Whether one caller's reply may go to another. Default: false. Under `auth: none` it must be stated.
    pub shared: Option<bool>,
}
