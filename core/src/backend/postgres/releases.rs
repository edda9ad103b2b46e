//! Released plugins in a table that workers can read and not write.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use postgres_types::Type;

use super::connection::Parameter;
use super::{Postgres, only};
use crate::backend::ReleaseStore;
use crate::config::{Config, DatabaseUrl, Protocol};

impl Postgres {
    async fn set_release(&self, name: &str, content: Option<Vec<u8>>) -> Result<()> {
        let parameters: [Parameter; _] = [(&name, Type::TEXT), (&content, Type::BYTEA)];
        let schema = &self.pool.connector().schema;
        let written = self.pool.call("write_release", &parameters).await;
        written.map(drop).with_context(|| {
            format!("a deployer must own the schema, or have EXECUTE on {schema}.write_release")
        })
    }

    /// One server has many addresses, so this goes by the names of the role and the database.
    async fn may_write_releases(&self, url: &DatabaseUrl) -> Result<bool> {
        let own = &self.pool.connector().url;
        let login = |url: &DatabaseUrl| url.user.clone().or_else(|| whoami::username().ok());
        let database = |url: &DatabaseUrl| url.database.clone().or_else(|| login(url));
        // A pooler may know both by other names than the server does.
        let other_login = login(url).filter(|name| Some(name) != login(own).as_ref());
        let other_database = database(url).filter(|name| Some(name) != database(own).as_ref());
        let parameters: [Parameter; _] =
            [(&other_login, Type::TEXT), (&other_database, Type::TEXT)];
        only(self.pool.call("may_write_releases", &parameters).await?)?.get(0)
    }
}

#[async_trait]
impl ReleaseStore for Postgres {
    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let rows = self.pool.call("read_release", &[(&name, Type::TEXT)]).await?;
        rows.first().map(|row| row.get(0)).transpose()
    }

    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.set_release(name, Some(content)).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.set_release(name, None).await
    }

    async fn check_out_of_reach(&self, config: &Config) -> Result<()> {
        let is_granted = |name: &String| config.jobs.values().any(|job| job.sql.contains(name));
        for (name, database) in config.databases.iter().filter(|(name, _)| is_granted(name)) {
            // A deployer may lack the URL. Workers have it, and check for themselves.
            let Ok(url) = database.parsed_url() else { continue };
            ensure!(
                url.protocol != Protocol::Postgres || !self.may_write_releases(&url).await?,
                "jobs could write releases through [databases.{name}], so none is trusted; give that \
                 database a role with no rights in the schema {}, or keep releases elsewhere with [releases]",
                self.pool.connector().schema
            );
        }
        Ok(())
    }
}
