//! A thread with one connection. Whatever is waiting when it wakes shares one transaction, so one
//! `fsync` serves many callers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::oneshot;

use super::notifier::ChangeNotifier;
use super::reserve::{Purpose, Reserve};
use crate::jobs::store::{Result, StoreError};

const MAX_BATCH: usize = 512;
/// Keeps the log short enough for the reserve to hold its checkpoint.
const MAX_BATCH_BYTES: usize = 2 * 1024 * 1024;
const PAGES_AT_ONCE: u32 = 1024;
/// How long to wait for `foregate jobs`, which is the only other writer.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

trait Task: Send {
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    /// Called once the transaction has ended.
    fn reply(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: Fn(&Connection) -> rusqlite::Result<T> + Send> Task for Pending<T, F> {
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.value = Some((self.work)(connection)?);
        Ok(())
    }

    fn reply(self: Box<Self>, committed: Result<()>) {
        // Whoever asked may have left, which changes nothing that was written.
        let Self { value, reply, .. } = *self;
        let _ = reply.send(committed.map(|()| value.expect("it ran before the commit")));
    }
}

struct Queued {
    task: Box<dyn Task>,
    purpose: Purpose,
    bytes: usize,
}

/// A lane's connection, which is opened when it is needed.
type Slot = Arc<Mutex<Option<Connection>>>;

pub(super) struct DbThread(mpsc::Sender<Queued>);

impl DbThread {
    /// The lane for writes, and that for reads.
    pub fn start_both(
        path: &Path,
        reserve: Option<Arc<Reserve>>,
        crier: Arc<ChangeNotifier>,
    ) -> std::io::Result<(Self, Self)> {
        let [writes, reads] = [(); 2].map(|()| Slot::default());
        let worker = |behaviour, reserve, crier, own: &Slot, other: &Slot| Worker {
            path: path.to_owned(),
            behaviour,
            reserve,
            crier,
            connection: own.clone(),
            other_connection: other.clone(),
            was_full: false,
        };
        Ok((
            Self::start(
                "store-writes",
                worker(
                    TransactionBehavior::Immediate,
                    reserve,
                    Some(crier),
                    &writes,
                    &reads,
                ),
            )?,
            Self::start(
                "store-reads",
                worker(TransactionBehavior::Deferred, None, None, &reads, &writes),
            )?,
        ))
    }

    fn start(name: &str, mut worker: Worker) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Queued>();
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || {
                while let Ok(first) = receiver.recv() {
                    let (mut bytes, mut batch) = (first.bytes, vec![first]);
                    while batch.len() < MAX_BATCH
                        && bytes < MAX_BATCH_BYTES
                        && let Ok(next) = receiver.try_recv()
                    {
                        bytes += next.bytes;
                        batch.push(next);
                    }
                    let frees = batch.iter().any(|queued| queued.purpose == Purpose::Free);
                    worker.serve(batch);
                    if frees {
                        worker.give_back_room();
                    }
                }
            })?;
        Ok(Self(sender))
    }

    /// `work` is run again if another's failure undoes the transaction that they shared.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_to(Purpose::CarryOn, 0, work).await
    }

    /// The same for work that takes a job in, removes some, or stores a body of so many bytes.
    pub async fn run_to<T: Send + 'static>(
        &self,
        purpose: Purpose,
        bytes: usize,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        let stopped = || StoreError::Unavailable("the store's thread has stopped".to_owned());
        let task = Box::new(Pending {
            work,
            value: None,
            reply,
        });
        self.0
            .send(Queued {
                task,
                purpose,
                bytes,
            })
            .map_err(|_| stopped())?;
        replied.await.map_err(|_| stopped())?
    }
}

struct Worker {
    path: PathBuf,
    behaviour: TransactionBehavior,
    reserve: Option<Arc<Reserve>>,
    crier: Option<Arc<ChangeNotifier>>,
    connection: Slot,
    other_connection: Slot,
    /// Whether a write has lacked room since room was last given back.
    was_full: bool,
}

impl Worker {
    fn serve(&mut self, mut batch: Vec<Queued>) {
        let committed = self.transact(&mut batch);
        if let Some(crier) = &self.crier {
            crier.transaction_ended(committed.is_ok());
        }
        let code = committed
            .as_ref()
            .err()
            .and_then(rusqlite::Error::sqlite_error_code);
        if code == Some(ErrorCode::ReadOnly) {
            // What was opened on a read-only disk stays so, and the two share their index of the log.
            self.connection.lock().take();
            self.other_connection.lock().take();
        }
        let is_full = committed.as_ref().is_err_and(lacks_room);
        self.was_full |= is_full;
        match committed {
            // On a nearly full disk a small write may pass where the whole batch did not.
            Err(_)
                if batch.len() > 1
                    && !matches!(code, Some(ErrorCode::DatabaseBusy | ErrorCode::ReadOnly)) =>
            {
                batch
                    .into_iter()
                    .for_each(|queued| self.serve(vec![queued]));
            }
            Err(_) if is_full && self.release(batch[0].purpose) => self.serve(batch),
            committed => {
                let committed =
                    committed.map_err(|error| StoreError::Unavailable(error.to_string()));
                batch
                    .into_iter()
                    .for_each(|queued| queued.task.reply(committed.clone()));
            }
        }
    }

    fn transact(&self, batch: &mut [Queued]) -> rusqlite::Result<()> {
        let mut slot = self.connection.lock();
        let connection = match &mut *slot {
            Some(connection) => connection,
            closed => closed.insert(connect(&self.path)?),
        };
        let transaction = connection.transaction_with_behavior(self.behaviour)?;
        batch
            .iter_mut()
            .try_for_each(|queued| queued.task.run(&transaction))?;
        transaction.commit()
    }

    fn release(&self, purpose: Purpose) -> bool {
        self.reserve
            .as_ref()
            .is_some_and(|reserve| reserve.release(purpose))
    }

    /// Shortens the database if it is mostly empty or the disk is short of room, and refills the reserve.
    fn give_back_room(&mut self) {
        let Some(reserve) = &self.reserve else {
            return;
        };
        let is_needed = std::mem::take(&mut self.was_full) || !reserve.is_whole();
        if let Some(db) = &*self.connection.lock()
            && shorten(db, is_needed).is_err_and(|error| lacks_room(&error))
            && reserve.release(Purpose::Free)
        {
            let _ = shorten(db, is_needed);
        }
        reserve.refill();
    }
}

/// A quota, or the log's index failing to grow, comes as an I/O error.
fn lacks_room(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
    )
}

/// One step, since writes are waiting behind it.
fn shorten(db: &Connection, is_needed: bool) -> rusqlite::Result<()> {
    let count = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    let (free, all) = (count("freelist_count")?, count("page_count")?);
    if free
        > if is_needed {
            0
        } else {
            PAGES_AT_ONCE.max(all / 2)
        }
    {
        // The first checkpoint lets the log be written from its start, and the second shortens the file.
        let checkpoint = || db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()));
        checkpoint()?;
        db.pragma(None, "incremental_vacuum", PAGES_AT_ONCE, |_| Ok(()))?;
        checkpoint()?;
    }
    Ok(())
}
