//! The PostgreSQL backend. Each operation is one call of a function in `sql/`, so it takes one round
//! trip, holds no lock while the network is slow, and is planned once though no statement is named.

mod connection;
mod doctor;
mod inbox;
mod pool;
mod releases;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use postgres_types::Type;
use tokio::time::Instant;

pub use schema::Schema;

use super::remote::{CALL_BYTES, Change, Look, NewPage, Page, Server, ServerClock, Step};
use super::{
    Condition, Examination, Inbox, Key, QueueState, Range, Record, SCAN_BYTES, Version, Write,
};
use crate::config::DatabaseUrl;
use crate::time::Time;
use connection::{Parameter, Row, Statements};
use pool::{Connector, Pool};

const MOST_BYTES: Parameter = (&(CALL_BYTES as i64), Type::INT8);

pub struct Postgres {
    pool: Pool,
}

impl Postgres {
    /// It connects when it is first used.
    pub fn new(url: DatabaseUrl, name: &str, connections: usize, clock: Arc<ServerClock>) -> Self {
        Self { pool: Pool::new(Connector::new(url, Schema::named(name), clock), connections) }
    }

    /// Calls a function that depends on the time.
    async fn call(&self, function: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let test_time = self.clock().injected_millis();
        let first: Parameter = (&test_time, Type::INT8);
        self.pool.call(function, &[&[first], parameters].concat()).await
    }

    fn add_send(&self, to: &mut Statements, queue: &str, pages: &[NewPage]) -> Result<()> {
        let delays: Vec<_> = pages.iter().flat_map(|page| &page.delays).collect();
        let hashes: Vec<_> = pages.iter().flat_map(|page| &page.id_hashes).collect();
        let parameters: [Parameter; _] = [
            (&self.clock().injected_millis(), Type::INT8),
            (&queue, Type::TEXT),
            (&column(pages, |page| page.stream), Type::INT4_ARRAY),
            (&column(pages, |page| page.tenant), Type::INT8_ARRAY),
            (&column(pages, |page| &page.group), Type::TEXT_ARRAY),
            (&column(pages, |page| &page.dedup), Type::TEXT_ARRAY),
            (&column(pages, |page| &page.bodies), Type::BYTEA_ARRAY),
            (&ends(pages.iter().map(|page| page.delays.len())), Type::INT4_ARRAY),
            (&delays, Type::INT8_ARRAY),
            (&hashes, Type::INT4_ARRAY),
        ];
        self.pool.add(to, "send", &parameters)
    }
}

fn only(rows: Vec<Row>) -> Result<Row> {
    rows.into_iter().next().context("PostgreSQL gave no answer")
}

