//! The job's own call, which leaves only once the store says `running`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::reply::Heard;
use super::{Halt, RETRY_STORE_AFTER, Run};
use crate::backend::{Lane, Slot};
use crate::call::{self, Attempts, Landing, Upstream};
use crate::jobs::store::{self, Input, StoreError};
use crate::jobs::{Program, Status, StoredCall};
use crate::spool::{Body, Place};

/// After a restart the backend may still be starting too, so a job that was adopted waits this long for it.
const BACKEND_GRACE: Duration = Duration::from_secs(60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

impl Run {
    /// Returns the reply, and the variables of the job's expressions.
    pub(super) async fn first_call(
        &mut self,
        program: &Program,
    ) -> Result<(Heard, Option<String>), Halt> {
        let was_adopted = self.work.lease.fence > 1;
        let give_up = Instant::now()
            + if was_adopted {
                BACKEND_GRACE
            } else {
                Duration::ZERO
            };
        loop {
            self.unless_interrupted(self.store.reachable()).await?;
            let lane = Lane::Jobs(self.work.job.caller.as_str().into());
            let slot = self
                .unless_interrupted(program.upstream().backend.gate.wait(lane))
                .await?;
            // The slot is kept, so that the rest of the backlog stays in line. One job tries after each rest.
            while program.upstream().check_rest().is_err() {
                self.unless_interrupted(sleep(LOOK_AGAIN_AFTER)).await?;
            }
            if let Some(heard) =
                Box::pin(self.attempt(program, program.upstream(), slot, give_up)).await?
            {
                return Ok(heard);
            }
            self.unless_interrupted(sleep(RETRY_STORE_AFTER)).await?;
        }
    }

    pub(super) async fn input(&self) -> Result<(StoredCall, Body), Halt> {
        self.read_input(self.persist(|| self.store.input(&self.work.job.id)).await?)
    }

    /// With its body on this machine, so that a store which fails cannot cut the call short.
    async fn whole_input(&self) -> store::Result<Option<Input>> {
        let mut input = self.store.input(&self.work.job.id).await?;
        if let Some(Input { body, .. }) = &mut input
            && let Place::Remote(_) = body.place
        {
            *body = body.copy_to(self.store.spool_folder()).await?;
        }
        Ok(input)
    }

    fn read_input(&self, input: Option<Input>) -> Result<(StoredCall, Body), Halt> {
        input
            .and_then(|input| Some((StoredCall::read(&input.head)?, input.body)))
            .ok_or_else(|| self.damaged("its input is damaged"))
    }

    /// `None` means that nothing has left, and that it is worth trying again.
    async fn attempt(
        &mut self,
        program: &Program,
        upstream: &Upstream,
        slot: Slot<'_>,
        give_up: Instant,
    ) -> Result<Option<(Heard, Option<String>)>, Halt> {
        // A slot is not kept while the store fails, since direct calls need it.
        let Ok(input) = self.unless_interrupted(self.whole_input()).await? else {
            return Ok(None);
        };
        let (call, body) = self.read_input(input)?;
        let request = call
            .request(body.size)
            .ok_or_else(|| self.damaged("its call is damaged"))?;
        let mut attempts = Attempts::in_slot(
            program.destination(
                upstream,
                program.soap.as_ref(),
                program.terms.timeout,
                program.terms.idempotent,
            )?,
            &request,
            slot,
        );
        // Connecting comes first, so that a job whose backend is down is still `queued` after a crash.
        let mut exchange = match self.unless_interrupted(attempts.open()).await? {
            Err(failure) if Instant::now() < give_up || failure.kind.rest().is_some() => {
                return Ok(None);
            }
            opened => opened?,
        };
        match self.store.start(&self.work.lease).await {
            Ok(Some(started)) => {
                (self.work.job.status, self.work.job.started) = (Status::Running, Some(started));
            }
            Ok(None) => return Err(self.cancelled().into()),
            Err(StoreError::Fenced) => return Err(Halt::Left),
            Err(error) => {
                if !std::mem::replace(&mut self.has_failed_to_start, true) {
                    self.say_waiting(&error);
                }
                return Ok(None);
            }
        }
        if !exchange.is_still_open() {
            exchange = attempts.open().await?;
        }
        let landing = match (&program.soap, &program.poll) {
            (None, None) => self.output_landing(program),
            _ => Landing::Memory {
                limit: program.terms.response_body,
            },
        };
        let landed = tokio::select! {
            biased;
            landed = call::transfer(attempts, exchange, &body, landing) => landed?,
            // A batch can be stopped only by its id, which the reply brings.
            () = self.cancel_requested(), if program.poll.as_ref().is_none_or(|poll| poll.cancel.is_none()) => return Err(self.cancelled().into()),
        };
        Ok(Some((
            Heard::new(program, program.soap.as_ref(), landed).await,
            call.variables,
        )))
    }

    /// An output goes to disk as it comes, unless a mapping must read it.
    pub(super) fn output_landing(&self, program: &Program) -> Landing<'_> {
        if program
            .response()
            .is_some_and(|mapping| mapping.needs_body())
        {
            return Landing::Memory {
                limit: program.terms.response_body,
            };
        }
        Landing::Spool {
            folder: self.store.spool_folder(),
            limit: program.terms.max_output.unwrap_or(self.jobs.quotas.bytes),
        }
    }
}
