//! The same allowances, counted in PostgreSQL, so that more replicas do not mean more guesses.

use std::sync::Arc;
use std::time::Duration;

use super::{Allowance, BY_ADDRESS, BY_NAME, BY_PAIR, FAMILIAR_LIFETIME};
use crate::limits::Caller;
use crate::storage::Database;

const ALLOWANCES: [Allowance; 3] = [BY_PAIR, BY_ADDRESS, BY_NAME];

/// A name and where it was tried from. A database that fails holds no attempt back.
pub struct SharedAttempt {
    database: Arc<Database>,
    /// The rows of the [`ALLOWANCES`], and then the one that makes the pair familiar. They are
    /// keyed digests, since a name may be a misplaced password.
    tallies: [Vec<u8>; 4],
}

#[derive(Default)]
pub struct ThrottleState {
    own_wait: Option<Duration>,
    /// That of the address or the name.
    common_wait: Option<Duration>,
    pub is_familiar: bool,
}

impl ThrottleState {
    pub fn wait(&self) -> Option<Duration> {
        match self.own_wait.is_none() && self.is_familiar {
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
            tallies: tallies.map(|tally| database.seal.name(&tally)),
            database,
        }
    }

    pub async fn standing(&self) -> ThrottleState {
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
            is_familiar: !debt(3).is_zero(),
        }
    }

    /// Gives the wait that an unfamiliar pair would have been told, so that the reply can be the same.
    pub async fn failed(&self) -> Option<Duration> {
        let wait = self.standing().await.common_wait;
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
        let lifetime = FAMILIAR_LIFETIME.as_millis() as i64;
        let _ = self
            .database
            .query(sql, &[&self.tallies[3], &lifetime])
            .await;
    }
}
