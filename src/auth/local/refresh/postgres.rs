//! Refresh token families in the PostgreSQL database that replicas share. Each write is safe to repeat.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Family, MAX_FAMILIES, RefreshStore, StoreError};
use crate::storage::Database;
use crate::storage::postgres::Parameters;

pub struct Postgres(pub Arc<Database>);

#[async_trait]
impl RefreshStore for Postgres {
    async fn start(&self, id: Vec<u8>, family: Family) -> Result<(), StoreError> {
        let sql = "WITH oldest AS (
                       DELETE FROM families WHERE id IN (
                           SELECT id FROM families WHERE account = $2 AND id <> $1 ORDER BY used DESC OFFSET $7))
                   INSERT INTO families VALUES ($1, $2, $3, $4, $5, now_ms(), $6) ON CONFLICT DO NOTHING";
        let values: Parameters = &[
            &id,
            &family.grant.subject,
            &serde_json::to_string(&family.grant).map_err(failure)?,
            &family.stamp,
            &family.current,
            &family.expires.saturating_mul(1000),
            &i64::from(MAX_FAMILIES - 1),
        ];
        self.0
            .query_idempotent(sql, values)
            .await
            .map(drop)
            .map_err(failure)
    }

    async fn find(&self, id: Vec<u8>) -> Result<Option<Family>, StoreError> {
        let sql = "SELECT granted, stamp, current, expires / 1000 FROM families WHERE id = $1 AND expires > now_ms()";
        let Some(row) = self.0.query(sql, &[&id]).await.map_err(failure)?.pop() else {
            return Ok(None);
        };
        Ok(Some(Family {
            grant: serde_json::from_str(row.get(0)).map_err(failure)?,
            stamp: row.get(1),
            current: row.get(2),
            expires: row.get(3),
        }))
    }

    async fn rotate(&self, id: Vec<u8>, old: Vec<u8>, new: Vec<u8>) -> Result<bool, StoreError> {
        let sql = "UPDATE families SET current = $3, used = now_ms() WHERE id = $1 AND current IN ($2, $3) RETURNING used";
        let rows = self.0.query_idempotent(sql, &[&id, &old, &new]).await;
        Ok(!rows.map_err(failure)?.is_empty())
    }

    async fn end(&self, id: Vec<u8>) -> Result<(), StoreError> {
        let sql = "DELETE FROM families WHERE id = $1";
        self.0
            .query_idempotent(sql, &[&id])
            .await
            .map(drop)
            .map_err(failure)
    }
}

fn failure(error: impl ToString) -> StoreError {
    StoreError(error.to_string())
}
