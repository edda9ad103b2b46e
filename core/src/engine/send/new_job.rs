//! The one check that every new job passes, whoever sends it: the command line, a file, HTTP, a
//! `Client`, a plugin or an edit.

use crate::config::Config;
use crate::engine::payloads::{NowhereToStore, size_once_stored};
use crate::job::{Envelope, Json, poses_as_blob};
use crate::limits;
use crate::time::Time;

/// A job that has passed the check. Only such a job can be sent.
#[derive(Debug, Clone)]
pub struct NewJob(pub(super) Envelope);

/// Why a job could never run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    UnknownJob(String),
    /// An option, such as the group or the delay.
    #[error("{0}")]
    BadOption(String),
    #[error("{0}")]
    TooLarge(String),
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
        Self::admit(&job, config, check_payload, now).map(|()| Self(job))
    }

    pub(super) fn admit(
        job: &Envelope,
        config: &Config,
        check_payload: impl Fn(&str, &Json) -> Result<(), String>,
        now: Time,
    ) -> Result<(), Refused> {
        Self::check_options(job, config, now)?;
        check_size(job, config)?;
        // A link of a chain that has no payload of its own gets a result, which is not known yet.
        let in_chain =
            job.chain.iter().filter_map(|next| Some((&next.job, next.payload.as_ref()?)));
        for (name, payload) in [(&job.job, &job.payload)].into_iter().chain(in_chain) {
            let checked = match poses_as_blob(payload) {
                true => Err("it only stands for a large payload; give the whole, which `jobwick failed show --json` prints".into()),
                false => check_payload(name, payload),
            };
            checked.map_err(|why| Refused::BadPayload { job: name.clone(), why })?;
        }
        Ok(())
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
fn check_size(job: &Envelope, config: &Config) -> Result<(), Refused> {
    let Some(rest) = size_once_stored(job) else { return Ok(()) };
    let sizes = || job.payloads().map(|payload| payload.get().len());
    let largest = sizes().max().unwrap_or_default();
    Err(Refused::TooLarge(if largest > limits::PAYLOAD {
        format!(
            "the payload is {largest} bytes, and the limit is {}; keep the data in a file and send its key",
            limits::bytes(limits::PAYLOAD)
        )
    } else if rest > limits::JOB {
        format!(
            "beside its large payloads the job is {rest} bytes, and the limit is {}; shorten its chain",
            limits::JOB
        )
    } else if !config.may_store_payloads() {
        NowhereToStore::unset(sizes().sum()).to_string()
    } else {
        return Ok(());
    }))
}
