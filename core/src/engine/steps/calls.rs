//! Jobs that a job calls. Each child writes how it has ended into its parent's journal, and the
//! last of them wakes the parent.
//!
//! A child that fails and is retried by hand ends once more, so its outcomes are numbered as *rounds*.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::entry::WaitEnd;
use super::journal::Journals;
use super::sleepers::Sleepers;
use crate::backend::{Condition, Key, Range, Write};
use crate::engine::payloads::{Holder, Payloads};
use crate::engine::records::{Change, Kept, keys, put};
use crate::job::{
    Awaited, Call, Caller, ChildAnswer, Envelope, Fault, JournalId, Json, Kind, Wait, derived_id,
    parse_json, whole_size,
};
use crate::limits::{self, KIB};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChildOutcome {
    Succeeded(Json),
    /// The child is in the failed-job store.
    Failed(Fault),
    /// It has no result, and will not run again.
    Dropped(Fault),
}

/// By call, then by index and round.
#[derive(Default)]
pub(super) struct ChildOutcomes(HashMap<String, BTreeMap<(u32, u32), ChildOutcome>>);

impl ChildOutcomes {
    pub fn add(&mut self, Kept { value, sort, .. }: Kept<ChildOutcome>) -> Result<()> {
        let mut parts = sort.rsplit(' ');
        let mut number = || parts.next()?.parse::<u32>().ok();
        let (round, index) = number().zip(number()).context("an outcome's key is damaged")?;
        let call = parts.next().unwrap_or_default();
        self.0.entry(call.into()).or_default().insert((index, round), value);
        Ok(())
    }

    /// Fetches the call's results that are stored as blobs.
    pub async fn load(&mut self, call: &Call, payloads: &Payloads) -> Result<()> {
        for outcome in self.0.get_mut(&call.id).map(BTreeMap::values_mut).unwrap_or_default() {
            if let ChildOutcome::Succeeded(result) = outcome {
                payloads.load(result).await?;
            }
        }
        Ok(())
    }

    fn at(&self, call: &Call, index: u32, round: u32) -> Option<&ChildOutcome> {
        self.0.get(&call.id)?.get(&(index, round))
    }

    /// A child's success if it has had one, and otherwise its last outcome, with the round.
    pub fn last(&self, call: &Call, index: u32) -> Option<(u32, &ChildOutcome)> {
        let rounds = self.0.get(&call.id)?.range((index, 0)..=(index, u32::MAX));
        let is_success = |outcome: &ChildOutcome| matches!(outcome, ChildOutcome::Succeeded(_));
        let ((_, round), outcome) = rounds.max_by_key(|(_, outcome)| is_success(outcome))?;
        Some((*round, outcome))
    }

    /// The indexes of the children that the call still waits for.
    pub fn unfinished(&self, call: &Call) -> impl Iterator<Item = u32> {
        let retried: HashMap<_, _> = call.retried.iter().copied().collect();
        (0..call.count).filter(move |index| {
            self.last(call, *index).is_none_or(|(round, _)| retried.get(index) >= Some(&round))
        })
    }

    pub fn answers(
        &self,
        call: &Call,
        unsuccessful: &[(u32, Option<u32>)],
    ) -> Vec<ChildAnswer<'_>> {
        let unsuccessful: HashMap<_, _> = unsuccessful.iter().copied().collect();
        let answer = |index| {
            let outcome = match unsuccessful.get(&index) {
                Some(round) => round.and_then(|round| self.at(call, index, round)),
                None => self.last(call, index).map(|(_, outcome)| outcome),
            };
            let (result, error) = match outcome {
                Some(ChildOutcome::Succeeded(result)) => (Some(result), None),
                Some(ChildOutcome::Failed(error) | ChildOutcome::Dropped(error)) => {
                    (None, Some(error.clone()))
                }
                None => (
                    None,
                    Some(Fault::new(Kind::Timeout, "it had not ended by the call's timeout")),
                ),
            };
            ChildAnswer { id: call.child_id(index), result, error }
        };
        (0..call.count).map(answer).collect()
    }

    /// The children of an ended call that are in the failed-job store, each with its round.
    fn failed(&self, call: &Call, unsuccessful: &[(u32, Option<u32>)]) -> Vec<(u32, u32)> {
        let ended = unsuccessful.iter().filter_map(|(index, round)| Some((*index, (*round)?)));
        ended
            .filter(|(index, round)| {
                matches!(self.at(call, *index, *round), Some(ChildOutcome::Failed(_)))
            })
            .collect()
    }
}

