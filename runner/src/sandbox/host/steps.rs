//! Waits that suspend the job, and the events that a job sends.
//!
//! A wait has either an answer or no return at all: the instance is stopped inside the call, so no
//! `catch` in the plugin can go on past it.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Attempt, check_entry, live, misuse, options, store_down, wit};
use crate::engine::{Interruption, NewJob};
use crate::job::{
    Envelope, Fault, FollowUp, Json, Kind, Outcome, Subject, Suspension, Topic, WaitRequest,
    derived_id, parse_json,
};
use crate::limits;

/// Ends the attempt with this outcome, as a trap.
#[derive(Debug, thiserror::Error)]
#[error("the attempt has ended in a step")]
pub(in crate::sandbox) struct Halted(pub Outcome);

/// Carries an interruption past the tape, which knows only answers and faults.
#[derive(Default)]
pub(super) struct Halt(Option<Outcome>);

impl Halt {
    pub fn note(&mut self, interruption: Interruption) -> Fault {
        let said = Fault::new(Kind::Cancelled, &interruption);
        match interruption {
            Interruption::Refused(fault) => return fault,
            Interruption::StoreDown(error) => return store_down(error),
            Interruption::Suspended(suspension) => self.0 = Some(Outcome::Suspend(suspension)),
            Interruption::Displaced => self.0 = Some(Outcome::retry(said.clone())),
        }
        said
    }

    pub fn check(self) -> wasmtime::Result<()> {
        self.0.map_or(Ok(()), |outcome| Err(Halted(outcome).into()))
    }
}

fn fail(error: Fault) -> wasmtime::Error {
    let is_lasting = matches!(error.kind, Kind::Permanent | Kind::UnknownJob | Kind::FollowUps);
    Halted(if is_lasting { Outcome::Permanent(error) } else { Outcome::retry(error) }).into()
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Options {
    key: String,
    timeout_ms: Option<u64>,
}

impl Attempt {
    /// `noted` is what a recording knows the call by.
    async fn wait(
        &mut self,
        call: &'static str,
        noted: Value,
        request: WaitRequest<'_>,
    ) -> wasmtime::Result<String> {
        check_entry(request.name, None).map_err(|_| {
            fail(misuse(format!("a step's name must have 1 to {} bytes", limits::KEY)))
        })?;
        if request.longest.is_some_and(|longest| longest > limits::DELAY) {
            return Err(fail(misuse("a job may wait for a time of at most ten years")));
        }
        let mut halt = Halt::default();
        let wait = async {
            let live = live(&mut self.live);
            // Whether or not it would suspend this time, so that the mistake shows in the first test.
            if self.config.is_fifo(&self.job.queue) {
                return Err(misuse(format!(
                    "a job on a FIFO queue cannot wait, since its group would go on without it; give [jobs.{}] another `queue`",
                    self.job.name
                )));
            }
            if let Some(database) = live.sessions.in_transaction() {
                return Err(misuse(format!(
                    "a job cannot wait inside a transaction on {database}, which would be rolled back; commit first"
                )));
            }
            let interruption = match live.steps.wait(request).await {
                Ok(answer) => return Ok(answer),
                Err(interruption) => interruption,
            };
            if let Interruption::Suspended(suspension) = &interruption {
                let room = self.job.max_follow_ups;
                Box::pin(check_children(&live.outside, suspension, room)).await?;
            }
            Err(halt.note(interruption))
        };
        let answer = self.tape.call(call, Arc::new(noted), wait).await?;
        halt.check()?;
        answer.map_err(fail)
    }

    fn event(&mut self, name: &str, payload: &str, how: &str) -> Result<Envelope, Fault> {
        let topic = Topic::new(name, &options::<Options>(how)?.key).map_err(misuse)?;
        let payload = parse_json(payload)
            .map_err(|error| misuse(format!("the payload is not JSON: {error}")))?;
        // The same job sends the same event, however often it runs.
        let request = ["event", name, &topic.key, payload.get()];
        let place = self.pending.distinguish(&request, 1).join(" ");
        let job = self.envelope.journal();
        let id = derived_id(&[&[&*job.job, &job.name, &place], &request[..]].concat());
        Envelope::of_event(id, topic, payload, self.tape.watch.peek()).map_err(misuse)
    }
}

/// Children pass the check that every new job does.
async fn check_children(
    outside: &crate::sandbox::Outside,
    Suspension { children, .. }: &Suspension,
    most: usize,
) -> Result<(), Fault> {
    let Some(first) = children.first() else { return Ok(()) };
    outside.config.job(&first.job)?;
    if children.len() > most {
        let message = format!(
            "the call has more than {most} jobs; make several calls, or raise `max_follow_ups`"
        );
        return Err(Fault::new(Kind::FollowUps, message));
    }
    outside.handlers.load_schema(&first.job).await;
    let check_payload = |job: &str, payload: &Json| outside.handlers.check_payload(job, payload);
    for child in children {
        NewJob::check(child.clone(), &outside.config, check_payload, first.since)
            .map_err(misuse)?;
    }
    Ok(())
}

impl wit::steps::Host for Attempt {
    async fn sleep(&mut self, name: String, ms: u64) -> wasmtime::Result<()> {
        let longest = Some(Duration::from_millis(ms));
        let request = WaitRequest { name: &name, longest, subject: Subject::Time };
        self.wait("steps.sleep", json!({ "name": name }), request).await.map(drop)
    }

    async fn wait_for(&mut self, event: String, how: String) -> wasmtime::Result<Option<String>> {
        let Options { key, timeout_ms } = options(&how).map_err(fail)?;
        Topic::new(&event, &key).map_err(|why| fail(misuse(why)))?;
        let longest = timeout_ms.map(Duration::from_millis);
        let request = WaitRequest { name: &event, longest, subject: Subject::Event { key: &key } };
        let answer = self.wait("steps.wait", json!({ "name": event, "key": key }), request).await?;
        let payloads: Vec<Json> = serde_json::from_str(&answer)?;
        Ok(payloads.first().map(|payload| payload.get().into()))
    }

    async fn call(
        &mut self,
        name: String,
        job: String,
        payloads: String,
        how: String,
    ) -> wasmtime::Result<String> {
        let longest = options::<Options>(&how).map_err(fail)?.timeout_ms.map(Duration::from_millis);
        let subject = Subject::Children { job: &job, payloads: &payloads };
        let request = WaitRequest { name: &name, longest, subject };
        self.wait("steps.call", json!({ "name": name, "job": job }), request).await
    }

    async fn emit(&mut self, event: String, payload: String, how: String) -> Answer<()> {
        self.hold(payload.len() + how.len()).await?;
        let hold = |envelope| FollowUp { envelope, delay: None, at: None };
        let event = self.event(&event, &payload, &how).map(hold);
        Ok(event.map(|event| self.pending.effects.follow_ups.push(event)).map_err(Into::into))
    }
}
