//! Binary upgrades: both sides of the handover from a running gateway to a new process.
//!
//! The new one inherits the listening sockets as `LISTEN_FDS`, and its standard input is a socket to
//! the old. Different versions of Foregate speak this protocol over it, so it must stay compatible:
//!
//! 1. New: [`MOVED`] and its id, if it has forked. Any lines on why it is not serving, and then [`READY`].
//! 2. Old: a line with the names of the signals that it has not acted on. Only then does the new one
//!    accept a connection or adopt a job, so until then it can be killed with nothing lost.
//! 3. New: [`REPLACED`], if it is replaced in turn.

use std::io::{self, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream as BlockingStream;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use command_fds::{CommandFdExt, FdMapping};
use listenfd::ListenFd;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, daemon};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::sleep;

use super::signals::ControlSignal;
use super::supervisor;
use crate::gateway::state::Gateway;
use crate::storage::instance_id;
use crate::telemetry::log;

// These start with a NUL, which no explanation contains.
const MOVED: &str = "\0moved ";
const READY: &str = "\0ready\n";
const REPLACED: &str = "\0replaced\n";

const FIRST_LISTENER: i32 = 3;
const MAX_EXPLANATION: usize = 64 * 1024;
const POLL_EVERY: Duration = Duration::from_millis(10);

/// A new process that does not serve yet. It is killed on drop.
pub(super) struct Candidate {
    processes: KilledOnDrop,
    pid: u32,
    channel: UnixStream,
    /// What it has written to the channel.
    received: Vec<u8>,
}

