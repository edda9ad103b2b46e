//! The embedded backend: one SQLite file, safe for several processes.
//!
//! No send, delete or commit is answered before it is durable.

mod bell;
mod browse;
mod export;
mod ids;
mod queue;
mod readers;
mod room;
mod schema;
mod store;
mod take;
mod turns;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

pub use export::{StoredMessage, StoredRecord};

use crate::config::Topology;
use crate::time::{Clock, Time};
use readers::Readers;
use writer::{Flush, Writer};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Sqlite {
    path: PathBuf,
    topology: Topology,
    clock: Arc<dyn Clock>,
    writer: Writer,
    readers: Readers,
    bell: bell::Bell,
    served: Arc<Mutex<turns::Served>>,
}

impl Sqlite {
    pub fn open(path: &Path, topology: Topology, clock: Arc<dyn Clock>) -> Result<Self> {
        let cannot_open = || format!("cannot open {}", path.display());
        let connection = prepare(path).with_context(cannot_open)?;
        Ok(Self {
            path: path.into(),
            topology,
            writer: Writer::start(connection, clock.clone())?,
            readers: Readers::start(path).with_context(cannot_open)?,
            clock,
            bell: bell::Bell::beside(path),
            served: Arc::default(),
        })
    }

    /// All of `work`, or none of it.
    async fn write<T: Send + 'static>(
        &self,
        flush: Flush,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let written = self.writer.run(flush, |db, now| writer::alone(db, || work(db, now)));
        written.await.with_context(|| self.cannot("write to"))
    }

    /// For a few rows that an index leads to.
    async fn look_up<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let now = self.clock.now();
        self.readers.short(move |db| work(db, now)).await.with_context(|| self.cannot("read"))
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let now = self.clock.now();
        self.readers.long(move |db| work(db, now)).await.with_context(|| self.cannot("read"))
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} {}", self.path.display())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

fn prepare(path: &Path) -> Result<Connection> {
    if let Some(folder) = path.parent() {
        crate::files::create_private_folder(folder)?;
    }
    let mut connection = connect(path)?;
    schema::check_format(&connection)?;

    // SQLite does not wait for this lock itself, and several processes may start at once.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
            || started.elapsed() > PATIENCE
        {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "fullfsync", true)?;
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    connection.pragma_update(None, "journal_size_limit", 64 << 20)?;

    schema::bring_up_to_date(&mut connection)?;
    Ok(connection)
}
