//! JSON lines on standard output.
//!
//! Request threads only append to a bounded buffer, which a thread of its own writes out. When
//! the output blocks and the buffer fills, lines are dropped and counted.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::Once;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::diagnosis::Diagnosis;
use super::metrics::METRICS;
use crate::problem::Outcome;

const CAPACITY: usize = 4 * 1024 * 1024;

/// The pause after each write, which lets lines accumulate into a batch.
const BATCH: Duration = Duration::from_millis(10);

/// The access log's line for one request. It holds no header, body or query.
#[derive(Debug, Serialize)]
pub struct Access<'a> {
    pub request_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<&'a str>,
    pub client: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_cert: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<&'a str>,
    pub status: u16,
    pub duration_ms: f64,
    pub bytes_in: usize,
    pub bytes_out: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'a str>,
    #[serde(flatten)]
    pub diagnosis: Option<&'a Diagnosis<'a>>,
}

pub fn access(request: &Access<'_>) {
    append("request", request);
}

/// The end of a job that did not succeed. `request_id` is that of the request which made it.
#[derive(Debug, Serialize)]
pub struct JobEnd<'a> {
    pub job: &'a str,
    pub request_id: &'a str,
    pub api: &'a str,
    pub operation: &'a str,
    pub status: &'a str,
    pub code: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'a str>,
    #[serde(flatten)]
    pub diagnosis: &'a Diagnosis<'a>,
}

pub fn job(end: &JobEnd<'_>) {
    append("job_ended", end);
}

/// A place where a reply departed from its schema. `path` has names, and no values.
#[derive(Debug, Serialize)]
pub struct Drift<'a> {
    pub api: &'a str,
    pub operation: &'a str,
    pub kind: &'a str,
    pub path: &'a str,
}

pub fn drift(drift: &Drift<'_>) {
    append("schema_drift", drift);
}

/// A message that was not relayed. `request_id` is that of its socket's handshake.
#[derive(Debug, Serialize)]
pub struct StreamRefusal<'a> {
    pub request_id: &'a str,
    pub api: &'a str,
    pub sequence: u64,
    pub code: &'a str,
    pub reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'a str>,
}

pub fn stream_refusal(refusal: &StreamRefusal<'_>) {
    append("message_refused", refusal);
}

/// The end of a WebSocket or an event stream.
#[derive(Debug, Serialize)]
pub struct StreamEnd<'a> {
    pub request_id: &'a str,
    pub api: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<&'a str>,
    pub duration_ms: f64,
    pub messages_in: u64,
    pub messages_out: u64,
    pub reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'a str>,
}

pub fn stream_end(end: &StreamEnd<'_>) {
    append("stream_closed", end);
}

/// Logs something that is not a request, whether or not the access log is on.
pub fn event(name: &'static str, message: &str) {
    #[derive(Serialize)]
    struct Event<'a> {
        message: &'a str,
    }
    append(name, &Event { message });
}

/// Waits until every line has been written, or `timeout` has passed.
pub fn flush(timeout: Duration) {
    let unwritten = |buffer: &mut Buffer| buffer.writing || !buffer.lines.is_empty();
    WRITTEN.wait_while_for(&mut BUFFER.lock(), unwritten, timeout);
}

struct Buffer {
    lines: Vec<u8>,
    writing: bool,
}

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer {
    lines: Vec::new(),
    writing: false,
});
static APPENDED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();
static WRITER: Once = Once::new();

thread_local! {
    /// The line buffer, the length of the timestamp prefix that it starts with, and that timestamp.
    /// The prefix is reused within a millisecond.
    static LINE: RefCell<(Vec<u8>, usize, i64)> = const { RefCell::new((Vec::new(), 0, 0)) };
}

/// Keeps the log off standard output, for a command that prints its own results there. Call it before any line.
pub fn disable() {
    WRITER.call_once(|| {});
}

fn append<T: Serialize>(event: &'static str, fields: &T) {
    WRITER.call_once(|| drop(std::thread::spawn(write_forever)));
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64;
    LINE.with_borrow_mut(|(line, time_length, time)| {
        if std::mem::replace(time, now) != now {
            let time = DateTime::from_timestamp_millis(now).unwrap_or_default();
            *line = format!(
                r#"{{"time":"{}","event":""#,
                time.to_rfc3339_opts(SecondsFormat::Millis, true)
            )
            .into();
            *time_length = line.len();
        }
        line.truncate(*time_length);
        line.extend_from_slice(event.as_bytes());
        line.push(b'"');
        let opening = line.len();
        serde_json::to_writer(&mut *line, fields).expect("strings and numbers serialise");
        // Replace the fields' opening brace, so that they continue our object.
        line[opening] = b',';
        line.push(b'\n');

        let mut buffer = BUFFER.lock();
        if buffer.lines.len() + line.len() > CAPACITY {
            METRICS.log_lines_dropped.inc();
        } else {
            buffer.lines.extend_from_slice(line);
            APPENDED.notify_one();
        }
    });
}

/// The most that the output takes in one piece. During an upgrade, two processes share it.
fn atomic_length() -> usize {
    let output = std::io::stdout().as_fd().try_clone_to_owned();
    match output.and_then(|output| File::from(output).metadata()) {
        Ok(output) if output.is_file() => CAPACITY,
        _ => libc::PIPE_BUF,
    }
}

/// The first lines of `text`: as many as fit in `length`, or else one.
fn whole_lines(text: &[u8], length: usize) -> Option<&[u8]> {
    let last = memchr::memrchr(b'\n', &text[..text.len().min(length)]);
    Some(&text[..=last.or_else(|| memchr::memchr(b'\n', text))?])
}

fn write_forever() {
    let (mut batch, length) = (Vec::new(), atomic_length());
    loop {
        {
            let mut buffer = BUFFER.lock();
            APPENDED.wait_while(&mut buffer, |buffer| buffer.lines.is_empty());
            std::mem::swap(&mut buffer.lines, &mut batch);
            buffer.writing = true;
        }
        let mut rest = &batch[..];
        while let Some(lines) = whole_lines(rest, length) {
            if std::io::stdout().write_all(lines).is_err() {
                let count = memchr::memchr_iter(b'\n', lines).count();
                METRICS.log_lines_dropped.inc_by(count as u64);
            }
            rest = &rest[lines.len()..];
        }
        batch.clear();
        BUFFER.lock().writing = false;
        WRITTEN.notify_all();
        std::thread::sleep(BATCH);
    }
}
