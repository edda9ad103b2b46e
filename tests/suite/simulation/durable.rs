//! Jobs that sleep, wait for events and call others, and jobs that are debounced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jobwick::engine::{Engine, Interruption, Invocation, StepState, Which};
use jobwick::job::{
    Envelope, Fault, Kind, Outcome, Report, State, Subject, Topic, WaitRequest, json,
};
use jobwick::time::{SECOND, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cast::{checked, persist};
use super::link::{Link, Universe};

pub const TYPES: [&str; 3] = ["parent", "child", "debounced"];
pub const DEBOUNCE: Duration = Duration::from_secs(6);
const TIMEOUT: Duration = Duration::from_secs(20);
/// A parent's children: one that succeeds, one that fails, and one that sleeps.
const CHILDREN: &str = r#"["quick", "failing", "sleepy"]"#;

#[derive(Default)]
pub struct DurableLedger {
    parents: Vec<String>,
    /// By job and step.
    finished: BTreeSet<(String, &'static str)>,
    repeated: Vec<(String, &'static str)>,
    /// Every answer that each wait has given, on any pass.
    answers: BTreeMap<(String, &'static str), BTreeSet<String>>,
    /// When each parent first came to its first wait for an event.
    waited_from: BTreeMap<String, Time>,
    /// When each parent's event was known to be stored.
    events: BTreeMap<String, Time>,
    /// The debounced jobs that were accepted, and when each has started.
    edits: Vec<Edit>,
    edit_runs: Vec<(Edit, Time)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Edit {
    document: u32,
    version: u32,
    sent: Time,
}

/// One attempt of a handler.
struct Pass<'a> {
    link: &'a Link,
    invocation: &'a Invocation,
}

impl Pass<'_> {
    fn note<T>(&self, change: impl FnOnce(&mut DurableLedger, String) -> T) -> T {
        let id = self.invocation.envelope.id.clone();
        change(&mut self.link.universe.state.lock().ledger.durable, id)
    }

    async fn once(&self, name: &'static str) -> Result<(), Interruption> {
        let steps = &self.invocation.steps;
        if steps.recall(name).await?.is_some() {
            return Ok(());
        }
        self.note(|ledger, id| {
            let step = (id, name);
            ledger.repeated.extend(ledger.finished.contains(&step).then_some(step));
        });
        self.link.pass(SECOND / 2).await;
        steps.keep(name, "null", &Default::default()).await?;
        self.note(|ledger, id| ledger.finished.insert((id, name)));
        Ok(())
    }

    /// `label` tells apart the waits that have one name.
    async fn wait(
        &self,
        label: &'static str,
        request: WaitRequest<'_>,
    ) -> Result<(), Interruption> {
        let answer = self.invocation.steps.wait(request).await?;
        self.note(|ledger, id| ledger.answers.entry((id, label)).or_default().insert(answer));
        Ok(())
    }

    async fn sleep(&self) -> Result<(), Interruption> {
        let request =
            WaitRequest { name: "nap", longest: Some(3 * SECOND), subject: Subject::Time };
        self.wait("nap", request).await
    }

    async fn event(&self, label: &'static str, timeout: Duration) -> Result<(), Interruption> {
        let subject = Subject::Event { key: &self.invocation.envelope.id };
        self.wait(label, WaitRequest { name: "go", longest: Some(timeout), subject }).await
    }

    async fn parent(&self) -> Result<(), Interruption> {
        self.once("before").await?;
        let now = self.link.universe.now();
        self.note(|ledger, id| _ = ledger.waited_from.entry(id).or_insert(now));
        self.event("first event", TIMEOUT).await?;
        let subject = Subject::Children { job: "child", payloads: CHILDREN };
        self.wait("call", WaitRequest { name: "call", longest: None, subject }).await?;
        self.once("after").await?;
        self.event("second event", Duration::ZERO).await
    }

    async fn handle(&self) -> Result<Outcome, Interruption> {
        let job = &self.invocation.envelope;
        match (&*job.job, job.payload.get()) {
            ("parent", _) => self.parent().await?,
            ("debounced", edit) => {
                let run = (serde_json::from_str(edit).unwrap(), self.link.universe.now());
                self.note(|ledger, _| ledger.edit_runs.push(run));
                self.link.pass(2 * SECOND).await;
            }
            (_, r#""failing""#) => {
                return Ok(Outcome::Permanent(Fault::new(Kind::Permanent, "no")));
            }
            (_, r#""sleepy""#) => {
                self.once("before").await?;
                self.sleep().await?;
            }
            _ => {}
        }
        Ok(Outcome::Ok(job.payload.clone()))
    }
}

/// As the sandbox would.
pub async fn run(link: &Link, invocation: &Invocation) -> Report {
    let pass = Pass { link, invocation };
    let outcome = match tokio::time::timeout(invocation.timeout, pass.handle()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(Interruption::Suspended(suspension))) => Outcome::Suspend(suspension),
        Ok(Err(Interruption::Refused(fault))) => Outcome::Permanent(fault),
        Ok(Err(other)) => Outcome::retry(Fault::new(Kind::Error, other)),
        Err(_) => Outcome::retry(Fault::new(Kind::Timeout, "cut off")),
    };
    link.pass(Duration::ZERO).await;
    outcome.into()
}

async fn send(universe: &Arc<Universe>, job: Envelope) {
    let send = async |engine: Arc<Engine>| {
        engine.producer.send(checked(universe, job.clone())).await.is_ok()
    };
    persist(universe.clone(), send).await;
}

/// Of each three parents, one gets its event early, one in time, and one around its timeout.
pub async fn produce_parents(universe: &Arc<Universe>, size: u32) {
    let story = async |number: u32| {
        let id = format!("parent-{number}");
        send(universe, Envelope::with_id(id.clone(), "parent", json(&0), universe.now())).await;
        universe.state.lock().ledger.durable.parents.push(id.clone());
        let delay = [TIMEOUT / 2, TIMEOUT + universe.up_to(2 * SECOND), Duration::ZERO];
        tokio::time::sleep(delay[number as usize % 3]).await;
        let topic = Topic::new("go", &id).unwrap();
        let event = Envelope::of_event("only".into(), topic, json(&1), universe.now()).unwrap();
        let send = async |engine: Arc<Engine>| engine.send_event(event.clone()).await.is_ok();
        persist(universe.clone(), send).await;
        let now = universe.now();
        universe.state.lock().ledger.durable.events.insert(id, now);
    };
    futures::future::join_all((0..size.min(4)).map(story)).await;
}

pub async fn produce_edits(universe: &Arc<Universe>, size: u32) {
    for version in 0..2 * size {
        let edit = Edit { document: version / 3 % 2, version, sent: universe.now() };
        let id = format!("edit-{version}");
        send(universe, Envelope::with_id(id, "debounced", json(&edit), edit.sent)).await;
        universe.state.lock().ledger.durable.edits.push(edit);
        tokio::time::sleep(SECOND / 100 + universe.up_to(DEBOUNCE + 2 * SECOND)).await;
    }
}

impl DurableLedger {
    /// `slack` is how far two clocks may be apart, and `None` if one has jumped.
    pub async fn check(
        &self,
        engine: &Engine,
        slack: Option<Duration>,
        is_calm: bool,
    ) -> Result<()> {
        ensure!(self.repeated.is_empty(), "finished steps ran again: {:?}", self.repeated);
        for (wait, answers) in &self.answers {
            ensure!(answers.len() == 1, "the wait {wait:?} ended in several ways: {answers:?}");
        }
        for id in &self.parents {
            self.check_parent(id, slack)?;
            let detail = engine.jobs.show(id, Which::Newest).await?.filter(|_| is_calm);
            let states = |detail: jobwick::engine::JobDetail| {
                (detail.job.state, detail.steps.len(), detail.steps[2].state)
            };
            let expected = is_calm.then_some((State::Succeeded, 5, StepState::Failed));
            ensure!(detail.map(states) == expected, "the record of {id} is wrong");
        }
        self.check_edits(slack, is_calm)
    }

    fn check_parent(&self, id: &String, slack: Option<Duration>) -> Result<()> {
        let answer = |label| self.answers.get(&(id.clone(), label)).and_then(BTreeSet::first);
        let (Some(first), Some(call), Some(second)) =
            (answer("first event"), answer("call"), answer("second event"))
        else {
            anyhow::bail!("{id} hangs, after {:?}", self.answers);
        };
        ensure!(first == "[]" || second == "[]", "{id} took one event twice");
        let margin = slack.map(|slack| self.events[id] + slack + SECOND);
        let was_in_time = margin.is_some_and(|sent| sent < self.waited_from[id] + TIMEOUT);
        ensure!(first == "[1]" || !was_in_time, "{id} missed its event");
        let children: Vec<Value> = serde_json::from_str(call)?;
        ensure!(
            children[0]["result"] == "quick"
                && children[1]["error"]["kind"] == "permanent"
                && children[2]["result"] == "sleepy",
            "{id} heard {call}"
        );
        Ok(())
    }

    fn check_edits(&self, slack: Option<Duration>, is_calm: bool) -> Result<()> {
        let runs_of = |edit: &Edit| self.edit_runs.iter().filter(|(ran, _)| ran == edit).count();
        for (place, edit) in self.edits.iter().enumerate() {
            let next = self.edits[place + 1..].iter().find(|next| next.document == edit.document);
            ensure!(next.is_some() || runs_of(edit) > 0, "the last edit {edit:?} never ran");
            let is_replaced = next.is_some_and(|next| next.sent - edit.sent < SECOND);
            let most = if is_replaced && edit.version == 0 { 0 } else { 1 };
            ensure!(!is_calm || runs_of(edit) <= most, "{edit:?} ran {} times", runs_of(edit));
        }
        for (edit, began) in self.edit_runs.iter().filter(|_| is_calm) {
            let is_early = *began + slack.unwrap_or_default() < edit.sent + DEBOUNCE;
            ensure!(!is_early, "{edit:?} ran at {began}");
        }
        Ok(())
    }
}
