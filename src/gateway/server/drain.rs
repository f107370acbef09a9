//! The end of a process that no longer accepts callers: its requests, its jobs and its backend sessions.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::control::{ControlLoop, StopSignals};
use super::listener::Connections;
use super::upgrade::Successor;
use crate::gateway::state::Gateway;
use crate::telemetry::log;

const TIME_TO_LOG_OUT: Duration = Duration::from_secs(5);

/// How long jobs go on starting after an upgrade, so that callers who wait for a quick one get no 202.
const TIME_FOR_QUICK_JOBS: Duration = Duration::from_secs(2);

const ALL_ENDED: &str = "every request has ended";

pub(super) struct Drain<'a> {
    pub gateway: &'a Gateway,
    /// Its runtime drives connections to backends.
    pub worker: &'a Handle,
    pub stops: StopSignals,
    pub public: Connections,
}

impl Drain<'_> {
    pub fn longest_shutdown(&self) -> Duration {
        self.drain_timeout() + 2 * TIME_TO_LOG_OUT
    }

    pub async fn shut_down(&mut self) {
        let drain_timeout = self.drain_timeout();
        self.public.hurry();
        log::event("draining", "finishing the requests in flight");
        let end = tokio::select! {
            _ = async { tokio::join!(self.public.ended(), self.gateway.jobs.stop()) } => ALL_ENDED,
            () = sleep(drain_timeout) => "`drain_timeout` cut requests short",
            () = self.stops.second() => "a second signal cut requests short",
        };
        self.finish(end).await;
    }

    /// There is no hurry, since the successor serves. A job's call has all of its own timeout.
    pub async fn after_upgrade(
        &mut self,
        admin: Connections,
        mut successor: Successor,
        mut orders: ControlLoop,
    ) {
        let (public, pid, longest) = (&self.public, successor.pid, self.longest_request());
        let see_out = async |connections: &Connections| {
            connections.drain().await;
            let _ = timeout(longest, connections.ended()).await;
        };
        let jobs = async {
            let _ = timeout(TIME_FOR_QUICK_JOBS, public.ended()).await;
            self.gateway.jobs.stop().await;
        };
        let redirect = async {
            loop {
                let signal = orders.next().await.signal();
                log::event(
                    "signal_ignored",
                    &format!("{signal}: process {pid} has taken over"),
                );
            }
        };
        let is_done = tokio::select! {
            _ = async { tokio::join!(see_out(public), see_out(&admin), jobs) } => true,
            () = self.stops.first() => false,
            // A supervisor cannot restart the gateway until we have ended too.
            () = successor.lost() => false,
            never = redirect => never,
        };
        match (is_done, public.have_ended()) {
            (true, true) => self.finish(ALL_ENDED).await,
            (true, false) => {
                self.finish("requests that outlasted every timeout were cut short")
                    .await
            }
            (false, _) => self.shut_down().await,
        }
    }

    async fn finish(&self, end: &str) {
        let upstreams: Vec<_> = self.gateway.runtime.load().upstreams().cloned().collect();
        let mut logouts = JoinSet::new();
        for upstream in upstreams {
            logouts.spawn_on(upstream.log_out(), self.worker);
        }
        let _ = timeout(TIME_TO_LOG_OUT, logouts.join_all()).await;
        log::event("stopped", end);
    }

    fn drain_timeout(&self) -> Duration {
        self.gateway
            .runtime
            .load()
            .catalog
            .settings
            .limits
            .drain_timeout
    }

    /// The longest wait for a backend, and `drain_timeout` for the rest.
    fn longest_request(&self) -> Duration {
        let runtime = self.gateway.runtime.load();
        let operations = runtime.catalog.apis.iter().flat_map(|api| &api.operations);
        let longest = operations.map(|operation| operation.limits.timeout).max();
        longest.unwrap_or_default() + self.drain_timeout()
    }
}
