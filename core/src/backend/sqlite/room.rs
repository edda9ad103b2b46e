//! Drops history while the disk is nearly full, so that jobs get the room.
//!
//! It cannot wait for a write to fail: on a full disk, SQLite has no room to log a delete either.

use anyhow::Result;
use rusqlite::Connection;

use crate::backend::EXPENDABLE;
use crate::limits::MIB;

/// Enough for the write-ahead log and the largest transaction.
const RESERVE: u64 = 64 * MIB as u64;
const RECORDS_AT_A_TIME: i64 = 200;

pub(super) fn make_room(db: &Connection) -> Result<()> {
    let Some(path) = db.path() else { return Ok(()) };
    let disk = rustix::fs::statvfs(path)?;
    let reserve = RESERVE.min(disk.f_blocks * disk.f_frsize / 2);
    let shortage = reserve.saturating_sub(disk.f_bavail * disk.f_frsize);
    while shortage > 0 && unused_bytes(db)? < shortage && drop_oldest(db)? > 0 {}
    Ok(())
}

/// The room inside the file, which new rows take before it grows.
fn unused_bytes(db: &Connection) -> Result<u64> {
    let read = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
    Ok((read("freelist_count")? * read("page_size")?).unsigned_abs())
}

fn drop_oldest(db: &Connection) -> Result<usize> {
    let mut delete = db.prepare_cached(
        "DELETE FROM records WHERE rowid IN (
            SELECT rowid FROM records WHERE part >= ?1 AND part < ?1 || '~' ORDER BY sort LIMIT ?2)",
    )?;
    Ok(delete.execute(rusqlite::params![EXPENDABLE, RECORDS_AT_A_TIME])?)
}