impl Candidate {
    /// Runs this process's command line again. The program's path is resolved anew, since a link
    /// may now point to another binary.
    pub fn start(listeners: [BorrowedFd<'_>; 2]) -> Result<Self, String> {
        if std::process::id() == 1 {
            return Err("it is process 1, and its container would end with it".into());
        }
        let mut arguments = std::env::args_os();
        let program = arguments.next().unwrap_or_default();
        let start = || {
            let (ours, theirs) = BlockingStream::pair()?;
            let channel = into_async(ours)?;
            let mappings = listeners
                .iter()
                .zip(FIRST_LISTENER..)
                .map(|(socket, child_fd)| {
                    let parent_fd = socket.try_clone_to_owned()?;
                    Ok(FdMapping {
                        parent_fd,
                        child_fd,
                    })
                });
            let child = Command::new(&program)
                .args(arguments)
                .env(instance_id::VARIABLE, instance_id::id())
                .env("LISTEN_FDS", listeners.len().to_string())
                .env_remove("LISTEN_PID")
                .env_remove("LISTEN_FDS_FIRST_FD")
                .stdin(OwnedFd::from(theirs))
                .fd_mappings(mappings.collect::<io::Result<_>>()?)
                .map_err(io::Error::other)?
                .spawn()?;
            io::Result::Ok((child, channel))
        };
        let (child, channel) =
            start().map_err(|error| format!("{} cannot be run: {error}", program.display()))?;
        let pid = child.id();
        log::event(
            "upgrading",
            &format!("{} runs as process {pid}", program.display()),
        );
        Ok(Self {
            processes: KilledOnDrop {
                child: Some(child),
                fork: None,
            },
            pid,
            channel,
            received: Vec::new(),
        })
    }

    /// Waits until it reports [`READY`]. The error says why it never will.
    pub async fn ready(&mut self) -> Result<(), String> {
        while let Ok(1..) = self.channel.read_buf(&mut self.received).await {
            self.note_fork();
            if self.received.ends_with(READY.as_bytes()) {
                if self.processes.fork.is_some() {
                    // Only then has the supervisor adopted the fork.
                    self.child_exit().await;
                }
                return Ok(());
            }
            if self.received.len() > 2 * MAX_EXPLANATION {
                return Err(self.failure("said too much, and was killed"));
            }
        }
        if self.processes.fork.take().is_some() {
            return Err(self.failure("ended"));
        }
        let status = self.child_exit().await;
        Err(self.failure(&format!("ended with {status}")))
    }

    /// Takes note of its new process id, if it has reported [`MOVED`].
    fn note_fork(&mut self) {
        let received = String::from_utf8_lossy(&self.received);
        if let Some((digits, _)) = received
            .strip_prefix(MOVED)
            .and_then(|rest| rest.split_once('\n'))
            && let Ok(pid @ 1..) = digits.parse::<i32>()
        {
            self.pid = pid.unsigned_abs();
            self.processes.fork = Some(Pid::from_raw(pid));
            self.received.drain(..MOVED.len() + digits.len() + 1);
        }
    }

    async fn child_exit(&mut self) -> ExitStatus {
        loop {
            if let Some(Ok(Some(status))) = self.processes.child.as_mut().map(Child::try_wait) {
                return status;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Tells it to serve, and to act on the `pending` signals.
    pub async fn promote(mut self, pending: &[ControlSignal]) -> Result<Successor, String> {
        let signals: Vec<_> = pending.iter().map(|signal| signal.name()).collect();
        let line = signals.join(" ") + "\n";
        if self.channel.write_all(line.as_bytes()).await.is_err() {
            self.received.clear();
            return Err(self.failure("ended as soon as it was ready"));
        }
        // It is never waited for, so that its exit status is left for the supervisor.
        (self.processes.child, self.processes.fork) = (None, None);
        Ok(Successor {
            pid: self.pid,
            channel: self.channel,
        })
    }

    /// Describes its failure for the log, with its own explanation if it gave one.
    pub fn failure(&self, what: &str) -> String {
        match String::from_utf8_lossy(&self.received).trim() {
            "" => format!("process {} {what}", self.pid),
            why => format!("process {} {what}: {why}", self.pid),
        }
    }
}

/// A candidate's processes: our child, and the fork that it may have made.
struct KilledOnDrop {
    child: Option<Child>,
    fork: Option<Pid>,
}

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        // Either may have ended already, or be stuck in the kernel and take its time to end.
        if let Some(fork) = self.fork {
            let _ = kill(fork, Signal::SIGKILL);
        }
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            // Not on the blocking pool, which Pingora waits for before it returns.
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}

/// The process that has replaced this one.
pub(super) struct Successor {
    pub pid: u32,
    channel: UnixStream,
}

impl Successor {
    /// Waits until it stops or dies, unless it has been replaced first.
    pub async fn lost(&mut self) {
        if self.channel.read_u8().await.is_ok() {
            std::future::pending().await
        }
    }
}

/// The gateway that started this process as its replacement.
pub(super) struct Predecessor {
    channel: BlockingStream,
}

impl Predecessor {
    /// Returns the predecessor, if there is one, with its public and admin sockets.
    pub fn find() -> io::Result<Option<(Self, [Option<TcpListener>; 2])>> {
        if !instance_id::is_successor() {
            return Ok(None);
        }
        let mut inherited = ListenFd::from_env();
        if inherited.len() == 0 {
            let why = format!(
                "{} is for upgrades, and must not be set",
                instance_id::VARIABLE
            );
            return Err(io::Error::other(why));
        }
        let predecessor = Self {
            channel: io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        let listeners = [
            inherited.take_tcp_listener(0)?,
            inherited.take_tcp_listener(1)?,
        ];
        if supervisor::is_systemd() {
            // At a stop, systemd waits only for a main process that was its own child when it was
            // named. Any other gets SIGKILL straight after SIGTERM.
            daemon(true, true)?;
            predecessor.send(&format!("{MOVED}{}\n", std::process::id()));
        }
        Ok(Some((predecessor, listeners)))
    }

    /// Reports [`READY`], and waits until this process is to serve. Returns the signals to act on.
    pub async fn take_over(&self, gateway: &Gateway) -> io::Result<Vec<ControlSignal>> {
        let mut channel = BufReader::new(into_async(self.channel.try_clone()?)?);
        let mut line = String::new();
        let announce = async {
            self.wait_for_keys(gateway).await;
            self.send(READY);
            std::future::pending().await
        };
        tokio::select! {
            read = channel.read_line(&mut line) => read?,
            never = announce => never,
        };
        if !line.ends_with('\n') {
            return Err(io::Error::other(
                "the gateway that was to be replaced has ended",
            ));
        }
        let all = ControlSignal::ALL.into_iter();
        Ok(all.filter(|signal| line.contains(signal.name())).collect())
    }

    /// Waits for the issuers' signing keys. Without them this process would refuse tokens that
    /// the old one accepts.
    async fn wait_for_keys(&self, gateway: &Gateway) {
        let is_waiting = || gateway.runtime.load().issuers_not_ready().next().is_some();
        if is_waiting() {
            self.explain("waiting for an issuer's signing keys");
        }
        while is_waiting() {
            sleep(POLL_EVERY).await;
        }
    }

    /// Says why this process is not serving.
    pub fn explain(&self, why: &str) {
        let why = &why[..why.floor_char_boundary(MAX_EXPLANATION)];
        self.send(&(why.replace('\0', "") + "\n"));
    }

    pub fn report_replaced(&self) {
        self.send(REPLACED);
    }

    fn send(&self, text: &str) {
        // A predecessor that has ended needs to know nothing.
        let _ = (&self.channel).write_all(text.as_bytes());
    }
}

fn into_async(stream: BlockingStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
