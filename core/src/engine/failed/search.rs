//! Finds failures by a filter.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Failed, FailedJobs};
use crate::backend::Range;
use crate::engine::history::rank;
use crate::engine::records::{Kept, Mark, Pager, Stretch, StretchOf, keys};
use crate::job::{Failure, FieldTest, Kind, Sieve, mentions};
use crate::time::Time;

/// Failures are sorted, and counted by cause, about this many at a time.
const STRETCH: usize = 20_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[schema(as = FailureFilter)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// The job type.
    pub job: Option<String>,
    pub kind: Option<Kind>,
    /// Failed at this time or later.
    pub since: Option<Time>,
    /// Failed at this time or earlier.
    pub until: Option<Time>,
    /// In the error or the payload, in any letter case.
    pub text: Option<String>,
    /// Fields of the payload, with the values that they must have.
    #[serde(rename = "where")]
    #[param(required = false)]
    pub fields: Vec<FieldTest>,
    pub cause: Option<String>,
    pub batch: Option<String>,
}

impl Filter {
    pub fn matches(&self, failed: &Failed) -> bool {
        let (job, Failure { error, at, body }) = (&failed.job, failed.failure());
        let has_text = |text: &String| {
            let places =
                [&*error.message, job.payload.get(), body.as_deref().unwrap_or_default(), &job.id];
            places.iter().any(|place| mentions(place, text))
        };
        self.job.as_ref().is_none_or(|name| *name == job.job || *name == failed.subject)
            && self.kind.is_none_or(|kind| kind == error.kind)
            && self.since.is_none_or(|since| *at >= since)
            && self.until.is_none_or(|until| *at <= until)
            && self.batch.as_ref().is_none_or(|batch| {
                job.state.member.as_ref().is_some_and(|member| member.batch == *batch)
            })
            && self.fields.iter().all(|test| test.holds(&job.payload))
            && self.text.as_ref().is_none_or(has_text)
            && self.cause.as_ref().is_none_or(|cause| *cause == failed.cause())
    }
}

/// The failures that match a filter, by id.
pub struct Failures {
    pager: Pager<Failed>,
    filter: Filter,
}

impl Failures {
    /// Empty only at the end.
    pub async fn page(&mut self) -> Result<Vec<Kept<Failed>>> {
        loop {
            let mut page = self.pager.page().await?;
            let ended = page.is_empty();
            page.retain(|failed| self.filter.matches(failed));
            if ended || !page.is_empty() {
                return Ok(page);
            }
        }
    }
}

impl FailedJobs {
    /// The latest failure first.
    pub async fn latest(&self, filter: &Filter, mark: &Mark) -> Result<Stretch<Kept<Failed>>> {
        let sieve = filter.text.iter().fold(Sieve::default(), |sieve, text| sieve.with_text(text));
        let which = StretchOf { partition: keys::FAILED, mark, sieve: &sieve, size: STRETCH };
        let by_time = |failed: Kept<Failed>| {
            let rank = rank(failed.failure().at, failed.job.accepted(), &failed.sort);
            filter.matches(&failed).then_some((rank, failed))
        };
        self.records.stretch(which, by_time).await
    }

    pub fn search(&self, filter: Filter, after: Option<String>) -> Failures {
        Failures { pager: self.records.scan(keys::FAILED, Range::after(after)), filter }
    }
}
