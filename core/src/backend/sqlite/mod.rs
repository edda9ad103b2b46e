//! The embedded backend: one SQLite file, safe for several processes.
//!
//! One thread makes every write. It commits whatever has gathered in one transaction, so many
//! callers share the cost of one sync, and no send, delete or commit is answered before it is durable.

mod bell;
mod browse;
mod export;
mod ids;
mod queue;
mod room;
mod schema;
mod store;
mod take;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::oneshot;

pub use export::{StoredMessage, StoredRecord};

use crate::config::Topology;
use crate::time::{Clock, Time};

const PATIENCE: Duration = Duration::from_secs(30);

/// Runs inside the shared transaction, and returns what to do once that has ended.
type Task = Box<dyn FnOnce(Result<&Connection, &anyhow::Error>) -> Reply + Send>;
type Reply = Box<dyn FnOnce(Result<(), &anyhow::Error>) + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Flush {
    BeforeAnswering,
    /// With the next write that needs it. Only a power cut could undo this one meanwhile.
    Later,
}

pub struct Sqlite {
    path: PathBuf,
    topology: Topology,
    clock: Arc<dyn Clock>,
    writer: mpsc::Sender<(Task, Flush)>,
    readers: Arc<Mutex<Vec<Connection>>>,
    bell: bell::Bell,
    served: Arc<Mutex<turns::Served>>,
}

impl Sqlite {
    pub fn open(path: &Path, topology: Topology, clock: Arc<dyn Clock>) -> Result<Self> {
        let connection =
            prepare(path).with_context(|| format!("cannot open {}", path.display()))?;
        let (writer, tasks) = mpsc::channel();
        let sweeper_clock = clock.clone();
        std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || write_forever(connection, &tasks, &*sweeper_clock))?;
        let (readers, bell) = (Arc::default(), bell::Bell::beside(path));
        Ok(Self {
            path: path.into(),
            topology,
            clock,
            writer,
            readers,
            bell,
            served: Arc::default(),
        })
    }

    async fn write<T: Send + 'static>(
        &self,
        flush: Flush,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let clock = self.clock.clone();
        let task: Task = Box::new(move |connection| {
            let outcome = connection.map_err(|error| anyhow!("{error}")).and_then(|connection| {
                all_or_nothing(connection, || work(connection, clock.now()))
            });
            Box::new(move |commit| {
                let commit = commit.map_err(|error| anyhow!("{error}"));
                let _ = reply.send(outcome.and_then(|value| commit.map(|()| value)));
            })
        });
        self.writer
            .send((task, flush))
            .map_err(|_| anyhow!("the database's writer has stopped"))?;
        result.await?.with_context(|| format!("cannot write to {}", self.path.display()))
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Each connection has its own page cache, so a few serve every reader.
        static TURNS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
        let _turn = TURNS.acquire().await?;
        let (readers, path, now) = (self.readers.clone(), self.path.clone(), self.clock.now());
        let read = tokio::task::spawn_blocking(move || {
            let idle = readers.lock().pop();
            let connection = idle.map_or_else(|| connect(&path), Ok)?;
            let result = work(&connection, now);
            readers.lock().push(connection);
            result
        });
        read.await?.with_context(|| format!("cannot read {}", self.path.display()))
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

fn all_or_nothing<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // After a full disk SQLite ends the transaction itself, and a write would commit alone.
    ensure!(!connection.is_autocommit(), "an earlier write ended the transaction");
    connection.prepare_cached("SAVEPOINT task")?.execute([])?;
    let result = work();
    if connection.is_autocommit() {
        return result;
    }
    if result.is_err() {
        connection.prepare_cached("ROLLBACK TO task")?.execute([])?;
    }
    connection.prepare_cached("RELEASE task")?.execute([])?;
    result
}

fn write_forever(
    mut connection: Connection,
    tasks: &mpsc::Receiver<(Task, Flush)>,
    clock: &dyn Clock,
) {
    let mut swept = Instant::now();
    while let Ok(first) = tasks.recv() {
        let gathered: Vec<_> = std::iter::once(first).chain(tasks.try_iter().take(1000)).collect();
        let level = if gathered.iter().all(|(_, flush)| *flush == Flush::Later) {
            "NORMAL"
        } else {
            "FULL"
        };
        let transaction = connection
            .pragma_update(None, "synchronous", level)
            .and_then(|()| connection.transaction_with_behavior(TransactionBehavior::Immediate));
        let transaction = transaction.map_err(anyhow::Error::from);
        if let Ok(transaction) = &transaction
            && let Err(error) = all_or_nothing(transaction, || room::make_room(transaction))
        {
            tracing::debug!("cannot drop history to make room: {error:#}");
        }
        let replies: Vec<_> =
            gathered.into_iter().map(|(task, _)| task(transaction.as_deref())).collect();
        let outcome = transaction.and_then(|transaction| {
            if swept.elapsed() > Duration::from_secs(1) && !sweep(&transaction, clock.now())? {
                swept = Instant::now();
            }
            Ok(transaction.commit()?)
        });
        for reply in replies {
            reply(outcome.as_ref().copied());
        }
    }
}

/// Frees some expired rows, and says whether there may be more.
fn sweep(connection: &Connection, now: Time) -> Result<bool> {
    const MOST: usize = 500;
    connection.prepare_cached("DELETE FROM dedup WHERE expires <= ?1")?.execute([now.millis()])?;
    let mut expired = connection.prepare_cached(
        "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ?1 LIMIT ?2)",
    )?;
    Ok(expired.execute([now.millis(), MOST as i64])? == MOST)
}