/// One field of each item, as a parameter's array.
fn column<'a, T: 'a, U>(
    items: impl IntoIterator<Item = &'a T>,
    field: impl Fn(&'a T) -> U,
) -> Vec<U> {
    items.into_iter().map(field).collect()
}

/// The last place of each run, counted from 1 through all of them.
fn ends(lengths: impl Iterator<Item = usize>) -> Vec<i32> {
    let add = |end: &mut i32, length| {
        *end += length as i32;
        Some(*end)
    };
    lengths.scan(0, add).collect()
}

/// Reads rows of the type `messages`.
fn pages(rows: &[Row]) -> Result<Vec<Page>> {
    let page = |row: &Row| {
        Ok(Page {
            id: row.get(0)?,
            queue: row.get(1)?,
            sent: Time::from_millis(row.get(2)?),
            group: row.get(3)?,
            is_blocked: row.get(4)?,
            bodies: row.get(5)?,
            slots: row.get(6)?,
            receives: row.get(7)?,
            visible: row.get(8)?,
        })
    };
    rows.iter().map(page).collect()
}

#[async_trait]
impl Server for Postgres {
    fn clock(&self) -> &Arc<ServerClock> {
        &self.pool.connector().clock
    }

    async fn connect(&self) -> Result<()> {
        self.pool.connect().await.map(drop)
    }

    async fn provision(&self) -> Result<String> {
        let connector = self.pool.connector();
        connector.schema.provision(&mut connector.open().await?.connection).await?;
        Ok(format!("schema {}", connector.schema))
    }

    async fn examine(self: Arc<Self>) -> Result<Examination> {
        doctor::examine(self.pool.connector()).await
    }

    async fn send(&self, queue: &str, pages: Vec<NewPage>) -> Result<()> {
        let mut statements = Statements::default();
        self.add_send(&mut statements, queue, &pages)?;
        self.pool.run(statements).await.map(drop)
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        visibility: Duration,
        last_lane: i32,
    ) -> Result<(Vec<Page>, i32)> {
        let parameters: [Parameter; _] = [
            (&queue, Type::TEXT),
            (&(most as i32), Type::INT4),
            MOST_BYTES,
            (&(visibility.as_millis() as i64), Type::INT8),
            (&last_lane, Type::INT4),
        ];
        let rows = self.call("receive", &parameters).await?;
        Ok((pages(&rows)?, rows.last().map_or(Ok(last_lane), |row| row.get(9))?))
    }

    async fn change(&self, step: Step, changes: &[Change]) -> Result<Vec<i32>> {
        let by_page: Vec<_> = Change::by_page(changes).collect();
        let parameters: [Parameter; _] = [
            (&step.name(), Type::TEXT),
            (&column(&by_page, |run| run[0].page), Type::INT8_ARRAY),
            (&column(&by_page, |run| run[0].sent), Type::INT8_ARRAY),
            (&ends(by_page.iter().map(|run| run.len())), Type::INT4_ARRAY),
            (&column(changes, |change| change.slot), Type::INT4_ARRAY),
            (&column(changes, |change| change.receives), Type::INT4_ARRAY),
            (&column(changes, |change| change.hide_for), Type::INT8_ARRAY),
        ];
        self.call("change", &parameters).await?.iter().map(|row| row.get(0)).collect()
    }

    async fn count(&self, queue: &str) -> Result<QueueState> {
        let row = only(self.call("count_messages", &[(&queue, Type::TEXT)]).await?)?;
        Ok(QueueState::counted(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
    }

    async fn queues_in_use(&self) -> Result<Vec<String>> {
        self.pool.call("queues_in_use", &[]).await?.iter().map(|row| row.get(0)).collect()
    }

    async fn pages_up_to(&self, last: i64, most: usize) -> Result<Vec<Page>> {
        let parameters: [Parameter; _] =
            [(&last, Type::INT8), (&(most as i32), Type::INT4), MOST_BYTES];
        pages(&self.pool.call("pages_up_to", &parameters).await?)
    }

    async fn pages_with(&self, id_hashes: &[i32]) -> Result<Vec<i64>> {
        let rows = self.pool.call("pages_with", &[(&id_hashes, Type::INT4_ARRAY)]).await?;
        rows.iter().map(|row| row.get(0)).collect()
    }

    async fn pages(&self, ids: &[i64]) -> Result<Vec<Page>> {
        pages(&self.pool.call("read_pages", &[(&ids, Type::INT8_ARRAY)]).await?)
    }

    async fn look(&self) -> Result<Look> {
        let asked = Instant::now();
        let row = only(self.call("look", &[]).await?)?;
        self.clock().correct(asked, row.get(2)?);
        Ok(Look::new(row.get(0)?, row.get(1)?))
    }

    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Result<()> {
        let connector = self.pool.connector();
        loop {
            let mut session = connector.open().await?;
            // A pooler would give the hints to whichever of its clients has that session next.
            if session.is_pooled {
                return Ok(());
            }
            let connection = &mut session.connection;
            connection.script(&connector.schema.listen_sql()).await?;
            // A server that has been replaced may keep the socket open and say nothing.
            let quiet = crate::time::MINUTE;
            while let Ok(queue) = tokio::time::timeout(quiet, connection.notification()).await {
                hear(&queue?);
            }
        }
    }

    async fn tidy(&self) -> Result<bool> {
        only(self.call("tidy", &[]).await?)?.get(0)
    }

    async fn inspect(&self) -> Result<()> {
        self.pool.call("look_below_floors", &[]).await.map(drop)
    }

    fn inboxes(self: Arc<Self>) -> Vec<Arc<dyn Inbox>> {
        vec![self]
    }

    async fn read_records(&self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        let parameters: [Parameter; _] = [
            (&column(keys, |key| key.partition.as_bytes()), Type::BYTEA_ARRAY),
            (&column(keys, |key| key.sort.as_bytes()), Type::BYTEA_ARRAY),
        ];
        let mut records = vec![None; keys.len()];
        for row in self.call("read_records", &parameters).await? {
            let place = row.get::<i32>(0)? as usize - 1;
            let sort = keys[place].sort.clone();
            records[place] =
                Some(Record { sort, version: Version(row.get(1)?), value: row.get(2)? });
        }
        Ok(records)
    }

    async fn scan_records(
        &self,
        partition: &str,
        range: &Range,
        most: usize,
    ) -> Result<Vec<Record>> {
        let (after, before) = range.bounds();
        let parameters: [Parameter; _] = [
            (&partition.as_bytes(), Type::BYTEA),
            (&after.as_bytes(), Type::BYTEA),
            (&before.as_bytes(), Type::BYTEA),
            (&range.backwards, Type::BOOL),
            (&(most as i32), Type::INT4),
            (&(SCAN_BYTES as i64), Type::INT8),
        ];
        let record = |row: &Row| {
            let sort = String::from_utf8(row.get(0)?)?;
            Ok(Record { sort, version: Version(row.get(1)?), value: row.get(2)? })
        };
        self.call("scan_records", &parameters).await?.iter().map(record).collect()
    }

    async fn write_records(&self, commits: &[Vec<Write>], synced: bool) -> Result<Vec<i32>> {
        let writes = || commits.iter().flatten();
        let expected = |write: &Write| match write.condition {
            Condition::Is(version) => Some(version.0),
            Condition::Any | Condition::Absent => None,
        };
        let parameters: [Parameter; _] = [
            (&synced, Type::BOOL),
            (&ends(commits.iter().map(Vec::len)), Type::INT4_ARRAY),
            (&column(writes(), |write| write.key.partition.as_bytes()), Type::BYTEA_ARRAY),
            (&column(writes(), |write| write.key.sort.as_bytes()), Type::BYTEA_ARRAY),
            (&column(writes(), |write| write.condition.name()), Type::TEXT_ARRAY),
            (&column(writes(), expected), Type::INT8_ARRAY),
            (&column(writes(), |write| write.op.name()), Type::TEXT_ARRAY),
            (&column(writes(), |write| write.op.content()), Type::BYTEA_ARRAY),
            (&column(writes(), |write| write.op.expires().map(Time::millis)), Type::INT8_ARRAY),
            (&column(writes(), |_| Version::fresh().0), Type::INT8_ARRAY),
        ];
        self.call("write_records", &parameters).await?.iter().map(|row| row.get(0)).collect()
    }
}