/// `step` tells the call from the parent's others. The same call always gives the same children.
pub(super) fn new_call(
    parent: &Envelope,
    step: &str,
    job: &str,
    payloads: &str,
    now: Time,
) -> Result<(Call, Vec<Envelope>), String> {
    let journal = parent.journal();
    let id = derived_id(&[&journal.job, &journal.name, step, job, payloads]);
    let not_json = |error| format!("the payloads are not a JSON array: {error}");
    let payloads = parse_json(payloads).map_err(not_json)?;
    let payloads: Vec<Json> = serde_json::from_str(payloads.get()).map_err(not_json)?;
    let call = Call { id, job: job.into(), count: payloads.len() as u32, retried: Vec::new() };
    let child = |(index, payload)| {
        let mut child = parent.child(job, payload, &[], now);
        child.id = call.child_id(index);
        let (journal, count) = (journal.clone(), call.count);
        let caller = Caller { journal, call: call.id.clone(), index, count, round: 0 };
        child.state.caller = Some(caller.into());
        child.stamp_version();
        child
    };
    let children = (0..).zip(payloads).map(child).collect();
    Ok((call, children))
}

/// What a parent that is retried by hand waits for: the retries of the children that had failed, and
/// the ends of those that had timed out. `None` if no child can end in another way than it has.
pub(super) fn reopened_call(outcomes: &ChildOutcomes, wait: &Wait, end: &WaitEnd) -> Option<Call> {
    let (Awaited::Children(call), WaitEnd::Children { unsuccessful }) = (&wait.on, end) else {
        return None;
    };
    let retried = outcomes.failed(call, unsuccessful);
    let has_timed_out = unsuccessful.iter().any(|(_, round)| round.is_none());
    (has_timed_out || !retried.is_empty()).then(|| Call { retried, ..call.clone() })
}

/// The names in a call's counter.
const ENDED: &str = "ended";
const BYTES: &str = "bytes";

impl Sleepers {
    /// Tells the job that waits for `child`, if one does. Of a child's twins, the first to end counts.
    pub async fn report(&self, child: &Envelope, outcome: ChildOutcome) -> Result<()> {
        let Some(caller) = child.state.caller.as_deref() else { return Ok(()) };
        let Caller { journal, call, index, count, round } = caller;
        let counter = keys::call_count(journal, call);
        let key = keys::child_outcome(journal, call, *index, *round);
        let outcome = self.within_limit(caller, outcome).await?;
        let write = put(key.clone(), &outcome);
        let mut size = write.size();
        if let ChildOutcome::Succeeded(result) = &outcome {
            size = size.max(whole_size(result));
            self.outbox.payloads.hold_values(Holder::Journal(journal.clone()), &[result]).await?;
        }
        let counts = [(ENDED.into(), i64::from(*round == 0)), (BYTES.into(), size as i64)];
        let mut writes = vec![write.when(Condition::Absent)];
        writes.extend((*count > 1).then(|| Write::add(counter.clone(), counts.into())));
        self.records.commit(writes).await?;

        let may_be_last =
            *count == 1 || self.count_of(journal, call, ENDED).await? >= *count as usize;
        if may_be_last && self.settle(journal).await? {
            return Ok(());
        }
        // Nobody would remove what is written after the parent's end.
        if !Journals(&self.records).is_open(journal).await? {
            self.expire_outcome(key).await?;
            self.records.write([Write::delete(counter)]).await?;
        }
        Ok(())
    }

    async fn expire_outcome(&self, key: Key) -> Result<()> {
        let keep = |found: Option<ChildOutcome>, now: Time| match found {
            Some(outcome) => (Change::Put(outcome, Some(now + limits::STEPS_KEPT)), ()),
            None => (Change::Keep, ()),
        };
        self.records.update(&key, keep).await
    }

