//! Fair turns, decided as a message becomes ready, so that a receive ranks nothing.
//!
//! A *stream* is one job type's messages on one queue. A ready message's `turn` is its stream in the
//! high bits and its round in the low ones, so each stream is a run of the index. A tenant has one
//! message in each round. A receive takes from each stream in turn.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use crate::time::Time;

/// The turn of a message that is delayed, hidden or blocked. It takes as many bytes as any other
/// turn, so that hiding a message changes its row in place.
pub(super) const TIMED: i64 = -(1 << 62);
const ROUND_BITS: u32 = 35;
/// In a turn, marks the stream that holds the first message of each tenant that had none ready.
const FIRST: i64 = 4 << ROUND_BITS;
/// The most messages whose time has come that one receive gives their turns.
const PROMOTED: i64 = 5000;

pub(super) fn turns_of(stream: i64) -> std::ops::Range<i64> {
    stream << ROUND_BITS..(stream + 1) << ROUND_BITS
}

/// The earliest turn from `from` on.
fn first_turn(db: &Connection, queue: &str, from: i64) -> Result<Option<i64>> {
    let mut first = db.prepare_cached(
        "SELECT turn FROM messages WHERE queue = ?1 AND blocked = 0 AND turn >= ?2
         ORDER BY turn LIMIT 1",
    )?;
    Ok(first.query_row(params![queue, from], |row| row.get(0)).optional()?)
}

/// Gives out turns within one transaction.
pub(super) struct Dealer<'a> {
    db: &'a Connection,
    queue: &'a str,
    /// By stream: the round that is being served.
    current: HashMap<i64, i64>,
    /// By stream and tenant.
    last: HashMap<(i64, i64), i64>,
}

impl<'a> Dealer<'a> {
    pub fn new(db: &'a Connection, queue: &'a str) -> Self {
        Self { db, queue, current: HashMap::new(), last: HashMap::new() }
    }

    /// A tenant's first message goes to a stream beside the rounds, and so waits for no backlog.
    /// If it joined the current round, a flow of new tenants would keep that round from ending.
    pub fn next(&mut self, stream: i64, tenant: Option<i64>) -> Result<i64> {
        let turns = turns_of(stream);
        let Some(tenant) = tenant else { return Ok(turns.start) };
        let Some(last) = self.last_of(stream, tenant)? else {
            self.last.insert((stream, tenant), turns.start);
            return Ok(turns.start | FIRST);
        };
        let turn = (self.current_of(stream)?.max(last) + 1).min(turns.end - 1);
        self.last.insert((stream, tenant), turn);
        Ok(turn)
    }

    fn last_of(&self, stream: i64, tenant: i64) -> Result<Option<i64>> {
        if let Some(last) = self.last.get(&(stream, tenant)) {
            return Ok(Some(*last));
        }
        let mut select = self.db.prepare_cached(
            "SELECT last FROM tenants WHERE queue = ?1 AND stream = ?2 AND tenant = ?3",
        )?;
        Ok(select.query_row(params![self.queue, stream, tenant], |row| row.get(0)).optional()?)
    }

    fn current_of(&mut self, stream: i64) -> Result<i64> {
        if let Some(current) = self.current.get(&stream) {
            return Ok(*current);
        }
        let turns = turns_of(stream);
        let first = first_turn(self.db, self.queue, turns.start)?;
        let current = first.filter(|turn| turns.contains(turn)).unwrap_or(turns.start);
        self.current.insert(stream, current);
        Ok(current)
    }

    pub fn save(self) -> Result<()> {
        for ((stream, tenant), last) in self.last {
            self.db
                .prepare_cached("INSERT OR REPLACE INTO tenants VALUES (?1, ?2, ?3, ?4)")?
                .execute(params![self.queue, stream, tenant, last])?;
        }
        Ok(())
    }
}

/// Gives their turns to the messages whose delay, or whose time in hiding, is over.
pub(super) fn promote(db: &Connection, queue: &str, now: Time) -> Result<()> {
    let mut select = db.prepare_cached(
        "SELECT id, stream, tenant FROM messages
         WHERE queue = ?1 AND blocked = 0 AND turn = ?2 AND visible <= ?3 ORDER BY visible LIMIT ?4",
    )?;
    let due =
        select.query_map(params![queue, TIMED, now.millis(), PROMOTED], |row| row.try_into())?;
    let due: Vec<(i64, i64, Option<i64>)> = due.collect::<Result<_, _>>()?;
    let mut dealer = Dealer::new(db, queue);
    let mut update = db.prepare_cached("UPDATE messages SET turn = ?2 WHERE id = ?1")?;
    for (id, stream, tenant) in due {
        update.execute([id, dealer.next(stream, tenant)?])?;
    }
    dealer.save()
}

/// Forgets a tenant whose last ready message had the turn `taken`.
pub(super) fn forget_if_done(db: &Connection, queue: &str, tenant: i64, taken: i64) -> Result<()> {
    let mut delete = db.prepare_cached(
        "DELETE FROM tenants WHERE queue = ?1 AND stream = ?2 AND tenant = ?3 AND last <= ?4",
    )?;
    let taken = taken & !FIRST;
    delete.execute(params![queue, taken >> ROUND_BITS, tenant, taken])?;
    Ok(())
}

/// The order in which this process has last served the streams.
#[derive(Default)]
pub(super) struct Served {
    count: u64,
    by_stream: HashMap<i64, u64>,
}

impl Served {
    /// The streams that have messages ready. The one that has gone longest unserved is first.
    pub fn owed(&self, db: &Connection, queue: &str) -> Result<Vec<i64>> {
        let mut streams = Vec::new();
        let mut from = 0;
        while let Some(turn) = first_turn(db, queue, from)? {
            let stream = turn >> ROUND_BITS;
            streams.push(stream);
            from = turns_of(stream).end;
        }
        streams.sort_by_key(|stream| self.by_stream.get(stream));
        Ok(streams)
    }

    pub fn note(&mut self, stream: i64) {
        self.count += 1;
        self.by_stream.insert(stream, self.count);
    }
}
