//! Bulk actions that run in the background. Each has a record, by which anyone can follow it, and
//! by which a worker finishes it if the process that began it dies.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Jobs, LiveOutcomes, Outcomes, Steered};
use crate::backend::{Condition, Key, Range, Write};
use crate::engine::failed::{Filter, Unrepaired};
use crate::engine::records::{Mark, Stretch, StretchOf, keys, put, unchanged};
use crate::job::{JobFilter, Sieve};
use crate::limits;
use crate::time::{SECOND, Time};

/// An action whose record has not changed for this long has lost its process.
const SILENCE: Duration = SECOND.saturating_mul(20);
/// After this many starts, an error ends it.
const MOST_STARTS: u32 = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    Cancel(JobFilter),
    RunNow(JobFilter),
    Retry(Filter),
    Forget(Filter),
}

impl Task {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cancel(_) => "cancel",
            Self::RunNow(_) => "run-now",
            Self::Retry(_) => "retry",
            Self::Forget(_) => "forget",
        }
    }

    /// The tests of its filter that are given.
    pub fn tests(&self) -> serde_json::Map<String, serde_json::Value> {
        let mut tests =
            serde_json::json!(self)[self.name()].as_object().cloned().unwrap_or_default();
        tests
            .retain(|_, test| !test.is_null() && test.as_array().is_none_or(|all| !all.is_empty()));
        tests
    }

    /// Leaves out the jobs that are accepted, or that fail, after `time`.
    pub fn up_to(mut self, time: Time) -> Self {
        let (Self::Cancel(JobFilter { until, .. })
        | Self::RunNow(JobFilter { until, .. })
        | Self::Retry(Filter { until, .. })
        | Self::Forget(Filter { until, .. })) = &mut self;
        *until = Some(until.map_or(time, |until| until.min(time)));
        self
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Action {
    pub id: String,
    pub task: Task,
    pub started: Time,
    pub ended: Option<Time>,
    pub outcomes: Outcomes,
    /// What has last interrupted it.
    pub error: Option<String>,
    starts: u32,
}

pub struct Actions(pub(in crate::engine) Arc<Jobs>);

impl Jobs {
    /// Carries a task out, and counts as it goes.
    pub async fn perform(&self, task: Task, outcomes: &LiveOutcomes) -> Result<()> {
        let (filter, is_retry) = match task.up_to(self.records.now()) {
            Task::Cancel(filter) => return self.cancel_matching(filter, outcomes).await,
            Task::RunNow(filter) => return self.run_matching(filter, outcomes).await,
            Task::Retry(filter) => (filter, true),
            Task::Forget(filter) => (filter, false),
        };
        let mut failures = self.failed.search(filter, None);
        while let page @ [_, ..] = &failures.page().await?[..] {
            if !is_retry {
                let removed = self.failed.forget(page).await?;
                outcomes.lock().done += removed as u64;
                continue;
            }
            for retried in self.failed.retry(page).await? {
                outcomes.lock().add(match retried {
                    Ok(()) => Steered::Done,
                    Err(Unrepaired::Changed) => continue,
                    Err(Unrepaired::Invalid(why)) => Steered::Refused(why),
                });
            }
        }
        Ok(())
    }
}

impl Actions {
    fn writes(&self, action: &Action) -> Vec<Write> {
        let now = self.0.records.now();
        let record = put(Key::new(keys::ACTIONS, &action.id), action);
        let open = Key::new(keys::OPEN_ACTIONS, &action.id);
        match action.ended {
            Some(_) => vec![record.until(now + limits::ACTIONS_KEPT), Write::delete(open)],
            None => vec![record, put(open, &now)],
        }
    }

    /// Stores a new action, for the caller to [`run`](Self::run). `None` if one has this id.
    pub async fn create(&self, id: String, task: Task) -> Result<Option<Action>> {
        let started = self.0.records.now();
        let action = Action {
            id,
            task: task.up_to(started),
            started,
            ended: None,
            outcomes: Outcomes::default(),
            error: None,
            starts: 1,
        };
        let mut writes = self.writes(&action);
        writes[0].condition = Condition::Absent;
        Ok(self.0.records.commit(writes).await?.then_some(action))
    }

    pub async fn run(&self, mut action: Action) {
        // What was refused, or was stopping, is met again.
        let outcomes =
            LiveOutcomes::new(Outcomes { done: action.outcomes.done, ..Outcomes::default() });
        let work = self.0.perform(action.task.clone(), &outcomes);
        let report = async {
            loop {
                tokio::time::sleep(SECOND).await;
                let so_far = Action { outcomes: outcomes.lock().clone(), ..action.clone() };
                let _ = self.0.records.commit(self.writes(&so_far)).await;
            }
        };
        let result: Result<()> = tokio::select! {
            biased;
            result = Box::pin(work) => result,
            never = report => never,
        };
        action.outcomes = outcomes.into_inner();
        action.error = result.err().map(|error| {
            tracing::warn!("a bulk action was interrupted: {error:#}");
            self.0.setup.config().secrets.shorten(&format!("{error:#}"), limits::ERROR_MESSAGE)
        });
        if action.error.is_none() || action.starts >= MOST_STARTS {
            action.ended = Some(self.0.records.now());
        }
        if let Err(error) = self.0.records.commit(self.writes(&action)).await {
            tracing::warn!("cannot record how far a bulk action has come: {error:#}");
        }
    }

    /// Finishes the actions that have lost their process.
    pub async fn resume(&self) -> Result<()> {
        let records = &self.0.records;
        for open in records.scan::<Time>(keys::OPEN_ACTIONS, Range::default()).all().await? {
            let now = records.now();
            if (now - open.value).max(open.value - now) < SILENCE {
                continue;
            }
            let Some(mut action) = self.find(&open.sort).await? else { continue };
            action.starts += 1;
            let mut writes = self.writes(&action);
            writes[1].condition = unchanged(Some(&open));
            if records.commit(writes).await? {
                Box::pin(self.run(action)).await;
            }
        }
        Ok(())
    }

    pub async fn find(&self, id: &str) -> Result<Option<Action>> {
        Ok(self.0.records.get(&Key::new(keys::ACTIONS, id)).await?.map(|kept| kept.value))
    }

    /// The newest first.
    pub async fn list(&self, mark: &Mark) -> Result<Stretch<Action>> {
        let which =
            StretchOf { partition: keys::ACTIONS, mark, sieve: &Sieve::default(), size: 10_000 };
        let by_start = |action: crate::engine::records::Kept<Action>| {
            Some((format!("{} {}", action.started.sortable(), action.id), action.value))
        };
        self.0.records.stretch(which, by_start).await
    }
}
