//! What an API's backend is sent and answers, kept for a limited time at an operator's order.
//!
//! Orders and records are files in the data folder, so whoever may use them could read the jobs too,
//! and the admin port gives nothing away. Calls only copy bytes; a thread of its own redacts and writes.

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

pub use self::folder::{CaptureRequest, Folder, KEPT, LONGEST};
use self::record::Call;
pub use self::record::Part;
use super::log;

/// How often the folder is looked at.
const TICK: Duration = Duration::from_millis(500);
/// Calls that wait to be written. Any more are counted, and left out.
const MOST_WAITING: usize = 64;

static IS_ON: AtomicBool = AtomicBool::new(false);
static RUNNING: RwLock<Vec<Arc<Capture>>> = RwLock::new(Vec::new());
static WRITER: OnceLock<SyncSender<(Arc<Capture>, Call)>> = OnceLock::new();

struct Capture {
    api: String,
    order: CaptureRequest,
    left_out: AtomicU64,
}

/// One call that is being captured. It is recorded when it is dropped, as far as it got.
pub struct Tap {
    capture: Arc<Capture>,
    started: Instant,
    pub request: Part,
    pub reply: Option<Part>,
}

/// `None` unless the API is being captured.
pub fn tap(api: &str, request: impl FnOnce() -> Part) -> Option<Box<Tap>> {
    if !IS_ON.load(Relaxed) {
        return None;
    }
    let is_wanted = |capture: &&Arc<Capture>| capture.api == api && !capture.order.is_over();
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
            self.capture.left_out.fetch_add(1, Relaxed);
        }
    }
}

/// Follows the orders in a data folder from now on.
pub fn follow(data: &Path) {
    let (folder, (writer, calls)) = (Folder::within(data), sync_channel(MOST_WAITING));
    if WRITER.set(writer).is_ok() {
        std::thread::spawn(move || {
            loop {
                take_orders(&folder);
                write_until(Instant::now() + TICK, &folder, &calls);
            }
        });
    }
}

fn take_orders(folder: &Folder) {
    let (before, mut now) = (RUNNING.read().clone(), Vec::new());
    for (api, order) in folder.orders_in_force() {
        match before
            .iter()
            .find(|known| known.api == api && known.order == order)
        {
            Some(known) => now.push(known.clone()),
            None if folder.append(&api, b"").is_ok() => {
                log::event("capture_started", &format!("{api}, until {}", order.end()));
                now.push(Arc::new(Capture {
                    api,
                    order,
                    left_out: 0.into(),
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
                ended.left_out.load(Relaxed)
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
        let line = format!("{}\n", call.to_json(&capture.api, &capture.order.reveal));
        if folder.append(&capture.api, line.as_bytes()).is_err() {
            capture.left_out.fetch_add(1, Relaxed);
        }
    }
}
