//! A job's steps as people see them.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::calls::ChildOutcomes;
use super::entry::WaitEnd;
use super::journal::{Journal, Journals};
use super::state::{DoneStep, WaitStep};
use crate::engine::history::{Children, kept_json};
use crate::job::{Awaited, Call, Fault, JournalId, Json, json};
use crate::limits;
use crate::redact::Redactor;
use crate::time::Time;

/// A step names this many of its children.
const CHILDREN_SHOWN: u32 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    Once,
    Sleep,
    Event,
    Call,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StepState {
    Done,
    Waiting,
    TimedOut,
    /// A child has failed, or been cancelled.
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Step)]
pub struct StepView {
    pub kind: StepKind,
    /// The step's name, or the event's.
    pub name: String,
    /// Counts from 1 the waits that have one name, as in a loop.
    pub number: u32,
    pub state: StepState,
    pub started: Time,
    pub ended: Option<Time>,
    /// The end of a sleep, or a timeout.
    pub until: Option<Time>,
    /// An event's key.
    pub key: Option<String>,
    /// The type of a call's children.
    pub job: Option<String>,
    /// A call's children, with the ids of the first 20.
    pub children: Option<Children>,
    /// How many of them have not ended.
    pub pending: Option<u32>,
    /// The step's result, or the event's payload. A long one is cut.
    #[schema(value_type = Value)]
    pub result: Option<Json>,
    /// That of the first child which has no result.
    pub error: Option<Fault>,
}

#[derive(Default)]
pub struct Timeline {
    /// The last ones, the oldest first.
    pub steps: Vec<StepView>,
    pub count: usize,
    /// The jobs that were called, or were sent at a suspension.
    pub children: Children,
}

impl std::fmt::Display for StepView {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            StepKind::Once => write!(f, "step {}", self.name)?,
            StepKind::Sleep => write!(f, "sleep {}", self.name)?,
            StepKind::Event => write!(f, "wait for {}", self.name)?,
            StepKind::Call => write!(f, "call {}", self.name)?,
        }
        if let Some(key) = &self.key {
            write!(f, " with the key {key}")?;
        }
        if self.number > 1 {
            write!(f, " (number {})", self.number)?;
        }
        Ok(())
    }
}

impl std::fmt::Display for StepState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl StepView {
    /// What is most worth knowing beside its state: its error, its result, or what it waits for.
    pub fn detail(&self) -> Option<String> {
        if self.state != StepState::Waiting {
            let result = self.result.as_ref().filter(|result| result.get() != "null");
            return self.error.as_ref().map(Fault::to_string).or(result.map(Json::to_string));
        }
        let children = self.pending.zip(self.children.as_ref());
        let pending =
            children.map(|(pending, all)| format!("{pending} of {} not ended", all.count));
        let until = self.until.map(|until| format!("until {until}"));
        Some(pending.into_iter().chain(until).collect::<Vec<_>>().join(", "))
    }

    fn done(kind: StepKind, name: &str, started: Time) -> Self {
        Self {
            kind,
            name: name.into(),
            number: 1,
            state: StepState::Done,
            started,
            ended: None,
            until: None,
            key: None,
            job: None,
            children: None,
            pending: None,
            result: None,
            error: None,
        }
    }

    fn of_once(name: &str, step: &DoneStep) -> Self {
        let started = step.ended - Duration::from_millis(step.millis.unwrap_or_default());
        Self {
            ended: Some(step.ended),
            result: Some(step.result.clone()),
            ..Self::done(StepKind::Once, name, started)
        }
    }

    fn of_wait(WaitStep { wait, end, .. }: &WaitStep, outcomes: &ChildOutcomes) -> Self {
        let mut view = Self::done(StepKind::Sleep, &wait.name, wait.started);
        view.number = wait.number;
        view.until = wait.until;
        view.ended = end.as_ref().map(|(at, _)| *at);
        let end = end.as_ref().map(|(_, end)| end);
        view.state = match (end, &wait.on) {
            (None, _) => StepState::Waiting,
            (Some(WaitEnd::Cancelled), _) => StepState::Cancelled,
            (Some(WaitEnd::Time), Awaited::Event(_)) => StepState::TimedOut,
            _ => StepState::Done,
        };
        if let Some(WaitEnd::Event { payload, .. }) = end {
            view.result = Some(payload.clone());
        }
        match &wait.on {
            Awaited::Time => {}
            Awaited::Event(subscription) => {
                view.kind = StepKind::Event;
                view.key = Some(subscription.key.clone()).filter(|key| !key.is_empty());
            }
            Awaited::Children(call) => view.add_call(call, end, outcomes),
        }
        view
    }

    fn add_call(&mut self, call: &Call, end: Option<&WaitEnd>, outcomes: &ChildOutcomes) {
        let ids = (0..call.count.min(CHILDREN_SHOWN)).map(|index| call.child_id(index)).collect();
        self.kind = StepKind::Call;
        self.job = Some(call.job.clone());
        self.children = Some(Children { count: call.count as usize, ids });
        self.pending = Some(outcomes.unfinished(call).count() as u32);
        let Some(WaitEnd::Children { unsuccessful }) = end else { return };
        let answers = outcomes.answers(call, unsuccessful);
        self.error = answers.iter().find_map(|answer| answer.error.clone());
        let results: Vec<_> = answers.iter().map(|answer| answer.result).collect();
        match (unsuccessful.first(), &results[..]) {
            (Some((_, None)), _) => self.state = StepState::TimedOut,
            (Some(_), _) => self.state = StepState::Failed,
            (None, [only]) => self.result = only.cloned(),
            (None, _) => self.result = Some(json(&results)),
        }
    }

    fn redacted(mut self, secrets: &Redactor) -> Self {
        self.name = secrets.text(&self.name);
        self.key = self.key.map(|key| secrets.text(&key));
        let shown = |result: Json| kept_json(&result, limits::STEP_RESULT_SHOWN, secrets).0;
        self.result = self.result.map(shown);
        self
    }
}

fn children_of(journal: &Journal) -> Children {
    let mut children = Children::default();
    children.add(journal.state.sent_jobs.len(), journal.state.sent_jobs.iter().cloned());
    for step in journal.state.waits.values() {
        if let Awaited::Children(call) = &step.wait.on {
            children.add(call.count as usize, (0..call.count).map(|index| call.child_id(index)));
        }
    }
    children
}

impl Journals<'_> {
    pub async fn timeline(self, id: JournalId, secrets: &Redactor) -> Result<Timeline> {
        let journal = self.read(id).await?;
        let state = &journal.state;
        let done = state.done.values().map(|step| step.position);
        let mut positions: Vec<_> =
            done.chain(state.waits.values().map(|step| step.position)).collect();
        positions.sort_unstable();
        let first_shown = positions.iter().rev().nth(limits::STEPS_SHOWN - 1).copied().unwrap_or(0);

        let done = state.done.iter().filter(|(_, step)| step.position >= first_shown);
        let done = done.map(|(name, step)| (step.position, StepView::of_once(name, step)));
        let waits = state.waits.values().filter(|step| step.position >= first_shown);
        let waits = waits.map(|step| (step.position, StepView::of_wait(step, &journal.outcomes)));
        let mut steps: Vec<_> =
            done.chain(waits).map(|(position, step)| (position, step.redacted(secrets))).collect();
        steps.sort_by_key(|(position, _)| *position);
        Ok(Timeline {
            steps: steps.into_iter().map(|(_, step)| step).collect(),
            count: state.count(),
            children: children_of(&journal),
        })
    }
}
