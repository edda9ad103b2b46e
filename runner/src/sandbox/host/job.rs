//! What every job may do: know itself, log, tell the time, roll dice, and enqueue.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rand::Rng;
use serde::{Deserialize, Serialize};
use tokio::task::coop::consume_budget;

use super::{Answer, Attempt, misuse, options, wit};
use crate::job::{self, Effects, Fault, FollowUp, Json, Kind, Level, Membership, Step};
use crate::limits;
use crate::time::{Period, Time};

/// What the attempt has asked for so far.
#[derive(Default)]
pub(in crate::sandbox) struct Pending {
    pub effects: Effects,
    /// How often each job and payload has been enqueued.
    seen: HashMap<String, u32>,
    count: usize,
    bytes: usize,
}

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

    fn follow_up(&mut self, job: &str, payload: &str, options: Options) -> Result<String, Fault> {
        let chained = options.chain.iter().map(|step| &*step.job);
        chained.chain([job]).try_for_each(|name| self.check_job_type(name))?;
        let payload = job::parse_json(payload)
            .map_err(|e| misuse(format!("the payload is not JSON: {e}")))?;
        let occurrence =
            self.pending.seen.entry(job::derived_id(&[job, payload.get()])).or_default();
        *occurrence += 1;

        let now = self.tape.watch.peek();
        let mut envelope = self.envelope.child(job, payload, &[&occurrence.to_string()], now);
        let period = |millis| Period(Duration::from_millis(millis).min(limits::DELAY));
        envelope.expire = options.expire_ms.map(period);
        envelope.unique = options.unique;
        envelope.unique_for = options.unique_for_ms.map(period);
        envelope.group = options.group;
        envelope.chain = options.chain;
        envelope.member = options.batch.map(|batch| {
            Membership::added(batch, &self.envelope, &envelope.id, self.pending.count)
        });

        let (delay, at) =
            (options.delay_ms.map(Duration::from_millis), options.at_ms.map(Time::from_millis));
        envelope.not_before = at.max(delay.map(|delay| now + delay));
        envelope.check_new(now).map_err(misuse)?;
        let id = envelope.id.clone();
        self.pending.effects.follow_ups.push(FollowUp { envelope, delay, at });
        Ok(id)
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
            attempt: self.envelope.attempts.saturating_add(1),
            max_attempts: self.job.attempts,
            vars: &self.job.vars,
            previous: &self.envelope.previous,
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
        self.dice.get_or_insert_with(|| Box::new(self.tape.dice(0))).fill_bytes(&mut bytes);
        Ok(bytes)
    }

    async fn enqueue(&mut self, job: String, payload: String, how: String) -> Answer<String> {
        self.hold(payload.len() + how.len()).await?;
        Ok(options(&how).and_then(|how| self.follow_up(&job, &payload, how)).map_err(Into::into))
    }
}
