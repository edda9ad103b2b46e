//! A `[[routes]]` entry: which job or event the messages of another producer become.

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::values::as_json;
use crate::job::Json;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub from: Origin,
    /// `*` stands for any text.
    #[serde(rename = "match", default, deserialize_with = "pattern")]
    pattern: Option<Regex>,
    /// The config's check sees to it that there is either this or an `event`.
    pub job: Option<String>,
    pub event: Option<String>,
    /// The payload's field that holds the event's key.
    pub key: Option<String>,
    /// Fields for a payload that lacks them. Laravel leaves out a property that has its default.
    #[serde(default, deserialize_with = "fields")]
    pub defaults: IndexMap<String, Json>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Sns,
    EventBridge,
    S3,
    CloudEvents,
    Laravel,
    Raw,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Route {
    /// A message may go by several names, and any of them will do.
    pub fn takes(&self, origin: Origin, names: &[String]) -> bool {
        self.from == origin
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| names.iter().any(|name| pattern.is_match(name)))
    }
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    let parts: Vec<_> = String::deserialize(deserializer)?.split('*').map(regex::escape).collect();
    Regex::new(&format!("(?s)^{}$", parts.join(".*"))).map(Some).map_err(de::Error::custom)
}

fn fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, Json>, D::Error> {
    serde_json::from_str(as_json(deserializer)?.get())
        .map_err(|_| de::Error::custom("write `defaults` as a table, such as { notify = true }"))
}
