//! What a `once` step has enqueued. It is kept with the step, since a later attempt skips the step,
//! and is sent when the job succeeds or is suspended.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::engine::records::pack;
use crate::engine::send::weight;
use crate::job::{Effects, FollowUp};
use crate::limits::KIB;

/// Some of what one step has enqueued.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Held {
    pub step: String,
    pub effects: Effects,
}

/// Splits effects so that each part fits a record.
pub fn parts(effects: &Effects) -> Vec<Effects> {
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
pub fn merge(effects: &mut Effects, held: Vec<Held>) {
    let skipped: std::collections::HashMap<_, _> = effects.skipped_steps.drain(..).rev().collect();
    let own = std::mem::take(&mut effects.follow_ups);
    let mut known: HashSet<_> = own.iter().map(|next| next.envelope.id.clone()).collect();
    // Before the attempt's own follow-up of some place, or as that follow-up.
    let mut placed: Vec<((usize, bool), FollowUp)> = Vec::new();
    let (seen, unseen): (Vec<_>, Vec<_>) =
        held.into_iter().partition(|held| skipped.contains_key(&held.step));
    let mut first = Vec::new();
    // An inner step's follow-ups are also in its outer step's, which knows their place better.
    for Held { step, effects: kept } in seen.into_iter().chain(unseen) {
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
