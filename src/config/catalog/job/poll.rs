//! Compiles `job.poll`. A job that outlives its policy compiles its stored copy in the same way.

use std::time::Duration;

use crate::config::catalog::internal_call::{Context, InternalCall};
use crate::config::policy::{CallPolicy, PollPolicy};
use crate::formats::expr::{Declaration, Expr, Library};
use crate::formats::yaml::Either;
use crate::rest::mapping::{CALLER, JOB, REQUEST, RESPONSE};

/// The backend's id for the batch.
const ID: Declaration = ("id", &[]);
const ON_FIRST_REPLY: [Declaration; 4] = [REQUEST, RESPONSE, CALLER, JOB];
const ON_STATUS_REPLY: [Declaration; 5] = [REQUEST, RESPONSE, CALLER, JOB, ID];
const BEFORE_ANY_STATUS: [Declaration; 4] = [REQUEST, CALLER, JOB, ID];

/// How a job follows a batch that the backend runs by itself, from its start to its output.
#[derive(Debug)]
pub struct Poll {
    /// Its source, which is stored with each job.
    pub policy: PollPolicy,
    pub library: Library,
    pub accepted: Option<Expr>,
    pub id: Expr,
    pub status: InternalCall,
    pub every: Duration,
    pub patience: Duration,
    pub done: Expr,
    pub succeeded: Option<Expr>,
    pub error: Option<Expr>,
    pub output: Option<InternalCall>,
    pub cancel: Option<InternalCall>,
}

/// Each mistake, with the key under `poll` that has it.
pub type PollMistakes = Vec<(&'static str, String)>;

impl Poll {
    pub fn compile(policy: &PollPolicy, context: Context<'_>) -> Result<Self, PollMistakes> {
        let mut mistakes = PollMistakes::new();
        for (key, is_given) in [
            ("id", policy.id.is_some()),
            ("status", policy.status.is_some()),
            ("done", policy.done.is_some()),
        ] {
            mistakes.extend((!is_given).then(|| (key, format!("`poll` has no `{key}`"))));
        }
        let mut call = |key,
                        policy: &Option<Either<String, CallPolicy>>,
                        variables: &[Declaration]| {
            let sources = match policy.as_ref()? {
                Either::Text(to) => [Some(to.as_str()), None, None],
                Either::Map(call) => [&call.to, &call.operation, &call.body].map(Option::as_deref),
            };
            InternalCall::compile(key, sources, variables, context)
                .map_err(|mistake| mistakes.push((key, mistake)))
                .ok()
        };
        let (status, cancel) = (
            call("status", &policy.status, &BEFORE_ANY_STATUS),
            call("cancel", &policy.cancel, &BEFORE_ANY_STATUS),
        );
        let output = call("output", &policy.output, &ON_STATUS_REPLY);
        let mut expression = |key, source: &Option<String>, variables: &[Declaration]| {
            context
                .library
                .compile(key, source.as_ref()?, variables)
                .map_err(|mistake| mistakes.push((key, mistake)))
                .ok()
        };
        let (accepted, id) = (
            expression("accepted", &policy.accepted, &ON_FIRST_REPLY),
            expression("id", &policy.id, &ON_FIRST_REPLY),
        );
        let (done, succeeded) = (
            expression("done", &policy.done, &ON_STATUS_REPLY),
            expression("succeeded", &policy.succeeded, &ON_STATUS_REPLY),
        );
        let error = expression("error", &policy.error, &ON_STATUS_REPLY);
        let (Some(id), Some(status), Some(done), []) = (id, status, done, &mistakes[..]) else {
            return Err(mistakes);
        };
        let every = policy
            .every
            .map_or(Duration::from_secs(1), |period| period.0);
        let patience = policy
            .patience
            .map_or(Duration::from_secs(600), |period| period.0);
        Ok(Self {
            policy: policy.clone(),
            library: context.library.clone(),
            accepted,
            id,
            status,
            every,
            patience,
            done,
            succeeded,
            error,
            output,
            cancel,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &InternalCall> {
        std::iter::once(&self.status)
            .chain(&self.output)
            .chain(&self.cancel)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let conditions = [&self.id, &self.done]
            .into_iter()
            .chain(&self.accepted)
            .chain(&self.succeeded)
            .chain(&self.error);
        conditions.chain(self.calls().flat_map(InternalCall::expressions))
    }
}
