//! The records of a job's failed attempts.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::backend::{Key, Range};
use crate::engine::records::{Records, keys};
use crate::job::{Envelope, Fault, LogLine, Progress, Report, Usage, json};
use crate::limits;
use crate::time::Time;

/// Reads by key share their calls with those of other jobs, and scans do not.
const READ_BY_KEY: u32 = 3;

/// Where one run of a job stands.
#[derive(Serialize, Deserialize)]
pub struct RetryState {
    pub attempts: u32,
    pub not_before: Option<Time>,
    /// The delivery that wrote this. Receives up to it are explained.
    pub message: String,
    pub receives: u32,
    pub error: Option<Fault>,
    /// It has no attempt left, and is on its way to the DLQ.
    pub dead: bool,
    #[serde(default)]
    pub met_outage: bool,
    #[serde(default)]
    pub renewed: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptRecord {
    pub attempt: u32,
    /// When it ended.
    pub at: Time,
    /// Null if it succeeded.
    #[schema(required)]
    pub error: Option<Fault>,
    pub fuel: u64,
    /// The peak, in bytes.
    pub memory: usize,
    pub millis: f64,
    /// The SHA-256 of the plugin's file.
    pub plugin: String,
    pub logs: Vec<LogLine>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The deliveries just before it whose worker never reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<u32>,
}

impl AttemptRecord {
    /// Takes the report's logs.
    pub fn new(attempt: u32, report: &mut Report, progress: Option<Progress>, at: Time) -> Self {
        let Usage { fuel, memory, millis } = report.usage;
        Self {
            attempt,
            at,
            error: report.outcome.error().cloned(),
            fuel,
            memory,
            millis,
            plugin: report.plugin.to_string(),
            logs: std::mem::take(&mut report.logs),
            progress,
            lost: None,
        }
    }

    pub fn started(&self) -> Time {
        self.at - Duration::from_millis(self.millis as u64)
    }
}

/// The last `most` failed attempts of the job's run, with no more than `log_bytes` of their logs.
pub async fn read_attempts(
    records: &Records,
    job: &Envelope,
    most: usize,
    log_bytes: usize,
) -> Result<Vec<AttemptRecord>> {
    let run_key = job.run_key();
    let wanted = most.min(job.state.attempts as usize);
    let (mut attempts, mut logs) = (Vec::new(), 0);
    let mut keep = |mut attempt: AttemptRecord| {
        // The oldest logs go first.
        logs += json(&attempt.logs).get().len();
        if logs > log_bytes {
            attempt.logs.clear();
        }
        attempts.push(attempt);
    };
    if job.state.attempts <= READ_BY_KEY {
        let keys: Vec<_> = attempt_keys(&job.id, &run_key, job.state.attempts).collect();
        let found = try_join_all(keys.iter().map(|key| records.get(key))).await?;
        found.into_iter().flatten().rev().take(wanted).for_each(|kept| keep(kept.value));
    } else {
        let end = keys::attempt(&job.id, &run_key, job.state.attempts.saturating_add(1));
        let after = Some(keys::attempts_prefix(&run_key));
        let range = Range { after, before: Some(end.sort), backwards: true };
        let mut pager = records.scan(end.partition, range).by(wanted);
        for _ in 0..wanted {
            let Some(kept) = pager.next().await? else { break };
            keep(kept.value);
        }
    }
    attempts.reverse();
    Ok(attempts)
}

/// The records of a run's first `attempts`.
pub fn attempt_keys(id: &str, run_key: &str, attempts: u32) -> impl Iterator<Item = Key> {
    (1..=attempts.min(limits::ATTEMPTS)).map(move |attempt| keys::attempt(id, run_key, attempt))
}
