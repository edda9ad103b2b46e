//! A `[jobs.NAME]` table: the plugin, its limits, its retries and its grants.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{DEFAULT_QUEUE, Grant, Rate, Retention, Size};
use crate::job::{Fault, Kind};
use crate::limits::{self, MIB};
use crate::time::{MINUTE, Period, SECOND, doubled};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobType {
    #[serde(skip)]
    pub name: String,
    pub plugin: PathBuf,
    pub handler: Option<String>,
    pub queue: String,
    #[serde(deserialize_with = "texts")]
    pub vars: BTreeMap<String, String>,

    pub timeout: Period,
    pub fuel: u64,
    pub memory: Size,
    pub max_response: Size,
    pub max_follow_ups: usize,

    pub attempts: u32,
    #[serde(deserialize_with = "one_or_many")]
    pub backoff: Vec<Period>,
    pub expire: Option<Period>,
    pub record: bool,
    /// The config's own `history` if unset.
    pub history: Option<Retention>,

    pub http: Vec<Grant>,
    pub credentials: Vec<Credential>,
    pub secrets: BTreeMap<String, String>,
    pub sql: Vec<String>,
    pub files: Vec<String>,
    pub mail: bool,
    pub cache: Vec<String>,
    pub once: bool,

    pub rate: Option<Rate>,
    pub rate_key: Option<String>,
    pub concurrency: Option<u32>,
    pub concurrency_key: Option<String>,
    pub fair_key: Option<String>,
    pub debounce: Option<Period>,
    pub debounce_key: Option<String>,
    pub debounce_max: Option<Period>,
    pub breaker: bool,

    /// The channels that hear of this type's failures; all of them if unset.
    pub channels: Option<Vec<String>>,
    pub throttle: Option<Period>,
    pub alert_on: AlertOn,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AlertOn {
    Failure,
    Attempt,
}

/// A header or a query parameter that the host adds to requests for one origin.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub origin: Grant,
    pub header: Option<String>,
    pub query: Option<String>,
    pub value: String,
}

impl Default for JobType {
    fn default() -> Self {
        Self {
            name: String::new(),
            plugin: PathBuf::new(),
            handler: None,
            queue: DEFAULT_QUEUE.into(),
            vars: BTreeMap::new(),
            timeout: Period(30 * SECOND),
            fuel: 100_000_000_000,
            memory: Size(128 * MIB),
            max_response: Size(16 * MIB),
            max_follow_ups: 10_000,
            attempts: 10,
            backoff: (0..8).map(|n| Period(doubled(10 * SECOND, n, 20 * MINUTE))).collect(),
            expire: None,
            record: true,
            history: None,
            http: Vec::new(),
            credentials: Vec::new(),
            secrets: BTreeMap::new(),
            sql: Vec::new(),
            files: Vec::new(),
            mail: false,
            cache: Vec::new(),
            once: false,
            rate: None,
            rate_key: None,
            concurrency: None,
            concurrency_key: None,
            fair_key: None,
            debounce: None,
            debounce_key: None,
            debounce_max: None,
            breaker: true,
            channels: None,
            throttle: None,
            alert_on: AlertOn::Failure,
        }
    }
}

impl JobType {
    /// The wait after this many failed attempts, before jitter. The last step repeats.
    pub fn backoff_after(&self, attempts: u32) -> Duration {
        let step = self.backoff.get(attempts.saturating_sub(1) as usize).or(self.backoff.last());
        step.map_or(Duration::ZERO, |step| step.0)
    }

    /// What this type relies on, by the names that breakers go by.
    pub fn dependencies(&self) -> impl Iterator<Item = String> {
        let origins = self.http.iter().filter_map(Grant::exact_origin);
        let databases = self.sql.iter().map(|name| Self::database_dependency(name));
        let mail = self.mail.then(|| Self::MAIL_DEPENDENCY.into());
        let files = self.files.iter().map(|name| Self::files_dependency(name));
        origins.chain(databases).chain(files).chain(mail).filter(|_| self.breaker)
    }

    /// The breakers that may park one of its jobs. That of `[payloads]` spares the small ones.
    pub fn breakers(&self) -> impl Iterator<Item = String> {
        self.dependencies().chain(self.breaker.then(|| Self::PAYLOADS_DEPENDENCY.into()))
    }

    /// A refusal, with the config line that would allow the call.
    pub fn denied(&self, why: &str, line: &str) -> Fault {
        Fault::new(
            Kind::Denied,
            format!("{why}; to allow it, add under [jobs.{}]: {line}", self.name),
        )
    }

    pub fn too_large(&self, what: &str) -> Fault {
        let (limit, name) = (limits::bytes(self.max_response.0), &self.name);
        let message =
            format!("{what} is larger than {limit}; raise `max_response` under [jobs.{name}]");
        Fault::new(Kind::ResponseSize, message)
    }

    pub const PAYLOADS_DEPENDENCY: &str = "payloads";
    pub const MAIL_DEPENDENCY: &str = "mail";

    pub fn database_dependency(name: &str) -> String {
        format!("database:{name}")
    }

    pub fn files_dependency(name: &str) -> String {
        format!("files:{name}")
    }

    /// Each key that names a field of the payload, with the field.
    pub fn key_fields(&self) -> [(&'static str, &Option<String>); 4] {
        [
            ("rate_key", &self.rate_key),
            ("concurrency_key", &self.concurrency_key),
            ("fair_key", &self.fair_key),
            ("debounce_key", &self.debounce_key),
        ]
    }
}

/// `backoff = "10s"` is a list of one.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Period>, D::Error> {
    let steps = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(steps) => steps,
        step => vec![step],
    };
    let read =
        |step| Period::deserialize(step).map_err(|e: toml::de::Error| e.message().to_owned());
    steps.into_iter().map(read).collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

/// `vars = { pages = 3 }` gives the text "3".
fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let text = |(name, value)| match value {
        toml::Value::String(text) => Ok((name, text)),
        toml::Value::Array(_) | toml::Value::Table(_) => {
            Err(serde::de::Error::custom(format!("`{name}` must be text, a number or a boolean")))
        }
        scalar => Ok((name, scalar.to_string())),
    };
    BTreeMap::<String, toml::Value>::deserialize(deserializer)?.into_iter().map(text).collect()
}
