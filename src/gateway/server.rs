//! The process: its ports, its threads and its end.
//!
//! Each worker thread has a runtime of its own, and a connection stays on one for life, with the
//! backend connections that it uses. The main thread deals connections out in turn, and serves the
//! admin port. Pingora's own `Server` is not used: it cannot report a failed bind or a chosen
//! port, and it sleeps out its whole grace period even when idle.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pingora::server::ShutdownWatch;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::admin::Admin;
use super::certificates::Certificates;
use super::connection::{Handler, Port};
use super::{Gateway, Loader, StartError, reload};
use crate::catalog::{Catalog, Settings};
use crate::edge::Tls;
use crate::limits::ServerLimits;
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

const TIME_TO_LOG_OUT: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 4096;
const ADMIN_CONNECTIONS: usize = 256;
const CLOSE_IDLE_EVERY: Duration = Duration::from_secs(1);
const EVICT_CALLERS_EVERY: Duration = Duration::from_secs(5);

/// A gateway that holds its ports, and serves once it is run.
pub struct Server {
    gateway: Arc<Gateway>,
    settings: Settings,
    public: TcpListener,
    admin: TcpListener,
    signals: [Signal; 2],
    workers: Vec<Handle>,
    runtime: Runtime,
}

impl Server {
    pub fn bind(catalog: Catalog, loader: Loader) -> Result<Self, StartError> {
        // The usual soft limit of 1,024 files is far below the cap on connections.
        rlimit::increase_nofile_limit(u64::MAX)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let _in_runtime = runtime.enter();
        let mut settings = catalog.settings.clone();
        let public = listen("listen", settings.listen)?;
        let admin = listen("admin", settings.admin)?;
        (settings.listen, settings.admin) = (public.local_addr()?, admin.local_addr()?);

        // Passing a limit on file size must be a write that fails, as on a full disk, and not the end of the process.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let gateway = Arc::new(Gateway::new(catalog, &loader.inputs)?);
        let workers = (0..settings.threads.get()).map(|number| start_worker(number, &gateway));
        let workers: Vec<_> = workers.collect::<io::Result<_>>()?;
        let (mut hangups, reloads) = (
            signal(SignalKind::hangup())?,
            reload::start(gateway.clone(), loader, workers[0].clone())?,
        );
        runtime.spawn(async move {
            while hangups.recv().await.is_some() {
                // A full channel holds a reload that is still to start.
                let _ = reloads.try_send(tokio::sync::oneshot::channel().0);
            }
        });
        Ok(Self {
            workers,
            signals: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
            ],
            gateway,
            settings,
            public,
            admin,
            runtime,
        })
    }

    /// The settings in force, with the ports that were really bound.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Serves until SIGTERM or SIGINT, and then until the requests in flight have ended.
    pub fn run(self) {
        let Self {
            gateway,
            settings,
            public,
            admin,
            mut signals,
            workers,
            runtime,
        } = self;
        let limits = settings.limits;
        runtime.block_on(async {
            start_upkeep(&gateway);
            let jobs = gateway.jobs.clone();
            workers[0].spawn(jobs.clone().keep_up(gateway.clone()));

            // The admin port stays up through the drain, to say that we are not ready.
            let probes = Arc::new(Admin::new(gateway.clone(), [&workers[..], &[Handle::current()]].concat()));
            let admin_limits = ServerLimits {
                connections: ADMIN_CONNECTIONS,
                ..ServerLimits::default()
            };
            let admin_port = Port::new(probes.clone(), admin_limits, None, None);
            let (_never, admin_shutdown) = watch::channel(false);
            tokio::spawn(accept(
                admin,
                admin_port,
                vec![Handle::current()],
                admin_shutdown,
            ));

            let certificates = settings.tls.map(|tls| follow_certificates(tls, &gateway));
            let port = Port::new(gateway.clone(), limits, certificates, Some(METRICS.connections.clone()));
            let (shutdown, watching) = watch::channel(false);
            tokio::select! {
                () = accept(public, port, workers.clone(), watching) => {}
                () = next_signal(&mut signals) => {}
            }

            probes.start_draining();
            shutdown.send_replace(true);
            log::event("draining", "finishing the requests in flight");
            // Each connection holds a receiver, so the channel closes with the last of them.
            let end = tokio::select! {
                _ = async { tokio::join!(shutdown.closed(), jobs.stop()) } => "every request has ended",
                () = sleep(gateway.live.load().catalog.settings.limits.drain_timeout) => "`drain_timeout` cut requests short",
                () = next_signal(&mut signals) => "a second signal cut requests short",
            };
            // On a worker, whose runtime drives the connections.
            let upstreams: Vec<_> = gateway.live.load().upstreams().cloned().collect();
            let mut logouts = JoinSet::new();
            for upstream in upstreams {
                logouts.spawn_on(upstream.log_out(), &workers[0]);
            }
            let _ = timeout(TIME_TO_LOG_OUT, logouts.join_all()).await;
            log::event("stopped", end);
        });
        log::flush(Duration::from_secs(1));
        // A name look-up may be in progress, and is not worth waiting for.
        runtime.shutdown_background();
    }
}

fn listen(key: &'static str, address: SocketAddr) -> Result<TcpListener, StartError> {
    let bind = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|error| StartError::Bind {
        key,
        address,
        error,
    })
}

fn start_worker(number: usize, gateway: &Arc<Gateway>) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (handle, gateway) = (runtime.handle().clone(), gateway.clone());
    let work = async move {
        loop {
            sleep(CLOSE_IDLE_EVERY).await;
            gateway.live.load().close_idle();
        }
    };
    let thread = std::thread::Builder::new().name(format!("worker-{number}"));
    thread.spawn(move || runtime.block_on(work))?;
    Ok(handle)
}

fn start_upkeep(gateway: &Arc<Gateway>) {
    let gateway = gateway.clone();
    tokio::spawn(async move {
        loop {
            sleep(EVICT_CALLERS_EVERY).await;
            gateway.live.load().evict_idle_callers();
        }
    });
}

fn follow_certificates(tls: Tls, gateway: &Arc<Gateway>) -> Arc<Certificates> {
    let (certificates, gateway) = (Arc::new(Certificates::new(tls)), gateway.clone());
    let files = move || {
        Some(
            gateway
                .live
                .load()
                .catalog
                .settings
                .tls
                .as_ref()?
                .files
                .clone(),
        )
    };
    tokio::spawn(certificates.clone().follow(files));
    certificates
}

async fn accept<H: Handler>(
    listener: TcpListener,
    port: Arc<Port<H>>,
    workers: Vec<Handle>,
    shutdown: ShutdownWatch,
) {
    for worker in workers.iter().cycle() {
        // A socket leaves this thread's reactor, to join the worker's.
        match listener
            .accept()
            .await
            .and_then(|(socket, peer)| Ok((socket.into_std()?, peer)))
        {
            Ok((socket, peer)) => {
                let (port, shutdown) = (port.clone(), shutdown.clone());
                worker.spawn(async move {
                    if let Ok(socket) = adopt(socket) {
                        port.serve(socket, peer.ip(), &shutdown).await;
                    }
                });
            }
            Err(error) => {
                // Most likely we are out of descriptors, and trying again at once would spin.
                log::event("accept_failed", &error.to_string());
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn adopt(socket: std::net::TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    TcpStream::from_std(socket)
}

async fn next_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}
