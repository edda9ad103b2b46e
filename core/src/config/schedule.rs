//! A `[[schedules]]` entry, and when it fires.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::values::as_json;
use crate::job::{Json, empty_payload};
use crate::time::{DAY, Period, Time};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub job: String,
    /// By default the job type; a second for one type is `job-2`.
    #[serde(default)]
    pub name: String,
    /// The config's check sees to it that there is either this or `every`.
    #[serde(default, deserialize_with = "cron")]
    pub cron: Option<Cron>,
    pub every: Option<Period>,
    #[serde(default = "utc", deserialize_with = "zone")]
    pub timezone: TimeZone,
    #[serde(default = "empty_payload", deserialize_with = "as_json")]
    pub payload: Json,
    /// Whether a firing may start while the last one is unfinished.
    #[serde(default)]
    pub overlap: bool,
    /// After this long, an unfinished firing no longer holds back the next.
    #[serde(default = "two_days")]
    pub overlap_timeout: Period,
}

impl Schedule {
    pub fn next_after(&self, time: Time) -> Option<Time> {
        // An interval counts from the epoch, so that all workers agree on its times.
        if let Some(every) = self.every {
            let every = every.0.as_millis() as i64;
            return Some(Time::from_millis((time.millis().checked_div(every)? + 1) * every));
        }
        let found = self.cron.as_ref()?.find_next_occurrence(&self.local(time), false);
        found.ok().map(|found| found.timestamp().into())
    }

    /// The cron expression, or the interval in words.
    pub fn rule(&self) -> String {
        let by_cron = || self.cron.iter().map(Cron::to_string).collect();
        self.every.map_or_else(by_cron, |every| format!("every {every}"))
    }

    /// In the schedule's zone.
    pub fn local(&self, time: Time) -> jiff::ZonedDateTime {
        let whole_second = Time::from_millis(time.millis() / 1000 * 1000);
        whole_second.timestamp().to_zoned_datetime(self.timezone.clone())
    }

    pub fn zone_name(&self) -> &str {
        self.timezone.iana_name().unwrap_or("UTC")
    }
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

fn two_days() -> Period {
    Period(2 * DAY)
}

fn cron<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Cron>, D::Error> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    parser.parse(&String::deserialize(deserializer)?).map(Some).map_err(|error| {
        de::Error::custom(format!(
            "this is no cron expression ({}); write five fields (minute, hour, day, month, weekday), like \"0 3 * * *\"", error.to_string().trim_start_matches("Invalid pattern: ").trim_end_matches('.')
        ))
    })
}

fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    TimeZone::get(&name).map_err(|_| {
        de::Error::custom(format!("{name:?} is not a time zone; write it like \"Europe/London\""))
    })
}
