//! The schema's SQL, and its format version.

use std::fmt;

use anyhow::{Context, Result, ensure};

use super::connection::{Connection, explain_failure};
use crate::backend::Unfit;

/// The SQL that leads to each format from the one before. It has `"jobwick"` for the schema's name.
const MIGRATIONS: [&[&str]; 3] = [
    &[
        include_str!("sql/tables.sql"),
        include_str!("sql/common.sql"),
        include_str!("sql/pages.sql"),
        include_str!("sql/queue.sql"),
        include_str!("sql/browse.sql"),
        include_str!("sql/records.sql"),
        include_str!("sql/inbox.sql"),
        include_str!("sql/enqueue.sql"),
        include_str!("sql/tidy.sql"),
    ],
    &[include_str!("sql/event.sql")],
    &[include_str!("sql/releases.sql"), include_str!("sql/write_records.sql")],
];
const FORMAT: usize = MIGRATIONS.len();

/// Prints as its quoted name, which the config's check has found to need no escapes.
#[derive(Clone)]
pub struct Schema(String);

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

impl Schema {
    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// What makes the schema from nothing.
    pub fn sql(&self) -> String {
        self.sql_from(0)
    }

    fn sql_from(&self, format: usize) -> String {
        MIGRATIONS[format..].concat().join("\n").replace("\"jobwick\"", &self.to_string())
    }

    /// The channel of the hints has the schema's quoted name, quotes and all.
    pub(super) fn listen_sql(&self) -> String {
        format!("LISTEN \"\"{self}\"\"")
    }

    /// Zero if the schema has not been made.
    async fn format(&self, connection: &mut Connection) -> Result<usize> {
        let exists = format!(
            "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = '{}' AND tablename = 'format'",
            self.0
        );
        if connection.script(&exists).await?.is_empty() {
            return Ok(0);
        }
        let rows = connection.script(&format!("SELECT version::text FROM {self}.format")).await;
        let rows = rows.map_err(explain_failure)?;
        let row = rows.first().with_context(|| format!("the table {self}.format is empty"))?;
        let format = row.get::<&str>(0)?.parse()?;
        ensure!(
            format <= FORMAT,
            Unfit(format!(
                "the schema {self} has format {format}, from a newer Jobwick; upgrade this one"
            ))
        );
        Ok(format)
    }

    pub(super) async fn check(&self, connection: &mut Connection) -> Result<()> {
        let problem = match self.format(connection).await? {
            FORMAT => return Ok(()),
            0 => "has not been made",
            _ => "is from an older Jobwick",
        };
        Err(Unfit(format!("the schema {self} {problem}; run `jobwick provision`")).into())
    }

    /// Changes nothing, and so blocks nobody, if the schema is up to date.
    pub(super) async fn provision(&self, connection: &mut Connection) -> Result<()> {
        let lock = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('provision {self}', 0))"
        );
        connection.script(&lock).await?;
        let format = self.format(connection).await?;
        let made = connection.script(&format!("{}\nCOMMIT", self.sql_from(format))).await;
        made.map(drop).with_context(|| {
            format!(
                "cannot make the schema {self}; the role needs CREATE on the database, or an empty \
                 schema of its own, and `jobwick provision --sql` prints the SQL for someone else to run"
            )
        })
    }
}
