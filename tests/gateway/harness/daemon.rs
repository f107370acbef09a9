//! A server of the tests' own, in a temporary folder and on a free port of loopback.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Authority, closed_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Ends the server when its standard input closes, which it does however the tests end.
const WATCHDOG: &str = r#"signal=$1; shift; "$@" >>log 2>&1 & echo $!; read -r _; kill -"$signal" $!; wait 2>>log; rm -rf "$PWD""#;

pub struct Home {
    path: PathBuf,
    is_for_nobody: bool,
    pub port: u16,
    /// Reserves the port, while still letting the server bind it.
    _socket: TcpSocket,
    /// The CA that signed `cert.pem`, which is for 127.0.0.1. Its own certificate is `ca.pem`.
    pub authority: Authority,
}

pub struct Daemon {
    pub home: Home,
    watchdog: Child,
    pid: String,
}

impl Home {
    pub fn new() -> Self {
        let path = TempDir::new().unwrap().keep();
        let (url, socket) = closed_port();
        socket.set_reuseaddr(true).unwrap();
        let home = Self {
            is_for_nobody: path.metadata().unwrap().uid() == 0,
            path,
            port: url.rsplit(':').next().unwrap().parse().unwrap(),
            _socket: socket,
            authority: Authority::new(),
        };
        home.hand_over(&home.path);
        let (cert, key) = home.authority.certificate("127.0.0.1");
        home.write("cert.pem", &cert);
        home.write("key.pem", &key);
        home.write("ca.pem", &home.authority.pem());
        home
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.path.join(name);
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        self.hand_over(&path);
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A command that runs in this folder, as the server's user.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.path).env("LC_ALL", "C");
        if self.is_for_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Starts the server, and waits until its log has `ready`. `signal` is the one that ends it at
    /// once.
    pub fn start(self, signal: &str, command: &[&str], ready: &str) -> Daemon {
        let mut watchdog = (self.command("sh"))
            .args(["-c", WATCHDOG, "sh", signal])
            .args(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Its own process group, so that Ctrl-C leaves the watchdog to clean up.
            .process_group(0)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(watchdog.stdout.take().unwrap()).lines();
        let pid = lines.next().unwrap().unwrap();
        super::until(&format!("{} has started", command[0]), || {
            let log = std::fs::read_to_string(self.path.join("log")).unwrap_or_default();
            assert!(Path::new("/proc").join(&pid).exists(), "{log}");
            log.contains(ready)
        });
        Daemon {
            home: self,
            watchdog,
            pid,
        }
    }

    fn hand_over(&self, path: &Path) {
        if self.is_for_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

impl Daemon {
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.pid);
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Stops the server. Its port stays reserved.
    pub fn stop(&mut self) {
        // Waiting closes the watchdog's standard input.
        let _ = self.watchdog.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
