//! Acts on all the jobs that match a filter.

use serde::Serialize;
use utoipa::ToSchema;

use super::jobs::is_possible;
use super::{Admin, Error, Page, Paging, Result};
use crate::engine::{Action, LiveOutcomes, Outcomes, Task};
use crate::job::{JobFilter, State, json, new_id};
use crate::limits;
use crate::time::Time;

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Action)]
pub struct ActionView {
    pub id: String,
    /// `cancel`, `run-now`, `retry` or `forget`.
    pub action: &'static str,
    /// The tests that are given.
    #[schema(value_type = Object)]
    pub filter: serde_json::Map<String, serde_json::Value>,
    pub started: Time,
    /// Null while it goes on.
    #[schema(required)]
    pub ended: Option<Time>,
    #[serde(flatten)]
    pub outcomes: Outcomes,
    /// What has interrupted it. Until it has ended, a worker takes it up again.
    pub error: Option<String>,
}

impl From<Action> for ActionView {
    fn from(Action { id, task, started, ended, outcomes, error, .. }: Action) -> Self {
        Self { id, action: task.name(), filter: task.tests(), started, ended, outcomes, error }
    }
}

fn check(task: &Task) -> Result<()> {
    if json(task).get().len() > limits::FILTER {
        return Err(Error::TooLarge(format!(
            "a filter may have at most {}",
            limits::bytes(limits::FILTER)
        )));
    }
    Ok(())
}

impl Admin {
    /// How many jobs the task would take now, of those that can be seen.
    pub async fn count(&self, task: &Task) -> Result<u64> {
        check(task)?;
        let jobs = &self.engine.jobs;
        Ok(match task {
            Task::Cancel(filter) if filter.state.is_some_and(State::has_ended) => 0,
            Task::Cancel(filter) => jobs.count(filter, |state| !state.has_ended()).await?,
            Task::RunNow(filter @ JobFilter { state: None, .. }) => {
                let scheduled = JobFilter { state: Some(State::Scheduled), ..filter.clone() };
                let retrying = JobFilter { state: Some(State::Retrying), ..filter.clone() };
                jobs.count(&scheduled, |_| true).await? + jobs.count(&retrying, |_| true).await?
            }
            Task::RunNow(JobFilter {
                state: Some(State::Running | State::Succeeded | State::Cancelled),
                ..
            }) => 0,
            Task::RunNow(filter) => jobs.count(filter, |_| true).await?,
            Task::Retry(filter) | Task::Forget(filter) => {
                let mut failures = self.engine.failed.search(filter.clone(), None);
                let mut count = 0;
                while let found @ 1.. = failures.page().await?.len() {
                    count += found as u64;
                }
                count
            }
        })
    }

    /// Carries the task out in this process, and counts as it goes.
    pub async fn perform(&self, task: Task, outcomes: &LiveOutcomes) -> Result<()> {
        check(&task)?;
        Ok(self.engine.jobs.perform(task, outcomes).await?)
    }

    /// Starts the task in the background. A repeat with the same `key` starts nothing, and returns
    /// the first one's action.
    pub async fn start(&self, task: Task, key: Option<&str>) -> Result<ActionView> {
        check(&task)?;
        let id = key.map_or_else(new_id, |key| crate::job::derived_id(&[key, json(&task).get()]));
        let engine = self.engine.clone();
        let (stored, is_stored) = tokio::sync::oneshot::channel();
        let name = id.clone();
        // All in a task of its own, so that a caller who hangs up changes nothing.
        tokio::spawn(async move {
            let created = engine.actions.create(name, task).await;
            let action = created.as_ref().ok().cloned().flatten();
            let _ = stored.send(created.map(drop));
            if let Some(action) = action {
                engine.actions.run(action).await;
            }
        });
        is_stored.await.map_err(anyhow::Error::from)??;
        self.action(&id).await
    }

    pub async fn action(&self, id: &str) -> Result<ActionView> {
        let found = if is_possible(id) { self.engine.actions.find(id).await? } else { None };
        found
            .map(Into::into)
            .ok_or_else(|| Error::NotFound("no action of the last 7 days has this id".into()))
    }

    /// The newest first.
    pub async fn actions(&self, paging: &Paging) -> Result<Page<ActionView>> {
        Ok(paging.page_of(self.engine.actions.list(&paging.mark()?).await?)?.map(Into::into))
    }
}
