//! The one thread that writes. It commits whatever has gathered in one transaction, so many callers
//! share the cost of one sync.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::room;
use crate::time::{Clock, Time};

/// Runs inside the shared transaction, and returns what to do once that has ended.
type Task = Box<dyn FnOnce(Result<&Connection, &anyhow::Error>) -> Reply + Send>;
type Reply = Box<dyn FnOnce(Result<(), &anyhow::Error>) + Send>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    BeforeAnswering,
    /// With the next write that needs it. Only a power cut could undo this one meanwhile.
    Later,
}

pub(super) struct Writer {
    tasks: mpsc::Sender<(Task, Flush)>,
    clock: Arc<dyn Clock>,
}

impl Writer {
    pub fn start(connection: Connection, clock: Arc<dyn Clock>) -> Result<Self> {
        let (tasks, gathering) = mpsc::channel();
        let its_clock = clock.clone();
        std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || write_forever(&connection, &gathering, &*its_clock))?;
        Ok(Self { tasks, clock })
    }

    /// If `work` fails, it must leave no change, as [`alone`] and [`together`] see to.
    pub async fn run<T: Send + 'static>(
        &self,
        flush: Flush,
        work: impl FnOnce(&Connection, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let clock = self.clock.clone();
        let task: Task = Box::new(move |connection| {
            let outcome = connection.map_err(|error| anyhow!("{error}")).and_then(|connection| {
                // After a full disk SQLite ends the transaction itself, and a write would commit alone.
                ensure!(!connection.is_autocommit(), "an earlier write ended the transaction");
                work(connection, clock.now())
            });
            Box::new(move |commit| {
                let commit = commit.map_err(|error| anyhow!("{error}"));
                let _ = reply.send(outcome.and_then(|value| commit.map(|()| value)));
            })
        });
        self.tasks.send((task, flush)).map_err(|_| anyhow!("the database's writer has stopped"))?;
        result.await?
    }
}

pub(super) fn execute(connection: &Connection, sql: &str) -> Result<()> {
    connection.prepare_cached(sql)?.execute([])?;
    Ok(())
}

/// If `work` fails, only its own changes are undone. That costs a copy of each page that it changes.
pub(super) fn alone<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    execute(connection, "SAVEPOINT task")?;
    let result = work();
    if connection.is_autocommit() {
        return result;
    }
    if result.is_err() {
        execute(connection, "ROLLBACK TO task")?;
    }
    execute(connection, "RELEASE task")?;
    result
}

/// If `work` fails, so does the whole transaction. It suits work that only a failing disk can stop.
pub(super) fn together<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().inspect_err(|_| roll_back(connection))
}

fn roll_back(connection: &Connection) {
    if !connection.is_autocommit()
        && let Err(error) = execute(connection, "ROLLBACK")
    {
        tracing::warn!("cannot roll a transaction back: {error:#}");
    }
}

fn write_forever(
    connection: &Connection,
    tasks: &mpsc::Receiver<(Task, Flush)>,
    clock: &dyn Clock,
) {
    let mut swept = Instant::now();
    let mut setting = Flush::BeforeAnswering;
    while let Ok(first) = tasks.recv() {
        let gathered: Vec<_> = std::iter::once(first).chain(tasks.try_iter().take(1000)).collect();
        let can_wait = gathered.iter().all(|(_, flush)| *flush == Flush::Later);
        let wanted = if can_wait { Flush::Later } else { Flush::BeforeAnswering };
        let begun = begin(connection, &mut setting, wanted).map(|()| connection);
        let replies: Vec<_> =
            gathered.into_iter().map(|(task, _)| task(begun.as_ref().copied())).collect();
        let outcome = begun.and_then(|connection| {
            ensure!(!connection.is_autocommit(), "another write ended the transaction");
            together(connection, || {
                if swept.elapsed() > Duration::from_secs(1) && !sweep(connection, clock.now())? {
                    swept = Instant::now();
                }
                execute(connection, "COMMIT")
            })
        });
        for reply in replies {
            reply(outcome.as_ref().copied());
        }
    }
}

/// `setting` is how the connection flushes now.
fn begin(connection: &Connection, setting: &mut Flush, wanted: Flush) -> Result<()> {
    if *setting != wanted {
        let level = if wanted == Flush::Later { "NORMAL" } else { "FULL" };
        connection.pragma_update(None, "synchronous", level)?;
        *setting = wanted;
    }
    execute(connection, "BEGIN IMMEDIATE")?;
    if let Err(error) = alone(connection, || room::make_room(connection)) {
        tracing::debug!("cannot drop history to make room: {error:#}");
    }
    Ok(())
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
