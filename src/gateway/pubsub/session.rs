//! An open connection, from its first byte to its last. Each side is read only while the other's
//! queue has room, so a slow reader holds back its own backend connection and nothing else.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::client_end::ClientEnd;
use super::ending::Ending;
use super::guard::Guard;
use super::health::Liveness;
use super::jobs::Subscription;
use super::peer::{Peer, ReadOutcome};
use super::refusal::Refusal;
use super::{OpenStream, Transport};
use crate::gateway::jobs::prefer::Preferences;
use crate::gateway::state::{Gateway, RuntimeState};
use crate::gateway::transport::Downstream;
use crate::limits::MemoryReservation;
use crate::telemetry::log::{self, StreamEnd};
use crate::telemetry::streams::StreamMetrics;

/// How often both ends are checked, and pinged if they are quiet. It is shorter where their patience is.
const CHECK_EVERY: Duration = Duration::from_secs(15);

/// Memory is charged to the caller in steps of this size, so that most messages never touch the ledger.
const CHARGE_STEP: usize = 128 * 1024;

pub(super) struct Session<'s, 'i> {
    pub gateway: &'s Gateway,
    /// It moves on with each reload, so that no old catalog is kept for a socket.
    pub runtime: Arc<RuntimeState>,
    pub transport: Transport,
    pub guard: Guard,
    pub caller: ClientEnd<'s, 'i>,
    pub backend: Option<Peer>,
    pub jobs: Option<Subscription>,
    pub metrics: StreamMetrics,
    started: Instant,
}

/// What interrupts the flow of messages.
enum Alarm {
    Time,
    Reload,
    /// They may expire at another time, and name another caller.
    NewCredentials,
    Shutdown,
}

pub async fn run_session(
    gateway: &Gateway,
    runtime: Arc<RuntimeState>,
    downstream: &mut Downstream<'_>,
    open_stream: Box<OpenStream>,
) {
    let OpenStream {
        transport,
        guard,
        backend,
        jobs,
    } = *open_stream;
    let api = guard
        .matched(&runtime)
        .map_or("jobs", |matched| &matched.api.name);
    let mut session = Session {
        metrics: StreamMetrics::open(api, transport.name()),
        caller: ClientEnd::new(downstream, transport),
        started: Instant::now(),
        gateway,
        runtime,
        transport,
        guard,
        backend,
        jobs,
    };
    let Err(ending) = session.run().await;
    Box::pin(session.end(ending)).await;
}

impl Session<'_, '_> {
    async fn run(&mut self) -> Result<std::convert::Infallible, Ending> {
        let (mut shutdown, mut reloads) = (
            self.caller.downstream.shutdown(),
            self.gateway.reloaded.subscribe(),
        );
        reloads.mark_changed();
        let limits = self.runtime.catalog.settings.limits;
        let backend_patience = self
            .guard
            .matched(&self.runtime)
            .map(|matched| matched.operation.limits.timeout);
        let every = CHECK_EVERY
            .min(limits.body_idle / 2)
            .min(backend_patience.unwrap_or(CHECK_EVERY));
        let mut next_check = Instant::now() + every;
        // So that a client which shows only whole replies, such as Swagger UI, can show some events.
        let wait = self
            .caller
            .downstream
            .try_head()
            .and_then(|head| Preferences::read(&head.headers).wait);
        let end = wait.and_then(|wait| self.started.checked_add(wait));
        loop {
            let introduce_by = (!self.is_let_in()).then(|| self.started + limits.header_timeout);
            let due = [self.guard.expires(), introduce_by, end]
                .into_iter()
                .flatten()
                .fold(next_check, Instant::min);
            let alarm = pin!(async {
                tokio::select! {
                    _ = shutdown.changed() => Alarm::Shutdown,
                    _ = reloads.changed() => Alarm::Reload,
                    () = sleep_until(due) => Alarm::Time,
                }
            });
            match self.relay(alarm).await? {
                Alarm::NewCredentials => continue,
                Alarm::Shutdown => return Err(Ending::Shutdown),
                Alarm::Reload => self.follow_reload()?,
                Alarm::Time if Some(due) == end => return Err(Ending::WaitIsOver),
                Alarm::Time if due == next_check => {
                    self.check_health()?;
                    next_check = Instant::now() + every;
                }
                Alarm::Time if !self.is_let_in() => return Err(Refusal::Anonymous.into()),
                Alarm::Time => {}
            }
            Box::pin(self.guard.recheck(&self.runtime)).await?;
        }
    }

