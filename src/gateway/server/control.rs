//! Signals, and what the process does about them while it serves.

use std::io;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use prometheus::{IntCounter, register_int_counter};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::listener::Accepting;
use super::reload::Ask;
use super::supervisor::Supervisor;
use super::upgrade::{Candidate, Successor};
use crate::limits::without_waiting;
use crate::telemetry::log;

/// SIGTERM and SIGINT.
pub(super) struct StopSignals {
    signals: [Signal; 2],
    count: usize,
}

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        let signals = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ];
        Ok(Self { signals, count: 0 })
    }

    pub async fn first(&mut self) {
        self.until(1).await;
    }

    pub async fn second(&mut self) {
        self.until(2).await;
    }

    async fn until(&mut self, count: usize) {
        let [terminate, interrupt] = &mut self.signals;
        while self.count < count {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            self.count += 1;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ControlSignal {
    Reload,
    Upgrade,
}

impl ControlSignal {
    pub const ALL: [Self; 2] = [Self::Reload, Self::Upgrade];

    pub fn signal(self) -> &'static str {
        match self {
            Self::Reload => "SIGHUP",
            Self::Upgrade => "SIGUSR2",
        }
    }
}

/// They are carried out one at a time. Several of a kind that wait count as one.
pub(super) struct ControlLoop {
    /// Those that reached the predecessor too late for it.
    pub waiting: Vec<ControlSignal>,
    hangups: Signal,
    upgrades: Signal,
    reloads: SyncSender<Ask>,
    upgrade_timeout: Duration,
    upgrades_failed: IntCounter,
}

impl ControlLoop {
    pub fn new(reloads: SyncSender<Ask>, upgrade_timeout: Duration) -> io::Result<Self> {
        let upgrades_failed = register_int_counter!(
            "foregate_upgrades_failed_total",
            "Upgrades after which the old process still served."
        );
        Ok(Self {
            waiting: Vec::new(),
            hangups: signal(SignalKind::hangup())?,
            upgrades: signal(SignalKind::user_defined2())?,
            reloads,
            upgrade_timeout,
            upgrades_failed: upgrades_failed.map_err(io::Error::other)?,
        })
    }

    pub async fn next(&mut self) -> ControlSignal {
        if let Some(order) = self.waiting.pop() {
            return order;
        }
        tokio::select! {
            _ = self.hangups.recv() => ControlSignal::Reload,
            _ = self.upgrades.recv() => ControlSignal::Upgrade,
        }
    }

    /// Ends when an upgrade has succeeded. To cancel it is to call off an upgrade in progress.
    pub async fn run(&mut self, ports: [&Accepting; 2], supervisor: &Supervisor) -> Successor {
        loop {
            let status = match self.next().await {
                ControlSignal::Reload => {
                    supervisor.reloading("Reloading the policies");
                    match self.reload().await {
                        true => "Serving",
                        false => "Serving the old policies, since a reload failed",
                    }
                }
                ControlSignal::Upgrade => {
                    supervisor.reloading("Upgrading");
                    match self.upgrade(ports).await {
                        Ok(successor) => {
                            supervisor.replaced_by(successor.pid);
                            log::event(
                                "upgraded",
                                &format!("process {} serves now", successor.pid),
                            );
                            return successor;
                        }
                        Err(why) => {
                            self.upgrades_failed.inc();
                            log::event(
                                "upgrade_failed",
                                &format!("the old process still serves: {why}"),
                            );
                            "Serving from the old process, since an upgrade failed"
                        }
                    }
                }
            };
            supervisor.serving(status);
        }
    }

    async fn reload(&self) -> bool {
        let (ask, told) = oneshot::channel();
        self.reloads.try_send(ask).is_ok() && told.await == Ok(true)
    }

    async fn upgrade(&mut self, ports: [&Accepting; 2]) -> Result<Successor, String> {
        let mut candidate = Candidate::start(ports.map(Accepting::socket))?;
        match timeout(self.upgrade_timeout, candidate.ready()).await {
            Ok(ready) => ready?,
            Err(_) => {
                let late = format!(
                    "was not ready within {:?}, and was killed",
                    self.upgrade_timeout
                );
                return Err(candidate.failure(&late));
            }
        }
        // Their files may have changed after the new process read them.
        let late: Vec<_> = std::iter::from_fn(|| without_waiting(self.next())).collect();
        let successor = candidate.appoint(&late).await;
        self.waiting = if successor.is_ok() { Vec::new() } else { late };
        successor
    }
}
