//! An imitation of SQS, with receive counts, redrive and FIFO groups. Nothing in it expires.
//!
//! A receipt is the row's id and its receive count, so a stale one changes nothing.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};
use tokio::time::Instant;

use super::take::{IS_READY, take, unblock_next};
use super::turns::{Dealer, TIMED};
use super::{Flush, Sqlite, ids};
use crate::backend::queue::check_hiding;
use crate::backend::{Browse, CallLimits, Delivery, Outgoing, Queue, QueueState};
use crate::batcher::all_failed;
use crate::config::QueueSpec;
use crate::time::{MINUTE, Time};

impl Sqlite {
    /// Runs `work` on all entries in one durable write.
    async fn each<T: Send + 'static>(
        &self,
        queue: &str,
        entries: Vec<T>,
        work: impl FnOnce(&Connection, &QueueSpec, Vec<T>, Time) -> Result<Vec<Result<()>>>
        + Send
        + 'static,
    ) -> Vec<Result<()>> {
        let count = entries.len();
        let results = async {
            let spec = self.topology.resolve(queue)?;
            self.write(Flush::BeforeAnswering, move |db, now| work(db, &spec, entries, now)).await
        };
        results.await.unwrap_or_else(|error| all_failed(count, &error))
    }

    /// How long until the next message is ready.
    async fn next_ready(&self, queue: String) -> Result<Option<Duration>> {
        self.look_up(move |db, now| {
            let mut ready = db.prepare_cached(&format!(
                "SELECT 1 FROM messages WHERE queue = ?1 AND blocked = 0 AND turn >= 0 AND {IS_READY}"
            ))?;
            if ready.exists(params![queue, now.millis()])? {
                return Ok(Some(Duration::ZERO));
            }
            let mut first = db.prepare_cached(
                "SELECT min(visible) FROM messages WHERE queue = ?1 AND blocked = 0 AND turn = ?2",
            )?;
            let visible: Option<i64> = first.query_row(params![queue, TIMED], |row| row.get(0))?;
            Ok(visible.map(|visible| Time::from_millis(visible) - now))
        })
        .await
    }
}

/// An entry may fail alone. A failure of the database fails them all.
fn one_by_one<T>(
    entries: Vec<T>,
    mut work: impl FnMut(T) -> Result<()>,
) -> Result<Vec<Result<()>>> {
    let result = |entry| match work(entry) {
        Err(error) if error.is::<rusqlite::Error>() => Err(error),
        entrys_own => Ok(entrys_own),
    };
    entries.into_iter().map(result).collect()
}

fn insert_all(
    db: &Connection,
    spec: &QueueSpec,
    messages: Vec<Outgoing>,
    now: Time,
) -> Result<Vec<Result<()>>> {
    let mut dealer = Dealer::new(db, &spec.name);
    let results = one_by_one(messages, |message| insert(db, spec, &mut dealer, message, now))?;
    dealer.save()?;
    Ok(results)
}

fn insert(
    db: &Connection,
    spec: &QueueSpec,
    dealer: &mut Dealer,
    message: Outgoing,
    now: Time,
) -> Result<()> {
    let Outgoing { body, delay, group, dedup, fair } = message.checked(spec)?;
    let mut blocked = false;
    if spec.fifo {
        let mut remember = db.prepare_cached(
            "INSERT INTO dedup VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET expires = ?3 WHERE expires <= ?4",
        )?;
        let until = now + 5 * MINUTE;
        if remember.execute(params![spec.name, dedup, until.millis(), now.millis()])? == 0 {
            return Ok(());
        }
        let mut ahead =
            db.prepare_cached("SELECT 1 FROM messages WHERE queue = ?1 AND grp = ?2")?;
        blocked = ahead.exists(params![spec.name, group])?;
    }
    let fair = fair.unwrap_or_default();
    let stream = i64::from(fair.stream());
    let tenant = fair.tenant.map(u64::cast_signed);
    let turn = if blocked || !delay.is_zero() { TIMED } else { dealer.next(stream, tenant)? };
    let mut insert = db.prepare_cached(
        "INSERT INTO messages (queue, visible, sent, grp, blocked, body, turn, stream, tenant)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
    )?;
    let visible = (now + delay).millis();
    insert.execute(params![
        spec.name,
        visible,
        now.millis(),
        group,
        blocked,
        body,
        turn,
        stream,
        tenant
    ])?;
    ids::note_insert(db, db.last_insert_rowid())
}

pub(super) fn parse_receipt(receipt: &str) -> Result<(i64, u32)> {
    let parsed = receipt.split_once(':').and_then(|(id, n)| id.parse().ok().zip(n.parse().ok()));
    parsed.context("the receipt is not valid")
}

