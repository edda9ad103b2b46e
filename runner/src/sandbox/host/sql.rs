//! SQL for plugins. They name a database, and never see its URL.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use serde_json::json;

use super::{Answer, Attempt, live, wit};
use crate::config::JobType;
use crate::limits;
use crate::outbound::sql::Rows;
use crate::sandbox::tape::Noted;

impl Noted for Rows {
    fn weight(&self) -> usize {
        self.bytes
    }
}

impl wit::sql::Host for Attempt {
    async fn query(
        &mut self,
        database: String,
        statement: String,
        parameters: String,
    ) -> Answer<String> {
        let request = Arc::new(
            json!({ "database": database, "statement": statement, "parameters": parameters }),
        );
        let query = async {
            if !self.job.sql.contains(&database) {
                let name = limits::shorten(&database, limits::NAME);
                return Err(self.job.denied(
                    &format!("database {name:?} is not granted"),
                    &format!("sql = [{name:?}]"),
                ));
            }
            let live = live(&mut self.live);
            let rows = async {
                let session = match live.sessions.entry(database.clone()) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(none) => {
                        none.insert(live.outside.databases.session(&database).await?)
                    }
                };
                live.contacts.note(JobType::database_dependency(&database), None);
                session.query(&self.job, &statement, &parameters).await
            };
            let rows = Box::pin(rows).await;
            live.contacts.observe(JobType::database_dependency(&database), rows)
        };
        Ok(match self.tape.call("sql", request, query).await? {
            Ok(rows) => Ok(serde_json::to_string(&rows)?),
            Err(fault) => Err(fault.into()),
        })
    }
}
