//! The outside services that jobs share: `[databases.NAME]`, `[mail]`, and their `[breaker]`.

use std::path::PathBuf;

use serde::Deserialize;

use super::DatabaseUrl;
use crate::time::{DAY, Period};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub url: String,
    /// The most connections that one process opens.
    #[serde(default = "Database::default_connections")]
    pub connections: usize,
    /// A PEM file of certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// Unset, TLS is on unless the server is on this machine.
    pub tls: Option<bool>,
}

impl Database {
    fn default_connections() -> usize {
        50
    }

    pub fn parsed_url(&self) -> Result<DatabaseUrl, String> {
        Ok(self.url.parse::<DatabaseUrl>()?.with_tls(self.ca.as_ref(), self.tls))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mail {
    pub transport: Option<Transport>,
    pub from: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Transport {
    Smtp(String),
    Ses,
    Folder,
}

impl TryFrom<String> for Transport {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let smtp = |url: url::Url| matches!(url.scheme(), "smtp" | "smtps") && url.has_host();
        match &*text {
            "ses" => Ok(Self::Ses),
            "folder" => Ok(Self::Folder),
            _ if text.contains("${") || text.parse().is_ok_and(smtp) => Ok(Self::Smtp(text)),
            _ => {
                Err("write \"ses\", \"folder\", or a URL such as \"smtps://user:${PASSWORD}@host\"")
            }
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// How many distinct jobs must fail on a dependency, with no success between.
    pub failures: usize,
    /// How long a job may stay parked.
    pub park: Period,
}

impl Default for Breaker {
    fn default() -> Self {
        Self { failures: 3, park: Period(DAY) }
    }
}
