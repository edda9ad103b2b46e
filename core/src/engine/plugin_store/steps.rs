//! A job's `once` steps: the result of each, and what each has enqueued.
//!
//! Producers choose ids, so two jobs may share one. Steps therefore have an *owner*, which follows
//! from the job's type and payload. The first owner under an id has the plain keys, and any other
//! has keys that name it.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::{Key, Range, Write};
use crate::engine::ports::StepPlace;
use crate::engine::records::{Change, Kept, Records, keys, pack, put};
use crate::engine::send::weight;
use crate::job::{Effects, Envelope, FollowUp, Json, derived_id, new_id};
use crate::limits::{KIB, STEPS_KEPT};
use crate::time::{DAY, Time};

#[derive(Clone, Copy)]
pub struct Steps<'a>(pub &'a Records);

#[derive(Serialize, Deserialize)]
struct FirstOwner {
    owner: String,
    until: Time,
}

/// Some of what one step has enqueued. It waits for the job to succeed.
#[derive(Serialize, Deserialize)]
struct Held {
    step: String,
    /// Sorts as the steps were done.
    order: String,
    effects: Effects,
}

fn results_prefix(place: &StepPlace) -> String {
    keys::steps_prefix((!place.is_first).then_some(&place.owner))
}

fn result_key(place: &StepPlace, step: &str) -> Key {
    keys::of_job(&place.job_id, results_prefix(place) + step)
}

impl Steps<'_> {
    pub async fn open(self, job: &Envelope) -> Result<StepPlace> {
        let owner = job.step_owner();
        // The claim must outlast any step that this attempt keeps.
        let claim = |found: Option<FirstOwner>, now: Time| match found {
            Some(first) if first.until > now + STEPS_KEPT + DAY => (Change::Keep, first.owner),
            found => {
                let owner = found.map_or_else(|| owner.clone(), |first| first.owner);
                let until = now + STEPS_KEPT + 2 * DAY;
                (Change::Put(FirstOwner { owner: owner.clone(), until }, Some(until)), owner)
            }
        };
        let first = self.0.update(&keys::step_owner(&job.id), claim).await?;
        Ok(StepPlace { job_id: job.id.clone(), is_first: first == owner, owner })
    }

    pub async fn result(self, place: &StepPlace, step: &str) -> Result<Option<String>> {
        Ok(self.0.get::<Json>(&result_key(place, step)).await?.map(|result| result.get().into()))
    }

    /// The result is written last, so a step is never done without its follow-ups.
    pub async fn keep(
        self,
        place: &StepPlace,
        step: &str,
        result: &str,
        effects: &Effects,
    ) -> Result<()> {
        let result: Json = serde_json::from_str(result)?;
        let held = parts(effects).into_iter().enumerate().map(|(part, effects)| {
            let sort =
                format!("{}{} {part:05}", keys::held_prefix(&place.owner), derived_id(&[step]));
            put(
                keys::of_job(&place.job_id, sort),
                &Held { step: step.into(), order: new_id(), effects },
            )
        });
        let until = self.0.now() + STEPS_KEPT;
        let writes =
            held.chain([put(result_key(place, step), &result)]).map(|write| write.until(until));
        self.0.write(writes.collect::<Vec<_>>()).await
    }

    /// Adds what the steps of earlier attempts have enqueued. Returns the writes that remove it
    /// from the store, for when it has been sent.
    pub async fn add_held(self, job: &Envelope, effects: &mut Effects) -> Result<Vec<Write>> {
        let mut held = self.scan::<Held>(&job.id, &keys::held_prefix(&job.step_owner())).await?;
        held.sort_by(|a, b| a.order.cmp(&b.order));
        let removals =
            held.iter().map(|held| Write::delete(keys::of_job(&job.id, &held.sort))).collect();
        merge(effects, held.into_iter().map(|held| held.value).collect());
        Ok(removals)
    }

    /// The keys of the steps that are done.
    pub async fn done(self, job: &Envelope) -> Result<Vec<String>> {
        let first = self.0.get::<FirstOwner>(&keys::step_owner(&job.id)).await?;
        let owner = job.step_owner();
        let is_first = first.is_none_or(|first| first.owner == owner);
        let prefix = results_prefix(&StepPlace { job_id: job.id.clone(), owner, is_first });
        let results = self.scan::<serde::de::IgnoredAny>(&job.id, &prefix).await?;
        Ok(results.into_iter().map(|result| result.sort[prefix.len()..].to_owned()).collect())
    }

    /// Makes every step of the job not done.
    pub async fn remove(self, job: &Envelope) -> Result<()> {
        let done = self.done(job).await?;
        if done.is_empty() {
            return Ok(());
        }
        let place = self.open(job).await?;
        let results = done.iter().map(|step| Write::delete(result_key(&place, step)));
        let held = self.add_held(job, &mut Effects::default()).await?;
        self.0.write(results.chain(held).collect::<Vec<_>>()).await
    }

    async fn scan<T: serde::de::DeserializeOwned>(
        self,
        id: &str,
        prefix: &str,
    ) -> Result<Vec<Kept<T>>> {
        self.0.scan(keys::job_partition(id), Range::prefix(prefix)).all().await
    }
}

