//! When a canary is rolled back, and when its share grows. `docs/releases.md` says it in words.
//!
//! If both versions are equally good, a failure falls on the canary as often as a job does. The
//! rule asks how much likelier the failures' split would be if the canary failed more often. By
//! Ville's inequality, that ratio reaches 1,000 for about one good canary in 1,000 at most, however
//! often it is looked at. An outage fails both sides in proportion, and so adds nothing to it.

use std::fmt;
use std::time::Duration;

use crate::backend::Counts;
use crate::time::SECOND;

/// How many times as often a bad canary might fail. The evidence is the mean over them.
const HOW_MUCH_WORSE: [f64; 5] = [1.5, 2.5, 5.0, 20.0, 1000.0];
const ENOUGH_EVIDENCE: f64 = 1000.0;
const FEWEST_FAILURES: i64 = 5;

/// In percent. After the last, the canary is promoted.
const SHARES: [f64; 4] = [5.0, 10.0, 25.0, 50.0];
/// What each side needs in a stage, and how long that lasts at least.
const FEWEST_RUNS: i64 = 100;
const SHORTEST_STAGE: Duration = SECOND.saturating_mul(5);
/// The canary's rate of success may be this much lower, and still count as the same.
const TOLERANCE: f64 = 0.005;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Runs {
    pub succeeded: i64,
    pub failed: i64,
    /// Attempts that left their job asleep or snoozed. How the job ends is still open.
    pub slept: i64,
    pub running: i64,
    /// The time of those that are not running.
    pub micros: i64,
}

impl Runs {
    /// The jobs that have succeeded or failed.
    pub fn ended(&self) -> i64 {
        self.succeeded + self.failed
    }

    fn success_rate(&self) -> f64 {
        if self.ended() == 0 { 1.0 } else { self.succeeded as f64 / self.ended() as f64 }
    }

    pub fn attempts(&self) -> i64 {
        self.ended() + self.slept + self.running
    }

    /// Those that only grow, and that a counter therefore holds.
    fn fields(&mut self) -> [(&'static str, &mut i64); 4] {
        let Self { succeeded, failed, slept, micros, running: _ } = self;
        [("succeeded", succeeded), ("failed", failed), ("slept", slept), ("micros", micros)]
    }
}

/// The attempts of one stage, in which the canary's share stays the same.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sides {
    pub canary: Runs,
    pub current: Runs,
}

impl Sides {
    /// Each number, with its name in the stored counter.
    fn fields(&mut self) -> impl Iterator<Item = (String, &mut i64)> {
        let sides = [("canary", &mut self.canary), ("current", &mut self.current)];
        sides.into_iter().flat_map(|(side, runs)| {
            runs.fields().map(|(name, count)| (format!("{side}-{name}"), count))
        })
    }

    pub fn of(counts: &Counts) -> Self {
        let mut sides = Self::default();
        sides.fields().for_each(|(name, count)| *count = counts.get(&name).map_or(0, |n| *n));
        sides
    }

    pub fn counts(mut self) -> Counts {
        self.fields().map(|(name, count)| (name, *count)).collect()
    }

    pub fn add(&mut self, other: &Self) {
        let counts = other.counts();
        self.fields().for_each(|(name, count)| *count += counts[&name]);
        self.canary.running += other.canary.running;
        self.current.running += other.current.running;
    }

    pub fn total(stages: &[Self]) -> Self {
        let mut total = Self::default();
        stages.iter().for_each(|stage| total.add(stage));
        total
    }

    /// The logarithm of how much likelier this stage is if the canary fails `worse` times as often.
    ///
    /// Attempts that have not ended count in the canary's favour. In an outage, one version may
    /// give up sooner than the other.
    fn weight(&self, worse: f64) -> f64 {
        let (on_canary, on_current) =
            (self.canary.attempts() as f64, self.current.attempts() as f64);
        let failed_on_current = (self.current.failed + self.current.running) as f64;
        if on_canary <= 0.0 || on_current <= 0.0 {
            return 0.0;
        }
        let dilution = (on_canary + on_current) / (worse * on_canary + on_current);
        self.canary.failed as f64 * (worse * dilution).ln() + failed_on_current * dilution.ln()
    }
}

impl fmt::Display for Sides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { canary, current } = self;
        write!(
            f,
            "it failed {} of {} jobs, and the current code {} of {}",
            canary.failed,
            canary.ended(),
            current.failed,
            current.ended()
        )?;
        match current.slept {
            0 => Ok(()),
            slept => write!(f, ", with {slept} more that went to sleep"),
        }
    }
}

pub fn is_clearly_worse(stages: &[Sides]) -> bool {
    let failures: i64 = stages.iter().map(|stage| stage.canary.failed).sum();
    let ratio = |worse| stages.iter().map(|stage| stage.weight(worse)).sum::<f64>().exp();
    let evidence = HOW_MUCH_WORSE.map(ratio).iter().sum::<f64>() / HOW_MUCH_WORSE.len() as f64;
    failures >= FEWEST_FAILURES && evidence >= ENOUGH_EVIDENCE
}

