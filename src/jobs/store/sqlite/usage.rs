//! The statements that read how many bytes are stored. Triggers keep the counts.

use rusqlite::{Connection, Result, params};

use super::connection::Cached;
use crate::jobs::store::{Quotas, Usage};

pub(super) fn total(db: &Connection) -> Result<u64> {
    let bytes = db.first("SELECT bytes FROM totals", [], |row| row.get::<_, i64>(0))?;
    Ok(bytes.unwrap_or(0) as u64)
}

pub(super) fn of(db: &Connection, caller: &str, quotas: Quotas) -> Result<Usage> {
    let sql = "SELECT coalesce((SELECT bytes FROM usage WHERE caller = ?1), 0),
                      (SELECT coalesce(sum(bytes - ?2), 0) FROM usage WHERE bytes > ?2)";
    let largest = i64::try_from(quotas.largest_share()).unwrap_or(i64::MAX);
    let found = db.first(sql, params![caller, largest], |row| row.try_into())?;
    let (own, excess): (i64, i64) = found.unwrap_or_default();
    Ok(Usage {
        counted: total(db)?.saturating_sub(excess as u64),
        own: own as u64,
    })
}
