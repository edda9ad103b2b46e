//! Finds a job's messages by its id, at almost no cost to sending and receiving.
//!
//! An index would be written for each message, twice. Instead, once a *block* of rows is full, one
//! row keeps two bytes of a hash of each one's id. A search reads those, and the rows of no block.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use rusqlite::{Connection, params};

use crate::job::{Envelope, stable_hash};

const BLOCK: i64 = 2048;
/// Stands for a row that had gone when its block was full.
const GONE: [u8; 2] = [0, 0];

fn hash(id: &str) -> [u8; 2] {
    ((stable_hash(id) % u64::from(u16::MAX)) as u16 + 1).to_le_bytes()
}

fn rows_of(block: i64) -> Range<i64> {
    block * BLOCK..(block + 1) * BLOCK
}

/// Calls `visit` with each row in `rows` that holds an envelope, and the envelope's id.
fn each_id(db: &Connection, rows: Range<i64>, mut visit: impl FnMut(i64, &str)) -> Result<()> {
    let mut select =
        db.prepare_cached("SELECT id, body FROM messages WHERE id >= ?1 AND id < ?2")?;
    let mut found = select.query([rows.start, rows.end])?;
    while let Some(row) = found.next()? {
        if let Some(id) = Envelope::id_in(row.get_ref(1)?.as_bytes()?) {
            visit(row.get(0)?, &id);
        }
    }
    Ok(())
}

/// Hears that the row `row` has just been inserted.
pub(super) fn note_insert(db: &Connection, row: i64) -> Result<()> {
    let block = row / BLOCK;
    let rows = rows_of(block);
    if row != rows.end - 1 {
        return Ok(());
    }
    let mut hashes = vec![GONE; BLOCK as usize];
    each_id(db, rows.clone(), |row, id| hashes[(row - rows.start) as usize] = hash(id))?;
    db.prepare_cached("INSERT OR REPLACE INTO message_ids VALUES (?1, ?2)")?
        .execute(params![block, hashes.as_flattened()])?;
    forget_empty_blocks(db, block)
}

/// Each new block checks a few older ones, from a place that moves about.
fn forget_empty_blocks(db: &Connection, newest: i64) -> Result<()> {
    const CHECKED: i64 = 16;
    let oldest: i64 = db.query_row("SELECT min(block) FROM message_ids", [], |row| row.get(0))?;
    let from = rand::random_range(oldest..=newest);
    let mut delete = db.prepare_cached(
        "DELETE FROM message_ids
         WHERE block IN (SELECT block FROM message_ids WHERE block >= ?1 ORDER BY block LIMIT ?2)
         AND NOT EXISTS (SELECT 1 FROM messages WHERE id >= block * ?3 AND id < (block + 1) * ?3)",
    )?;
    for start in [oldest, from] {
        delete.execute([start, CHECKED, BLOCK])?;
    }
    Ok(())
}

/// The rows that may hold one of the jobs.
pub(super) fn candidates(db: &Connection, ids: &HashSet<String>) -> Result<Vec<i64>> {
    let mut wanted = vec![false; 1 << 16];
    ids.iter().for_each(|id| wanted[usize::from(u16::from_le_bytes(hash(id)))] = true);
    let is_wanted = |hash: &[u8; 2]| wanted[usize::from(u16::from_le_bytes(*hash))];
    let mut rows = Vec::new();
    let mut uncovered = Vec::new();
    let mut next_row = 0;
    let mut select = db.prepare_cached("SELECT block, hashes FROM message_ids ORDER BY block")?;
    let mut blocks = select.query([])?;
    while let Some(block) = blocks.next()? {
        let covered = rows_of(block.get(0)?);
        uncovered.push(next_row..covered.start);
        next_row = covered.end;
        let (hashes, _) = block.get_ref(1)?.as_bytes()?.as_chunks();
        rows.extend(covered.zip(hashes).filter(|(_, hash)| is_wanted(hash)).map(|(row, _)| row));
    }
    uncovered.push(next_row..i64::MAX);
    for gap in uncovered.into_iter().filter(|gap| !gap.is_empty()) {
        each_id(db, gap, |row, found| rows.extend(ids.contains(found).then_some(row)))?;
    }
    Ok(rows)
}