pub fn has_earned_more(Sides { canary, current }: &Sides, share: f64, lasted: Duration) -> bool {
    // Past half of the jobs, the current release might never get enough of them.
    let has_baseline = current.ended() >= FEWEST_RUNS || share > 50.0;
    lasted >= SHORTEST_STAGE
        && has_baseline
        && canary.succeeded >= FEWEST_RUNS
        && canary.success_rate() >= current.success_rate() - TOLERANCE
}

/// `None` if the canary is to have all jobs.
pub fn next_share(share: f64) -> Option<f64> {
    SHARES.into_iter().find(|next| *next > share)
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[derive(Debug, PartialEq)]
    enum Verdict {
        RolledBack,
        Promoted,
        Open,
    }

    /// Looks after every job, which is the hardest case for a rule that must not cry wolf. `rates`
    /// gives the canary's and the current release's chance to fail the job with a number.
    fn trial(seed: u64, mut share: f64, rates: impl Fn(u32) -> (f64, f64)) -> (Verdict, u32) {
        const MOST_JOBS: u32 = 20_000;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut stages = vec![Sides::default()];
        for job in 1..=MOST_JOBS {
            let stage = stages.last_mut().unwrap();
            let (of_canary, of_current) = rates(job);
            let is_canary = random.random_bool(share / 100.0);
            let mut run = |runs: &mut Runs, rate| {
                let has_failed = random.random_bool(rate);
                *if has_failed { &mut runs.failed } else { &mut runs.succeeded } += 1;
                has_failed
            };
            let has_canary_failed = is_canary && run(&mut stage.canary, of_canary);
            if !is_canary || has_canary_failed && share >= 100.0 {
                run(&mut stage.current, of_current);
            }
            let stage = *stage;
            if is_clearly_worse(&stages) {
                return (Verdict::RolledBack, job);
            }
            if has_earned_more(&stage, share, SHORTEST_STAGE) {
                let Some(next) = next_share(share) else { return (Verdict::Promoted, job) };
                share = next;
                stages.push(Sides::default());
            }
        }
        (Verdict::Open, MOST_JOBS)
    }

    /// How many of the trials end so, and their median number of jobs.
    fn outcome(trials: u64, share: f64, rates: (f64, f64), verdict: Verdict) -> (usize, u32) {
        let ended = (0..trials).map(|seed| trial(seed, share, |_| rates));
        let mut jobs: Vec<_> = ended.filter(|end| end.0 == verdict).map(|end| end.1).collect();
        jobs.sort_unstable();
        let median = jobs.get(jobs.len() / 2).map_or(0, |jobs| *jobs);
        println!(
            "{share}%, failing {rates:?}: {verdict:?} {} of {trials}, median {median}",
            jobs.len()
        );
        (jobs.len(), median)
    }

    #[test]
    fn at_most_one_good_release_in_a_hundred_is_rolled_back_when_both_fail_one_job_in_twenty() {
        for (trials, share) in [(1000, 10.0), (200, 1.0), (200, 50.0), (200, 100.0)] {
            let (rolled_back, _) = outcome(trials, share, (0.05, 0.05), Verdict::RolledBack);
            assert!(100 * rolled_back as u64 <= trials, "{rolled_back} at {share}%");
        }
    }

    /// The manual has these figures.
    #[test]
    fn a_verdict_needs_about_as_many_jobs_as_the_manual_says() {
        for (rates, verdict, jobs) in [
            ((1.0, 0.0), Verdict::RolledBack, 50),
            ((0.2, 0.0), Verdict::RolledBack, 250),
            ((0.2, 0.05), Verdict::RolledBack, 700),
            ((0.0, 0.0), Verdict::Promoted, 1600),
            ((0.05, 0.05), Verdict::Promoted, 1900),
        ] {
            let (count, median) = outcome(200, 10.0, rates, verdict);
            assert!(
                count >= 180 && median.abs_diff(jobs) <= jobs / 4,
                "{rates:?}: {count}, {median}"
            );
        }
    }

    #[test]
    fn an_outage_and_a_shared_fault_decide_nothing() {
        for seed in 0..100 {
            let outage = |job| if job < 300 { (0.0, 0.0) } else { (1.0, 1.0) };
            assert_eq!(trial(seed, 10.0, outage).0, Verdict::Open);
        }
        assert_eq!(outcome(100, 10.0, (0.5, 0.5), Verdict::RolledBack).0, 0);
    }

    #[test]
    fn a_canary_that_gives_up_sooner_in_an_outage_is_not_worse() {
        let canary = Runs { succeeded: 90, failed: 6, ..Runs::default() };
        let waiting = Runs { succeeded: 800, running: 50, ..Runs::default() };
        assert!(!is_clearly_worse(&[Sides { canary, current: waiting }]));
        let answered = Runs { succeeded: 850, ..Runs::default() };
        assert!(is_clearly_worse(&[Sides { canary, current: answered }]));
    }
}
