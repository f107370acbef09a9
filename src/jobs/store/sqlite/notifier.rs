//! Tells this process of changes, and passes them to any other that has the folder, through a table.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rusqlite::{Connection, params};
use tokio::sync::Mutex;

use super::Sqlite;
use super::clock::Clock;
use super::folder::Folder;
use super::rows::Cached;
use crate::jobs::store::{Listener, Result, StoreEvent};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const KEPT_FOR: Duration = Duration::from_secs(60);

pub(super) struct ChangeNotifier {
    holder: i64,
    clock: Clock,
    /// A gateway that is alone writes no news.
    has_company: AtomicBool,
    listener: OnceLock<Listener>,
    /// What the open transaction has done.
    untold: parking_lot::Mutex<Vec<StoreEvent>>,
    /// The last row that has been heard. It is locked while news is told, to keep that in order.
    heard: Mutex<i64>,
}

impl ChangeNotifier {
    pub fn new(folder: &Folder, holder: i64) -> Self {
        Self {
            holder,
            clock: folder.clock,
            has_company: (!folder.seat.as_ref().is_some_and(|seat| seat.is_first)).into(),
            listener: OnceLock::new(),
            untold: Default::default(),
            heard: Mutex::new(folder.last_news),
        }
    }

    /// Within the transaction that makes the change.
    pub fn record(&self, db: &Connection, news: StoreEvent) -> rusqlite::Result<()> {
        self.pass_on(db, &news)?;
        self.untold.lock().push(news);
        Ok(())
    }

    fn pass_on(&self, db: &Connection, news: &StoreEvent) -> rusqlite::Result<()> {
        if self.has_company.load(SeqCst) {
            db.change(
                "INSERT INTO news (holder, message, expires) VALUES (?, ?, ?)",
                params![self.holder, news.to_message(), self.clock.after(KEPT_FOR)],
            )?;
        }
        Ok(())
    }

    /// On the thread that writes, so that news is told in the order of the commits.
    pub fn transaction_ended(&self, is_committed: bool) {
        let news = std::mem::take(&mut *self.untold.lock());
        if is_committed {
            news.into_iter().for_each(|news| self.tell(news));
        }
    }

    fn tell(&self, news: StoreEvent) {
        if let Some(listener) = self.listener.get() {
            listener(news);
        }
    }
}

impl Sqlite {
    pub(super) fn start_listening(self: Arc<Self>, listener: Listener) {
        self.crier.listener.get_or_init(|| listener);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                // Upkeep reports a store that fails.
                let _ = (self.catch_up().await, self.look_for_company().await);
            }
        });
    }

    /// Tells what other processes have done.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let mut heard = self.crier.heard.lock().await;
        let last = *heard;
        let read = move |db: &Connection| {
            let sql = "SELECT seq, holder, message FROM news WHERE seq > ? ORDER BY seq";
            db.all(sql, [last], |row| <(i64, i64, String)>::try_from(row))
        };
        for (seq, holder, message) in self.reads.run(read).await? {
            if seq != *heard + 1 {
                self.crier.tell(StoreEvent::Gap);
            }
            if holder != self.crier.holder {
                self.crier.tell(StoreEvent::from_message(&message));
            }
            *heard = seq;
        }
        Ok(())
    }

    async fn look_for_company(&self) -> Result<()> {
        let folder = self.folder.clone();
        let living = move |_: &Connection| Ok(folder.seat.as_ref().map(|seat| seat.living()));
        let living = self.reads.run(living).await?.transpose()?;
        let has_company = living.is_none_or(|living| living.iter().any(|it| *it != self.holder));
        if !self.crier.has_company.swap(has_company, SeqCst) && has_company {
            // The newcomer has heard nothing of what was done since it came.
            let crier = self.crier.clone();
            let record = move |db: &Connection| crier.pass_on(db, &StoreEvent::Gap);
            self.writes.run(record).await?;
        }
        Ok(())
    }
}
