//! The Redis backend, which also serves Valkey. Each operation is one script in `lua/`. Every key
//! starts with `{NAME}:`, so that all share a hash slot.

mod connection;
mod doctor;
mod inbox;
mod laravel;
mod releases;
mod scripts;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use redis::{Script, ScriptInvocation};
use tokio::time::Instant;

use super::remote::{CALL_BYTES, Change, INBOX, Look, NewPage, Page, Server, ServerClock, Step};
use super::{
    Condition, Examination, Full, Inbox, Key, QueueState, Range, Record, SCAN_BYTES, Version, Write,
};
use crate::config::{Laravel, RedisUrl};
use crate::time::{MINUTE, SECOND, Time};
use connection::{Link, check_server, explain, info};
use laravel::LaravelQueue;
use scripts::{BROWSE, QUEUE, RECORDS, ROOM};

/// How long an answer that the server has room is believed.
const ROOM_KNOWN: Duration = Duration::from_millis(20);

pub struct Redis {
    link: Link,
    prefix: String,
    laravel_lists: Vec<String>,
    had_room: Mutex<Option<Instant>>,
    /// When it last said that the server's settings had become unsafe.
    warned: Mutex<Option<Instant>>,
}

/// As `pages.reply` makes it.
type PageReply = (i64, String, i64, Option<String>, bool, Vec<u8>, Vec<i32>, Vec<i32>, Vec<i64>);
/// The sort key, the version and the value.
type RecordReply = (String, Vec<u8>, Vec<u8>);

fn pages(replies: Vec<PageReply>) -> Vec<Page> {
    let page = |(id, queue, sent, group, is_blocked, bodies, slots, receives, visible)| Page {
        id,
        queue,
        sent: Time::from_millis(sent),
        group,
        is_blocked,
        bodies,
        slots,
        receives,
        visible,
    };
    replies.into_iter().map(page).collect()
}

fn record((sort, version, value): RecordReply) -> Result<Record> {
    let version = version.first_chunk().context("a stored record is damaged")?;
    Ok(Record { sort, value, version: Version(i64::from_le_bytes(*version)) })
}

fn side_by_side(hashes: &[i32]) -> Vec<u8> {
    hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect()
}

/// The scripts take an empty argument for nothing.
fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A call of one of a script's operations, which still needs its own arguments.
fn operation(
    script: &'static Script,
    keys: &[String],
    name: &str,
    clock: &ServerClock,
) -> ScriptInvocation<'static> {
    let mut call = script.key(keys);
    call.arg(name).arg(or_empty(clock.injected_millis()));
    call
}

fn add_sends(call: &mut ScriptInvocation, sends: Vec<(String, Vec<NewPage>)>) -> Result<()> {
    for (queue, pages) in sends {
        call.arg(queue).arg(pages.len());
        for page in pages {
            call.arg(page.stream).arg(or_empty(page.tenant));
            call.arg(or_empty(page.group)).arg(or_empty(page.dedup));
            call.arg(serde_json::to_string(&page.delays)?);
            call.arg(side_by_side(&page.id_hashes)).arg(page.bodies);
        }
    }
    Ok(())
}

impl Redis {
    /// It connects when it is first used.
    pub fn new(
        url: RedisUrl,
        name: &str,
        laravel: Option<&Laravel>,
        clock: Arc<ServerClock>,
    ) -> Self {
        let prefix = format!("{{{name}}}:");
        let laravel_lists = laravel.into_iter().flat_map(Laravel::lists).collect();
        let link = Link::new(url, Some(format!("{prefix}format")), clock);
        Self { link, prefix, laravel_lists, had_room: Mutex::default(), warned: Mutex::default() }
    }

