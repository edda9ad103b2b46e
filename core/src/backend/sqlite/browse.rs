//! Looks at messages where they lie, and receives chosen ones.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::queue::parse_receipt;
use super::take::{delivery, receipt};
use super::turns::{TIMED, forget_if_done};
use super::{Flush, Sqlite, ids};
use crate::backend::browse::BrowseBudget;
use crate::backend::{Browse, Browsed, Peeked};
use crate::job::{Envelope, Sieve};
use crate::time::Time;

/// The first five are those that [`delivery`] reads.
const COLUMNS: &str = "id, sent, receives, grp, body, queue, visible, blocked";

fn place(row: i64) -> String {
    format!("{row:019}")
}

fn peeked(row: &Row, now: Time) -> rusqlite::Result<Peeked> {
    Ok(Peeked {
        place: place(row.get(0)?),
        queue: row.get(5)?,
        visible: Time::from_millis(row.get(6)?),
        is_behind: row.get(7)?,
        delivery: delivery(row, 0, now)?,
    })
}

fn take(db: &Connection, old: &str, until: Time) -> Result<Option<String>> {
    let (id, receives) = parse_receipt(old)?;
    let mut select = db.prepare_cached(
        "SELECT queue, turn, tenant FROM messages WHERE id = ?1 AND receives = ?2",
    )?;
    let found = select.query_row(params![id, receives], |row| row.try_into()).optional()?;
    let Some::<(String, i64, Option<i64>)>((queue, turn, tenant)) = found else { return Ok(None) };
    if let Some(tenant) = tenant.filter(|_| turn != TIMED) {
        forget_if_done(db, &queue, tenant, turn)?;
    }
    db.prepare_cached("UPDATE messages SET visible = ?2, receives = ?3, turn = ?4 WHERE id = ?1")?
        .execute(params![id, until.millis(), receives + 1, TIMED])?;
    Ok(Some(receipt(id, receives + 1)))
}

#[async_trait]
impl Browse for Sqlite {
    async fn browse(
        &self,
        before: Option<&str>,
        sieve: &Sieve,
        visible_by: Option<Time>,
    ) -> Result<Browsed> {
        let before: i64 = before.map_or(Ok(i64::MAX), str::parse).context("no such place")?;
        let visible_by = visible_by.map_or(i64::MAX, Time::millis);
        let sieve = sieve.clone();
        self.read(move |db, now| {
            let mut select = db.prepare_cached(&format!(
                "SELECT {COLUMNS} FROM messages WHERE id < ?1 AND visible <= ?2 ORDER BY id DESC"
            ))?;
            let mut rows = select.query([before, visible_by])?;
            let mut messages = Vec::new();
            let mut budget = BrowseBudget::default();
            while let Some(row) = rows.next()? {
                let body = row.get_ref(4)?.as_bytes()?;
                let is_wanted = sieve.passes(body);
                if is_wanted {
                    messages.push(peeked(row, now)?);
                }
                if budget.is_spent_by(is_wanted.then_some(body.len())) {
                    return Ok(Browsed { messages, end: Some(place(row.get(0)?)) });
                }
            }
            Ok(Browsed { messages, end: None })
        })
        .await
    }

    async fn find(&self, wanted: &[String]) -> Result<Vec<Peeked>> {
        let wanted: HashSet<_> = wanted.iter().cloned().collect();
        self.read(move |db, now| {
            let mut select =
                db.prepare_cached(&format!("SELECT {COLUMNS} FROM messages WHERE id = ?1"))?;
            let mut found = Vec::new();
            for row in ids::candidates(db, &wanted)? {
                found.extend(select.query_row([row], |row| peeked(row, now)).optional()?);
            }
            found.retain(|message| {
                Envelope::id_in(message.delivery.body.as_bytes())
                    .is_some_and(|id| wanted.contains(&id))
            });
            Ok(found)
        })
        .await
    }

    async fn take(
        &self,
        receipts: Vec<String>,
        visibility: Duration,
    ) -> Result<Vec<Option<String>>> {
        self.write(Flush::Later, move |db, now| {
            receipts.iter().map(|receipt| take(db, receipt, now + visibility)).collect()
        })
        .await
    }
}
