//! `captures/` in the data folder: `API.order` asks for a capture, and `API.jsonl` has its calls.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The longest that a capture may run.
pub const LONGEST: Duration = Duration::from_secs(24 * 3600);
/// How long its calls are kept after it has ended.
pub const KEPT: Duration = Duration::from_secs(24 * 3600);
const MOST_BYTES: u64 = 100_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaptureRequest {
    /// Milliseconds since the Unix epoch.
    until: i64,
    /// The names whose values are kept. `*` is all but those of secrets.
    pub reveal: Vec<String>,
}

impl CaptureRequest {
    pub fn new(duration: Duration, reveal: Vec<String>) -> Self {
        Self {
            until: Utc::now().timestamp_millis() + duration.min(LONGEST).as_millis() as i64,
            reveal,
        }
    }

    pub fn end(&self) -> String {
        DateTime::from_timestamp_millis(self.until)
            .unwrap_or_default()
            .to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    pub fn is_over(&self) -> bool {
        self.is_over_by(Duration::ZERO)
    }

    fn is_over_by(&self, margin: Duration) -> bool {
        Utc::now().timestamp_millis().saturating_sub(self.until) >= margin.as_millis() as i64
    }
}

pub struct Folder(PathBuf);

impl Folder {
    pub fn within(data: &Path) -> Self {
        Self(data.join("captures"))
    }

    /// Starts a capture afresh. After `sudo`, its files still belong to the owner of the data folder.
    pub fn start(&self, api: &str, order: &CaptureRequest) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)?;
        let data = fs::metadata(self.0.join(".."))?;
        let _ = lchown(&self.0, Some(data.uid()), Some(data.gid()));
        self.delete(api)?;
        self.write_order(api, order)
    }

    /// False if none is running.
    pub fn stop(&self, api: &str) -> io::Result<bool> {
        match self
            .orders()
            .into_iter()
            .find(|(name, order)| name == api && !order.is_over())
        {
            Some((_, order)) => self
                .write_order(api, &CaptureRequest::new(Duration::ZERO, order.reveal))
                .map(|()| true),
            None => Ok(false),
        }
    }

    pub fn delete(&self, api: &str) -> io::Result<()> {
        ["order", "jsonl"].into_iter().try_for_each(|kind| {
            match fs::remove_file(self.file(api, kind)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed,
            }
        })
    }

    /// A gateway makes the file of calls when it takes an order up.
    pub fn is_taken_up(&self, api: &str) -> bool {
        self.file(api, "jsonl").exists()
    }

    pub fn orders(&self) -> Vec<(String, CaptureRequest)> {
        let paths = self
            .0
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let read = |path: PathBuf| {
            let api = path
                .file_name()?
                .to_str()?
                .strip_suffix(".order")?
                .to_owned();
            Some((api, serde_json::from_slice(&fs::read(&path).ok()?).ok()?))
        };
        paths.filter_map(read).collect()
    }

    /// It also deletes the captures that have been kept long enough.
    pub(super) fn orders_in_force(&self) -> Vec<(String, CaptureRequest)> {
        let mut orders = self.orders();
        for (api, _) in orders.iter().filter(|(_, order)| order.is_over_by(KEPT)) {
            let _ = self.delete(api);
        }
        orders.retain(|(_, order)| !order.is_over());
        orders
    }

    pub(super) fn append(&self, api: &str, line: &[u8]) -> io::Result<()> {
        // A call that outlasts a deletion must not bring the file back, with no order to end its keeping.
        let may_create = line.is_empty();
        let mut file = OpenOptions::new()
            .append(true)
            .create(may_create)
            .mode(0o600)
            .open(self.file(api, "jsonl"))?;
        match file.metadata()?.len() + line.len() as u64 {
            ..=MOST_BYTES => file.write_all(line),
            _ => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    /// Oldest first. A line that is still being written is left out.
    pub fn calls(&self, api: &str) -> impl Iterator<Item = Value> + use<> {
        let lines = File::open(self.file(api, "jsonl"))
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines());
        lines
            .map_while(Result::ok)
            .filter_map(|line| serde_json::from_str(&line).ok())
    }

    fn write_order(&self, api: &str, order: &CaptureRequest) -> io::Result<()> {
        let (mut draft, folder) = (
            tempfile::NamedTempFile::new_in(&self.0)?,
            fs::metadata(&self.0)?,
        );
        serde_json::to_writer(&mut draft, order)?;
        let _ = fchown(&draft, Some(folder.uid()), Some(folder.gid()));
        draft.persist(self.file(api, "order"))?;
        Ok(())
    }

    fn file(&self, api: &str, kind: &str) -> PathBuf {
        self.0.join(format!("{api}.{kind}"))
    }
}
