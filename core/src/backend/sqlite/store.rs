//! Records as rows.

use anyhow::{Context, Result};
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::writer::together;
use super::{Flush, Sqlite};
use crate::backend::store::OWN_COMMIT_WRITES;
use crate::backend::{
    Commit, Condition, Counts, Key, Op, Range, Record, SCAN_BYTES, Store, Version, Write,
};
use crate::time::Time;

/// A scan of more records could hold up the reads that jobs wait for.
const SHORT_SCAN: usize = 32;

fn record(row: &Row) -> rusqlite::Result<Record> {
    Ok(Record { sort: row.get(0)?, version: Version(row.get(1)?), value: row.get(2)? })
}

fn get(db: &Connection, key: &Key, now: Time) -> Result<Option<Record>> {
    let mut select = db.prepare_cached(
        "SELECT sort, version, value FROM records
         WHERE part = ?1 AND sort = ?2 AND (expires IS NULL OR expires > ?3)",
    )?;
    Ok(select.query_row(params![key.partition, key.sort, now.millis()], record).optional()?)
}

/// Makes an addition a plain write of the sums.
fn add_up(db: &Connection, write: &mut Write, now: Time) -> Result<()> {
    let Op::Add { counts, expires } = &mut write.op else { return Ok(()) };
    if let Some(old) = get(db, &write.key, now)? {
        for (name, count) in serde_json::from_slice::<Counts>(&old.value)? {
            *counts.entry(name).or_default() += count;
        }
    }
    write.op = Op::Put { value: serde_json::to_vec(counts)?, expires: *expires };
    Ok(())
}

fn apply(db: &Connection, Write { key, op, .. }: Write) -> Result<()> {
    let Op::Put { value, expires } = op else {
        let mut delete = db.prepare_cached("DELETE FROM records WHERE part = ?1 AND sort = ?2")?;
        delete.execute([key.partition, key.sort])?;
        return Ok(());
    };
    let mut put = db.prepare_cached(
        "INSERT INTO records (part, sort, version, expires, value) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET version = ?3, expires = ?4, value = ?5",
    )?;
    let expires = expires.map(Time::millis);
    put.execute(params![key.partition, key.sort, Version::fresh().0, expires, value])?;
    Ok(())
}

#[async_trait]
impl Store for Sqlite {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let key = key.clone();
        self.look_up(move |db, now| get(db, &key, now)).await
    }

    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>> {
        let (partition, order) =
            (partition.to_owned(), if range.backwards { "DESC" } else { "ASC" });
        let (after, before) = range.bounds();
        let scan = move |db: &Connection, now: Time| {
            let mut select = db.prepare_cached(&format!(
                "SELECT sort, version, value FROM records
                 WHERE part = ?1 AND sort > ?2 AND sort < ?3 AND (expires IS NULL OR expires > ?4)
                 ORDER BY sort {order}",
            ))?;
            let rows = select.query_map(params![partition, after, before, now.millis()], record)?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            for found in rows.take(most) {
                let found = found?;
                bytes += found.value.len();
                page.push(found);
                if bytes > SCAN_BYTES {
                    break;
                }
            }
            Ok(page)
        };
        if most <= SHORT_SCAN { self.look_up(scan).await } else { self.read(scan).await }
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit> {
        self.commit_with(Flush::BeforeAnswering, writes).await
    }

    async fn commit_unsynced(&self, writes: Vec<Write>) -> Result<Commit> {
        self.commit_with(Flush::Later, writes).await
    }

    fn most_writes(&self) -> usize {
        OWN_COMMIT_WRITES
    }
}

impl Sqlite {
    async fn commit_with(&self, flush: Flush, mut writes: Vec<Write>) -> Result<Commit> {
        Write::check(&writes, self.most_writes())?;
        let commit = self.writer.run(flush, move |db, now| {
            let mut refused = Vec::new();
            for (position, Write { key, condition, .. }) in writes.iter().enumerate() {
                if *condition != Condition::Any
                    && !condition.holds(get(db, key, now)?.map(|found| found.version))
                {
                    refused.push(position);
                }
            }
            if !refused.is_empty() {
                return Ok(Commit::Refused(refused));
            }
            // A damaged counter must fail this commit alone, so it is read before anything changes.
            writes.iter_mut().try_for_each(|write| add_up(db, write, now))?;
            together(db, || writes.into_iter().try_for_each(|write| apply(db, write)))?;
            Ok(Commit::Done)
        });
        commit.await.with_context(|| self.cannot("write to"))
    }
}
