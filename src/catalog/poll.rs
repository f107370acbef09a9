//! `job.poll`, compiled. A job that outlives its policy compiles its stored copy in the same way.

use std::time::Duration;

use super::SoapOperation;
use crate::expr::{Declaration, Expr};
use crate::mapping::{CALLER, JOB, REQUEST, RESPONSE, Template};
use crate::policy::{CallPolicy, Either, PollPolicy, suggest};
use crate::soap;

/// The backend's id for the batch.
const ID: Declaration = ("id", &[]);
const ON_FIRST_REPLY: [Declaration; 4] = [REQUEST, RESPONSE, CALLER, JOB];
const ON_STATUS_REPLY: [Declaration; 5] = [REQUEST, RESPONSE, CALLER, JOB, ID];
const BEFORE_ANY_STATUS: [Declaration; 4] = [REQUEST, CALLER, JOB, ID];

#[derive(Debug)]
pub struct Poll {
    pub policy: PollPolicy,
    pub accepted: Option<Expr>,
    pub id: Expr,
    pub status: PollCall,
    pub every: Duration,
    pub patience: Duration,
    pub done: Expr,
    pub succeeded: Option<Expr>,
    pub error: Option<Expr>,
    pub output: Option<PollCall>,
    pub cancel: Option<PollCall>,
}

#[derive(Debug)]
pub struct PollCall {
    pub callee: Callee,
    pub body: Option<Expr>,
}

#[derive(Debug)]
pub enum Callee {
    Http(Template),
    Soap(SoapOperation),
}

/// Each mistake, with the key under `poll` that has it.
pub type PollMistakes = Vec<(&'static str, String)>;

impl Poll {
    /// `parameters` are those that every route of the operation has. `service` is a SOAP API's.
    pub fn compile(
        policy: &PollPolicy,
        parameters: &[&str],
        service: Option<&soap::Service>,
    ) -> Result<Self, PollMistakes> {
        let mut mistakes = PollMistakes::new();
        for (key, is_given) in [
            ("id", policy.id.is_some()),
            ("status", policy.status.is_some()),
            ("done", policy.done.is_some()),
        ] {
            mistakes.extend((!is_given).then(|| (key, format!("`poll` has no `{key}`"))));
        }
        let mut call = |key, policy: &Option<_>, variables: &[Declaration]| {
            PollCall::compile(policy.as_ref()?, parameters, variables, service)
                .map_err(|mistake| mistakes.push((key, mistake)))
                .ok()
        };
        let (status, cancel) = (
            call("status", &policy.status, &BEFORE_ANY_STATUS),
            call("cancel", &policy.cancel, &BEFORE_ANY_STATUS),
        );
        let output = call("output", &policy.output, &ON_STATUS_REPLY);
        let mut expression = |key, source: &Option<String>, variables: &[Declaration]| {
            Expr::compile(source.as_ref()?, variables)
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

    pub fn calls(&self) -> impl Iterator<Item = &PollCall> {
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
        conditions.chain(self.calls().flat_map(|call| {
            call.template()
                .into_iter()
                .flat_map(Template::holes)
                .chain(&call.body)
        }))
    }
}

impl PollCall {
    fn compile(
        policy: &Either<String, CallPolicy>,
        parameters: &[&str],
        variables: &[Declaration],
        service: Option<&soap::Service>,
    ) -> Result<Self, String> {
        let (to, operation, body) = match policy {
            Either::Text(to) => (Some(to), None, None),
            Either::Map(call) => (
                call.to.as_ref(),
                call.operation.as_ref(),
                call.body.as_ref(),
            ),
        };
        let callee = match (to, operation, service) {
            (Some(to), None, None) => Callee::Http(Template::compile(
                &to.parse()
                    .map_err(|expected| format!("expected {expected}"))?,
                parameters,
                variables,
            )?),
            (None, Some(name), Some(service)) => {
                let names = || service.operations.iter().map(|verdict| &verdict.name);
                let verdict = service.operation(name).ok_or_else(|| {
                    format!(
                        "the WSDL has no operation `{name}`; {}",
                        suggest(name, names())
                    )
                })?;
                let contract = verdict
                    .operation
                    .clone()
                    .map_err(|mistake| format!("`{name}` cannot be called: {mistake}"))?;
                Callee::Soap(SoapOperation {
                    contract,
                    address: None,
                    fault_statuses: Vec::new(),
                })
            }
            (.., None) => {
                return Err(
                    "expected a call such as `GET /batch/{id}`, or a map with `to` and `body`"
                        .to_owned(),
                );
            }
            (.., Some(_)) => {
                return Err(
                    "the API has `soap`, so expected a map with `operation` and `body`".to_owned(),
                );
            }
        };
        Ok(Self {
            callee,
            body: body
                .map(|source| Expr::compile(source, variables))
                .transpose()?,
        })
    }

    pub fn template(&self) -> Option<&Template> {
        match &self.callee {
            Callee::Http(template) => Some(template),
            Callee::Soap(_) => None,
        }
    }
}
