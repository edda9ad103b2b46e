//! Sizes, rates and payloads as people write them.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::job::{Json, json};
use crate::time::{DAY, Period};

/// Bytes, written as `128MiB`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size =
            text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
        size.map(Self).ok_or_else(|| format!("{text:?} is not a size; write it like \"128MiB\""))
    }
}

/// How long an ended job can be looked up: a duration, or `false` for not at all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention(pub Option<Duration>);

impl Default for Retention {
    fn default() -> Self {
        Self(Some(7 * DAY))
    }
}

impl<'de> Deserialize<'de> for Retention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Boolean(true) => Ok(Self::default()),
            toml::Value::Boolean(false) => Ok(Self(None)),
            period => match Period::deserialize(period) {
                Ok(Period(kept)) => Ok(Self(Some(kept).filter(|kept| !kept.is_zero()))),
                Err(_) => Err(serde::de::Error::custom(
                    "`history` is a duration such as \"7d\", or false for none",
                )),
            },
        }
    }
}

/// So many in a period, written as `50/s` or `100/5m`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate {
    /// The time between one and the next.
    pub spacing: Duration,
}

impl std::str::FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (count, period) = text.split_once('/')?;
            let period = period.trim();
            let one = if period.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
            let period: Period = format!("{one}{period}").parse().ok()?;
            let spacing = period.0.checked_div(count.trim().parse().ok()?)?;
            (spacing >= Duration::from_micros(1)).then_some(Self { spacing })
        };
        parse()
            .ok_or_else(|| format!("{text:?} is not a rate; write it like \"50/s\" or \"100/5m\""))
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A TOML value as JSON. A date becomes text.
pub(super) fn as_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    fn convert(value: toml::Value) -> serde_json::Value {
        match value {
            toml::Value::Datetime(time) => time.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => table.into_iter().map(|(k, v)| (k, convert(v))).collect(),
            scalar => serde_json::to_value(scalar).unwrap_or_default(),
        }
    }
    Ok(json(&convert(toml::Value::deserialize(deserializer)?)))
}
