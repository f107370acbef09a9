//! A job's output is the reply that its caller would have had, so its mappings apply as it ends.

use super::{Halt, Run};
use crate::cache::Cacheability;
use crate::call::{self, Reshaping};
use crate::jobs::{Ending, Program, Status, Verdict};
use crate::json::{self, Value};
use crate::mapping::{JOB, ReplyRules};

impl Run {
    pub(super) async fn reshaped_ending(
        &self,
        verdict: Verdict,
        program: &Program,
        rules: &ReplyRules,
    ) -> Result<Ending, Halt> {
        let (job, (call, _)) = (&self.work.job, self.input().await?);
        let stored = call
            .variables
            .as_ref()
            .and_then(|text| json::parse_translated(text.as_bytes()).ok());
        let mut variables = stored.unwrap_or(Value::Object(Vec::new()));
        variables.insert(JOB.0, job.view());

        let host = program.endpoint.url().host_str().unwrap_or_default();
        let reshaping = rules.response.as_ref().map(|mapping| Reshaping {
            mapping,
            variables: &variables,
            host,
        });
        let verdict = match (verdict, reshaping) {
            (Verdict::Answered(answer), Some(reshaping)) => {
                reshaping.apply(reshaping.check(*answer)).into()
            }
            (Verdict::Problem(Status::Failed, problem), Some(reshaping)) => {
                reshaping.apply(Err(problem)).into()
            }
            (verdict, _) => verdict,
        };
        let verdict = self.judge(verdict);
        let disguised = match &verdict {
            Verdict::Problem(_, problem) => rules.for_error(problem.code).and_then(|reshape| {
                call::disguise(reshape, problem, &job.request_id, &variables).ok()
            }),
            Verdict::Answered(_) | Verdict::InDoubt(_) => None,
        };
        let mut ending = verdict.into_ending(&job.request_id);
        ending.answer = disguised.unwrap_or(ending.answer);
        // Under `auth: none` a job's id opens it.
        if program.reads.touches(&[JOB.0]) {
            ending.answer = ending.answer.restricted(Cacheability::PRIVATE);
            ending.reusable = ending.reusable.min(ending.answer.cacheability.reusable());
        }
        Ok(ending)
    }
}
