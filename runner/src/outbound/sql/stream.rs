//! Statements whose rows stream. The connection is lent to a task, which stays a page ahead.
//!
//! A connection runs one statement at a time. If another needs it, the rest of the rows move to a
//! temporary file, so a handler may write as it reads, in one transaction and behind any pooler.

use std::io::{self, SeekFrom};
use std::sync::Arc;

use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::values::{Parameter, Rows, given_up};
use super::{Databases, Session, Sessions, Statement};
use crate::config::JobType;
use crate::job::{Fault, Kind};
use crate::limits;
use crate::outbound::CallError;
use crate::outbound::contacts::Contacts;
use crate::outbound::effects::only_reads;

pub(super) struct Lent {
    stream: u32,
    pub is_in_transaction: bool,
    stop: CancellationToken,
    task: AbortOnDropHandle<(Session, Result<(), CallError>)>,
}

impl Lent {
    pub async fn end(self) {
        self.stop.cancel();
        if let Ok((session, _)) = self.task.await {
            session.end().await;
        }
    }
}

pub(super) struct Stream {
    database: String,
    /// The statement's pages, for as long as it has the connection.
    live: Option<mpsc::Receiver<Rows>>,
    /// The pages that had not been fetched when it gave the connection back, one on each line.
    spool: Option<BufReader<File>>,
    /// It comes after the last page.
    failure: Option<Fault>,
}

async fn spool(pages: &mut mpsc::Receiver<Rows>) -> io::Result<Option<BufReader<File>>> {
    let (mut file, mut size) = (None, 0);
    while let Some(page) = pages.recv().await {
        let line = serde_json::to_string(&page)? + "\n";
        size += line.len() as u64;
        if size > limits::ROW_SPOOL {
            let limit = limits::bytes(limits::ROW_SPOOL as usize);
            return Err(io::Error::other(format!("they are over {limit}")));
        }
        let file = match &mut file {
            Some(file) => file,
            None => file.insert(File::from_std(tempfile::tempfile()?)),
        };
        file.write_all(line.as_bytes()).await?;
    }
    let Some(mut file) = file else { return Ok(None) };
    file.flush().await?;
    file.seek(SeekFrom::Start(0)).await?;
    Ok(Some(BufReader::with_capacity(limits::ROW_PAGE, file)))
}

async fn next_spooled(spool: &mut BufReader<File>) -> io::Result<Option<Rows>> {
    let mut line = String::new();
    if spool.read_line(&mut line).await? == 0 {
        return Ok(None);
    }
    let mut rows: Rows = serde_json::from_str(&line)?;
    rows.bytes = line.len();
    Ok(Some(rows))
}

fn cannot_spool(error: io::Error) -> Fault {
    let message = format!(
        "a stream's rows cannot wait in a temporary file while another statement runs: {error}; read the stream to its end first"
    );
    Fault::new(Kind::Error, message)
}

impl Sessions {
    pub async fn open_stream(
        &mut self,
        id: u32,
        databases: &Databases,
        job: &Arc<JobType>,
        Statement { database, sql, parameters }: Statement<'_>,
        contacts: &Contacts,
    ) -> Result<(), Fault> {
        let parameters = Parameter::read_all(parameters)?;
        self.session(databases, database, contacts).await?;
        let mut session = self.idle.remove(database).expect("it was opened above");
        contacts.effects().note(session.writes.lasts(sql));
        let is_in_transaction = session.writes.is_in_transaction();

        let may_write = !only_reads(sql);
        let (pages, live) = mpsc::channel(1);
        let stop = CancellationToken::new();
        let (job, sql, stopped) = (job.clone(), sql.to_owned(), stop.clone());
        let task = tokio::spawn(async move {
            let run = async {
                let mut last = session.query(&job, &sql, parameters, Some(&pages)).await?;
                last.send(&pages).await
            };
            let ended = stopped.run_until_cancelled(run).await.unwrap_or_else(|| Err(given_up()));
            (session, ended)
        });
        let task = AbortOnDropHandle::new(task);
        self.lent.insert(database.into(), Lent { stream: id, is_in_transaction, stop, task });
        let stream =
            Stream { database: database.into(), live: Some(live), spool: None, failure: None };
        self.streams.insert(id, stream);
        if !may_write {
            return Ok(());
        }
        // A loop that ends early must neither undo a write nor miss its error.
        contacts.start(&JobType::database_dependency(database));
        self.take_back(database, contacts).await;
        let failure = self.streams.get_mut(&id).and_then(|stream| stream.failure.take());
        failure.inspect(|_| self.close_stream(id)).map_or(Ok(()), Err)
    }

    /// `None` or an error ends the stream.
    pub async fn fetch(&mut self, id: u32, contacts: &Contacts) -> Result<Option<Rows>, Fault> {
        let stream = self.streams.get_mut(&id).expect("the attempt knows which are open");
        let database = stream.database.clone();
        if let Some(pages) = &mut stream.live {
            let dependency = JobType::database_dependency(&database);
            contacts.start(&dependency);
            if let Some(page) = pages.recv().await {
                contacts.end(&dependency, None);
                return Ok(Some(page));
            }
            self.take_back(&database, contacts).await;
        }
        let mut stream = self.streams.remove(&id).expect("it was there above");
        if let Some(spool) = &mut stream.spool
            && let Some(page) = next_spooled(spool).await.map_err(cannot_spool)?
        {
            self.streams.insert(id, stream);
            return Ok(Some(page));
        }
        stream.failure.map_or(Ok(None), Err)
    }

    /// The statement stops at its next page. The connection reads past the rest if it is needed again.
    pub fn close_stream(&mut self, id: u32) {
        self.streams.remove(&id);
    }

    /// Lets the database's stream run to its end, and keeps what is left of it.
    pub(super) async fn take_back(&mut self, database: &str, contacts: &Contacts) {
        // It stays in its place until its task has ended, for the attempt's end to stop it.
        let Some(lent) = self.lent.get_mut(database) else { return };
        let mut stream = self.streams.get_mut(&lent.stream);
        if let Some(stream) = &mut stream
            && let Some(mut pages) = stream.live.take()
        {
            match spool(&mut pages).await {
                Ok(spool) => stream.spool = spool,
                Err(error) => stream.failure = Some(cannot_spool(error)),
            }
        }
        let ended = (&mut lent.task).await;
        self.lent.remove(database);
        let (session, ended) =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        session.report(database, &ended, contacts);
        if let (Some(stream), Err(error)) = (stream, ended) {
            stream.failure.get_or_insert(error.fault);
        }
        self.idle.insert(database.into(), session);
    }
}
