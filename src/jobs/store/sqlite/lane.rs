//! A thread with one connection. Whatever is waiting when it wakes shares one transaction, so one
//! `fsync` serves many callers.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tokio::sync::oneshot;

use crate::jobs::store::{Result, StoreError};

const MAX_BATCH: usize = 512;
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

pub(super) struct Lane(mpsc::Sender<Box<dyn Task>>);

impl Lane {
    pub fn start(
        name: &str,
        path: PathBuf,
        behaviour: TransactionBehavior,
    ) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Box<dyn Task>>();
        let mut worker = Worker {
            path,
            behaviour,
            connection: None,
        };
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || {
                while let Ok(first) = receiver.recv() {
                    worker.serve(
                        std::iter::once(first)
                            .chain(receiver.try_iter().take(MAX_BATCH))
                            .collect(),
                    );
                }
            })?;
        Ok(Self(sender))
    }

    /// `work` is run again if another's failure undoes the transaction that they shared.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        let stopped = || StoreError::Unavailable("the store's thread has stopped".to_owned());
        self.0
            .send(Box::new(Pending {
                work,
                value: None,
                reply,
            }))
            .map_err(|_| stopped())?;
        replied.await.map_err(|_| stopped())?
    }
}

struct Worker {
    path: PathBuf,
    behaviour: TransactionBehavior,
    connection: Option<Connection>,
}

impl Worker {
    fn serve(&mut self, mut batch: Vec<Box<dyn Task>>) {
        match self.transact(&mut batch) {
            // On a nearly full disk a small write may pass where the whole batch did not.
            Err(error)
                if batch.len() > 1
                    && error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) =>
            {
                batch.into_iter().for_each(|task| self.serve(vec![task]));
            }
            committed => {
                let committed =
                    committed.map_err(|error| StoreError::Unavailable(error.to_string()));
                batch
                    .into_iter()
                    .for_each(|task| task.reply(committed.clone()));
            }
        }
    }

    fn transact(&mut self, batch: &mut [Box<dyn Task>]) -> rusqlite::Result<()> {
        let mut connection = self
            .connection
            .take()
            .map_or_else(|| connect(&self.path), Ok)?;
        let committed = connection
            .transaction_with_behavior(self.behaviour)
            .and_then(|transaction| {
                batch
                    .iter_mut()
                    .try_for_each(|task| task.run(&transaction))?;
                transaction.commit()
            });
        // One that was opened while the disk was read-only stays so, and must be opened again.
        if committed.is_ok() || !connection.is_readonly(rusqlite::MAIN_DB).unwrap_or(true) {
            self.connection = Some(connection);
        }
        committed
    }
}