/// Splits effects so that each part fits a record.
fn parts(effects: &Effects) -> Vec<Effects> {
    let data_size =
        |batch: &crate::job::NewBatch| batch.data.as_ref().map_or(0, |data| data.get().len()) + KIB;
    let opened = pack(effects.opened.iter().cloned(), usize::MAX, 300 * KIB, data_size);
    let follow_ups = pack(effects.follow_ups.iter().cloned(), usize::MAX, 300 * KIB, |next| {
        weight(&next.envelope)
    });
    let sealed = effects.sealed.chunks(1000);
    let opened = opened.into_iter().map(|opened| Effects { opened, ..Effects::default() });
    let follow_ups =
        follow_ups.into_iter().map(|follow_ups| Effects { follow_ups, ..Effects::default() });
    let sealed = sealed.map(|sealed| Effects { sealed: sealed.to_vec(), ..Effects::default() });
    opened.chain(follow_ups).chain(sealed).collect()
}

/// A skipped step's follow-ups go where the step stood. Those of a step that this attempt never
/// came to go first.
fn merge(effects: &mut Effects, held: Vec<Held>) {
    let skipped: std::collections::HashMap<_, _> = effects.skipped_steps.drain(..).rev().collect();
    let own = std::mem::take(&mut effects.follow_ups);
    let mut known: HashSet<_> = own.iter().map(|next| next.envelope.id.clone()).collect();
    // Before the attempt's own follow-up of some place, or as that follow-up.
    let mut placed: Vec<((usize, bool), FollowUp)> = Vec::new();
    let (seen, unseen): (Vec<_>, Vec<_>) =
        held.into_iter().partition(|held| skipped.contains_key(&held.step));
    let mut first = Vec::new();
    // An inner step's follow-ups are also in its outer step's, which knows their place better.
    for Held { step, effects: kept, .. } in seen.into_iter().chain(unseen) {
        let fresh =
            kept.follow_ups.into_iter().filter(|next| known.insert(next.envelope.id.clone()));
        match skipped.get(&step) {
            Some(&place) => placed.extend(fresh.map(|next| ((place, false), next))),
            None => first.extend(fresh),
        }
        // To open or to seal a batch twice does no harm.
        effects.opened.extend(kept.opened);
        effects.sealed.extend(kept.sealed);
    }
    placed.extend(own.into_iter().enumerate().map(|(place, next)| ((place, true), next)));
    placed.sort_by_key(|(place, _)| *place);
    effects.follow_ups =
        first.into_iter().chain(placed.into_iter().map(|(_, next)| next)).collect();
    // A batch lists one job's members by their places.
    for (place, next) in effects.follow_ups.iter_mut().enumerate() {
        next.envelope.state.member.iter_mut().for_each(|member| member.place = place + 1);
    }
}
