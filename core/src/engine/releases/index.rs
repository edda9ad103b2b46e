//! The list of each job type's releases, and the changes that a deployer can make to it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::job::new_id;
use crate::limits;
use crate::time::Time;

pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Index {
    pub v: u32,
    pub jobs: BTreeMap<String, Track>,
}

impl Default for Index {
    fn default() -> Self {
        Self { v: VERSION, jobs: BTreeMap::new() }
    }
}

impl Index {
    pub fn releases(&self) -> impl Iterator<Item = &Release> {
        self.jobs.values().flat_map(|track| &track.releases)
    }
}

/// One job type's releases.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Track {
    /// New with each change, so that a note about an earlier state is ignored.
    pub id: String,
    /// The hashes of the plugin files that were deployed at the last push. A worker with any
    /// other file has been deployed since, and runs that.
    pub files: BTreeSet<String>,
    /// The releases that have been current since the file was. The last one is current now, and a
    /// rollback removes it.
    pub stack: Vec<String>,
    pub trial: Option<Trial>,
    /// The oldest first.
    pub releases: Vec<Release>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    /// The SHA-256 of the plugin.
    pub hash: String,
    pub pushed: Time,
    pub bytes: usize,
    /// That of the handler's payload.
    pub schema: Option<serde_json::Value>,
    /// Why it was rolled back.
    pub rolled_back: Option<String>,
    /// The id of its last run as a canary, under which its figures are.
    pub trial: Option<String>,
}

/// A release's run as a canary.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    pub id: String,
    pub hash: String,
    pub began: Time,
    /// The percentage of jobs that it starts with.
    pub share: f64,
}

/// Where a rollback goes.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// What ran before: without the canary, or else before the current release.
    Previous,
    File,
    /// A release's hash, or its start.
    Release(String),
}

impl Track {
    pub fn current(&self) -> Option<&String> {
        self.stack.last()
    }

    pub fn is_in_use(&self) -> bool {
        self.current().is_some() || self.trial.is_some()
    }

    /// The current release and the canary.
    pub fn in_use(&self) -> impl Iterator<Item = &Release> {
        self.releases.iter().filter(|release| self.uses(&release.hash))
    }

    fn uses(&self, hash: &str) -> bool {
        self.current().is_some_and(|current| current == hash)
            || self.trial.as_ref().is_some_and(|trial| trial.hash == hash)
    }

    /// With a `share`, the release becomes the canary. It takes the place of any earlier canary.
    pub fn push(&mut self, mut release: Release, share: Option<f64>) {
        let hash = release.hash.clone();
        self.trial = share.map(|share| Trial {
            id: new_id(),
            hash: hash.clone(),
            began: release.pushed,
            share,
        });
        release.trial = self.trial.as_ref().map(|trial| trial.id.clone());
        self.releases.retain(|kept| kept.hash != hash);
        self.releases.push(release);
        if share.is_none() {
            self.make_current(hash);
        }
        self.drop_oldest();
    }

    pub fn promote(&mut self) {
        if let Some(trial) = self.trial.take() {
            self.make_current(trial.hash);
        }
    }

    pub fn reject_canary(&mut self, why: &str) {
        if let Some(trial) = self.trial.take() {
            self.mark(&trial.hash, Some(why));
        }
    }

    /// `None` is the plugin file. A hash must be that of a kept release.
    pub fn roll_back_to(&mut self, target: Option<&str>, why: &str) {
        self.reject_canary(why);
        let kept = match target {
            None => 0,
            Some(hash) => match self.stack.iter().position(|earlier| earlier == hash) {
                Some(place) => place + 1,
                None => self.stack.len().saturating_sub(1),
            },
        };
        for undone in self.stack.split_off(kept) {
            self.mark(&undone, Some(why));
        }
        if let Some(hash) = target {
            self.make_current(hash.into());
        }
    }

    /// A newer plugin file has been deployed everywhere.
    pub fn give_way_to_file(&mut self) {
        self.stack.clear();
        self.trial = None;
    }

    fn make_current(&mut self, hash: String) {
        self.mark(&hash, None);
        self.stack.retain(|earlier| *earlier != hash);
        self.stack.push(hash);
    }

    fn mark(&mut self, hash: &str, rolled_back: Option<&str>) {
        if let Some(release) = self.releases.iter_mut().find(|release| release.hash == hash) {
            release.rolled_back = rolled_back.map(str::to_owned);
        }
    }

    /// What a rollback would go to is kept too, however many canaries have failed since.
    fn drop_oldest(&mut self) {
        let is_needed = |track: &Self, hash: &str| {
            track.uses(hash) || track.stack.iter().rev().take(2).any(|kept| kept == hash)
        };
        while self.releases.len() > limits::RELEASES_KEPT {
            let spare = self.releases.iter().position(|release| !is_needed(self, &release.hash));
            let dropped = self.releases.remove(spare.expect("at most three are needed"));
            self.stack.retain(|hash| *hash != dropped.hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn release(hash: impl ToString) -> Release {
        let hash = hash.to_string();
        let pushed = Time::default();
        Release { hash, pushed, bytes: 0, schema: None, rolled_back: None, trial: None }
    }

    #[test]
    fn failed_canaries_push_out_neither_the_current_release_nor_the_one_before() {
        let mut track = Track::default();
        ["first", "second", "third"].into_iter().for_each(|hash| track.push(release(hash), None));
        for number in 0..2 * limits::RELEASES_KEPT {
            track.push(release(number), Some(10.0));
            track.reject_canary("it failed");
        }
        assert_eq!(track.stack, ["second", "third"]);
        assert_eq!(track.releases.len(), limits::RELEASES_KEPT);
    }

    #[test]
    fn an_earlier_release_that_goes_on_trial_is_still_what_a_rollback_goes_to() {
        let mut track = Track::default();
        ["first", "second"].into_iter().for_each(|hash| track.push(release(hash), None));
        track.push(release("first"), Some(10.0));
        track.reject_canary("by hand");
        assert_eq!(track.stack, ["first", "second"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_may_run_is_kept_and_not_rolled_back(steps in prop::collection::vec((0..9u8, 0..30usize), 1..150)) {
            let mut track = Track::default();
            for (step, number) in steps {
                let kept = track.releases.get(number).map(|release| release.hash.clone());
                match step {
                    0..=2 => track.push(release(number), None),
                    // A deployer is refused a canary of the current release.
                    3 | 4 if track.current() == Some(&number.to_string()) => {}
                    3 | 4 => track.push(release(number), Some(10.0)),
                    5 => track.promote(),
                    6 => track.reject_canary("it failed"),
                    7 => track.roll_back_to(kept.as_deref(), "by hand"),
                    _ => track.give_way_to_file(),
                }
                prop_assert_eq!(track.stack.iter().collect::<BTreeSet<_>>().len(), track.stack.len());
                for hash in track.stack.iter().chain(track.trial.iter().map(|trial| &trial.hash)) {
                    prop_assert!(track.releases.iter().any(|kept| kept.hash == *hash));
                }
                prop_assert!(track.in_use().all(|release| release.rolled_back.is_none()));
                prop_assert!(track.releases.len() <= limits::RELEASES_KEPT);
            }
        }
    }
}
