//! Figures for `status` and the dashboard, summed in memory and flushed on an interval.
//! They are not exact: a process that dies takes its last few seconds with it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::backend::{Counts, Key, Range, Write};
use crate::config::{Config, JobType};
use crate::engine::records::{Records, keys, put};
use crate::job::{Outcome, Report};
use crate::time::{DAY, HOUR, MINUTE, Period, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Grain {
    Minute,
    Hour,
}

impl Grain {
    pub fn length(self) -> Duration {
        if self == Self::Minute { MINUTE } else { HOUR }
    }

    pub fn start(self, time: Time) -> Time {
        Time::from_millis(time.millis() - time.millis() % self.length().as_millis() as i64)
    }

    fn partition(self) -> &'static str {
        if self == Self::Minute { keys::STATS_BY_MINUTE } else { keys::STATS_BY_HOUR }
    }

    fn kept(self) -> Duration {
        if self == Self::Minute { 2 * HOUR } else { 8 * DAY }
    }
}

/// A histogram with four buckets to each doubling, so a value is known to within a tenth.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spread(BTreeMap<u8, i64>);

impl Spread {
    fn add(&mut self, value: f64) {
        *self.0.entry((value.max(1.0).log2() * 4.0).round() as u8).or_default() += 1;
    }

    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((self.0.values().sum::<i64>() as f64 * share).ceil() as i64, 0);
        let reaches = |(_, count): &(&u8, &i64)| {
            seen += **count;
            seen >= rank
        };
        self.0.iter().find(reaches).map(|(bucket, _)| (f64::from(*bucket) / 4.0).exp2())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Figures {
    pub succeeded: i64,
    pub failed_attempts: i64,
    /// Jobs that went to the DLQ.
    pub dead: i64,
    pub micros: Spread,
    pub fuel: Spread,
    pub memory: Spread,
}

impl Figures {
    fn counts(&self) -> Counts {
        let spreads = [("t", &self.micros), ("f", &self.fuel), ("m", &self.memory)];
        let buckets = spreads.into_iter().flat_map(|(name, spread)| {
            spread.0.iter().map(move |(bucket, count)| (format!("{name}{bucket}"), *count))
        });
        let totals = [("ok", self.succeeded), ("error", self.failed_attempts), ("dead", self.dead)];
        // DynamoDB limits the length of one update; no real job type spreads this wide.
        totals
            .into_iter()
            .map(|(name, count)| (name.to_owned(), count))
            .chain(buckets.take(200))
            .collect()
    }

    fn absorb(&mut self, counts: &Counts) {
        for (name, count) in counts {
            let bucket = name[1..].parse().unwrap_or_default();
            *match (name.as_str(), &name[..1]) {
                ("ok", _) => &mut self.succeeded,
                ("error", _) => &mut self.failed_attempts,
                ("dead", _) => &mut self.dead,
                (_, "t") => self.micros.0.entry(bucket).or_default(),
                (_, "f") => self.fuel.0.entry(bucket).or_default(),
                (_, "m") => self.memory.0.entry(bucket).or_default(),
                _ => continue,
            } += count;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.failed_attempts += other.failed_attempts;
        self.dead += other.dead;
        for (ours, theirs) in [
            (&mut self.micros, &other.micros),
            (&mut self.fuel, &other.fuel),
            (&mut self.memory, &other.memory),
        ] {
            theirs
                .0
                .iter()
                .for_each(|(bucket, count)| *ours.0.entry(*bucket).or_default() += count);
        }
    }
}

pub struct Stats {
    records: Records,
    metered: bool,
    /// By minute and job type.
    figures: Mutex<HashMap<Time, HashMap<String, Figures>>>,
    /// By queue: the longest that a received job had waited.
    waits: Mutex<HashMap<String, Duration>>,
}

/// Allocates the key only the first time.
fn entry<'a, T: Default>(map: &'a mut HashMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key).expect("it was just inserted")
}

impl Stats {
    pub fn new(records: Records, metered: bool) -> Self {
        Self { records, metered, figures: Mutex::default(), waits: Mutex::default() }
    }

    /// SQS cannot say how old its oldest message is, so the age comes from those that are received.
    pub fn received(&self, queue: &str, waited: Duration) {
        if self.metered {
            let mut waits = self.waits.lock();
            let longest = entry(&mut waits, queue);
            *longest = waited.max(*longest);
        }
    }

    pub fn attempt(&self, job: &JobType, report: &Report, now: Time) {
        let mut all = self.figures.lock();
        let figures = entry(all.entry(Grain::Minute.start(now)).or_default(), &job.name);
        figures.succeeded += i64::from(matches!(report.outcome, Outcome::Ok(_)));
        figures.failed_attempts += i64::from(report.outcome.error().is_some());
        figures.micros.add(report.usage.millis * 1000.0);
        figures.fuel.add(report.usage.fuel as f64);
        figures.memory.add(report.usage.memory as f64);
    }

    pub fn dead(&self, config: &Config, job: &str, now: Time) {
        if config.jobs.contains_key(job) {
            entry(self.figures.lock().entry(Grain::Minute.start(now)).or_default(), job).dead += 1;
        }
    }

    pub async fn flush(&self) -> Result<()> {
        let now = self.records.now();
        let (figures, waits) =
            (std::mem::take(&mut *self.figures.lock()), std::mem::take(&mut *self.waits.lock()));
        // Writers that touch one item conflict, so each period has a few.
        let shard = crate::random::below(if self.metered { 4 } else { 1 });
        let mut writes = Vec::new();
        for grain in [Grain::Minute, Grain::Hour] {
            let mut sums = BTreeMap::<(Time, &str), Figures>::new();
            for (minute, jobs) in &figures {
                jobs.iter().for_each(|(job, figures)| {
                    sums.entry((grain.start(*minute), job)).or_default().merge(figures)
                });
            }
            for ((start, job), figures) in sums {
                let key =
                    Key::new(grain.partition(), format!("{} {job} {shard}", start.sortable()));
                writes.push(Write::add(key, figures.counts()).until(start + grain.kept()));
            }
        }
        writes.extend(waits.iter().map(|(queue, waited)| {
            put(keys::queue_wait(queue), &Period::rounded(*waited)).until(now + 2 * MINUTE)
        }));
        self.records.write(writes).await
    }

    /// By period and job type.
    pub async fn figures(
        &self,
        grain: Grain,
        since: Time,
    ) -> Result<BTreeMap<(Time, String), Figures>> {
        let mut all = BTreeMap::<_, Figures>::new();
        for (sort, counts) in
            self.records.counters(grain.partition(), Range::after(Some(since.sortable()))).await?
        {
            let mut parts = sort.split(' ');
            let start = Time::from_millis(parts.next().unwrap_or_default().parse()?);
            all.entry((start, parts.next().unwrap_or_default().into()))
                .or_default()
                .absorb(&counts);
        }
        Ok(all)
    }
}
