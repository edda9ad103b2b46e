//! What every job may do: know itself, log, tell the time, draw random bytes, and enqueue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::coop::consume_budget;

use super::{Answer, Attempt, live, misuse, options, wit};
use crate::engine::{NewJob, Refused};
use crate::job;
use crate::job::{Fault, FollowUp, Json, Kind, Level, Membership, Progress, Step};
use crate::limits;
use crate::time::{Period, Time};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Options {
    delay_ms: Option<u64>,
    at_ms: Option<i64>,
    expire_ms: Option<u64>,
    unique: Option<String>,
    unique_for_ms: Option<u64>,
    group: Option<String>,
    batch: Option<String>,
    chain: Vec<Step>,
}

impl Attempt {
    /// Counts one more thing held until the job succeeds, and traps past the limits.
    pub(super) async fn hold(&mut self, bytes: usize) -> wasmtime::Result<()> {
        consume_budget().await;
        self.pending.count += 1;
        self.pending.bytes += bytes;
        let most = self.job.max_follow_ups;
        let message = if self.pending.count > most {
            format!(
                "the job enqueued more than {most} jobs; page through the work, or raise `max_follow_ups`"
            )
        } else if self.pending.bytes > limits::FOLLOW_UP_BYTES {
            format!(
                "the job enqueued more than {}; page through the work",
                limits::bytes(limits::FOLLOW_UP_BYTES)
            )
        } else {
            return Ok(());
        };
        Err(Fault::new(Kind::FollowUps, message).into())
    }

    pub(super) fn check_job_type(&self, name: &str) -> Result<(), Fault> {
        // A recording may be replayed where there is no config.
        if self.config.jobs.is_empty() { Ok(()) } else { self.config.job(name).map(drop) }
    }

    fn follow_up(&mut self, job: &str, payload: &str, options: Options) -> Result<FollowUp, Fault> {
        let payload = job::parse_json(payload)
            .map_err(|e| misuse(format!("the payload is not JSON: {e}")))?;
        let parts = self.pending.distinguish(&[job, payload.get()], 1);
        let parts: Vec<_> = parts.iter().map(String::as_str).collect();

        let now = self.tape.watch.peek();
        let mut envelope = self.envelope.child(job, payload, &parts, now);
        let period = |millis| Period(Duration::from_millis(millis).min(limits::DELAY));
        envelope.expire = options.expire_ms.map(period);
        envelope.unique = options.unique;
        envelope.unique_for = options.unique_for_ms.map(period);
        envelope.group = options.group;
        envelope.chain = options.chain;
        envelope.state.member = options.batch.map(|batch| {
            Membership::added(batch, &self.envelope, &envelope.id, self.pending.count)
        });

        let (delay, at) =
            (options.delay_ms.map(Duration::from_millis), options.at_ms.map(Time::from_millis));
        envelope.not_before = at.max(delay.map(|delay| now + delay));
        Ok(FollowUp { envelope, delay, at })
    }

    /// Holds a follow-up that passes the check for new jobs, and returns its id.
    async fn accept(&mut self, mut follow_up: FollowUp) -> wasmtime::Result<Result<String, Fault>> {
        let id = follow_up.envelope.id.clone();
        let name = follow_up.envelope.job.clone();
        // The id follows from the payload, so a mended payload meets no recorded refusal.
        let request = || json!({ "job": name, "id": id });
        // The check needs the config and the other plugins, which a replay may not have.
        if self.live.is_none() {
            let refusal = self.tape.recorded_refusal("enqueue", &request());
            let known =
                follow_up.envelope.job_types().try_for_each(|name| self.check_job_type(name));
            return Ok(refusal.map_or(known, Err).map(|()| id));
        }
        let handlers = &live(&mut self.live).outside.handlers;
        for name in follow_up.envelope.job_types() {
            handlers.load_schema(name).await;
        }
        let check_payload = |job: &str, payload: &Json| handlers.check_payload(job, payload);
        let refusal = match NewJob::check(
            follow_up.envelope,
            &self.config,
            check_payload,
            self.tape.watch.peek(),
        ) {
            Ok(job) => {
                follow_up.envelope = job.into_envelope();
                self.pending.effects.follow_ups.push(follow_up);
                return Ok(Ok(id));
            }
            // A replay sees this for itself, and so sees when the config has been mended.
            Err(Refused::UnknownJob(why)) => return Ok(Err(Fault::new(Kind::UnknownJob, why))),
            Err(refused) => misuse(refused),
        };
        self.tape.call("enqueue", Arc::new(request()), async { Err(refusal) }).await
    }
}

impl wit::job::Host for Attempt {
    async fn context(&mut self) -> wasmtime::Result<String> {
        #[derive(Serialize)]
        struct Context<'a> {
            id: &'a str,
            job: &'a str,
            attempt: u32,
            max_attempts: u32,
            vars: &'a BTreeMap<String, String>,
            previous: &'a Option<Json>,
        }
        consume_budget().await;
        Ok(serde_json::to_string(&Context {
            id: &self.envelope.id,
            job: &self.envelope.job,
            attempt: self.envelope.state.attempts.saturating_add(1),
            max_attempts: self.job.attempts.saturating_add(self.envelope.state.renewed),
            vars: &self.job.vars,
            previous: &self.envelope.state.previous,
        })?)
    }

    async fn log(&mut self, level: wit::job::Level, message: String) -> wasmtime::Result<()> {
        consume_budget().await;
        let level = match level {
            wit::job::Level::Debug => Level::Debug,
            wit::job::Level::Info => Level::Info,
            wit::job::Level::Warn => Level::Warn,
            wit::job::Level::Error => Level::Error,
        };
        Ok(self.log.lock().line(level, &message, &self.config.secrets)?)
    }

    async fn panicked(&mut self, message: String) -> wasmtime::Result<()> {
        consume_budget().await;
        self.panic = Some(message);
        Ok(())
    }

    async fn progress(&mut self, done: f64, total: f64) -> wasmtime::Result<()> {
        consume_budget().await;
        if let Some((live, progress)) = self.live.as_ref().zip(Progress::new(done, total)) {
            *live.control.progress.lock() = Some(progress);
        }
        Ok(())
    }

    async fn now(&mut self) -> wasmtime::Result<u64> {
        consume_budget().await;
        Ok(self.tape.watch.read().millis().unsigned_abs() * 1000)
    }

    async fn random(&mut self, length: u32) -> wasmtime::Result<Vec<u8>> {
        consume_budget().await;
        if length as usize > limits::RANDOM {
            let limit = limits::bytes(limits::RANDOM);
            return Err(Fault::new(
                Kind::Trap,
                format!("one call gives at most {limit} of random bytes"),
            )
            .into());
        }
        let mut bytes = vec![0; length as usize];
        self.rng.get_or_insert_with(|| Box::new(self.tape.rng(0))).fill_bytes(&mut bytes);
        Ok(bytes)
    }

    async fn enqueue(&mut self, job: String, payload: String, how: String) -> Answer<String> {
        self.hold(payload.len() + how.len()).await?;
        let accepted = match options(&how).and_then(|how| self.follow_up(&job, &payload, how)) {
            Ok(follow_up) => self.accept(follow_up).await?,
            Err(fault) => Err(fault),
        };
        Ok(accepted.map_err(Into::into))
    }
}