    fn call(&self, script: &'static Script, name: &str) -> ScriptInvocation<'static> {
        operation(script, std::slice::from_ref(&self.prefix), name, self.clock())
    }

    /// Drops history for as long as that is needed, and helps.
    async fn make_room(&self) -> Result<bool> {
        loop {
            match self.link.try_run::<()>(&ROOM.key(&self.prefix)).await? {
                Ok(()) => return Ok(true),
                Err(error) if error.code() == Some("OOM") => {}
                Err(error) => return Err(explain(error)),
            }
            if !self.link.run::<bool>(&self.call(&RECORDS, "shed")).await? {
                return Ok(false);
            }
        }
    }
}

#[async_trait]
impl Server for Redis {
    fn clock(&self) -> &Arc<ServerClock> {
        &self.link.clock
    }

    async fn connect(&self) -> Result<()> {
        self.link.shared().await.map(drop)
    }

    async fn provision(&self) -> Result<String> {
        self.connect().await.map(|()| format!("the prefix \"{}\"", self.prefix))
    }

    async fn examine(self: Arc<Self>) -> Result<Examination> {
        doctor::examine(self).await
    }

    async fn send(&self, queue: &str, pages: Vec<NewPage>) -> Result<()> {
        let mut call = self.call(&QUEUE, "send");
        add_sends(&mut call, vec![(queue.into(), pages)])?;
        self.link.run(&call).await
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        visibility: Duration,
        last_lane: i32,
    ) -> Result<(Vec<Page>, i32)> {
        let mut call = self.call(&QUEUE, "receive");
        call.arg(queue).arg(last_lane).arg(most).arg(CALL_BYTES).arg(visibility.as_millis() as u64);
        let (replies, last_lane) = self.link.run(&call).await?;
        Ok((pages(replies), last_lane))
    }

    async fn change(&self, step: Step, changes: &[Change]) -> Result<Vec<i32>> {
        let mut call = self.call(&QUEUE, "change");
        call.arg(step.name());
        for run in Change::by_page(changes) {
            let numbers =
                |change: &Change| [change.slot.into(), change.receives.into(), change.hide_for];
            let numbers: Vec<i64> = run.iter().flat_map(numbers).collect();
            call.arg(run[0].page).arg(run[0].sent).arg(serde_json::to_string(&numbers)?);
        }
        self.link.run(&call).await
    }

    async fn count(&self, queue: &str) -> Result<QueueState> {
        loop {
            let (total, hidden, delayed, oldest, is_stale): (_, _, _, _, bool) =
                self.link.run(self.call(&BROWSE, "count").arg(queue)).await?;
            if !is_stale {
                return Ok(QueueState::counted(total, hidden, delayed, oldest));
            }
        }
    }

    async fn queues_in_use(&self) -> Result<Vec<String>> {
        self.link.run(&self.call(&BROWSE, "queues_in_use")).await
    }

    async fn pages_up_to(&self, last: i64, most: usize) -> Result<Vec<Page>> {
        let mut call = self.call(&BROWSE, "pages_up_to");
        self.link.run(call.arg(last).arg(most).arg(CALL_BYTES)).await.map(pages)
    }

    async fn pages_with(&self, id_hashes: &[i32]) -> Result<Vec<i64>> {
        let (mut all, mut cursor) = (Vec::new(), 0);
        loop {
            let mut call = self.call(&BROWSE, "pages_with");
            call.arg(cursor).arg(side_by_side(id_hashes));
            let (next, some): (u64, Vec<i64>) = self.link.run(&call).await?;
            all.extend(some);
            if next == 0 {
                return Ok(all);
            }
            cursor = next;
        }
    }

    async fn pages(&self, ids: &[i64]) -> Result<Vec<Page>> {
        self.link.run(self.call(&BROWSE, "read_pages").arg(ids)).await.map(pages)
    }

    async fn look(&self) -> Result<Look> {
        let asked = Instant::now();
        let (ready, wait, time) = self.link.run(&self.call(&BROWSE, "look")).await?;
        self.clock().correct(asked, time);
        Ok(Look::new(ready, wait))
    }

