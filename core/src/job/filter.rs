//! The states that people see a job in, and the filter by which they pick jobs.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{Envelope, Fault, Sieve, has_field, mentions};
use crate::time::Time;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Delayed, or snoozed
    Scheduled,
    /// Due, and on its queue or in a line
    Waiting,
    Running,
    /// An attempt has failed, and the next is to come
    Retrying,
    /// Suspended in a step, until a time, an event or the end of other jobs
    Sleeping,
    Succeeded,
    Failed,
    Cancelled,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A payload's field and the value that it must have, written as `FIELD=VALUE`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldTest {
    field: String,
    value: String,
}

/// `!=`, `>=` or `==` must not be taken for a field or a value that no job has.
const FIELD_TEST: &str = "^[^=]*[^=!<>~]=([^=]|$)";

impl utoipa::PartialSchema for FieldTest {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
        text.pattern(Some(FIELD_TEST))
            .description(Some("FIELD=VALUE"))
            .examples(["order=1042"])
            .into()
    }
}

impl ToSchema for FieldTest {}

impl std::str::FromStr for FieldTest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        static SHAPE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(FIELD_TEST).expect("it is valid"));
        let (field, value) = text
            .split_once('=')
            .filter(|_| SHAPE.is_match(text))
            .map(|(field, value)| (field.trim(), value.trim()))
            .ok_or("write it as FIELD=VALUE, like order=1042 or customer.country=DE")?;
        Ok(Self { field: field.into(), value: value.into() })
    }
}

impl TryFrom<String> for FieldTest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<FieldTest> for String {
    fn from(FieldTest { field, value }: FieldTest) -> Self {
        format!("{field}={value}")
    }
}

impl FieldTest {
    fn narrow(&self, sieve: Sieve) -> Sieve {
        let last_name = self.field.rsplit('.').next().unwrap_or_default();
        sieve.with_field(last_name, &self.value)
    }

    pub fn holds(&self, payload: &RawValue) -> bool {
        let paths = [Some(&*self.field), self.field.strip_prefix("payload.")];
        paths.into_iter().flatten().any(|path| has_field(payload, path, &self.value))
    }
}

/// A job matches if it passes every test that is given.
// A test that is not understood must not be passed over, or a cancellation would take more.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub state: Option<State>,
    /// The job type.
    pub job: Option<String>,
    /// In the id, the unique key, the payload, the result or the error, in any letter case.
    pub text: Option<String>,
    /// Fields of the payload, with the values that they must have.
    #[serde(rename = "where")]
    #[param(required = false)]
    pub fields: Vec<FieldTest>,
    /// Accepted at this time or later.
    pub since: Option<Time>,
    /// Accepted at this time or earlier.
    pub until: Option<Time>,
    pub batch: Option<String>,
    /// The unique key.
    pub unique: Option<String>,
    /// The id of the job that enqueued it.
    pub parent: Option<String>,
}

/// What a filter asks of a job, wherever the job is kept.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub id: &'a str,
    pub job: &'a str,
    pub state: State,
    pub accepted: Time,
    pub payload: &'a RawValue,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a Fault>,
    pub batch: Option<&'a str>,
    pub unique: Option<&'a str>,
    pub parent: Option<&'a str>,
}

impl<'a> Facts<'a> {
    pub fn of(job: &'a Envelope, state: State) -> Self {
        Self {
            id: &job.id,
            job: &job.job,
            state,
            accepted: job.accepted(),
            payload: &job.payload,
            result: None,
            error: None,
            batch: job.state.member.as_ref().map(|member| &*member.batch),
            unique: job.unique.as_deref(),
            parent: job.state.parent.as_deref(),
        }
    }
}

impl JobFilter {
    pub fn matches(&self, facts: Facts) -> bool {
        let is = |wanted: &Option<String>, found: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == found
        };
        let has_text = |text: &String| {
            let places = [
                Some(facts.id),
                Some(facts.payload.get()),
                facts.result.map(RawValue::get),
                facts.error.map(|error| &*error.message),
                facts.unique,
            ];
            places.into_iter().flatten().any(|place| mentions(place, text))
        };
        self.takes(facts.state)
            && self.until.is_none_or(|until| facts.accepted <= until)
            && self.since.is_none_or(|since| facts.accepted >= since)
            && is(&self.job, Some(facts.job))
            && is(&self.batch, facts.batch)
            && is(&self.unique, facts.unique)
            && is(&self.parent, facts.parent)
            && self.matches_payload(facts.payload)
            && self.text.as_ref().is_none_or(has_text)
    }

    pub fn takes(&self, state: State) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
    }

    pub fn matches_payload(&self, payload: &RawValue) -> bool {
        self.fields.iter().all(|test| test.holds(payload))
    }

    /// For a payload alone.
    pub fn payload_sieve(&self) -> Sieve {
        self.fields.iter().fold(Sieve::default(), |sieve, test| test.narrow(sieve))
    }

    /// For what is kept of a job beside its payload.
    pub fn name_sieve(&self) -> Sieve {
        self.with_names(Sieve::default())
    }

    /// For a job's envelope, or a record that holds it.
    pub fn sieve(&self) -> Sieve {
        let sieve = self.with_names(self.payload_sieve());
        self.text.iter().fold(sieve, |sieve, text| sieve.with_text(text))
    }

    fn with_names(&self, sieve: Sieve) -> Sieve {
        let names = [&self.unique, &self.parent, &self.batch, &self.job];
        names.into_iter().flatten().fold(sieve, |sieve, name| sieve.with_text(name))
    }
}
