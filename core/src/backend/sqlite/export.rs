//! Reads the file's rows from the first on, and removes them, for a move to another backend.

use anyhow::Result;
use rusqlite::Row;

use super::{Flush, Sqlite};
use crate::backend::{FairGroup, Key, Version};
use crate::limits::MIB;
use crate::time::Time;

/// A read ends with the row that takes it past this.
const MOST_BYTES: usize = 8 * MIB;

pub struct StoredRecord {
    pub row: i64,
    pub key: Key,
    pub version: Version,
    pub expires: Option<Time>,
    pub value: Vec<u8>,
}

pub struct StoredMessage {
    pub row: i64,
    pub queue: String,
    pub sent: Time,
    pub visible: Time,
    pub receives: u32,
    pub group: Option<String>,
    pub fair: Option<FairGroup>,
    pub body: String,
}

fn record(row: &Row) -> rusqlite::Result<StoredRecord> {
    Ok(StoredRecord {
        value: row.get(0)?,
        row: row.get(1)?,
        key: Key { partition: row.get(2)?, sort: row.get(3)? },
        version: Version(row.get(4)?),
        expires: row.get::<_, Option<i64>>(5)?.map(Time::from_millis),
    })
}

fn message(row: &Row) -> rusqlite::Result<StoredMessage> {
    Ok(StoredMessage {
        body: row.get(0)?,
        row: row.get(1)?,
        queue: row.get(2)?,
        sent: Time::from_millis(row.get(3)?),
        visible: Time::from_millis(row.get(4)?),
        receives: row.get(5)?,
        group: row.get(6)?,
        fair: FairGroup::of_stream(
            row.get(7)?,
            row.get::<_, Option<i64>>(8)?.map(i64::cast_unsigned),
        ),
    })
}

impl Sqlite {
    pub async fn first_records(&self, most: u32) -> Result<Vec<StoredRecord>> {
        let sql = "SELECT value, rowid, part, sort, version, expires FROM records ORDER BY rowid LIMIT ?1";
        self.first_rows(sql, most, record).await
    }

    /// In the order in which they were sent.
    pub async fn first_messages(&self, most: u32) -> Result<Vec<StoredMessage>> {
        let sql = "SELECT body, id, queue, sent, visible, receives, grp, stream, tenant
            FROM messages ORDER BY id LIMIT ?1";
        self.first_rows(sql, most, message).await
    }

    pub async fn remove_records_through(&self, row: i64) -> Result<()> {
        self.remove_rows("DELETE FROM records WHERE rowid <= ?1", row).await
    }

    pub async fn remove_messages_through(&self, row: i64) -> Result<()> {
        self.remove_rows("DELETE FROM messages WHERE id <= ?1", row).await
    }

    /// The first column is the large one.
    async fn first_rows<T: Send + 'static>(
        &self,
        sql: &'static str,
        most: u32,
        read: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.read(move |db, _| {
            let mut select = db.prepare_cached(sql)?;
            let mut rows = select.query([most])?;
            let (mut found, mut bytes) = (Vec::new(), 0);
            while bytes <= MOST_BYTES
                && let Some(row) = rows.next()?
            {
                bytes += row.get_ref(0)?.as_bytes()?.len();
                found.push(read(row)?);
            }
            Ok(found)
        })
        .await
    }

    async fn remove_rows(&self, sql: &'static str, last: i64) -> Result<()> {
        self.write(Flush::BeforeAnswering, move |db, _| Ok(db.execute(sql, [last]).map(drop)?))
            .await
    }
}
