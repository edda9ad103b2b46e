//! SQL for plugins. They name a database, and never see its URL.

use std::sync::Arc;

use serde_json::json;

use super::handles::Streaming;
use super::{Answer, Attempt, live, misuse, or_answer, wit};
use crate::config::JobType;
use crate::job::Fault;
use crate::limits;
use crate::outbound::sql::{Rows, Statement};
use crate::sandbox::tape::Noted;

impl Noted for Rows {
    fn weight(&self) -> usize {
        self.bytes
    }
}

impl Noted for Option<Rows> {
    fn weight(&self) -> usize {
        self.as_ref().map_or(0, Rows::weight)
    }
}

fn check_grant(job: &JobType, database: &String) -> Result<(), Fault> {
    if job.sql.contains(database) {
        return Ok(());
    }
    let name = limits::shorten(database, limits::NAME);
    Err(job.denied(&format!("database {name:?} is not granted"), &format!("sql = [{name:?}]")))
}

impl wit::sql::Host for Attempt {
    async fn query(&mut self, database: String, sql: String, parameters: String) -> Answer<String> {
        let request = json!({ "database": database, "statement": sql, "parameters": parameters });
        let query = async {
            check_grant(&self.job, &database)?;
            let live = live(&mut self.live);
            let statement = Statement { database: &database, sql: &sql, parameters: &parameters };
            let databases = &live.outside.databases;
            Box::pin(live.sessions.query(databases, &self.job, statement, &live.contacts)).await
        };
        let rows = or_answer!(self.tape.call("sql", Arc::new(request), query).await?);
        Ok(Ok(serde_json::to_string(&rows)?))
    }

    async fn open(&mut self, database: String, sql: String, parameters: String) -> Answer<u32> {
        let id = or_answer!(self.handles.for_stream());
        let request = json!({ "database": database, "statement": sql, "parameters": parameters });
        let open = async {
            check_grant(&self.job, &database)?;
            let live = live(&mut self.live);
            let statement = Statement { database: &database, sql: &sql, parameters: &parameters };
            let databases = &live.outside.databases;
            Box::pin(live.sessions.open_stream(id, databases, &self.job, statement, &live.contacts))
                .await
        };
        or_answer!(self.tape.call("sql.open", Arc::new(request), open).await?);
        self.handles.streaming.insert(id, Streaming { database, statement: sql, page: 0 });
        Ok(Ok(id))
    }

    async fn fetch(&mut self, id: u32) -> Answer<Option<String>> {
        let closed = || misuse("the stream of rows has been closed");
        let stream = or_answer!(self.handles.streaming.remove(&id).ok_or_else(closed));
        let Streaming { database, statement, page } = &stream;
        let request = json!({ "database": database, "statement": statement, "page": page });
        let fetch = async {
            let live = live(&mut self.live);
            Box::pin(live.sessions.fetch(id, &live.contacts)).await
        };
        let Some(rows) = or_answer!(self.tape.call("sql.fetch", Arc::new(request), fetch).await?)
        else {
            return Ok(Ok(None));
        };
        self.handles.streaming.insert(id, Streaming { page: page + 1, ..stream });
        Ok(Ok(Some(serde_json::to_string(&rows)?)))
    }

    async fn close(&mut self, id: u32) -> wasmtime::Result<()> {
        tokio::task::coop::consume_budget().await;
        self.handles.streaming.remove(&id);
        self.live.iter_mut().for_each(|live| live.sessions.close_stream(id));
        Ok(())
    }
}
