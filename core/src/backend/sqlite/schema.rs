//! The tables of the embedded database.

use anyhow::{Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

use super::turns::TIMED;

/// The format that this release writes, and the newest that it opens.
const FORMAT: i64 = 1;

const SCHEMA: &str = "
    CREATE TABLE messages (
        id       INTEGER PRIMARY KEY AUTOINCREMENT,
        queue    TEXT NOT NULL,
        visible  INTEGER NOT NULL,
        sent     INTEGER NOT NULL,
        receives INTEGER NOT NULL DEFAULT 0,
        -- In a FIFO group, all but the oldest message wait with `blocked` set.
        grp      TEXT,
        blocked  INTEGER NOT NULL DEFAULT 0,
        body     TEXT NOT NULL
    ) STRICT;
    CREATE INDEX messages_due ON messages (queue, blocked, visible);
    CREATE INDEX messages_grouped ON messages (queue, grp) WHERE grp IS NOT NULL;
    CREATE TABLE dedup (
        queue TEXT NOT NULL, id TEXT NOT NULL, expires INTEGER NOT NULL, PRIMARY KEY (queue, id)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX dedup_expiring ON dedup (expires);
    CREATE TABLE records (
        part    TEXT NOT NULL,
        sort    TEXT NOT NULL,
        version INTEGER NOT NULL,
        expires INTEGER,
        value   BLOB NOT NULL,
        PRIMARY KEY (part, sort)
    ) STRICT;
    CREATE INDEX records_expiring ON records (expires) WHERE expires IS NOT NULL;
";

/// What fair turns add. Every new column has a default, so the format stays 1, and a worker that
/// does not know them can share the file during an upgrade.
fn fair_turns() -> String {
    format!(
        "
    ALTER TABLE messages ADD COLUMN turn INTEGER NOT NULL DEFAULT {TIMED};
    ALTER TABLE messages ADD COLUMN stream INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE messages ADD COLUMN tenant INTEGER;
    CREATE INDEX messages_in_turn ON messages (queue, blocked, turn, visible);
    DROP INDEX messages_due;
    -- The last turn of each tenant that has messages ready.
    CREATE TABLE tenants (
        queue TEXT NOT NULL, stream INTEGER NOT NULL, tenant INTEGER NOT NULL, last INTEGER NOT NULL,
        PRIMARY KEY (queue, stream, tenant)
    ) STRICT, WITHOUT ROWID;
"
    )
}

/// See `ids.rs`. Rows that a worker sends without knowing this table are still found.
const MESSAGE_IDS: &str = "CREATE TABLE IF NOT EXISTS message_ids (block INTEGER PRIMARY KEY, hashes BLOB NOT NULL) STRICT";

/// Zero for a new file.
pub(super) fn check_format(db: &Connection) -> Result<i64> {
    let found: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(found <= FORMAT, "it has format {found}, from a newer Jobwick; upgrade this one");
    Ok(found)
}

/// `Connection::table_exists` would answer from the schema as this connection last read it, and
/// miss what another process has added since.
fn has_table(db: &Connection, name: &str) -> Result<bool> {
    Ok(db.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?1")?.exists([name])?)
}

pub(super) fn bring_up_to_date(db: &mut Connection) -> Result<()> {
    if has_table(db, "message_ids")? {
        return Ok(());
    }
    // Several processes may start at once, so it looks again with the lock held.
    let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if check_format(&setup)? == 0 {
        setup.execute_batch(SCHEMA)?;
        setup.pragma_update(None, "user_version", FORMAT)?;
    }
    if !has_table(&setup, "tenants")? {
        setup.execute_batch(&fair_turns())?;
    }
    setup.execute_batch(MESSAGE_IDS)?;
    Ok(setup.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_that_start_together_all_open_a_new_file_or_a_released_one() {
        for round in 0..40 {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("jobwick.db");
            if round % 2 == 1 {
                let released = Connection::open(&path).unwrap();
                released.execute_batch(SCHEMA).unwrap();
                released.pragma_update(None, "user_version", FORMAT).unwrap();
            }
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| super::super::prepare(&path).unwrap());
                }
            });
        }
    }
}
