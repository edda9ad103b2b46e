//! The connections that read.
//!
//! Starting a read costs more than fetching a few rows: it takes file locks, and empties the
//! connection's cache if anything has been written. So short reads that come together share one
//! transaction, on a thread of their own. A long read gets another thread, and holds up none.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

use super::connect;
use super::writer::execute;

/// Returns what to do once the others of its transaction have been read.
type Task = Box<dyn FnOnce(Result<&Connection, &anyhow::Error>) -> Reply + Send>;
type Reply = Box<dyn FnOnce() + Send>;

pub(super) struct Readers {
    path: PathBuf,
    short: mpsc::Sender<Task>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

impl Readers {
    pub fn start(path: &Path) -> Result<Self> {
        let (short, gathering) = mpsc::channel();
        let connection = connect(path)?;
        std::thread::Builder::new()
            .name("sqlite-reader".into())
            .spawn(move || read_forever(&connection, &gathering))?;
        Ok(Self { path: path.into(), short, idle: Arc::default() })
    }

    pub async fn short<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let task: Task = Box::new(move |connection| {
            let outcome = connection.map_err(|error| anyhow!("{error}")).and_then(work);
            Box::new(move || drop(reply.send(outcome)))
        });
        self.short.send(task).map_err(|_| anyhow!("the database's reader has stopped"))?;
        result.await?
    }

    pub async fn long<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Each connection has its own page cache, so a few serve every reader.
        static TURNS: Semaphore = Semaphore::const_new(4);
        let _turn = TURNS.acquire().await?;
        let (idle, path) = (self.idle.clone(), self.path.clone());
        let read = tokio::task::spawn_blocking(move || {
            let spare = idle.lock().pop();
            let connection = spare.map_or_else(|| connect(&path), Ok)?;
            let result = work(&connection);
            idle.lock().push(connection);
            result
        });
        read.await?
    }
}

fn read_forever(connection: &Connection, tasks: &mpsc::Receiver<Task>) {
    while let Ok(first) = tasks.recv() {
        // The transaction begins after the last has come, and so each sees all earlier commits.
        let gathered: Vec<_> = std::iter::once(first).chain(tasks.try_iter().take(500)).collect();
        let begun = execute(connection, "BEGIN").map(|()| connection);
        let replies: Vec<_> =
            gathered.into_iter().map(|task| task(begun.as_ref().copied())).collect();
        if !connection.is_autocommit()
            && let Err(error) = execute(connection, "ROLLBACK")
        {
            tracing::warn!("cannot end a read: {error:#}");
        }
        replies.into_iter().for_each(|reply| reply());
    }
}
