//! A listening socket: bound or inherited, then accepting, then closed with connections left over.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use pingora::server::ShutdownWatch;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::gateway::StartError;
use crate::gateway::transport::{Handler, Port};
use crate::telemetry::log;

const BACKLOG: u32 = 4096;

/// Sockets beyond a port's capacity, which are on their way to a worker that will close them.
const IN_TRANSIT: usize = 8;

/// Descriptors that a port holds back, so that it can still accept when something else has used up the rest.
const SPARES: usize = 4;

pub(super) struct Listener(Arc<TcpListener>);

impl Listener {
    /// Keeps the `inherited` socket, with the connections that wait on it, unless the address has changed.
    pub fn open(
        key: &'static str,
        address: SocketAddr,
        inherited: Option<std::net::TcpListener>,
    ) -> Result<Self, StartError> {
        let fits = |bound: SocketAddr| {
            bound.ip() == address.ip() && [0, bound.port()].contains(&address.port())
        };
        let opened = match inherited.filter(|socket| socket.local_addr().is_ok_and(fits)) {
            Some(socket) => TcpListener::from_std(socket),
            None => bind(address),
        };
        let socket = opened.map_err(|error| StartError::Bind {
            key,
            address,
            error,
        })?;
        Ok(Self(Arc::new(socket)))
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Starts dealing connections out to the workers.
    pub fn accept<H: Handler>(self, port: Arc<Port<H>>, workers: Vec<Handle>) -> Accepting {
        let (closing, watching) = watch::channel(false);
        let longest_idle = port.limits.keep_alive.max(port.limits.header_timeout);
        Accepting {
            task: tokio::spawn(deal(self.0.clone(), port, workers, watching)),
            socket: self.0,
            connections: Connections {
                closing,
                longest_idle,
            },
        }
    }
}

pub(super) struct Accepting {
    socket: Arc<TcpListener>,
    task: JoinHandle<()>,
    connections: Connections,
}

impl Accepting {
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub async fn close(self) -> Connections {
        self.task.abort();
        // It can only have been cancelled, and has then let go of the socket.
        let _ = self.task.await;
        self.connections
    }
}

/// The open connections of a port.
pub(super) struct Connections {
    /// Any change makes each reply its connection's last, and `true` also closes those that are idle.
    closing: watch::Sender<bool>,
    longest_idle: Duration,
}

impl Connections {
    /// Closes those that are idle now, and the others after their replies.
    pub fn hurry(&self) {
        self.closing.send_replace(true);
    }

    /// The same, but an idle one lasts as long as it would have, since a request may be on its way.
    pub async fn drain(&self) {
        self.closing.send_replace(false);
        if timeout(self.longest_idle, self.ended()).await.is_err() {
            self.hurry();
        }
    }

    /// Each connection holds a receiver, so the channel closes with the last of them.
    pub async fn ended(&self) {
        self.closing.closed().await;
    }

    pub fn have_ended(&self) -> bool {
        self.closing.is_closed()
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn deal<H: Handler>(
    listener: Arc<TcpListener>,
    port: Arc<Port<H>>,
    workers: Vec<Handle>,
    shutdown: ShutdownWatch,
) {
    // Without this cap, a burst would be accepted faster than the workers turn it away.
    let sockets = Arc::new(Semaphore::new(port.capacity.sockets() + IN_TRANSIT));
    let mut spares = Vec::new();
    let mut has_failed = false;
    for worker in workers.iter().cycle() {
        if !std::mem::take(&mut has_failed) {
            spares.extend((spares.len()..SPARES).map_while(|_| File::open("/dev/null").ok()));
        }
        let permit = sockets.clone().acquire_owned().await;
        // A socket leaves this thread's reactor, to join the worker's.
        match listener
            .accept()
            .await
            .and_then(|(socket, peer)| Ok((socket.into_std()?, peer)))
        {
            Ok((socket, peer)) => {
                let (port, shutdown) = (port.clone(), shutdown.clone());
                worker.spawn(async move {
                    let _permit = permit;
                    if let Ok(socket) = adopt(socket) {
                        port.serve(socket, peer.ip(), &shutdown).await;
                    }
                });
            }
            Err(error) => {
                // Most likely the process is out of descriptors. With none to free, trying again at once would spin.
                has_failed = true;
                let is_freeing = port.room.close_oldest_idle();
                if spares.pop().is_none() {
                    log::event("accept_failed", &error.to_string());
                    sleep(Duration::from_millis(if is_freeing { 1 } else { 100 })).await;
                }
            }
        }
    }
}

fn adopt(socket: std::net::TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    // Or the system would take megabytes at once, and a slow reader would seem for minutes to take nothing.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_notsent_lowat(crate::limits::HIGH_WATER as u32)?;
    TcpStream::from_std(socket)
}
