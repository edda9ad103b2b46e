//! What history keeps of one run of a job.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::history::AttemptRecord;
use crate::job::{Envelope, Facts, Fault, Json, State, json, parse_json};
use crate::limits;
use crate::redact::Redactor;
use crate::time::Time;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// It holds no secret that redaction knows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: String,
    pub job: String,
    /// A failure is here only once it has been retried. Until then the failed-job store has it.
    pub state: State,
    pub accepted: Time,
    pub ended: Time,
    /// A page keeps the payloads apart, so that a search by a field need read nothing else.
    #[serde(skip)]
    pub payload: Json,
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    /// Why it was cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The last ones.
    pub attempts: Vec<AttemptRecord>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: u32,
    /// Its producer chose its id, so a later job may have it too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chain: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: Children,
    /// The name of its journal, if it may have steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
}

/// The jobs that a job has enqueued.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Children {
    pub count: usize,
    /// Of the first hundred.
    pub ids: Vec<String>,
}

impl Children {
    pub fn of(jobs: &[Envelope]) -> Self {
        let jobs = jobs.iter().filter(|job| !job.is_signal());
        let mut children = Self::default();
        children.add(jobs.clone().count(), jobs.map(|job| job.id.clone()));
        children
    }

    /// `ids` are those of the `count` jobs, or of the first of them.
    pub fn add(&mut self, count: usize, ids: impl Iterator<Item = String>) {
        self.count += count;
        self.ids.extend(ids.take(limits::HISTORY_CHILDREN.saturating_sub(self.ids.len())));
    }
}

/// The first job types of the rest of its chain.
pub fn next_types(job: &Envelope) -> Vec<String> {
    job.chain.iter().take(limits::CHAIN_SHOWN).map(|next| next.job.clone()).collect()
}

/// Sorts as jobs were accepted, and those that were accepted together as they last changed.
pub fn rank(accepted: Time, changed: Time, id: &str) -> String {
    format!("{} {} {id}", accepted.sortable(), changed.sortable())
}

impl JobRecord {
    pub fn new(job: &Envelope, state: State, ended: Time, secrets: &Redactor) -> Self {
        let (payload, truncated) = kept_json(&job.payload, limits::HISTORY_PAYLOAD, secrets);
        Self {
            id: job.id.clone(),
            job: job.job.clone(),
            state,
            accepted: job.accepted(),
            ended,
            payload,
            truncated,
            result: None,
            error: None,
            reason: None,
            attempts: Vec::new(),
            run: job.state.run,
            named: job.state.sending != 0,
            lost: job.state.lost,
            group: job.group.as_ref().map(|group| secrets.text(group)),
            chain: next_types(job),
            unique: job.unique.as_ref().map(|key| secrets.text(key)),
            batch: job.state.member.as_ref().map(|member| member.batch.clone()),
            parent: job.state.parent.clone(),
            schedule: job.state.schedule.clone(),
            children: Children::default(),
            journal: (job.state.attempts > 0 || job.state.journal.is_some())
                .then(|| job.journal().name),
        }
    }

    pub fn rank(&self) -> String {
        rank(self.accepted, self.ended, &self.id)
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts {
            id: &self.id,
            job: &self.job,
            state: self.state,
            accepted: self.accepted,
            payload: &self.payload,
            result: self.result.as_deref(),
            error: self.error.as_ref(),
            batch: self.batch.as_deref(),
            unique: self.unique.as_deref(),
            parent: self.parent.as_deref(),
        }
    }
}

/// `value` with no secret, in at most about `most` bytes. Also says whether it was cut.
pub fn kept_json(value: &RawValue, most: usize, secrets: &Redactor) -> (Json, bool) {
    let redacted = match secrets.bytes(value.get().as_bytes()) {
        std::borrow::Cow::Borrowed(_) => value.to_owned(),
        std::borrow::Cow::Owned(bytes) => {
            // A secret that stood as a number leaves text that is no JSON.
            let text = String::from_utf8_lossy(&bytes);
            parse_json(&text).unwrap_or_else(|_| json(&text))
        }
    };
    if redacted.get().len() <= most { (redacted, false) } else { (cut(&redacted, most, 4), true) }
}

/// An object keeps its small fields, so that the job can still be found by them.
fn cut(value: &RawValue, most: usize, depth: u32) -> Json {
    let text = value.get();
    if text.len() <= most {
        return value.to_owned();
    }
    let fields = serde_json::from_str::<IndexMap<String, &RawValue>>(text).ok();
    if let Some(fields) = fields.filter(|_| depth > 0) {
        let share = (most / fields.len().max(1) / 2).max(128);
        let cut_fields: IndexMap<_, _> =
            fields.iter().map(|(name, field)| (name, cut(field, share, depth - 1))).collect();
        let object = json(&cut_fields);
        if object.get().len() <= 2 * most {
            return object;
        }
    }
    let start = serde_json::from_str::<String>(text).unwrap_or_else(|_| text.into());
    json(&format!("{} (cut from {} bytes)", limits::shorten(&start, most / 2), text.len()))
}
