//! The state of the whole system, for `status` and the dashboard.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::Engine;
use super::flow::{Pausable, State, Switches, Waiting, parked_on, waiting};
use super::history::Grain;
use super::records::put;
use crate::backend::Counts;
use crate::engine::records::keys;
use crate::job::{Fault, Reason};
use crate::limits;
use crate::time::{HOUR, Period, Time};

#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    pub queues: Vec<QueueStatus>,
    /// From the workers' figures, which lag by a few seconds.
    pub succeeded_last_hour: i64,
    pub failed: i64,
    #[schema(value_type = BTreeMap<String, i64>)]
    pub failed_by_job: Counts,
    /// The jobs that wait in lines.
    pub waiting: Vec<WaitingStatus>,
    /// Queues that have left the config, and still hold jobs. A worker moves those.
    #[schema(value_type = BTreeMap<String, i64>)]
    pub retired_queues: Counts,
    pub paused: Vec<Pausable>,
    pub breakers: Vec<BreakerStatus>,
    /// Breakers that someone holds closed, and until when.
    pub released: BTreeMap<String, Time>,
    pub schedules: Vec<ScheduleStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct QueueStatus {
    pub name: String,
    pub ready: u64,
    /// Running, or waiting for a retry.
    pub hidden: u64,
    pub delayed: u64,
    /// In lines, for a pause, a limit or a dependency.
    pub waiting: u64,
    /// Of the jobs that are ready or in line. SQS shows only those that workers have lately received.
    pub oldest_seconds: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WaitingStatus {
    pub job: String,
    /// `paused`, `rate`, `concurrency`, `breaker` or `retry-after`.
    pub reason: String,
    pub dependency: Option<String>,
    pub count: u64,
    pub oldest_seconds: Option<u64>,
}

impl WaitingStatus {
    /// Completes "they wait for …".
    pub fn cause(&self) -> String {
        let dependency = self.dependency.as_deref().unwrap_or("a dependency");
        match &*self.reason {
            "paused" => "the end of a pause".into(),
            "rate" => "their rate".into(),
            "concurrency" => "a slot under their concurrency limit".into(),
            "retry-after" => format!("the time that {dependency} gave in Retry-After"),
            _ => format!("{dependency} to come back"),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct BreakerStatus {
    pub dependency: String,
    pub since: Time,
    pub next_probe: Time,
    pub error: Option<Fault>,
    /// By job type.
    #[schema(value_type = BTreeMap<String, i64>)]
    pub parked: Counts,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ScheduleStatus {
    pub name: String,
    pub job: String,
    /// The expression, or an interval such as `every 10s`.
    pub cron: String,
    pub timezone: String,
    pub next: Option<Time>,
    pub paused: bool,
}

impl Engine {
    async fn queue_status(&self) -> Result<Vec<QueueStatus>> {
        let unsorted = self.inboxes.count().await?;
        let mut queues = Vec::new();
        for spec in self.config().topology().all() {
            let mut state = self.queue.state(&spec.name).await?;
            if spec.name == crate::config::DEFAULT_QUEUE {
                state.ready += unsorted;
            }
            let mut oldest = state.oldest.map(|sent| self.now() - sent);
            if oldest.is_none() && state.ready > 0 {
                oldest = self
                    .records
                    .get::<Period>(&keys::queue_wait(&spec.name))
                    .await?
                    .map(|waited| waited.0);
            }
            let oldest_seconds = oldest.map(|age| age.as_secs());
            queues.push(QueueStatus {
                name: spec.name.clone(),
                ready: state.ready,
                hidden: state.hidden,
                delayed: state.delayed,
                waiting: 0,
                oldest_seconds,
            });
        }
        Ok(queues)
    }

    fn waiting_status(
        &self,
        waiting: &[Waiting],
        oldest: &HashMap<(String, &str), Time>,
        switches: &Switches,
    ) -> Vec<WaitingStatus> {
        let config = self.config();
        let in_config = config.jobs.values().flat_map(|job| job.dependencies());
        let dependencies: Vec<_> = switches.circuits.keys().cloned().chain(in_config).collect();
        let describe = |waiting: &Waiting| {
            let dependency =
                dependencies.iter().find(|name| Some(Reason::tag(name)) == waiting.dependency_tag);
            let due = oldest
                .get(&(waiting.job.clone(), &*waiting.reason))
                .filter(|due| **due <= self.now());
            WaitingStatus {
                job: waiting.job.clone(),
                reason: waiting.reason.clone(),
                dependency: dependency.map(|name| switches.shown(name, &config)),
                count: waiting.count,
                oldest_seconds: due.map(|due| (self.now() - *due).as_secs()),
            }
        };
        waiting.iter().map(describe).collect()
    }

    async fn retired_status(&self) -> Result<Counts> {
        let mut counts = Counts::new();
        for name in self.retired.find().await? {
            // A policy that names only the config's queues may not let this one be read.
            let state = self.retired.state(&name).await.ok().flatten();
            let total = state.map_or(0, |state| state.total());
            counts.extend((total > 0).then_some((name, total as i64)));
        }
        Ok(counts)
    }

    pub async fn status(&self) -> Result<Status> {
        let (mut queues, failed_by_job, switches, in_lines, oldest, retired_queues) = tokio::try_join!(
            self.queue_status(),
            self.failed.counts(),
            self.switchboard.read(),
            waiting(&self.records),
            self.lines.oldest(),
            self.retired_status()
        )?;
        let config = self.config();
        let waiting = self.waiting_status(&in_lines, &oldest, &switches);
        for queue in &mut queues {
            for line in waiting.iter().filter(|line| config.queue_of(&line.job) == queue.name) {
                queue.waiting += line.count;
                queue.oldest_seconds = queue.oldest_seconds.max(line.oldest_seconds);
            }
        }
        let released = switches.circuits.iter().filter_map(|(name, circuit)| match circuit.state {
            State::Released(until) if until > self.now() => {
                Some((switches.shown(name, &config), until))
            }
            _ => None,
        });
        let released = released.collect();
        let breakers = switches.circuits.iter().filter_map(|(name, circuit)| {
            let outage = circuit.outage()?;
            Some(BreakerStatus {
                dependency: switches.shown(name, &config),
                since: outage.since,
                next_probe: outage.last_failure + circuit.probe_step(false, self.now()),
                error: circuit.error.clone(),
                parked: parked_on(name, &in_lines),
            })
        });
        let breakers = breakers.collect();
        let schedules = config.schedules.iter().map(|schedule| ScheduleStatus {
            name: schedule.name.clone(),
            job: schedule.job.clone(),
            cron: schedule.rule(),
            timezone: schedule.zone_name().into(),
            next: schedule.next_after(self.now()),
            paused: switches.paused.contains_key(&Pausable::Schedule(schedule.name.clone())),
        });
        let schedules = schedules.collect();
        let (failed, paused) =
            (failed_by_job.values().sum(), switches.paused.into_keys().collect());
        let figures = self.stats.figures(Grain::Minute, self.now() - HOUR).await?;
        let succeeded_last_hour = figures.values().map(|figures| figures.succeeded).sum();
        Ok(Status {
            queues,
            succeeded_last_hour,
            failed,
            failed_by_job,
            waiting,
            retired_queues,
            paused,
            breakers,
            released,
            schedules,
        })
    }

    /// Fails if the queue or the store does not answer.
    pub async fn ping(&self) -> Result<()> {
        tokio::try_join!(self.queue.state(crate::config::DLQ), self.failed.counts()).map(drop)
    }

    /// Also writes, since a full disk still reads.
    pub async fn check_health(&self) -> Result<()> {
        let mark = put(keys::health_probe(), &self.now());
        tokio::try_join!(self.ping(), self.records.write([mark])).map(drop)
    }

    /// Whether the queues, the lines and the DLQ hold nothing, no job is on its way from a timer, and
    /// none is to wake within 15 minutes.
    pub async fn is_empty(&self) -> Result<bool> {
        self.are_empty(|_| true).await
    }

    /// The same, for the DLQ and those queues that `is_wanted` picks.
    pub async fn are_empty(&self, is_wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let config = self.config();
        let any_wanted =
            |all: Vec<Waiting>| all.iter().any(|waiting| is_wanted(config.queue_of(&waiting.job)));
        // In the order that jobs move, so that one which moves meanwhile is still seen.
        if self.inboxes.count().await? > 0 {
            return Ok(false);
        }
        if self.sleepers.has_alarm_within(limits::QUEUE_DELAY).await? {
            return Ok(false);
        }
        if any_wanted(waiting(&self.records).await?) || self.outbox.has_near_timers().await? {
            return Ok(false);
        }
        for spec in config.topology().all().filter(|spec| spec.is_dlq() || is_wanted(&spec.name)) {
            if self.queue.state(&spec.name).await?.total() > 0 {
                return Ok(false);
            }
        }
        Ok(!any_wanted(waiting(&self.records).await?))
    }
}
