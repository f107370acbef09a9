//! The store's rows as they are, for a move to another store.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use super::connection::{Cached, connect};
use super::folder::{DATABASE, Folder};
use super::{OpenError, rows};
use crate::jobs::store::record::bytes_value;
use crate::storage::spool::{Body, Seal};

/// A row, by column name. Bytes are written as PostgreSQL reads them: `\x` and hexadecimal digits.
pub type Record = Map<String, Value>;

/// A store that is open for export. No gateway can open the folder until this is dropped.
pub struct Export {
    folder: Folder,
    db: Connection,
}

impl Export {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Ok(Self {
            folder: Folder::open_for_gateway(path)?,
            db: connect(&path.join(DATABASE))?,
        })
    }

    /// Passes each row of a table to `take`, in the order of its key.
    pub async fn each<E: From<rusqlite::Error>>(
        &self,
        table: &str,
        mut take: impl AsyncFnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self
            .db
            .prepare(&format!("SELECT * FROM {table} ORDER BY 1"))?;
        let names = Vec::from_iter(statement.column_names().map(str::to_owned));
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let values = (0..names.len()).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => number.into(),
                ValueRef::Real(number) => number.into(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                ValueRef::Blob(bytes) => bytes_value(bytes),
            });
            take(names.iter().cloned().zip(values).collect()).await?;
        }
        Ok(())
    }

    /// A job's head and body of one kind.
    pub fn body(&self, id: &str, kind: &str) -> rusqlite::Result<Option<(Vec<u8>, Body)>> {
        rows::body(&self.db, &self.folder, id, kind)
    }

    /// A reading of the store's own clock.
    pub fn now(&self) -> i64 {
        self.folder.clock.now()
    }

    /// The highest job number of each caller.
    pub fn last_numbers(&self) -> rusqlite::Result<Vec<(String, i64)>> {
        let sql = "SELECT caller, last_number FROM callers WHERE last_number > 0";
        self.db.all(sql, [], |row| row.try_into())
    }

    /// Re-encrypts data under `seal`. What the folder's key cannot decrypt is left as it is, and
    /// stays unreadable.
    pub fn reseal(&self, sealed: Vec<u8>, seal: &Seal) -> Vec<u8> {
        let plain = self.folder.seal.decrypt(sealed.clone());
        plain.map_or(sealed, |plain| seal.encrypt(&plain))
    }

    pub fn reseal_column(&self, value: &mut Value, seal: &Seal) {
        if let Some(Ok(sealed)) = value.as_str().map(|text| hex::decode(&text[2..])) {
            *value = bytes_value(&self.reseal(sealed, seal));
        }
    }
}
