//! The same limits, counted in PostgreSQL, so that more replicas do not mean more guesses.

use std::sync::Arc;
use std::time::Duration;

use super::{Allowance, BY_ADDRESS, BY_NAME, BY_PAIR, KNOWN_LIFETIME};
use crate::limits::Caller;
use crate::storage::Database;

const ALLOWANCES: [Allowance; 3] = [BY_PAIR, BY_ADDRESS, BY_NAME];

/// A name and the address that it was tried from. If the database fails, it throttles no attempt.
pub struct SharedAttempt {
    database: Arc<Database>,
    /// The keys of the rows for the [`ALLOWANCES`], and then of the row that marks the pair as known.
    /// They are keyed digests, since a name may be a misplaced password.
    tallies: [Vec<u8>; 4],
}

/// What the database has counted against an attempt.
#[derive(Default)]
pub struct ThrottleState {
    own_wait: Option<Duration>,
    /// The wait for the address or the name, whichever is longer.
    common_wait: Option<Duration>,
    pub is_known: bool,
}

impl ThrottleState {
    pub fn wait(&self) -> Option<Duration> {
        match self.own_wait.is_none() && self.is_known {
            true => None,
            false => self.own_wait.max(self.common_wait),
        }
    }
}

impl SharedAttempt {
    pub fn new(database: Arc<Database>, name: &str, from: &Caller) -> Self {
        let from = match from {
            Caller::Address(address) => address.to_string(),
            Caller::Subject { issuer, subject } => {
                serde_json::json!([&**issuer, &**subject]).to_string()
            }
        };
        let tallies = [
            format!("pair {from} {name}"),
            format!("address {from}"),
            format!("name {name}"),
            format!("familiar {from} {name}"),
        ];
        Self {
            tallies: tallies.map(|tally| database.seal.keyed_digest(&tally)),
            database,
        }
    }

    pub async fn state(&self) -> ThrottleState {
        let sql = "SELECT greatest(until - now_ms(), 0) FROM unnest($1::bytea[]) WITH ORDINALITY AS asked (name, place)
                   LEFT JOIN tallies USING (name) ORDER BY place";
        let Ok(rows) = self.database.query(sql, &[&&self.tallies[..]]).await else {
            return ThrottleState::default();
        };
        let debt = |index: usize| Duration::from_millis(rows[index].get::<_, i64>(0) as u64);
        let wait = |index: usize| {
            let (burst, interval) = ALLOWANCES[index];
            (debt(index).checked_sub(interval * (burst - 1))).filter(|wait| !wait.is_zero())
        };
        ThrottleState {
            own_wait: wait(0),
            common_wait: wait(1).max(wait(2)),
            is_known: !debt(3).is_zero(),
        }
    }

    /// Counts a failure. Returns the wait that an unknown pair would have been told, so that the reply
    /// is the same for both.
    pub async fn failed(&self) -> Option<Duration> {
        let wait = self.state().await.common_wait;
        let charged = if wait.is_none() { ALLOWANCES.len() } else { 1 };
        let intervals = ALLOWANCES.map(|(_, interval)| interval.as_millis() as i64);
        let sql = "INSERT INTO tallies AS old SELECT name, now_ms() + more FROM unnest($1::bytea[], $2::bigint[]) AS charged (name, more)
                   ON CONFLICT (name) DO UPDATE SET until = greatest(old.until, now_ms()) + excluded.until - now_ms()";
        let (tallies, intervals) = (&self.tallies[..charged], &intervals[..charged]);
        let _ = self.database.query(sql, &[&tallies, &intervals]).await;
        wait
    }

    pub async fn succeeded(&self) {
        let sql = "INSERT INTO tallies VALUES ($1, now_ms() + $2) ON CONFLICT (name) DO UPDATE SET until = excluded.until";
        let lifetime = KNOWN_LIFETIME.as_millis() as i64;
        let _ = self
            .database
            .query(sql, &[&self.tallies[3], &lifetime])
            .await;
    }
}
