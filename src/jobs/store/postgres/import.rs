//! Copies an embedded store's jobs, keys and events, within a transaction that the caller commits.

use std::collections::HashMap;

use serde_json::Value;

use super::bodies::{ADD_PIECE, Columns};
use crate::formats::digest::Digest;
use crate::jobs::store::record::bytes_value;
use crate::jobs::store::sqlite::{Export, Record};
use crate::storage::postgres::{self, Connection};
use crate::storage::spool::{Body, Seal};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "a caller has jobs in both stores, whose numbers would clash; --renumber gives the moved ones higher numbers"
    )]
    Numbers,
    #[error("the embedded store cannot be read: {0}")]
    Source(#[from] rusqlite::Error),
    #[error("a stored body cannot be read: {0}")]
    Body(#[from] std::io::Error),
    #[error(transparent)]
    Database(#[from] postgres::Error),
}

/// Copies everything, and returns the number of jobs. They have no holder, so replicas adopt the
/// unfinished ones.
pub async fn import(
    from: &Export,
    to: &mut Connection,
    seal: &Seal,
    may_renumber: bool,
) -> Result<u64, ImportError> {
    let mut offsets = HashMap::new();
    for (caller, last) in from.last_numbers()? {
        let sql = "INSERT INTO callers AS old (digest, last_number) VALUES (caller_digest($1), $2)
                   ON CONFLICT (digest) DO UPDATE SET last_number = old.last_number + $2 RETURNING last_number - $2";
        let offset: i64 = to.query(sql, &[&caller, &last]).await?[0].get(0);
        if offset > 0 && !may_renumber {
            return Err(ImportError::Numbers);
        }
        offsets.insert(caller, offset);
    }
    from.each("documents", async |mut row| {
        from.reseal_column(&mut row["content"], seal);
        let sql = "INSERT INTO documents SELECT digest, needs, content, store_ms()
                   FROM json_populate_record(NULL::documents, $1::text::json) ON CONFLICT DO NOTHING";
        insert(to, sql, row.into()).await
    })
    .await?;

    // Each store has a clock of its own.
    let shift = to.query("SELECT store_ms()", &[]).await?[0].get::<_, i64>(0) - from.now();
    let retime = |row: &mut Record| {
        for column in ["since", "expires", "due"] {
            if let Some(time) = row.get(column).and_then(Value::as_i64) {
                row[column] = time.saturating_add(shift).into();
            }
        }
    };

    let mut count = 0;
    from.each("jobs", async |mut row| {
        retime(&mut row);
        from.reseal_column(&mut row["memo"], seal);
        let text = |column: &str| row[column].as_str().unwrap_or_default().to_owned();
        let (id, offset) = (text("id"), offsets.get(&text("caller")).unwrap_or(&0));
        row["scopes"] = serde_json::from_str(&text("scopes")).unwrap_or_default();
        let sql = "INSERT INTO jobs (id, number, api, operation, caller, audience, scopes, request_id, status, created, started, finished,
                       expires, keep, error, terms, batch, memo, idempotency_key, cache_key, is_shareable, notifies, fence, cancel_requested,
                       since, is_promised)
                   SELECT id, number + CASE WHEN audience IS NULL THEN 0 ELSE $2::bigint END, api, operation, caller, audience, scopes,
                       request_id, status, created, started, finished,
                       expires, keep, error, terms, batch, memo, idempotency_key, cache_key, is_shareable, notifies, fence, cancel_requested,
                       since, is_promised
                   FROM json_populate_record(NULL::jobs, $1::text::json) RETURNING seq";
        let row = Value::from(row).to_string();
        let seq = to.query(sql, &[&row, offset]).await?[0].get(0);
        if let Some((head, body)) = from.body(&id, "input")? {
            add_body(to, seq, "input", &from.reseal(head, seal), &body).await?;
        }
        for kind in ["output", "reply"] {
            if let Some((head, body)) = from.body(&id, kind)? {
                add_body(to, seq, kind, &head, &body).await?;
            }
        }
        count += 1;
        Ok::<_, ImportError>(())
    })
    .await?;

    for (table, sql) in [
        (
            "idempotency_keys",
            "INSERT INTO idempotency_keys SELECT * FROM json_populate_record(NULL::idempotency_keys, $1::text::json) ON CONFLICT DO NOTHING",
        ),
        (
            "events",
            "INSERT INTO events SELECT * FROM json_populate_record(NULL::events, $1::text::json)",
        ),
    ] {
        from.each(table, async |mut row| {
            retime(&mut row);
            let caller = row["caller"].as_str().unwrap_or_default();
            row["caller"] = bytes_value(&Digest::of(caller.as_bytes()).0);
            insert(to, sql, row.into()).await
        })
        .await?;
    }
    Ok(count)
}

async fn insert(to: &mut Connection, sql: &'static str, row: Value) -> Result<(), ImportError> {
    to.query(sql, &[&row.to_string()]).await?;
    Ok(())
}

async fn add_body(
    to: &mut Connection,
    job: i64,
    kind: &str,
    head: &[u8],
    body: &Body,
) -> Result<(), ImportError> {
    let Columns {
        size,
        digest,
        large,
        bytes,
    } = Columns::of(body);
    if let Some(name) = large {
        let (mut reader, mut start) = (body.open().await?, 0);
        while !reader.is_done() {
            let piece = reader.next().await?;
            to.query(ADD_PIECE, &[&name, &start, &&piece[..]]).await?;
            start += piece.len() as i64;
        }
    }
    let sql = "INSERT INTO bodies VALUES ($1, $2, $3, $4, $5, $6, $7)";
    to.query(sql, &[&job, &kind, &head, &size, &digest, &large, &bytes])
        .await?;
    Ok(())
}
