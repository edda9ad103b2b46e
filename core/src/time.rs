//! Instants, durations as people write them, and the clock that tests replace.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::{SignedDuration, Span, Timestamp, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{KnownFormat, ObjectBuilder, SchemaFormat, Type};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

/// Milliseconds since the Unix epoch. Arithmetic saturates, so a hostile delay cannot overflow.
/// In JSON it is an RFC 3339 string.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// 9999-01-01.
    const LAST: i64 = 253_370_764_800_000;

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LAST))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).expect("a Time is within jiff's range")
    }

    /// Text that sorts as the times do, for store keys.
    pub fn sortable(self) -> String {
        format!("{:015}", self.0)
    }

    /// Reads a time, or an age such as `2h`.
    pub fn parse_moment(text: &str, now: Self) -> Result<Self, String> {
        text.parse().map(|age: Period| now - age.0).or_else(|_| Self::parse_local(text))
    }

    /// Reads a time with an offset or a zone; one with neither is in this machine's zone.
    pub fn parse_local(text: &str) -> Result<Self, String> {
        let zoned = || text.parse::<jiff::ZonedDateTime>().map(|zoned| zoned.timestamp());
        let local = || TimeZone::system().to_timestamp(text.parse::<jiff::civil::DateTime>()?);
        let parsed = text.parse::<Timestamp>().or_else(|_| zoned()).or_else(|_| local());
        parsed.map(Self::from).map_err(|_| {
            format!(
                "{text:?} is not a time; write it as 2030-01-31T09:00:00Z or \"2030-01-31 09:00\""
            )
        })
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_millis(timestamp.as_millisecond())
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_sub(millis(duration)))
    }
}

/// Zero if `earlier` is not earlier.
impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.timestamp().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let explain = |why| {
            serde::de::Error::custom(format!("write a time like 2030-01-31T09:00:00Z: {why}"))
        };
        Timestamp::deserialize(deserializer).map(Self::from).map_err(explain)
    }
}

impl utoipa::PartialSchema for Time {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let format = SchemaFormat::KnownFormat(KnownFormat::DateTime);
        ObjectBuilder::new().schema_type(Type::String).format(Some(format)).into()
    }
}

impl utoipa::ToSchema for Time {}

/// A duration that reads and prints as `90s`, `1h 30m` or `5d`. A bare number is seconds.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    /// To the second, or below ten seconds to the millisecond: for people to read.
    pub fn rounded(duration: Duration) -> Self {
        Self(if duration < 10 * SECOND {
            Duration::from_millis(duration.as_millis() as u64)
        } else {
            Duration::from_secs(duration.as_secs())
        })
    }
}

impl std::str::FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(seconds) = text.trim().parse() {
            return Ok(Self(Duration::from_secs(seconds)));
        }
        // Days are 24 hours; months and years count from a fixed date in a common year.
        let span = text.trim().parse::<Span>();
        let signed = span.and_then(|span| span.to_duration(jiff::civil::date(2001, 1, 1)));
        signed.ok().and_then(|signed| signed.try_into().ok()).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a duration; write it like \"500ms\", \"30s\", \"20m\" or \"5d\""
            )
        })
    }
}

impl utoipa::PartialSchema for Period {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = ObjectBuilder::new().schema_type(Type::String);
        text.pattern(Some("^[0-9]{1,5}(ms|s|m|h|d)$")).examples(["30s"]).into()
    }
}

impl utoipa::ToSchema for Period {}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_secs() / DAY.as_secs();
        let rest = self.0 - Duration::from_secs(days * DAY.as_secs());
        let rest = SignedDuration::try_from(rest).map_err(|_| fmt::Error)?;
        match (days, rest.is_zero()) {
            (0, _) => write!(f, "{rest:#}"),
            (_, true) => write!(f, "{days}d"),
            (_, false) => write!(f, "{days}d {rest:#}"),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A thousand years is as good as for ever, and much more could not be read back.
        serializer.collect_str(&Self(self.0.min(365_000 * DAY)))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "expected a duration such as \"30s\", or a number of seconds"
        )]
        enum Written {
            Seconds(f64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Seconds(n) => {
                Duration::try_from_secs_f64(n).map(Self).map_err(de::Error::custom)
            }
            Written::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

/// `wait` plus up to a quarter more. Jitter only adds, so nothing runs early.
pub fn jittered(wait: Duration) -> Duration {
    wait.saturating_add(crate::random::up_to(wait / 4))
}

/// `first`, doubled `times` times, up to `most`.
pub fn doubled(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(most)
}

pub trait Clock: Send + Sync + 'static {
    fn now(&self) -> Time;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Timestamp::now().into()
    }
}
