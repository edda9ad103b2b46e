//! What an alert says, and the channels that take it.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::config::{Channel, Config};
use crate::job::{Envelope, Fault, new_id, short_hash};
use crate::time::{Period, Time};

#[async_trait]
pub trait Channels: Send + Sync + 'static {
    async fn deliver(&self, channel: &Channel, alert: &Alert) -> Result<(), Refusal>;
}

/// Why a channel did not take an alert. The reason holds no URL and no secret.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub reason: String,
    /// The channel answered, and refuses this alert however often it is sent.
    pub lasting: bool,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub fn passing(reason: impl std::fmt::Display) -> Self {
        Self { reason: reason.to_string(), lasting: false, retry_after: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Failed,
    /// The failures that a throttle window held back.
    Digest,
    Attempt,
    Down,
    Recovered,
    /// A queue's jobs wait too long.
    Stale,
    /// `send`, or a job's follow-ups, could not reach the queue.
    Unsent,
    /// A canary has done clearly worse than the current release.
    RolledBack,
    Test,
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// It holds no payload. Errors have lost their secrets before they come here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    /// The same each time that one alert is sent.
    pub id: String,
    pub event: Event,
    /// The job type; for a dependency, the job types that use it.
    pub job: String,
    /// Failed jobs; for a dependency, parked jobs.
    pub count: u64,
    pub environment: String,
    /// What the throttle goes by.
    pub subject: String,
    /// The last one's.
    pub job_id: Option<String>,
    pub attempts: Option<u32>,
    pub error: Option<Fault>,
    pub dependency: Option<String>,
    pub note: Option<String>,
    /// What to run to look closer.
    pub command: String,
    pub link: Option<String>,
    /// For failures: when the first and the last of those that are counted failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_between: Option<(Time, Time)>,
}

fn link(config: &Config, path: &str, job: Option<&str>) -> Option<String> {
    let base = config.notify.dashboard_url.as_ref()?;
    let mut url: url::Url = format!("{}/{path}", base.trim_end_matches('/')).parse().ok()?;
    if let Some(job) = job {
        url.query_pairs_mut().append_pair("job", job);
    }
    Some(url.into())
}

impl Alert {
    /// An alert about no job in particular.
    pub fn notice(config: &Config, event: Event, subject: &str, note: impl Into<String>) -> Self {
        Self {
            id: new_id(),
            event,
            job: String::new(),
            count: 0,
            environment: config.environment().into(),
            subject: subject.into(),
            job_id: None,
            attempts: None,
            error: None,
            dependency: None,
            note: Some(note.into()),
            command: "jobwick status".into(),
            link: link(config, "", None),
            failed_between: None,
        }
    }

    pub fn of_failures(config: &Config, subject: &str, last: &Envelope, count: u64) -> Self {
        let shared = subject.strip_prefix('(').map(|kind| kind.trim_end_matches(')'));
        let filter =
            shared.map_or_else(|| format!("--job {subject}"), |kind| format!("--kind {kind}"));
        Self {
            job: shared.unwrap_or(subject).into(),
            count,
            job_id: Some(last.id.clone()),
            attempts: Some(last.state.attempts),
            error: last.state.failure.as_ref().map(|failure| failure.error.clone()),
            note: None,
            command: format!("jobwick failed list {filter} --group"),
            link: link(config, "failed", Some(subject)),
            ..Self::notice(config, Event::Failed, subject, "")
        }
    }

    pub fn of_dependency(
        config: &Config,
        event: Event,
        name: &str,
        parked: u64,
        error: Option<Fault>,
        lasted: Option<Duration>,
    ) -> Self {
        let jobs =
            config.jobs.values().filter(|job| job.breakers().any(|dependency| dependency == name));
        let name = config.secrets.text(name);
        Self {
            job: jobs.map(|job| &*job.name).collect::<Vec<_>>().join(", "),
            count: parked,
            error,
            note: lasted
                .filter(|_| event == Event::Recovered)
                .map(|lasted| format!("It was down for {}.", Period::rounded(lasted))),
            dependency: Some(name.clone()),
            ..Self::notice(config, event, &format!("dependency {name}"), "")
        }
    }

    /// `count` is how many jobs the canary has failed, and `error` is the last one's.
    pub fn of_rollback(
        config: &Config,
        job: &str,
        hash: &str,
        why: &str,
        count: u64,
        error: Option<Fault>,
    ) -> Self {
        let note = format!("The canary {} is rolled back: {why}.", short_hash(hash));
        Self {
            job: job.into(),
            count,
            error,
            command: format!("jobwick release list {job}"),
            link: link(config, "releases", None),
            ..Self::notice(config, Event::RolledBack, job, note)
        }
    }

    /// One line, with nothing in it that a plugin or a producer wrote.
    pub fn title(&self) -> String {
        let Self { job, count, environment, .. } = self;
        let jobs = if *count == 1 { "job" } else { "jobs" };
        let dependency = self.dependency.as_deref().unwrap_or_default();
        let what = match self.event {
            Event::Failed => format!("{count} {job} {jobs} failed"),
            Event::Digest => format!("{count} more {job} {jobs} failed"),
            Event::Attempt => format!("An attempt of {job} failed, and will be retried"),
            Event::Down => format!("{dependency} is down"),
            Event::Recovered => format!("{dependency} has recovered"),
            Event::Stale => "Jobs are waiting too long".into(),
            Event::Unsent => "Jobs could not be enqueued".into(),
            Event::RolledBack => format!("A release of {job} was rolled back"),
            Event::Test => "This is a test alert".into(),
        };
        format!("[{environment}] {what}")
    }

    /// The link, narrowed to the failures that are counted.
    pub fn full_link(&self) -> Option<String> {
        let link = self.link.clone()?;
        let Some((first, last)) = self.failed_between else { return Some(link) };
        let mut url: url::Url = link.parse().ok()?;
        for (name, time) in [("since", first), ("until", last)] {
            url.query_pairs_mut().append_pair(name, &time.timestamp().to_string());
        }
        Some(url.into())
    }

    /// The rest, as labelled plain text.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let of_dependency = self.dependency.is_some();
        let details = [
            ("Note", self.note.clone()),
            (
                if self.count > 1 { "Last error" } else { "Error" },
                self.error.as_ref().map(Fault::to_string),
            ),
            ("Job id", self.job_id.clone()),
            ("Attempts", self.attempts.map(|attempts| attempts.to_string())),
            ("Job types", of_dependency.then(|| self.job.clone())),
            ("Jobs parked", of_dependency.then(|| self.count.to_string())),
            ("Look closer", Some(self.command.clone())),
            ("Dashboard", self.full_link()),
        ];
        details
            .into_iter()
            .filter_map(|(label, text)| Some((label, text.filter(|text| !text.is_empty())?)))
            .collect()
    }

    pub fn text(&self) -> String {
        self.details()
            .iter()
            .fold(self.title(), |text, (label, detail)| format!("{text}\n{label}: {detail}"))
    }

    /// What a webhook or a job gets.
    pub fn to_json(&self) -> serde_json::Value {
        let shown = Self { link: self.full_link(), failed_between: None, ..self.clone() };
        let mut json = serde_json::json!(shown);
        json["text"] = self.text().into();
        json
    }
}
