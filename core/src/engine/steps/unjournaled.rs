//! `once` steps as version 1 keeps them: a record for each result, and no journal.
//!
//! An attempt takes those that it finds into its journal. One that fails writes its own in this form
//! too, since during an upgrade the retry may go to a worker that knows no other.
//!
//! The first job to keep steps under an id has the plain keys, and any other has keys that name
//! its [owner](Envelope::step_owner).

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::entry::Fact;
use super::held::Held;
use super::state::JournalState;
use crate::backend::{Range, Record, Write};
use crate::engine::records::{Change, Kept, Records, decode, keys, put};
use crate::job::{Effects, Envelope, Json};
use crate::limits::STEPS_KEPT;
use crate::time::{DAY, Time};

#[derive(Clone, Copy)]
pub struct Unjournaled<'a>(pub &'a Records);

#[derive(Serialize, Deserialize)]
struct FirstOwner {
    owner: String,
    until: Time,
}

#[derive(Deserialize)]
struct HeldRecord {
    step: String,
    /// Sorts as the steps were done.
    order: String,
    effects: Effects,
}

fn results_prefix(job: &Envelope, first_owner: Option<&str>) -> String {
    let owner = job.step_owner();
    keys::steps_prefix(first_owner.is_some_and(|first| first != owner).then_some(&owner))
}

impl Unjournaled<'_> {
    /// `found` are the records under [`keys::ALL_STEPS`].
    pub async fn missing_from(
        self,
        state: &JournalState,
        job: &Envelope,
        found: Vec<Record>,
    ) -> Result<Vec<Fact>> {
        let claim = keys::step_owner(&job.id).sort;
        let first = found.iter().find(|record| record.sort == claim).cloned();
        let first = first.map(decode::<FirstOwner>).transpose()?;
        let prefix = results_prefix(job, first.as_ref().map(|first| &*first.owner));
        let mut results = Vec::new();
        for record in found {
            let name = record.sort.strip_prefix(&prefix).map(str::to_owned);
            if let Some(name) = name.filter(|name| !state.done.contains_key(name)) {
                results.push((name, decode::<Json>(record)?.value));
            }
        }
        if results.is_empty() {
            return Ok(Vec::new());
        }

        let mut held = HashMap::<_, Vec<_>>::new();
        for Kept { value: part, .. } in self.held(job).await? {
            held.entry(part.step.clone()).or_default().push(part);
        }
        results.sort_by_cached_key(|(name, _)| held.get(name).map(|parts| parts[0].order.clone()));
        let mut facts = Vec::new();
        for (name, result) in results {
            for HeldRecord { step, effects, .. } in held.remove(&name).unwrap_or_default() {
                facts.push(Fact::Held(Held { step, effects }));
            }
            facts.push(Fact::Done { name, millis: None, result });
        }
        Ok(facts)
    }

    async fn held(self, job: &Envelope) -> Result<Vec<Kept<HeldRecord>>> {
        let range = Range::prefix(&keys::held_prefix(&job.step_owner()));
        self.0.scan(keys::job_partition(&job.id), range).all().await
    }

    pub async fn write(self, job: &Envelope, results: Vec<(&String, &Json)>) -> Result<()> {
        // The claim must outlast the results.
        let claim = |found: Option<FirstOwner>, now: Time| {
            let owner = found.map_or_else(|| job.step_owner(), |first| first.owner);
            let until = now + STEPS_KEPT + DAY;
            (Change::Put(FirstOwner { owner: owner.clone(), until }, Some(until)), owner)
        };
        let first = self.0.update(&keys::step_owner(&job.id), claim).await?;
        let prefix = results_prefix(job, Some(&first));
        let until = self.0.now() + STEPS_KEPT;
        let write = |(name, result): (&String, &Json)| {
            put(keys::of_job(&job.id, format!("{prefix}{name}")), result).until(until)
        };
        self.0.write(results.into_iter().map(write).collect::<Vec<_>>()).await
    }

    pub async fn remove(self, job: &Envelope) -> Result<()> {
        let first = self.0.get::<FirstOwner>(&keys::step_owner(&job.id)).await?;
        let prefix = results_prefix(job, first.as_ref().map(|first| &*first.owner));
        let results = self.0.scan(keys::job_partition(&job.id), Range::prefix(&prefix));
        let results: Vec<Kept<serde::de::IgnoredAny>> = results.all().await?;
        if results.is_empty() {
            return Ok(());
        }
        let held = self.held(job).await?.into_iter().map(|part| part.sort);
        let sorts = results.into_iter().map(|result| result.sort).chain(held);
        let removals = sorts.map(|sort| Write::delete(keys::of_job(&job.id, sort)));
        self.0.write(removals.collect::<Vec<_>>()).await
    }
}