    /// A tunnel's handshake has settled that.
    pub fn is_let_in(&self) -> bool {
        self.transport == Transport::Tunnel || self.guard.is_let_in(&self.runtime)
    }

    /// Moves messages until the alarm goes off, which it can only do between them.
    async fn relay(
        &mut self,
        mut alarm: Pin<&mut impl Future<Output = Alarm>>,
    ) -> Result<Alarm, Ending> {
        let (payer, expires) = (self.guard.caller().clone(), self.guard.expires());
        let mut charge: Option<(usize, MemoryReservation<'_>)> = None;
        loop {
            let may_have_more = self.take_from_caller().await?;
            self.take_from_backend()?;
            self.take_from_jobs().await?;
            self.caller.write().await.map_err(|_| Ending::CallerLeft)?;
            if self.guard.expires() != expires {
                return Ok(Alarm::NewCredentials);
            }
            let held = self.held() / CHARGE_STEP * CHARGE_STEP;
            if charge.as_ref().is_none_or(|(charged, _)| *charged != held) {
                charge
                    .insert((held, self.gateway.budget.reservation(&payer)))
                    .1
                    .grow(held)?;
            }

            let has_room = self.caller.has_room();
            let takes_more =
                has_room && !may_have_more && self.backend.as_ref().is_none_or(Peer::has_room);
            let (backend, jobs) = (self.backend.as_mut(), self.jobs.as_ref());
            let news = async {
                tokio::select! {
                    stir = self.caller.stir(takes_more) => (stir, Ending::CallerLeft),
                    Some(stir) = async { Some(backend?.stir(has_room).await) } => (stir, Ending::BackendLeft),
                    Some(()) = async { jobs?.stirs(has_room).await; Some(()) } => (ReadOutcome::Moved, Ending::CallerLeft),
                }
            };
            let stir = tokio::select! {
                biased;
                alarm = &mut alarm => return Ok(alarm),
                (stir, if_gone) = news => if stir == ReadOutcome::Gone { return Err(if_gone) } else { stir },
                () = async {}, if may_have_more => ReadOutcome::Moved,
            };
            if stir == ReadOutcome::Flooded {
                tokio::task::yield_now().await;
            }
        }
    }

    fn held(&self) -> usize {
        self.caller.held()
            + self.backend.as_ref().map_or(0, Peer::held)
            + self.jobs.as_ref().map_or(0, Subscription::held)
    }

    fn follow_reload(&mut self) -> Result<(), Ending> {
        let newest = self.gateway.runtime.load_full();
        if !self.guard.follow(&self.runtime, &newest) {
            return Err(Ending::Reload);
        }
        self.runtime = newest;
        Ok(())
    }

    fn check_health(&mut self) -> Result<(), Ending> {
        if let Some(backend) = &mut self.backend
            && matches!(backend.check_health(), Liveness::Stalled | Liveness::Silent)
        {
            return Err(Ending::BackendUnresponsive(backend.health.stall_timeout));
        }
        match self.caller.check_health() {
            Liveness::Stalled => Err(Ending::CallerStalled),
            Liveness::Silent => Err(Ending::CallerSilent),
            Liveness::Well | Liveness::Quiet => Ok(()),
        }
    }

    /// The backend comes first, so that a caller's clean close means that its messages were handed over.
    async fn end(&mut self, mut ending: Ending) {
        self.jobs = None;
        if let (Some(mut backend), Some(close)) = (self.backend.take(), ending.for_backend())
            && !backend.close(&close).await
            && matches!(
                ending,
                Ending::CallerClosed(_) | Ending::Reload | Ending::Shutdown
            )
        {
            ending = Ending::BackendLeft;
        }
        let problem = ending.problem();
        if let Some(problem) = problem
            .as_ref()
            .filter(|_| self.transport != Transport::Tunnel)
        {
            self.tell(problem, "CLOSING", None);
        }
        self.metrics.count_close(ending.reason());
        if self.runtime.catalog.settings.access_log {
            let (issuer, subject) = self.guard.identity().and_then(|who| who.names()).unzip();
            log::stream_end(&StreamEnd {
                request_id: self.caller.downstream.id.as_str(),
                api: self.metrics.api(),
                issuer,
                subject,
                duration_ms: self.started.elapsed().as_micros() as f64 / 1000.0,
                messages_in: self.metrics.messages_in(),
                messages_out: self.metrics.messages_out(),
                reason: ending.reason(),
                cause: problem
                    .as_ref()
                    .and_then(|problem| problem.cause.as_deref()),
            });
        }
        self.caller.close(ending.for_caller().as_ref()).await;
    }
}
