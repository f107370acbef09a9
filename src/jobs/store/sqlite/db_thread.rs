//! A thread that owns one SQLite connection. All queued work shares one transaction (group commit),
//! so one `fsync` serves many callers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::oneshot;

use super::connection::connect;
use super::notifier::ChangeNotifier;
use super::reserve::{Purpose, Reserve};
use crate::jobs::store::{Result, StoreError};

const MAX_BATCH: usize = 512;
/// Keeps the write-ahead log short enough for the reserve to hold its checkpoint.
const MAX_BATCH_BYTES: usize = 2 * 1024 * 1024;
const VACUUM_PAGES: u32 = 1024;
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
        // The caller may be gone, which does not undo the write.
        let Self { value, reply, .. } = *self;
        let _ = reply.send(committed.map(|()| value.expect("it ran before the commit")));
    }
}

struct Queued {
    task: Box<dyn Task>,
    purpose: Purpose,
    bytes: usize,
}

/// A thread's connection, opened on demand.
type LazyConnection = Arc<Mutex<Option<Connection>>>;

/// The handle through which work is queued for the thread.
pub(super) struct DbThread(mpsc::Sender<Queued>);

impl DbThread {
    /// Starts the thread for writes and the thread for reads.
    pub fn start_both(
        path: &Path,
        reserve: Option<Arc<Reserve>>,
        notifier: Arc<ChangeNotifier>,
    ) -> std::io::Result<(Self, Self)> {
        let [writes, reads] = [(); 2].map(|()| LazyConnection::default());
        let worker =
            |behaviour, reserve, notifier, own: &LazyConnection, other: &LazyConnection| Worker {
                path: path.to_owned(),
                behaviour,
                reserve,
                notifier,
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
                    Some(notifier),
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
                        worker.reclaim_space();
                    }
                }
            })?;
        Ok(Self(sender))
    }

    /// Runs `work` in a transaction. It is run again if other work fails and rolls back the
    /// transaction that they shared.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_for(Purpose::Update, 0, work).await
    }

    /// Like [`Self::run`], for work that admits a job, deletes jobs, or stores a body of `bytes`.
    pub async fn run_for<T: Send + 'static>(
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
    notifier: Option<Arc<ChangeNotifier>>,
    connection: LazyConnection,
    other_connection: LazyConnection,
    /// Whether a write has found the disk full since space was last reclaimed.
    was_full: bool,
}

impl Worker {
    fn serve(&mut self, mut batch: Vec<Queued>) {
        let committed = self.transact(&mut batch);
        if let Some(notifier) = &self.notifier {
            notifier.transaction_ended(committed.is_ok());
        }
        let code = committed
            .as_ref()
            .err()
            .and_then(rusqlite::Error::sqlite_error_code);
        if code == Some(ErrorCode::ReadOnly) {
            // A connection opened on a read-only disk stays read-only, and the two share the log's
            // index. Reopen both.
            self.connection.lock().take();
            self.other_connection.lock().take();
        }
        let is_full = committed.as_ref().is_err_and(is_disk_full);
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

    /// Shrinks the database if it is mostly empty or the disk is nearly full, and refills the
    /// reserve.
    fn reclaim_space(&mut self) {
        let Some(reserve) = &self.reserve else {
            return;
        };
        let is_needed = std::mem::take(&mut self.was_full) || !reserve.is_filled();
        if let Some(db) = &*self.connection.lock()
            && shrink(db, is_needed).is_err_and(|error| is_disk_full(&error))
            && reserve.release(Purpose::Free)
        {
            let _ = shrink(db, is_needed);
        }
        reserve.refill();
    }
}

/// Whether the error may mean a full disk. An exceeded quota, or the log's index failing to grow,
/// comes as an I/O error.
fn is_disk_full(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
    )
}

/// Runs one step of an incremental vacuum. Only one, since writes are waiting behind it.
fn shrink(db: &Connection, is_needed: bool) -> rusqlite::Result<()> {
    let count = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0));
    let (free, all) = (count("freelist_count")?, count("page_count")?);
    if free
        > if is_needed {
            0
        } else {
            VACUUM_PAGES.max(all / 2)
        }
    {
        // The first checkpoint lets the log be written from its start, and the second shortens the file.
        let checkpoint = || db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()));
        checkpoint()?;
        db.pragma(None, "incremental_vacuum", VACUUM_PAGES, |_| Ok(()))?;
        checkpoint()?;
    }
    Ok(())
}
