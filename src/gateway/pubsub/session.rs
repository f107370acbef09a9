//! The event loop of an open stream. Each side is read only while the other's queue has space, so a
//! slow reader holds back its own backend connection and nothing else.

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

/// How often both ends are checked, and pinged if they are quiet. Shorter timeouts shorten it.
const CHECK_INTERVAL: Duration = Duration::from_secs(15);

/// Memory is charged to the caller in steps of this size, so that most messages never take the
/// budget's lock.
const CHARGE_STEP: usize = 128 * 1024;

/// The state of one open stream.
pub(super) struct Session<'s, 'i> {
    pub gateway: &'s Gateway,
    /// Replaced at each reload, so that a socket does not keep an old catalog alive.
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
enum Interrupt {
    Time,
    Reload,
    /// The caller has sent new credentials, which may expire at another time and name another
    /// caller.
    NewCredentials,
    Shutdown,
}

/// Relays a stream's messages until it ends, and then closes both sides.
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
        let backend_timeout = self
            .guard
            .matched(&self.runtime)
            .map(|matched| matched.operation.limits.timeout);
        let every = CHECK_INTERVAL
            .min(limits.body_idle / 2)
            .min(backend_timeout.unwrap_or(CHECK_INTERVAL));
        let mut next_check = Instant::now() + every;
        // So that a client which shows only whole replies, such as Swagger UI, can show some events.
        let wait = self
            .caller
            .downstream
            .try_head()
            .and_then(|head| Preferences::read(&head.headers).wait);
        let end = wait.and_then(|wait| self.started.checked_add(wait));
        loop {
            let auth_deadline =
                (!self.is_authenticated()).then(|| self.started + limits.header_timeout);
            let due = [self.guard.expires(), auth_deadline, end]
                .into_iter()
                .flatten()
                .fold(next_check, Instant::min);
            let interrupt = pin!(async {
                tokio::select! {
                    _ = shutdown.changed() => Interrupt::Shutdown,
                    _ = reloads.changed() => Interrupt::Reload,
                    () = sleep_until(due) => Interrupt::Time,
                }
            });
            match self.relay(interrupt).await? {
                Interrupt::NewCredentials => continue,
                Interrupt::Shutdown => return Err(Ending::Shutdown),
                Interrupt::Reload => self.follow_reload()?,
                Interrupt::Time if Some(due) == end => return Err(Ending::WaitIsOver),
                Interrupt::Time if due == next_check => {
                    self.check_health()?;
                    next_check = Instant::now() + every;
                }
                Interrupt::Time if !self.is_authenticated() => {
                    return Err(Refusal::Anonymous.into());
                }
                Interrupt::Time => {}
            }
            Box::pin(self.guard.recheck(&self.runtime)).await?;
        }
    }

    /// Whether the caller has authenticated. A tunnel's did so at the handshake.
    pub fn is_authenticated(&self) -> bool {
        self.transport == Transport::Tunnel || self.guard.is_authenticated(&self.runtime)
    }

    /// Relays messages until `interrupt` completes, which is checked only between messages.
    async fn relay(
        &mut self,
        mut interrupt: Pin<&mut impl Future<Output = Interrupt>>,
    ) -> Result<Interrupt, Ending> {
        let (charged_to, expires) = (self.guard.caller().clone(), self.guard.expires());
        let mut charge: Option<(usize, MemoryReservation<'_>)> = None;
        loop {
            let may_have_more = self.handle_caller().await?;
            self.relay_backend()?;
            self.relay_jobs().await?;
            self.caller.write().await.map_err(|_| Ending::CallerLeft)?;
            if self.guard.expires() != expires {
                return Ok(Interrupt::NewCredentials);
            }
            let held = self.held() / CHARGE_STEP * CHARGE_STEP;
            if charge.as_ref().is_none_or(|(charged, _)| *charged != held) {
                charge
                    .insert((held, self.gateway.budget.reservation(&charged_to)))
                    .1
                    .grow(held)?;
            }

            let has_room = self.caller.has_room();
            let takes_more =
                has_room && !may_have_more && self.backend.as_ref().is_none_or(Peer::has_room);
            let (backend, jobs) = (self.backend.as_mut(), self.jobs.as_ref());
            let io = async {
                tokio::select! {
                    outcome = self.caller.drive(takes_more) => (outcome, Ending::CallerLeft),
                    Some(outcome) = async { Some(backend?.drive(has_room).await) } => (outcome, Ending::BackendLeft),
                    Some(()) = async { jobs?.wait(has_room).await; Some(()) } => (ReadOutcome::Progress, Ending::CallerLeft),
                }
            };
            let outcome = tokio::select! {
                biased;
                interrupt = &mut interrupt => return Ok(interrupt),
                (outcome, if_gone) = io => if outcome == ReadOutcome::Gone { return Err(if_gone) } else { outcome },
                () = async {}, if may_have_more => ReadOutcome::Progress,
            };
            if outcome == ReadOutcome::BufferFull {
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
            Liveness::Healthy | Liveness::Quiet => Ok(()),
        }
    }

    /// Closes both sides. The backend comes first, so that a clean close tells the caller that its
    /// messages were delivered.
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
            self.send_problem(problem, "CLOSING", None);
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
