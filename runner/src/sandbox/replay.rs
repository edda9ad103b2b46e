//! Makes a failed attempt's recording, and runs a plugin against one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Entry;
use super::attempt::{Attempt, Ended};
use super::mask::{self, Mask};
use super::recording::{Answer, Recording, Settings, VERSION};
use super::tape::{Diverged, Tape};
use crate::config::{Config, JobType};
use crate::job::{Envelope, Fault, Json, Kind, LogLine, Outcome, Report, json};
use crate::limits;
use crate::time::{Period, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passes,
    Fails,
    /// The recording cannot say.
    Diverged,
}

#[derive(Debug, Serialize)]
pub struct Replayed {
    pub verdict: Verdict,
    pub error: Option<Fault>,
    pub result: Option<Json>,
    pub logs: Vec<LogLine>,
}

impl Replayed {
    pub fn diverged(why: impl std::fmt::Display) -> Self {
        let error = Some(Fault::new(Kind::Error, why));
        Self { verdict: Verdict::Diverged, error, result: None, logs: Vec::new() }
    }
}

/// Adds the recording to `report`, and masks in its error and logs what the calls gave away.
pub(super) async fn record(
    entry: &Entry,
    mut attempt: Attempt,
    began: Instant,
    report: &mut Report,
) {
    let (Outcome::Retry { error, .. } | Outcome::Permanent(error)) = &mut report.outcome else {
        return;
    };
    let (mut calls, truncated) = attempt.tape.take_calls(began);
    let mut settings = Settings::of(&attempt.job);
    settings.attempts = settings.attempts.saturating_add(attempt.envelope.state.renewed);
    let unmasked: Vec<_> = calls.iter().map(|call| call.answer.clone()).collect();

    let mut mask = Mask::new(&attempt.config.secrets);
    mask.calls(&mut calls);
    error.message = mask.text(&error.message);
    report.logs.iter_mut().for_each(|line| line.message = mask.text(&line.message));
    settings.vars.values_mut().for_each(|value| *value = mask.text(value));
    if !attempt.job.record {
        return;
    }
    let altered =
        settings.vars != attempt.job.vars || calls.iter().map(|call| &call.answer).ne(&unmasked);
    let mut recording = Recording {
        v: VERSION,
        plugin: entry.plugin.hash.to_string(),
        handler: entry.handler.clone(),
        attempt: attempt.envelope.state.attempts.saturating_add(1),
        error: error.clone(),
        settings,
        seed: hex::encode(attempt.tape.seed),
        times: attempt.tape.watch.times(),
        ticks: attempt.tape.watch.ticks(),
        calls,
        timers: attempt.tape.transfers.take_timers(),
        truncated,
        distorted: false,
    };
    // Escaping can make the JSON several times larger than the bytes that were counted.
    while json(&recording).get().len() > 2 * limits::RECORDING && !recording.calls.is_empty() {
        recording.calls.truncate(recording.calls.len() / 2);
        recording.truncated = true;
    }
    // Unless the same plugin meets the same fault on the masked answers, a pass would mean nothing.
    if altered && !matches!(error.kind, Kind::Timeout | Kind::Fuel) {
        let computed = began.elapsed().saturating_sub(waited(&recording));
        let timeout = Period((SECOND + 2 * computed).min(3 * SECOND));
        let job = JobType { timeout, ..(*attempt.job).clone() };
        let again = entry.replay(&recording, &attempt.envelope, Some(&job), &attempt.config).await;
        // Masking moves the positions that a parser's error gives.
        let gist = |fault: &Fault| {
            (fault.kind, mask.text(&fault.message).replace(|c: char| c.is_ascii_digit(), ""))
        };
        recording.distorted = again.error.as_ref().map(gist) != Some(gist(error));
    }
    report.recording = Some(json(&recording));
}

impl Entry {
    /// Runs the job with no network and no side effect. Limits come from `job` if it is given, so
    /// that a raised limit can be tried; secrets that `config` knows are put back.
    pub async fn replay(
        &self,
        recording: &Recording,
        envelope: &Envelope,
        job: Option<&JobType>,
        config: &Arc<Config>,
    ) -> Replayed {
        let mut recording = recording.clone();
        let mut restore = |bytes: &[u8]| {
            str::from_utf8(bytes).map_or(bytes.into(), |t| config.secrets.restore(t).into())
        };
        for call in &mut recording.calls {
            if let Some(Answer::Ok(answer)) = &mut call.answer {
                mask::each_text(answer, &mut restore);
            }
        }
        let mut settings = job.map_or_else(|| recording.settings.clone(), Settings::of);
        settings.attempts = recording.settings.attempts;
        let recorded = recording.settings.vars.iter();
        settings
            .vars
            .extend(recorded.map(|(name, value)| (name.clone(), config.secrets.restore(value))));

        let job = Arc::new(settings.job_type(&envelope.job));
        let mut envelope = envelope.clone();
        envelope.state.attempts = recording.attempt.saturating_sub(1);
        envelope.state.renewed = 0;
        let attempt = Attempt::new(
            job.clone(),
            envelope.into(),
            config.clone(),
            self.plugin.tree.clone(),
            Tape::replay(Some(&recording), &config.secrets),
        );
        let Ended { attempt, outcome, usage, .. } = attempt.execute(self, job.timeout.0).await;

        // The time that is left for waiting, and at most half of the limit.
        let computed = Duration::from_millis(usage.millis as u64);
        let spare = job.timeout.0.saturating_sub(computed).min(job.timeout.0 / 2);
        let ended = |verdict, error, result| Replayed { verdict, error, result, logs: Vec::new() };
        let mut replayed = match outcome {
            Err(Diverged(why)) => {
                Replayed::diverged(config.secrets.shorten(&why, 2 * super::recording::SUMMARY))
            }
            Ok(Outcome::Ok(_)) if recording.distorted => {
                Replayed::diverged("the failure depends on a value that is masked in the recording")
            }
            // A replay answers at once, so it cannot show that the job has become quick enough.
            Ok(Outcome::Ok(_))
                if recording.error.kind == Kind::Timeout && waited(&recording) >= spare =>
            {
                Replayed::diverged(
                    "the job timed out waiting for answers, which a replay does not wait for",
                )
            }
            Ok(Outcome::Ok(result)) => ended(Verdict::Passes, None, Some(result)),
            Ok(Outcome::Snooze(_) | Outcome::Suspend(_)) => {
                Replayed::diverged("it now snoozes, and would run again later")
            }
            Ok(Outcome::Retry { error, .. } | Outcome::Permanent(error)) => {
                ended(Verdict::Fails, Some(error), None)
            }
        };
        replayed.logs = std::mem::take(&mut *attempt.log.lock()).finish(&config.secrets);
        replayed
    }
}

/// Calls that overlap count once.
fn waited(recording: &Recording) -> Duration {
    let mut millis = 0.0;
    let mut counted_until = 0.0_f64;
    for call in &recording.calls {
        let ended = call.started_ms + call.took_ms;
        millis += (ended - call.started_ms.max(counted_until)).max(0.0);
        counted_until = counted_until.max(ended);
    }
    Duration::try_from_secs_f64(millis / 1000.0).unwrap_or_default()
}