fn delete_all(
    db: &Connection,
    spec: &QueueSpec,
    receipts: Vec<String>,
    _: Time,
) -> Result<Vec<Result<()>>> {
    // The queue may have been a FIFO queue when its messages were sent.
    let mut grouped = db.prepare_cached(
        "SELECT 1 FROM messages INDEXED BY messages_grouped WHERE queue = ?1 AND grp IS NOT NULL",
    )?;
    let has_groups = grouped.exists([&spec.name])?;
    one_by_one(receipts, |receipt| delete(db, spec, receipt, has_groups))
}

fn delete(db: &Connection, spec: &QueueSpec, receipt: String, has_groups: bool) -> Result<()> {
    let (id, receives) = parse_receipt(&receipt)?;
    let this = params![id, receives, spec.name];
    let mut group = None::<String>;
    if has_groups {
        let mut select = db.prepare_cached(
            "SELECT grp FROM messages WHERE id = ?1 AND receives = ?2 AND queue = ?3",
        )?;
        group = select.query_row(this, |row| row.get(0)).optional()?.flatten();
    }
    db.prepare_cached("DELETE FROM messages WHERE id = ?1 AND receives = ?2 AND queue = ?3")?
        .execute(this)?;
    group.map_or(Ok(()), |group| unblock_next(db, &spec.name, &group))
}

fn hide(db: &Connection, spec: &QueueSpec, entry: (String, Duration), now: Time) -> Result<()> {
    let (id, receives) = parse_receipt(&entry.0)?;
    check_hiding(entry.1)?;
    let mut update = db.prepare_cached(
        "UPDATE messages SET visible = ?4 WHERE id = ?1 AND receives = ?2 AND queue = ?3",
    )?;
    match update.execute(params![id, receives, spec.name, (now + entry.1).millis()])? {
        0 => Err(anyhow!("the message was deleted, or received again")),
        _ => Ok(()),
    }
}

#[async_trait]
impl Queue for Sqlite {
    fn call_limits(&self) -> CallLimits {
        CallLimits::OWN_QUEUE
    }

    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let results = self.each(queue, messages, insert_all).await;
        self.bell.ring();
        results
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>> {
        let (spec, give_up) = (self.topology.resolve(queue)?, Instant::now() + wait);
        loop {
            let arrived = self.bell.listen();
            // A read takes no lock, so idle workers do not hold up a sender.
            let (next, left) =
                (self.next_ready(spec.name.clone()).await?, give_up - Instant::now());
            if next == Some(Duration::ZERO) {
                let (spec, served) = (spec.clone(), self.served.clone());
                // If a receive is undone, its messages are merely delivered again.
                let taken = self
                    .write(Flush::Later, move |db, now| {
                        take(db, &spec, &mut served.lock(), most, visibility, now)
                    })
                    .await?;
                if !taken.is_empty() {
                    return Ok(taken);
                }
            } else if let Some(next) = next.filter(|next| *next <= left) {
                let _ = tokio::time::timeout(next, arrived).await;
            } else if left.is_zero() || tokio::time::timeout(left, arrived).await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>> {
        let results = self.each(queue, receipts, delete_all).await;
        if self.topology.get(queue).is_ok_and(|spec| spec.fifo) {
            self.bell.ring_here();
        }
        results
    }

    async fn hide(&self, queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>> {
        self.each(queue, entries, |db, spec, entries, now| {
            one_by_one(entries, |entry| hide(db, spec, entry, now))
        })
        .await
    }

    async fn state(&self, queue: &str) -> Result<QueueState> {
        let spec = self.topology.resolve(queue)?;
        self.read(move |db, now| {
            // One statement, so that a message that moves meanwhile is counted once.
            let mut count = db.prepare_cached(
                "SELECT
                    (SELECT count(*) FROM messages WHERE queue = ?1),
                    (SELECT count(*) FROM messages
                     WHERE queue = ?1 AND blocked = 0 AND turn = ?3 AND visible > ?2),
                    (SELECT count(*) FROM messages
                     WHERE queue = ?1 AND blocked = 0 AND turn = ?3 AND visible > ?2 AND receives = 0),
                    (SELECT min(visible) FROM messages
                     WHERE queue = ?1 AND blocked = 0 AND visible <= ?2)",
            )?;
            Ok(count.query_row(params![spec.name, now.millis(), TIMED], |row| {
                let (waiting, delayed): (i64, i64) = (row.get(1)?, row.get(2)?);
                let counted = QueueState::counted(row.get(0)?, waiting - delayed, delayed, row.get(3)?);
                Ok(QueueState { max_receives: spec.max_receives, ..counted })
            })?)
        })
        .await
    }

    fn browser(&self) -> Option<&dyn Browse> {
        Some(self)
    }

    async fn in_use(&self) -> Result<Vec<String>> {
        self.read(|db, _| {
            // One seek of the index for each queue, however long it is.
            let mut next = db.prepare_cached("SELECT min(queue) FROM messages WHERE queue > ?1")?;
            let mut queues: Vec<String> = Vec::new();
            while let Some(queue) =
                next.query_row([queues.last().map_or("", String::as_str)], |row| row.get(0))?
            {
                queues.push(queue);
            }
            Ok(queues)
        })
        .await
    }
}
