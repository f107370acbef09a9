//! Captures an API's backend requests and replies for a limited time, at an operator's request.
//!
//! Requests and records are files in the data folder, so whoever can use them could read the jobs
//! too, and the admin port exposes nothing. A call only copies bytes; a separate thread redacts and
//! writes them.

mod folder;
mod record;
mod redact;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

pub use self::folder::{CaptureRequest, Folder, MAX_DURATION, RETENTION};
use self::record::Call;
pub use self::record::Part;
use super::log;

/// How often the folder is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The most calls that may wait to be written. Any more are counted and dropped.
const MAX_QUEUED: usize = 64;

static IS_ON: AtomicBool = AtomicBool::new(false);
static RUNNING: RwLock<Vec<Arc<Capture>>> = RwLock::new(Vec::new());
static WRITER: OnceLock<SyncSender<(Arc<Capture>, Call)>> = OnceLock::new();

struct Capture {
    api: String,
    request: CaptureRequest,
    dropped: AtomicU64,
}

/// One call that is being captured. It is recorded on drop, as far as it got.
pub struct Tap {
    capture: Arc<Capture>,
    started: Instant,
    pub request: Part,
    pub reply: Option<Part>,
}

/// Starts capturing a call, if its API is being captured.
pub fn tap(api: &str, request: impl FnOnce() -> Part) -> Option<Box<Tap>> {
    if !IS_ON.load(Relaxed) {
        return None;
    }
    let is_wanted = |capture: &&Arc<Capture>| capture.api == api && !capture.request.is_over();
    let capture = RUNNING.read().iter().find(is_wanted)?.clone();
    Some(Box::new(Tap {
        capture,
        started: Instant::now(),
        request: request(),
        reply: None,
    }))
}

impl Drop for Tap {
    fn drop(&mut self) {
        let call = Call {
            duration: self.started.elapsed(),
            request: std::mem::take(&mut self.request),
            reply: self.reply.take(),
        };
        if WRITER
            .get()
            .is_none_or(|writer| writer.try_send((self.capture.clone(), call)).is_err())
        {
            self.capture.dropped.fetch_add(1, Relaxed);
        }
    }
}

/// Starts the thread that watches a data folder for capture requests, and writes their records.
pub fn follow(data: &Path) {
    let (folder, (writer, calls)) = (Folder::within(data), sync_channel(MAX_QUEUED));
    if WRITER.set(writer).is_ok() {
        std::thread::spawn(move || {
            loop {
                sync_captures(&folder);
                write_until(Instant::now() + POLL_INTERVAL, &folder, &calls);
            }
        });
    }
}

fn sync_captures(folder: &Folder) {
    let (before, mut now) = (RUNNING.read().clone(), Vec::new());
    for (api, request) in folder.active_requests() {
        match before
            .iter()
            .find(|known| known.api == api && known.request == request)
        {
            Some(known) => now.push(known.clone()),
            None if folder.append(&api, b"").is_ok() => {
                log::event(
                    "capture_started",
                    &format!("{api}, until {}", request.end()),
                );
                now.push(Arc::new(Capture {
                    api,
                    request,
                    dropped: 0.into(),
                }));
            }
            None => {}
        }
    }
    for ended in before
        .iter()
        .filter(|known| !now.iter().any(|kept| Arc::ptr_eq(kept, known)))
    {
        log::event(
            "capture_ended",
            &format!(
                "{}, with {} calls left out",
                ended.api,
                ended.dropped.load(Relaxed)
            ),
        );
    }
    IS_ON.store(!now.is_empty(), Relaxed);
    *RUNNING.write() = now;
}

fn write_until(deadline: Instant, folder: &Folder, calls: &Receiver<(Arc<Capture>, Call)>) {
    while let Some(left) = deadline.checked_duration_since(Instant::now())
        && let Ok((capture, call)) = calls.recv_timeout(left)
    {
        let line = format!("{}\n", call.to_json(&capture.api, &capture.request.reveal));
        if folder.append(&capture.api, line.as_bytes()).is_err() {
            capture.dropped.fetch_add(1, Relaxed);
        }
    }
}
