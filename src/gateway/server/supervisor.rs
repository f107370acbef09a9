//! Reports the process's state to its supervisor, by systemd's `NOTIFY_SOCKET` and by a PID file.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sd_notify::NotifyState;

use crate::telemetry::log;

/// Whatever started the gateway. Each method reports one change of state.
#[derive(Clone)]
pub(super) struct Supervisor {
    pid_file: Option<PathBuf>,
}

impl Supervisor {
    pub fn new(pid_file: Option<PathBuf>) -> Self {
        Self { pid_file }
    }

    pub fn started(&self) -> io::Result<()> {
        self.write_pid_file(std::process::id())?;
        self.serving("Serving");
        Ok(())
    }

    /// Reports that a reload or an upgrade has begun.
    pub fn reloading(&self, status: &str) {
        let mut states = vec![NotifyState::Reloading, NotifyState::Status(status)];
        states.extend(NotifyState::monotonic_usec_now());
        notify(&states);
    }

    pub fn serving(&self, status: &str) {
        notify(&[NotifyState::Ready, NotifyState::Status(status)]);
    }

    /// Names the new main process. This must be the last report, since systemd listens to the main
    /// process alone.
    pub fn replaced_by(&self, pid: u32) {
        log_failure(self.write_pid_file(pid));
        notify(&[
            NotifyState::MainPid(pid),
            NotifyState::Ready,
            NotifyState::Status("Serving"),
        ]);
    }

    /// Reports a drain, and asks not to be killed `within` this time.
    pub fn stopping(&self, within: Duration) {
        let within = within.as_micros().try_into().unwrap_or(u32::MAX);
        notify(&[
            NotifyState::Stopping,
            NotifyState::Status("Finishing the requests in flight"),
            NotifyState::ExtendTimeoutUsec(within),
        ]);
    }

    /// Removes the PID file, unless a gateway that was started meanwhile has rewritten it.
    pub fn stopped(&self) {
        let own = format!("{}\n", std::process::id());
        let is_own = |path: &&PathBuf| std::fs::read_to_string(path).is_ok_and(|pid| pid == own);
        if let Some(path) = self.pid_file.as_ref().filter(is_own) {
            log_failure(std::fs::remove_file(path));
        }
    }

    fn write_pid_file(&self, pid: u32) -> io::Result<()> {
        let Some(path) = &self.pid_file else {
            return Ok(());
        };
        replace(path, &format!("{pid}\n")).map_err(|error| {
            io::Error::other(format!("--pid-file {}: {}", path.display(), error.kind()))
        })
    }
}

pub(super) fn is_systemd() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Replaces a file atomically, so that a script never reads half of it.
fn replace(path: &Path, content: &str) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(content.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

fn notify(states: &[NotifyState<'_>]) {
    let result = sd_notify::notify(states);
    log_failure(result.map_err(|error| io::Error::other(format!("NOTIFY_SOCKET: {error}"))));
}

fn log_failure(result: io::Result<()>) {
    if let Err(error) = result {
        log::event("supervisor_failed", &error.to_string());
    }
}
