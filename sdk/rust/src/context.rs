//! What a handler knows about its job, and its way to the host.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::millis;
pub use crate::host::job::Level;
use crate::{
    Amount, Batch, Cache, Call, Error, Event, Mail, NewBatch, NewJob, files::Files, host,
    http::Http, payload, sql::Database,
};

/// A handler's first argument.
pub struct Context {
    facts: OnceCell<Facts>,
    is_in_step: Cell<bool>,
}

#[derive(Deserialize)]
struct Facts {
    id: String,
    job: String,
    attempt: u32,
    max_attempts: u32,
    vars: BTreeMap<String, String>,
    previous: Option<Box<RawValue>>,
}

impl Context {
    pub(crate) fn new() -> Self {
        Self { facts: OnceCell::new(), is_in_step: Cell::new(false) }
    }

    fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| {
            serde_json::from_str(&host::job::context()).expect("the host sends a valid context")
        })
    }

    /// The job's id. It is the same on every attempt, so it serves as an idempotency key.
    pub fn job_id(&self) -> &str {
        &self.facts().id
    }

    /// The job type's name in the config.
    pub fn job_type(&self) -> &str {
        &self.facts().job
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.facts().attempt
    }

    /// The number of the job's last attempt. It rises when an attempt finishes a new step.
    pub fn max_attempts(&self) -> u32 {
        self.facts().max_attempts
    }

    /// An entry of the job type's `vars`.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.facts().vars.get(name).map(String::as_str)
    }

    /// An entry of `vars` that the handler cannot do without.
    pub fn require_var(&self, name: &str) -> Result<&str, Error> {
        self.var(name).ok_or_else(|| {
            let job = self.job_type();
            Error::permanent(format!("add `vars = {{ {name} = \"…\" }}` under [jobs.{job}]"))
        })
    }

    /// In a chain, the result of the job before this one; otherwise JSON `null`.
    pub fn previous<T: DeserializeOwned>(&self) -> Result<T, Error> {
        payload::read(
            self.facts().previous.as_deref().unwrap_or(RawValue::NULL).get(),
            "previous result",
        )
    }

    /// Adds a line to the attempt's log.
    pub fn log(&self, message: impl Display) {
        self.log_at(Level::Info, message);
    }

    /// Adds a line to the attempt's log, at `level`.
    pub fn log_at(&self, level: Level, message: impl Display) {
        host::job::log(level, &message.to_string());
    }

    /// Tells whoever looks the job up how far this attempt has come. It needs no grant, never
    /// blocks, and is cheap enough to call for every row. A call with a number that is negative or
    /// not finite is ignored.
    ///
    /// ```
    /// # use jobwick_sdk::{Context, Error, testing::Harness};
    /// fn import(cx: &Context, rows: Vec<String>) -> Result<(), Error> {
    ///     for (index, row) in rows.iter().enumerate() {
    ///         cx.log(row);
    ///         cx.progress(index + 1, rows.len());
    ///     }
    ///     Ok(())
    /// }
    ///
    /// let run = Harness::new().run(import, ["a", "b"]);
    /// assert_eq!(run.progress, [(1.0, 2.0), (2.0, 2.0)]);
    /// ```
    pub fn progress(&self, done: impl Amount, total: impl Amount) {
        host::job::progress(done.into_f64(), total.into_f64());
    }

    /// The time. Unlike `SystemTime::now`, it follows the test harness's clock, and works on
    /// `wasm32-unknown-unknown` too.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_micros(host::job::now())
    }

    /// Bytes from a cryptographic generator; at most 1 MiB a call.
    pub fn random_bytes(&self, length: u32) -> Vec<u8> {
        host::job::random(length)
    }

    /// A random number.
    pub fn random_u64(&self) -> u64 {
        u64::from_le_bytes(self.random_bytes(8).try_into().expect("the host sends 8 bytes"))
    }

    /// Requests to the origins in the job type's `http` grant.
    pub fn http(&self) -> Http {
        Http(())
    }

    /// A database in the job type's `sql` grant.
    pub fn sql(&self, database: &str) -> Database {
        Database::named(database)
    }

    /// A folder or a bucket in the job type's `files` grant.
    pub fn files(&self, name: &str) -> Files {
        Files::named(name)
    }

    /// A new mail. The job type needs `mail = true`.
    pub fn mail(&self) -> Mail {
        Mail::default()
    }

    /// A namespace in the job type's `cache` grant.
    pub fn cache(&self, namespace: &str) -> Cache {
        Cache::named(namespace)
    }

    /// An entry of the job type's `secrets`. For a header or a query parameter, `credentials` is
    /// safer: the host adds those, and the plugin never holds them.
    pub fn secret(&self, name: &str) -> Result<String, Error> {
        host::secrets::read(name).map_err(Error::from_host)
    }

    /// Runs `step` and keeps its result, so that a later attempt of this job skips it.
    /// The job type needs `once = true`.
    ///
    /// What the step enqueues is kept with it, and sent when the job succeeds or is suspended. A
    /// crash between the step's effect and its record repeats that one step.
    ///
    /// ```
    /// # use jobwick_sdk::{Context, Error};
    /// fn greet(cx: &Context, addresses: Vec<String>) -> Result<(), Error> {
    ///     for address in addresses {
    ///         cx.once(&address, || cx.mail().to(&address).subject("Hello").send())?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        step: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(kept) = host::once::recall(key).map_err(Error::from_host)? {
            return payload::read(&kept, "step result");
        }
        let was_in_step = self.is_in_step.replace(true);
        let result = step();
        self.is_in_step.set(was_in_step);
        let result = result?;
        host::once::keep(key, &payload::write(&result)?).map_err(Error::from_host)?;
        Ok(result)
    }

    pub(crate) fn check_outside_steps(&self) -> Result<(), Error> {
        if !self.is_in_step.get() {
            return Ok(());
        }
        Err(Error::permanent(
            "a job cannot wait inside a `once` step, which would run again; wait after the step",
        ))
    }

    /// Suspends the job for `length`. It then runs again from the top, and this returns at once.
    ///
    /// ```
    /// # use jobwick_sdk::{Context, Error, testing::Harness};
    /// # use std::time::Duration;
    /// fn onboard(cx: &Context, address: String) -> Result<(), Error> {
    ///     cx.once("welcome", || cx.mail().to(&address).subject("Welcome").send())?;
    ///     cx.sleep("a day", Duration::from_secs(86_400))?;
    ///     cx.once("tips", || cx.mail().to(&address).subject("Three tips").send())
    /// }
    ///
    /// assert_eq!(Harness::new().run(onboard, "a@example.com").mails.len(), 2);
    /// ```
    pub fn sleep(&self, name: &str, length: Duration) -> Result<(), Error> {
        self.check_outside_steps()?;
        host::steps::sleep(name, millis(length));
        Ok(())
    }

    /// Suspends the job until the event comes with this key. Gives its payload, or `None` after
    /// the timeout. An event that came earlier counts, if it came after the job was accepted.
    pub fn wait_for<T: DeserializeOwned>(
        &self,
        event: &str,
        key: impl ToString,
        timeout: Duration,
    ) -> Result<Option<T>, Error> {
        self.event(event).key(key).timeout(timeout).wait()
    }

    /// An event to send, or to wait for with no key or no timeout.
    pub fn event(&self, name: &str) -> Event<'_> {
        Event::new(self, name)
    }

    /// Runs another job as the step `name`, and suspends this one until it has ended. If it does not
    /// succeed, the error is permanent, and has the [kind](Error::kind) of the child's own.
    pub fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        job: &str,
        payload: &impl Serialize,
    ) -> Result<T, Error> {
        self.calling(name, job).one(payload)
    }

    /// Like [`Context::call`], with a job for each payload. They run side by side.
    pub fn call_all<T: DeserializeOwned>(
        &self,
        name: &str,
        job: &str,
        payloads: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Vec<T>, Error> {
        self.calling(name, job).all(payloads)
    }

    /// A call with a timeout, or with each child's own outcome.
    pub fn calling(&self, name: &str, job: &str) -> Call<'_> {
        Call::new(self, name, job)
    }

    /// Enqueues a follow-up job once this one succeeds, and returns its id.
    pub fn enqueue(&self, job: &str, payload: &impl Serialize) -> Result<String, Error> {
        self.job(job, payload).enqueue()
    }

    /// A follow-up job with options, such as a delay.
    pub fn job(&self, job: &str, payload: &impl Serialize) -> NewJob {
        NewJob::new(job, payload)
    }

    /// A batch to open. The runner adds a suffix to `name`, so that each run has its own.
    pub fn batch(&self, name: &str) -> NewBatch {
        Batch::named(name)
    }
}
