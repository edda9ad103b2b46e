//! `[backend]`: where the queues and the store are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::database_url::protocol;
use super::{DatabaseUrl, Protocol, RedisUrl, TlsMode};
use crate::time::{Period, SECOND};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backend {
    pub kind: BackendKind,
    /// It starts the names on AWS, is the schema on PostgreSQL, and the keys' prefix on Redis.
    pub name: Option<String>,
    pub visibility: Period,

    pub(super) queue: Option<String>,
    pub(super) dlq: Option<String>,
    table: Option<String>,

    pub url: Option<String>,
    /// A PEM file of certificates to trust, in place of the system's.
    pub(super) ca: Option<PathBuf>,
    pub(super) tls: Option<bool>,
    pub(super) connections: Option<usize>,
    pub laravel: Option<Laravel>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    Embedded,
    Aws,
    #[serde(alias = "postgresql")]
    Postgres,
    #[serde(alias = "valkey")]
    Redis,
}

impl std::fmt::Display for BackendKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Queues that Laravel writes to on the same Redis database.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Laravel {
    /// Laravel's `REDIS_PREFIX`. Its default depends on the version and on `APP_NAME`.
    prefix: String,
    pub(super) queues: Vec<String>,
}

impl Laravel {
    /// The key of each queue's list.
    pub fn lists(&self) -> impl Iterator<Item = String> {
        self.queues.iter().map(|queue| format!("{}queues:{queue}", self.prefix))
    }
}

impl Default for Backend {
    fn default() -> Self {
        Self {
            kind: BackendKind::Embedded,
            name: None,
            visibility: Period(30 * SECOND),
            queue: None,
            dlq: None,
            table: None,
            url: None,
            ca: None,
            tls: None,
            connections: None,
            laravel: None,
        }
    }
}

impl Backend {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("jobwick")
    }

    pub fn table(&self) -> String {
        self.table.clone().unwrap_or_else(|| self.name().into())
    }

    /// The most that one process opens to PostgreSQL, beside the one on which a worker listens.
    pub fn connections(&self) -> usize {
        self.connections.unwrap_or(5)
    }

    fn url_text(&self) -> Result<&str, &'static str> {
        let text = self.url.as_deref().map(str::trim).filter(|text| !text.is_empty());
        text.ok_or("`url` is empty; if it is a reference, give its variable a value")
    }

    pub fn postgres_url(&self) -> Result<DatabaseUrl, String> {
        let text = self.url_text()?;
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        if protocol(scheme) != Ok(Protocol::Postgres) {
            return Err("the postgres backend needs a URL that starts with postgres://, with no quotes around it".into());
        }
        let url: DatabaseUrl = text.parse()?;
        Ok(url.with_tls(self.ca.as_ref(), self.tls))
    }

    pub fn redis_url(&self) -> Result<RedisUrl, String> {
        let mut url: RedisUrl = self.url_text()?.parse()?;
        url.ca = self.ca.clone().or(url.ca);
        url.tls = match (self.tls, url.tls) {
            (Some(false), _) => TlsMode::Off,
            (wanted, TlsMode::Off) if wanted.is_some() || url.ca.is_some() => TlsMode::Verified,
            (_, in_url) => in_url,
        };
        Ok(url)
    }
}
