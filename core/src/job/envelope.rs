//! The message body. The body is the job: it carries its own id, because SQS's ids change.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{
    BlobRef, Failure, Fault, JournalId, Json, RunnerState, Signal, check_batch_name, did_you_mean,
    identity, new_id, parse_json, time_in_id,
};
use crate::limits;
use crate::time::{Period, Time};

/// The newest format. An envelope has it only if it must: see [`Envelope::stamp_version`].
pub const VERSION: u32 = 2;

/// What a producer says of a job, and the runner's own state. In JSON they make one flat object.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "super::wire::Flat")]
pub struct Envelope {
    pub v: u32,
    pub id: String,
    pub job: String,
    pub payload: Json,

    /// When the job was accepted, or was first due if that is later.
    pub since: Time,
    /// No attempt starts before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// A producer's other way to write `not_before`.
    #[serde(skip_serializing)]
    pub delay: Option<Period>,
    /// How long after `since` an attempt may still start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_for: Option<Period>,
    /// The jobs that follow this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<Step>,
    /// The W3C trace that the job's attempts and follow-ups continue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,

    #[serde(flatten)]
    pub state: RunnerState,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub job: String,
    /// Without one, the job gets the result of the job before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Json>,
}

fn from_id_on(body: &[u8]) -> Option<&[u8]> {
    body.strip_prefix(br#"{"v":1,"id":"#).or_else(|| body.strip_prefix(br#"{"v":2,"id":"#))
}

impl Envelope {
    pub fn new(job: &str, payload: Json, now: Time) -> Self {
        Self::with_id(new_id(), job, payload, now)
    }

    pub fn with_id(id: String, job: &str, payload: Json, now: Time) -> Self {
        Self {
            v: 1,
            id,
            job: job.into(),
            payload,
            since: now,
            not_before: None,
            delay: None,
            expire: None,
            group: None,
            unique: None,
            unique_for: None,
            chain: Vec::new(),
            traceparent: None,
            state: RunnerState::default(),
        }
    }

    /// A worker that knows only version 1 drops the fields that it does not know. An envelope that
    /// would be harmed by that gets version 2, which such a worker refuses.
    pub fn stamp_version(&mut self) {
        let RunnerState { resumed, caller, signal, .. } = &self.state;
        let has_steps = *resumed > 0 || caller.is_some() || signal.is_some();
        self.v = if has_steps || self.has_blobs() { 2 } else { 1 };
    }

    /// The blobs that hold its payloads and results. One may come twice.
    pub fn blobs(&self) -> impl Iterator<Item = BlobRef<'_>> {
        let RunnerState { previous, member, finished, .. } = &self.state;
        let values = self
            .payloads()
            .chain(previous)
            .chain(member.iter().flat_map(|member| &member.input))
            .chain(finished.iter().map(|finished| &finished.result));
        values.filter_map(|value| BlobRef::of(value))
    }

    /// Its own payload, and those that its chain has.
    pub fn payloads(&self) -> impl Iterator<Item = &Json> {
        [&self.payload].into_iter().chain(self.chain.iter().flat_map(|next| &next.payload))
    }

    pub fn payloads_mut(&mut self) -> impl Iterator<Item = &mut Json> {
        let in_chain = self.chain.iter_mut().flat_map(|next| &mut next.payload);
        [&mut self.payload].into_iter().chain(in_chain)
    }

    pub fn has_blobs(&self) -> bool {
        self.blobs().next().is_some()
    }

    /// Makes a new job first due at `time`.
    pub fn schedule(&mut self, time: Time) {
        self.not_before = Some(time);
        if time > self.since {
            self.state.accepted = Some(self.accepted());
            self.since = time;
        }
    }

    pub fn accepted(&self) -> Time {
        // Version 1 kept no such time for a delayed job. Its id has it, unless that was derived.
        let is_unknown = self.state.listed && self.not_before == Some(self.since);
        let by_id = || time_in_id(&self.id).filter(|time| *time <= self.since).unwrap_or_default();
        self.state.accepted.unwrap_or_else(|| if is_unknown { by_id() } else { self.since })
    }

    /// Notes that the job no longer waits for a set time.
    pub fn leave_lists(&mut self) {
        self.state.accepted = Some(self.accepted()).filter(|accepted| *accepted != self.since);
        self.state.listed = false;
        self.state.retry_listed = false;
    }

    /// Gives a new job the id that its producer has chosen, which other jobs may have too.
    pub fn name(&mut self, id: String) {
        self.id = id;
        self.state.sending = self.accepted().millis();
    }

    /// Reads the id from the start of a body that [`Envelope::encode`] wrote.
    pub fn id_in(body: &[u8]) -> Option<String> {
        let rest = from_id_on(body)?;
        String::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()
    }

    /// Reads a body from any producer. What it leaves out comes from the message.
    pub fn decode(body: &str, message_id: &str, sent: Time) -> Result<Self, String> {
        let mut envelope = Self::parse(body)?;
        if envelope.id.is_empty() {
            envelope.id = message_id.into();
        } else if envelope.since == Time::default() {
            envelope.state.sending = -sent.millis();
        }
        if envelope.since == Time::default() {
            envelope.since = sent;
            let delayed = envelope.delay.take().map(|delay| sent + delay.0);
            if let Some(due) = delayed.max(envelope.not_before) {
                envelope.schedule(due);
            }
        }
        if envelope.payload.get().contains(['\n', '\r']) {
            envelope.payload = parse_json(envelope.payload.get()).map_err(|e| e.to_string())?;
        }
        envelope.stamp_version();
        envelope.check()?;
        Ok(envelope)
    }

    /// Whether a body looks like one that [`Envelope::encode`] writes.
    pub fn is_ours(body: &str) -> bool {
        from_id_on(body.as_bytes()).is_some() && body.contains(r#"","payload":"#)
    }

    fn parse(body: &str) -> Result<Self, String> {
        const SHAPE: &str = r#"a job is a JSON object such as {"job": "name", "payload": {}}"#;
        if !Self::is_ours(body) {
            let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(body)
                .map_err(|_| format!("the body is not a JSON object; {SHAPE}"))?;
            #[derive(Deserialize)]
            struct Versioned {
                v: u32,
            }
            if let Ok(Versioned { v }) = serde_json::from_str(body)
                && v > VERSION
            {
                return Err(format!("the envelope has version {v}; upgrade Jobwick to run it"));
            }
            if !keys.contains_key("job") {
                return Err(format!("the body has no \"job\"; {SHAPE}"));
            }
            // Running with an empty payload would drop the data in silence.
            let known = "v id job at delay expire group unique unique_for chain traceparent";
            let stray = keys.keys().find(|key| !known.split(' ').any(|k| k == *key));
            if let Some(stray) = stray.filter(|_| !keys.contains_key("payload")) {
                let hint = did_you_mean(stray, ["payload"]);
                let stray = limits::shorten(stray, limits::NAME);
                return Err(format!("the body has {stray:?} and no \"payload\"{hint}"));
            }
        }
        serde_json::from_str(body).map_err(|error| {
            let reader = &mut serde_json::Deserializer::from_str(body);
            // The path says enough, and the error's own text could quote the payload.
            match serde_path_to_error::deserialize::<_, Self>(reader) {
                Err(at) if error.is_data() => {
                    format!("the envelope's `{}` is not valid", at.path())
                }
                _ => format!("the body is not valid JSON: {error}"),
            }
        })
    }

    /// Refuses what would break a store key or an SQS call.
    pub fn check(&self) -> Result<(), String> {
        let word = |what: &str, text: &str| {
            let fits = (1..=limits::ID).contains(&text.len());
            (fits && text.bytes().all(|byte| byte.is_ascii_graphic())).then_some(()).ok_or_else(
                || format!("{what} must be 1 to {} ASCII characters, with no spaces", limits::ID),
            )
        };
        word("the id", &self.id)?;
        self.group.iter().try_for_each(|group| word("a group", group))?;
        self.state.stored.iter().try_for_each(|key| word("`stored`", key))?;
        self.state.steps_of.iter().try_for_each(|owner| word("`steps_of`", owner))?;
        self.state.journal.iter().try_for_each(|name| word("`journal`", name))?;
        if let Some(caller) = &self.state.caller {
            let parts = [&caller.journal.job, &caller.journal.name, &caller.call];
            parts.into_iter().try_for_each(|part| word("each part of `caller`", part))?;
        }
        match self.state.signal.as_deref() {
            Some(Signal::Event(topic)) => topic.check()?,
            Some(Signal::Alarm(JournalId { job, name })) => {
                [job, name].into_iter().try_for_each(|part| word("each part of an alarm", part))?
            }
            None => {}
        }
        self.state.parent.iter().try_for_each(|parent| word("`parent`", parent))?;
        self.state.schedule.iter().try_for_each(|name| word("`schedule`", name))?;
        self.traceparent.iter().try_for_each(|trace| word("`traceparent`", trace))?;
        self.state.after_batch.iter().try_for_each(|name| check_batch_name(name))?;
        if let Some(member) = &self.state.member {
            check_batch_name(&member.batch)?;
            word("a member's key", &member.key)?;
        }
        if let Some(firing) = &self.state.firing {
            word("a schedule's name", &firing.schedule)?;
        }
        if self.state.turns.len() > limits::TURNS {
            return Err(format!("a job may carry at most {} turns", limits::TURNS));
        }
        for turn in &self.state.turns {
            turn.line.detail().iter().try_for_each(|detail| word("a turn's line", detail))?;
        }
        if self.job.len() > limits::KEY {
            return Err(format!("a job's name may have at most {} bytes", limits::KEY));
        }
        if self.unique.as_ref().is_some_and(|key| !(1..=limits::KEY).contains(&key.len())) {
            return Err(format!("a unique key must have 1 to {} bytes", limits::KEY));
        }
        if self.chain.len() > limits::CHAIN {
            return Err(format!("a chain may have at most {} jobs", limits::CHAIN));
        }
        Ok(())
    }

    /// Since when the job could have started, had nothing held it back.
    pub fn due_since(&self) -> Time {
        self.state.queued.unwrap_or_else(|| self.since.max(self.not_before.unwrap_or_default()))
    }

    /// The job's own type, and those of its chain.
    pub fn job_types(&self) -> impl Iterator<Item = &str> {
        [&*self.job].into_iter().chain(self.chain.iter().map(|next| &*next.job))
    }

    /// Tells this job's `once` steps from those of another job that was given its id.
    pub fn step_owner(&self) -> String {
        let by_content =
            || super::derived_id(&[&self.job, identity(&self.payload)])[..16].to_owned();
        self.state.steps_of.clone().unwrap_or_else(by_content)
    }

    /// Each job to which `send` gave an id has a journal of its own. A message from another
    /// producer shares it with any that has the same id, type and payload, which may be its twin.
    pub fn journal(&self) -> JournalId {
        let name = self.state.journal.clone().unwrap_or_else(|| match self.state.sending {
            ..=0 => self.step_owner(),
            sending => format!("{}-{sending}", self.step_owner()),
        });
        JournalId { job: self.id.clone(), name }
    }

    /// Keeps the job's journal through a change of what its name follows from.
    pub fn pin_journal(&mut self) {
        self.state.journal = Some(self.journal().name);
    }

    /// The failed attempts that count against the job type's `attempts`.
    pub fn spent_attempts(&self) -> u32 {
        self.state.attempts.saturating_sub(self.state.renewed)
    }

    pub fn encode(&self) -> String {
        let text = serde_json::to_string(self).expect("an envelope serialises");
        // JSON allows these two raw, and SQS does not. They can only stand inside a string.
        if text.contains(['\u{fffe}', '\u{ffff}']) {
            return text.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
        }
        text
    }

    /// The job as a dead letter.
    pub fn failed(mut self, error: Fault, at: Time) -> Self {
        let error = Fault::new(error.kind, limits::shorten(&error.message, limits::ERROR_MESSAGE));
        self.state.failure = Some(Box::new(Failure { error, at, body: None }));
        self
    }

    /// Tells this run from the job's other runs, and from another job that was given its id.
    pub fn run_key(&self) -> String {
        let body = self.state.failure.as_ref().and_then(|failure| failure.body.as_deref());
        let content = body.filter(|_| self.job.is_empty()).unwrap_or(identity(&self.payload));
        format!("{:04}-{}", self.state.run, &super::derived_id(&[&self.job, content])[..8])
    }

    /// A job that follows from this one. `parts` tell it from its siblings, so a parent that
    /// runs twice gives it the same id.
    pub fn child(&self, job: &str, payload: Json, parts: &[&str], now: Time) -> Self {
        let id = super::derived_id(&[&[&*self.id, job, identity(&payload)], parts].concat());
        let state = RunnerState {
            depth: self.state.depth.saturating_add(1),
            depth_from: self.state.depth_from,
            alert: self.state.alert,
            firing: self.state.firing.clone(),
            parent: Some(self.id.clone()),
            ..RunnerState::default()
        };
        Self {
            state,
            traceparent: self.traceparent.clone(),
            ..Self::with_id(id, job, payload, now)
        }
    }
}
