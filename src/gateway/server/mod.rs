//! The process: its ports, its threads, its signals and its end.
//!
//! Each worker thread has a runtime of its own, and a connection stays on one for life, with the
//! backend connections that it uses. The main thread deals connections out in turn, and serves the
//! admin port. Pingora's own `Server` is not used: it cannot report a failed bind or a chosen
//! port, and it sleeps out its whole grace period even when idle.

pub mod admin;
mod control;
mod drain;
mod listener;
pub mod reload;
mod supervisor;
mod upgrade;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use self::control::{ControlLoop, StopSignals};
use self::drain::Drain;
use self::listener::Listener;
use self::supervisor::Supervisor;
use self::upgrade::Predecessor;
use super::state::Gateway;
use super::transport::{Certificates, Port};
use super::{Loader, StartError};
use crate::config::catalog::{Catalog, Settings};
use crate::limits::{Descriptors, ServerLimits};
use crate::net::Tls;
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;
use admin::Admin;

/// This process among others: the gateway that it replaces, if any, and whatever supervises it.
pub struct Process {
    predecessor: Option<Predecessor>,
    supervisor: Supervisor,
    upgrade_timeout: Duration,
}

impl Process {
    /// It changes the environment and may fork, so it must come before any thread starts.
    pub fn new(pid_file: Option<PathBuf>, upgrade_timeout: Duration) -> Result<Self, StartError> {
        Ok(Self {
            predecessor: Predecessor::find()?,
            supervisor: Supervisor::new(pid_file),
            upgrade_timeout,
        })
    }

    /// Says why it cannot serve, for the log of the gateway that it was to replace.
    pub fn give_up(&self, why: &str) {
        if let Some(predecessor) = &self.predecessor {
            predecessor.explain(why);
        }
    }
}

/// A gateway that holds its ports, and serves once it is run.
pub struct Server {
    gateway: Arc<Gateway>,
    settings: Settings,
    descriptors: Descriptors,
    public: Listener,
    admin: Listener,
    orders: ControlLoop,
    stops: StopSignals,
    workers: Vec<Handle>,
    runtime: Runtime,
}

impl Server {
    pub fn bind(
        catalog: Catalog,
        loader: Loader,
        process: &mut Process,
    ) -> Result<Self, StartError> {
        // First, since this also raises the limit on open files.
        let descriptors = catalog.settings.descriptors();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let _in_runtime = runtime.enter();
        let mut settings = catalog.settings.clone();
        let inherited = process
            .predecessor
            .as_mut()
            .map(Predecessor::take_listeners);
        let [public, admin] = inherited.unwrap_or_default();
        let public = Listener::open("listen", settings.listen, public)?;
        let admin = Listener::open("admin", settings.admin, admin)?;
        (settings.listen, settings.admin) = (public.address()?, admin.address()?);

        // Passing a limit on file size must be a write that fails, as on a full disk, and not the end of the process.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let gateway = Arc::new(Gateway::new(catalog, &loader.inputs)?);
        let workers = workers::start(settings.threads, &gateway)?;
        let reloads = reload::start(gateway.clone(), loader, workers[0].clone())?;
        let (orders, stops) = (
            ControlLoop::new(reloads, process.upgrade_timeout)?,
            StopSignals::new()?,
        );
        if process.predecessor.is_none() {
            process.supervisor.started()?;
        }
        Ok(Self {
            gateway,
            settings,
            descriptors,
            public,
            admin,
            orders,
            stops,
            workers,
            runtime,
        })
    }

    /// The settings in force, with the ports that were really bound.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Serves until it is stopped or replaced, and then until the requests in flight have ended.
    /// Returns whether another process of its lineage serves on.
    pub fn run(self, process: &Process) -> Result<bool, StartError> {
        let Self {
            gateway,
            settings,
            descriptors,
            public,
            admin,
            mut orders,
            mut stops,
            workers,
            runtime,
        } = self;
        let supervisor = &process.supervisor;
        let serves_on = runtime.block_on(async {
            if let Some(predecessor) = &process.predecessor {
                tokio::select! {
                    waiting = predecessor.take_over(&gateway) => orders.waiting = waiting?,
                    () = stops.first() => return Ok(true),
                }
            }
            workers::start_maintenance(&gateway, &workers[0]);

            let runtimes = [&workers[..], &[Handle::current()]].concat();
            let probes = Arc::new(Admin::new(gateway.clone(), runtimes));
            let admin_limits = ServerLimits::default();
            let admin_port = Port::new(probes.clone(), admin_limits, descriptors.admin, None, None);
            let certificates = settings.tls.map(|tls| follow_certificates(tls, &gateway));
            let open = Some(METRICS.connections.clone());
            let port = Port::new(
                gateway.clone(),
                settings.limits,
                descriptors.public,
                certificates,
                open,
            );
            let public = public.accept(port, workers.clone());
            let admin = admin.accept(admin_port, vec![Handle::current()]);

            let successor = tokio::select! {
                biased;
                () = stops.first() => None,
                successor = orders.run([&public, &admin], supervisor) => Some(successor),
            };
            let mut drain = Drain {
                gateway: &gateway,
                worker: &workers[0],
                stops,
                public: public.close().await,
            };
            if let Some(successor) = successor {
                if let Some(predecessor) = &process.predecessor {
                    predecessor.say_replaced();
                }
                drain
                    .after_upgrade(admin.close().await, successor, orders)
                    .await;
                return Ok(true);
            }
            // The admin port stays up through the drain, to say that we are not ready.
            probes.start_draining();
            supervisor.stopping(drain.longest_shutdown());
            drain.shut_down().await;
            supervisor.stopped();
            Ok(false)
        });
        if let Some(exporter) = &gateway.exporter {
            runtime.block_on(exporter.flush());
        }
        log::flush(Duration::from_secs(1));
        // A name look-up may be in progress, and is not worth waiting for.
        runtime.shutdown_background();
        serves_on
    }
}

fn follow_certificates(tls: Tls, gateway: &Arc<Gateway>) -> Arc<Certificates> {
    let (certificates, gateway) = (Arc::new(Certificates::new(tls)), gateway.clone());
    let files = move || {
        let runtime = gateway.runtime.load();
        Some(runtime.catalog.settings.tls.as_ref()?.files.clone())
    };
    tokio::spawn(certificates.clone().follow(files));
    certificates
}