    /// A blocking read needs no right beyond the keys, as a subscription would.
    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Result<()> {
        type Entry = (String, Vec<Vec<u8>>);
        let mut connection = self.link.open_checked().await?;
        let [inbox, hints] = ["inbox", "hints"].map(|name| format!("{}{name}", self.prefix));
        let mut read = redis::cmd("XREAD");
        read.arg("COUNT").arg(1).arg("BLOCK").arg((5 * SECOND).as_millis() as u64);
        read.arg("STREAMS").arg(&inbox).arg(&hints).arg("$").arg("$");
        loop {
            let streams: Option<Vec<(String, Vec<Entry>)>> =
                read.query_async(&mut connection).await?;
            for (stream, entries) in streams.unwrap_or_default() {
                let queue = entries.first().and_then(|(_, fields)| fields.last());
                match queue.filter(|_| stream == hints) {
                    Some(queue) => hear(&String::from_utf8_lossy(queue)),
                    None => hear(INBOX),
                }
            }
        }
    }

    async fn tidy(&self) -> Result<bool> {
        self.make_room().await?;
        self.link.run(&self.call(&RECORDS, "sweep")).await
    }

    /// A worker that runs already goes on, since a backlog would only give Redis more to evict.
    async fn inspect(&self) -> Result<()> {
        let facts = info(&mut self.link.shared().await?.1).await?;
        let mut warned = self.warned.lock();
        if let Err(unfit) = check_server(&facts)
            && warned.is_none_or(|then| then.elapsed() > MINUTE)
        {
            tracing::error!("{unfit}");
            *warned = Some(Instant::now());
        }
        Ok(())
    }

    async fn check_room(&self) -> Result<()> {
        if self.had_room.lock().is_some_and(|then| then.elapsed() < ROOM_KNOWN) {
            return Ok(());
        }
        if !self.make_room().await? {
            bail!(Full);
        }
        *self.had_room.lock() = Some(Instant::now());
        Ok(())
    }

    fn inboxes(self: Arc<Self>) -> Vec<Arc<dyn Inbox>> {
        let laravel = |list: &String| Arc::new(LaravelQueue::new(self.clone(), list.clone())) as _;
        [self.clone() as Arc<dyn Inbox>]
            .into_iter()
            .chain(self.laravel_lists.iter().map(laravel))
            .collect()
    }

    async fn read_records(&self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        let mut call = self.call(&RECORDS, "read");
        for key in keys {
            call.arg(&key.partition).arg(&key.sort);
        }
        let found: Vec<Option<RecordReply>> = self.link.run(&call).await?;
        found.into_iter().map(|found| found.map(record).transpose()).collect()
    }

    async fn scan_records(
        &self,
        partition: &str,
        range: &Range,
        most: usize,
    ) -> Result<Vec<Record>> {
        let (after, before) = range.bounds();
        let (start, stop) = if range.backwards { (before, after) } else { (after, before) };
        let mut call = self.call(&RECORDS, "scan");
        call.arg(partition).arg(start).arg(stop).arg(range.backwards).arg(most).arg(SCAN_BYTES);
        self.link.run::<Vec<RecordReply>>(&call).await?.into_iter().map(record).collect()
    }

    /// Only the server's own settings say when a write is synced.
    async fn write_records(&self, commits: &[Vec<Write>], _synced: bool) -> Result<Vec<i32>> {
        let mut call = self.call(&RECORDS, "write");
        for writes in commits {
            call.arg(writes.len());
            for Write { key, op, condition } in writes {
                let expected = match condition {
                    Condition::Is(version) => version.0.to_le_bytes().to_vec(),
                    Condition::Any | Condition::Absent => Vec::new(),
                };
                call.arg(&key.partition).arg(&key.sort).arg(condition.name()).arg(expected);
                call.arg(op.name())
                    .arg(&*op.content())
                    .arg(or_empty(op.expires().map(Time::millis)));
                call.arg(&Version::fresh().0.to_le_bytes()[..]);
            }
        }
        self.link.run(&call).await
    }
}
