//! Why a connection ends, and what each side is told.

use std::time::Duration;

use crate::formats::websocket::{Close, Violation};
use crate::problem::{Code, Outcome, Problem};

pub(super) const NORMAL: u16 = 1000;
const GOING_AWAY: u16 = 1001;
const PROTOCOL_ERROR: u16 = 1002;
const POLICY_VIOLATION: u16 = 1008;
const TOO_BIG: u16 = 1009;
const INTERNAL_ERROR: u16 = 1011;
const SERVICE_RESTART: u16 = 1012;
const TRY_AGAIN_LATER: u16 = 1013;

/// Why a stream ends.
pub(super) enum Ending {
    CallerClosed(Close),
    CallerLeft,
    CallerStalled,
    CallerSilent,
    CallerBadFrame(Violation),
    /// The gateway ends it, over credentials, a message's size, or its own resources.
    Refused(Problem),
    /// A `droppable` subscriber's queue is full.
    Behind,
    BackendClosed(Close),
    BackendLeft,
    BackendUnresponsive(Duration),
    BackendBadFrame(Violation),
    BackendTooLarge(u64),
    /// The time given in `Prefer: wait` has passed.
    WaitIsOver,
    Reload,
    Shutdown,
}

impl<E: Into<Problem>> From<E> for Ending {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl Ending {
    /// The reason code, for the log and the metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::CallerClosed(_) => "caller_closed",
            Self::CallerLeft => "caller_left",
            Self::CallerStalled => "caller_stalled",
            Self::CallerSilent => "caller_silent",
            Self::CallerBadFrame(_) => "bad_frame",
            Self::Refused(problem) => problem.reason,
            Self::Behind => "caller_behind",
            Self::BackendClosed(_) => "backend_closed",
            Self::BackendLeft => "backend_hung_up",
            Self::BackendUnresponsive(_) => "backend_timeout",
            Self::BackendBadFrame(_) => "reply_malformed",
            Self::BackendTooLarge(_) => "reply_too_large",
            Self::WaitIsOver => "wait_over",
            Self::Reload => "reload",
            Self::Shutdown => "shutdown",
        }
    }

    /// The problem that the caller is sent before the close frame.
    pub fn problem(&self) -> Option<Problem> {
        let own = |code, detail: &str| Problem::new(code, self.reason(), detail.to_owned());
        let backends = |code, detail: &str| own(code, detail).with_outcome(Outcome::Unknown);
        Some(match self {
            Self::WaitIsOver
            | Self::CallerClosed(_)
            | Self::CallerLeft
            | Self::CallerStalled
            | Self::CallerSilent => {
                return None;
            }
            Self::CallerBadFrame(violation) => {
                Problem::invalid(self.reason(), violation.to_string())
            }
            Self::Refused(problem) => problem.clone(),
            Self::Behind => own(
                Code::Overloaded,
                "the subscriber is `droppable`, and its queue is full",
            ),
            Self::BackendClosed(_) | Self::BackendLeft => backends(
                Code::BackendUnreachable,
                "the backend has closed the connection, and its subscriptions have ended",
            ),
            Self::BackendUnresponsive(limit) => backends(
                Code::BackendTimeout,
                &format!("the backend has not responded for {limit:?}"),
            ),
            Self::BackendBadFrame(violation) => backends(
                Code::BackendInvalidReply,
                &format!("from the backend, {violation}"),
            ),
            Self::BackendTooLarge(limit) => backends(
                Code::BackendInvalidReply,
                &format!("a message of the backend is larger than the limit of {limit} bytes"),
            ),
            Self::Reload => own(
                Code::Overloaded,
                "the API's policy has changed; connect again",
            ),
            Self::Shutdown => own(Code::Overloaded, "the gateway is stopping; connect again"),
        })
    }

    /// The caller's close frame. `None` if it is gone or unresponsive.
    pub fn for_caller(&self) -> Option<Close> {
        let code = match self {
            Self::CallerClosed(close) | Self::BackendClosed(close) => return Some(close.clone()),
            Self::CallerLeft | Self::CallerStalled | Self::CallerSilent => return None,
            Self::WaitIsOver => return Some(Close::default()),
            Self::CallerBadFrame(_) => PROTOCOL_ERROR,
            Self::Refused(problem) if problem.code == Code::PayloadTooLarge => TOO_BIG,
            Self::Refused(problem) if problem.code == Code::Overloaded => TRY_AGAIN_LATER,
            Self::Refused(_) => POLICY_VIOLATION,
            Self::Behind => TRY_AGAIN_LATER,
            Self::BackendLeft
            | Self::BackendUnresponsive(_)
            | Self::BackendBadFrame(_)
            | Self::BackendTooLarge(_) => INTERNAL_ERROR,
            Self::Reload => SERVICE_RESTART,
            Self::Shutdown => GOING_AWAY,
        };
        Some(Close::new(code, &self.problem()?.detail))
    }

    /// The backend's close frame. `None` if it is gone or unresponsive.
    pub fn for_backend(&self) -> Option<Close> {
        match self {
            Self::CallerClosed(close) | Self::BackendClosed(close) => Some(close.clone()),
            Self::BackendLeft | Self::BackendUnresponsive(_) => None,
            Self::BackendBadFrame(_) => Some(Close::new(PROTOCOL_ERROR, "")),
            Self::BackendTooLarge(_) => Some(Close::new(TOO_BIG, "")),
            _ => Some(Close::new(GOING_AWAY, "")),
        }
    }
}
