//! Sends store events to this process's listener, and through the table `event` to other processes
//! that have the folder open.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rusqlite::{Connection, params};
use tokio::sync::Mutex;

use super::Sqlite;
use super::clock::Clock;
use super::connection::Cached;
use super::folder::Folder;
use crate::jobs::store::{Listener, Result, StoreEvent};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const KEPT_FOR: Duration = Duration::from_secs(60);

pub(super) struct ChangeNotifier {
    holder: i64,
    clock: Clock,
    /// Whether another process has the folder open. If none has, the table is not written.
    has_peers: AtomicBool,
    listener: OnceLock<Listener>,
    /// The events of the open transaction.
    uncommitted: parking_lot::Mutex<Vec<StoreEvent>>,
    /// The last row of `event` that has been read. It is locked while events are emitted, to keep
    /// them in order.
    last_read: Mutex<i64>,
}

impl ChangeNotifier {
    pub fn new(folder: &Folder, holder: i64) -> Self {
        Self {
            holder,
            clock: folder.clock,
            has_peers: (!folder
                .holder_lock
                .as_ref()
                .is_some_and(|holder_lock| holder_lock.is_first))
            .into(),
            listener: OnceLock::new(),
            uncommitted: Default::default(),
            last_read: Mutex::new(folder.last_event_row),
        }
    }

    /// Records an event. Call it within the transaction that makes the change.
    pub fn record(&self, db: &Connection, event: StoreEvent) -> rusqlite::Result<()> {
        self.write_for_peers(db, &event)?;
        self.uncommitted.lock().push(event);
        Ok(())
    }

    fn write_for_peers(&self, db: &Connection, event: &StoreEvent) -> rusqlite::Result<()> {
        if self.has_peers.load(SeqCst) {
            db.change(
                "INSERT INTO news (holder, message, expires) VALUES (?, ?, ?)",
                params![self.holder, event.to_message(), self.clock.after(KEPT_FOR)],
            )?;
        }
        Ok(())
    }

    /// Emits the transaction's events if it committed. Called on the writer thread, so that events
    /// are in commit order.
    pub fn transaction_ended(&self, is_committed: bool) {
        let events = std::mem::take(&mut *self.uncommitted.lock());
        if is_committed {
            events.into_iter().for_each(|event| self.emit(event));
        }
    }

    fn emit(&self, event: StoreEvent) {
        if let Some(listener) = self.listener.get() {
            listener(event);
        }
    }
}

impl Sqlite {
    pub(super) fn start_listening(self: Arc<Self>, listener: Listener) {
        self.notifier.listener.get_or_init(|| listener);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                // The maintenance loop logs store failures.
                let _ = (self.catch_up().await, self.detect_peers().await);
            }
        });
    }

    /// Emits the events that other processes have written.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let mut last_read = self.notifier.last_read.lock().await;
        let last = *last_read;
        let read = move |db: &Connection| {
            let sql = "SELECT seq, holder, message FROM news WHERE seq > ? ORDER BY seq";
            db.all(sql, [last], |row| <(i64, i64, String)>::try_from(row))
        };
        for (seq, holder, message) in self.reads.run(read).await? {
            if seq != *last_read + 1 {
                self.notifier.emit(StoreEvent::Gap);
            }
            if holder != self.notifier.holder {
                self.notifier.emit(StoreEvent::from_message(&message));
            }
            *last_read = seq;
        }
        Ok(())
    }

    async fn detect_peers(&self) -> Result<()> {
        let folder = self.folder.clone();
        let living = move |_: &Connection| {
            Ok(folder
                .holder_lock
                .as_ref()
                .map(|holder_lock| holder_lock.living()))
        };
        let living = self.reads.run(living).await?.transpose()?;
        let has_peers = living.is_none_or(|living| living.iter().any(|it| *it != self.holder));
        if !self.notifier.has_peers.swap(has_peers, SeqCst) && has_peers {
            // The new process has missed every change since it opened the folder.
            let notifier = self.notifier.clone();
            let record = move |db: &Connection| notifier.write_for_peers(db, &StoreEvent::Gap);
            self.writes.run(record).await?;
        }
        Ok(())
    }
}
