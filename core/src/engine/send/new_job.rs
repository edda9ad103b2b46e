//! The one check that every new job passes, whoever sends it: the command line, a file, HTTP, a
//! `Client`, a plugin or an edit.

use crate::config::Config;
use crate::job::{Envelope, Json};
use crate::limits;
use crate::time::Time;

/// A job that has passed the check. Only such a job can be sent.
#[derive(Debug, Clone)]
pub struct NewJob(Envelope);

/// Why a job could never run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    UnknownJob(String),
    /// An option, such as the group or the delay.
    #[error("{0}")]
    BadOption(String),
    #[error(
        "the job is {size} bytes, and the limit is {} (SQS's 1 MiB, less 16 KiB for retries); \
         keep the data elsewhere and send its key",
        limits::JOB
    )]
    TooLarge { size: usize },
    /// It does not fit the schema that the handler publishes.
    #[error("the payload does not suit {job}: {why}")]
    BadPayload { job: String, why: String },
}

impl NewJob {
    /// `check_payload` is given a job type and a payload for it.
    pub fn check(
        job: Envelope,
        config: &Config,
        check_payload: impl Fn(&str, &Json) -> Result<(), String>,
        now: Time,
    ) -> Result<Self, Refused> {
        Self::check_options(&job, config, now)?;
        check_size(&job)?;
        // A link of a chain that has no payload of its own gets a result, which is not known yet.
        let in_chain =
            job.chain.iter().filter_map(|next| Some((&next.job, next.payload.as_ref()?)));
        for (name, payload) in [(&job.job, &job.payload)].into_iter().chain(in_chain) {
            check_payload(name, payload)
                .map_err(|why| Refused::BadPayload { job: name.clone(), why })?;
        }
        Ok(Self(job))
    }

    /// The part of the check that needs no payload.
    pub fn check_options(job: &Envelope, config: &Config, now: Time) -> Result<(), Refused> {
        for name in job.job_types() {
            config.job(name).map_err(|unknown| Refused::UnknownJob(unknown.message))?;
        }
        job.check().map_err(Refused::BadOption)?;
        if job.not_before.is_some_and(|due| due - now > limits::DELAY) {
            return Err(Refused::BadOption("a job may be delayed by at most ten years".into()));
        }
        let is_ordered = |name: &str| config.is_fifo(config.queue_of(name));
        if job.group.is_some() && !job.job_types().any(is_ordered) {
            return Err(Refused::BadOption(format!(
                "a group orders jobs only on a FIFO queue; give [jobs.{}] a `queue` that has fifo = true",
                job.job
            )));
        }
        Ok(())
    }

    pub fn into_envelope(self) -> Envelope {
        self.0
    }
}

impl std::ops::Deref for NewJob {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.0
    }
}

/// A queue must be able to take the job, and to take it again with what a retry adds.
fn check_size(job: &Envelope) -> Result<(), Refused> {
    // Most jobs are far below the limit, and need not be encoded twice.
    let is_small = job.payload.get().len() < limits::JOB / 4;
    if is_small && job.chain.is_empty() && job.state.previous.is_none() {
        return Ok(());
    }
    match job.encode().len() {
        size if size > limits::JOB => Err(Refused::TooLarge { size }),
        _ => Ok(()),
    }
}