    async fn count_of(&self, journal: &JournalId, call: &str, name: &str) -> Result<usize> {
        let counts = self.records.counter(&keys::call_count(journal, call)).await?;
        Ok(counts.get(name).map_or(0, |count| *count as usize))
    }

    /// The parent reads all of its children's results at once, so they must fit its memory.
    async fn within_limit(&self, caller: &Caller, outcome: ChildOutcome) -> Result<ChildOutcome> {
        let ChildOutcome::Succeeded(result) = &outcome else { return Ok(outcome) };
        let size = whole_size(result);
        let is_small =
            size <= KIB || size.saturating_mul(caller.count as usize) <= limits::CALL_RESULTS;
        if is_small
            || size + self.count_of(&caller.journal, &caller.call, BYTES).await?
                <= limits::CALL_RESULTS
        {
            return Ok(outcome);
        }
        let limit = limits::bytes(limits::CALL_RESULTS);
        let message = format!(
            "it has succeeded, but the call's results are over {limit} in all; return less, or use a batch"
        );
        Ok(ChildOutcome::Dropped(Fault::new(Kind::ResultSize, message)))
    }

    /// What a child has reported for its current round, if it or a twin has ended before.
    pub async fn reported(&self, caller: &Caller) -> Result<Option<ChildOutcome>> {
        let key = keys::child_outcome(&caller.journal, &caller.call, caller.index, caller.round);
        Ok(self.records.get(&key).await?.map(|kept| kept.value))
    }

    /// `None` while a child has not ended, unless the call `is_late`.
    pub(super) async fn end_of_call(
        &self,
        journal: &JournalId,
        call: &Call,
        is_late: bool,
    ) -> Result<Option<WaitEnd>> {
        let count = call.count as usize;
        if !is_late && count > 1 && self.count_of(journal, &call.id, ENDED).await? < count {
            return Ok(None);
        }
        let start = keys::in_journal(journal, &format!("{}{} ", keys::CHILD_OUTCOME, call.id));
        let mut kept = self.records.scan(start.partition, Range::prefix(&start.sort));
        let mut outcomes = ChildOutcomes::default();
        while let Some(outcome) = kept.next().await? {
            outcomes.add(outcome)?;
        }
        let unfinished: HashSet<_> = outcomes.unfinished(call).collect();
        if !unfinished.is_empty() && !is_late {
            return Ok(None);
        }
        let without_result = |index| match outcomes.last(call, index) {
            Some((_, ChildOutcome::Succeeded(_))) => None,
            Some((round, _)) if !unfinished.contains(&index) => Some((index, Some(round))),
            _ => Some((index, None)),
        };
        let unsuccessful = (0..call.count).filter_map(without_result).collect();
        Ok(Some(WaitEnd::Children { unsuccessful }))
    }
}

impl Journals<'_> {
    /// The ids of the children that have not ended.
    pub async fn unfinished_children(self, parent: &Envelope) -> Result<Vec<String>> {
        if parent.state.resumed == 0 {
            return Ok(Vec::new());
        }
        let journal = self.read(parent.journal()).await?;
        let mut ids = Vec::new();
        for step in journal.state.waits.values() {
            let Awaited::Children(call) = &step.wait.on else { continue };
            ids.extend(journal.outcomes.unfinished(call).map(|index| call.child_id(index)));
        }
        Ok(ids)
    }

    /// The ids of the children whose failure was the last thing that the parent heard of.
    pub async fn failed_children(self, parent: &Envelope) -> Result<Vec<String>> {
        if parent.state.resumed == 0 {
            return Ok(Vec::new());
        }
        let journal = self.read(parent.journal()).await?;
        let call = journal
            .state
            .failed_call()
            .and_then(|step| reopened_call(&journal.outcomes, &step.wait, &step.end.as_ref()?.1));
        let Some(call) = call else { return Ok(Vec::new()) };
        Ok(call.retried.iter().map(|(index, _)| call.child_id(*index)).collect())
    }
}
