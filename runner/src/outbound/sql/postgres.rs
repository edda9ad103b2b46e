//! One PostgreSQL connection.

use std::pin::pin;

use futures::TryStreamExt;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::pg_value::Cell;
use super::{Parameter, Roots, Rows, misuse};
use crate::config::JobType;
use crate::job::{Fault, Kind};
use crate::outbound::{Trouble, root_cause};

pub(super) struct Connection {
    client: Client,
    tls: MakeRustlsConnect,
    driver: JoinHandle<()>,
}

fn trouble(error: Error) -> Trouble {
    let Some(answer) = error.as_db_error() else {
        let cause = root_cause(&error);
        if error.is_closed() || cause.is::<std::io::Error>() {
            return Trouble::down(format!("lost the database connection: {cause}"));
        }
        return misuse(format!("{error}: {cause}"));
    };
    // The detail line is left out: it quotes the row.
    let code = answer.code().code();
    let message = format!("{} (SQLSTATE {code})", answer.message());
    if code.starts_with("08") || code.starts_with("57P") {
        return Trouble::down(message);
    }
    Trouble::refused(Fault::new(Kind::Error, message))
}

impl Connection {
    pub async fn open(url: &Url, roots: Option<Roots>) -> anyhow::Result<Self> {
        let mut config: Config = url.as_str().parse()?;
        config.ssl_mode(if roots.is_some() { SslMode::Require } else { SslMode::Disable });
        let mut trusted = rustls::RootCertStore::empty();
        trusted.add_parsable_certificates(roots.unwrap_or_default());
        let tls = rustls::ClientConfig::builder_with_provider(crate::outbound::crypto().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(trusted)
            .with_no_client_auth();
        let tls = MakeRustlsConnect::new(tls);
        let (client, connection) = config.connect(tls.clone()).await?;
        Ok(Self { client, tls, driver: tokio::spawn(async { drop(connection.await) }) })
    }

    pub async fn query(
        &self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
    ) -> Result<Rows, Trouble> {
        // PostgreSQL answers the COMMIT of a failed transaction with a rollback and no error.
        // Any other statement fails there, so that lost work is never taken for saved.
        if sql.trim().trim_end_matches(';').eq_ignore_ascii_case("commit") {
            self.client.batch_execute("SELECT 1").await.map_err(trouble)?;
        }
        let statement = self.client.prepare(sql).await.map_err(trouble)?;
        let (wanted, given) = (statement.params().len(), parameters.len());
        if wanted != given {
            return Err(misuse(format!(
                "the statement takes {wanted} parameters, and got {given}"
            )));
        }
        let columns = statement.columns().iter().map(|column| column.name().into()).collect();
        let mut rows = Rows { columns, ..Rows::default() };
        let mut stream =
            pin!(self.client.query_raw(&statement, parameters).await.map_err(trouble)?);
        while let Some(row) = stream.try_next().await.map_err(trouble)? {
            let cells = (0..row.len()).map(|index| match row.try_get::<_, Cell>(index) {
                Ok(cell) => Ok(cell.0),
                Err(error) => {
                    Err(misuse(format!("column {}: {}", rows.columns[index], root_cause(&error))))
                }
            });
            rows.push(cells.collect::<Result<_, _>>()?, job)?;
        }
        rows.affected = stream.rows_affected().unwrap_or(0);
        Ok(rows)
    }

    pub async fn ping(&self) -> bool {
        self.client.check_connection().await.is_ok()
    }

    /// Does what DISCARD ALL does, except drop the statements that the client itself keeps for
    /// looking up types. A job's own PREPARE cannot be told from those, so it ends the connection.
    pub async fn reset(&self) -> bool {
        // BEGIN first: a bare ROLLBACK would leave a warning in the server's log for every job.
        let tidy = "BEGIN; ROLLBACK; CLOSE ALL; \
            SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *; \
            SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES; \
            SELECT count(*) FROM pg_prepared_statements WHERE from_sql";
        let answer = match self.client.simple_query(tidy).await {
            // A failed transaction takes nothing but a rollback.
            Err(_) if self.client.batch_execute("ROLLBACK").await.is_ok() => {
                self.client.simple_query(tidy).await
            }
            answer => answer,
        };
        let prepared =
            answer.unwrap_or_default().into_iter().rev().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(row),
                _ => None,
            });
        prepared.is_some_and(|row| row.get(0) == Some("0"))
    }

    pub async fn cancel(&self) {
        let _ = self.client.cancel_token().cancel_query(self.tls.clone()).await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
