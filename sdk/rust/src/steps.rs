//! Waits that suspend the job, and events.
//!
//! The host stops the attempt inside a wait that is not over. When it is, the handler runs again
//! from the top, and the wait gives its answer at once.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::millis;
use crate::{Context, Error, host, payload};

/// An event to wait for, or to send. See [`Context::event`].
#[must_use = "call `wait` or `emit`"]
pub struct Event<'a> {
    cx: &'a Context,
    name: String,
    options: Map<String, Value>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(cx: &'a Context, name: &str) -> Self {
        Self { cx, name: name.into(), options: Map::new() }
    }

    /// Only an event with this key ends the wait. `7` and `"7"` are the same key.
    pub fn key(mut self, key: impl ToString) -> Self {
        self.options.insert("key".into(), key.to_string().into());
        self
    }

    /// Ends the wait after this long. Without it, the job waits for ever.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.insert("timeout_ms".into(), millis(timeout).into());
        self
    }

    /// Suspends the job until the event comes. Gives its payload, or `None` after the timeout.
    pub fn wait<T: DeserializeOwned>(self) -> Result<Option<T>, Error> {
        self.cx.check_outside_steps()?;
        let found = host::steps::wait_for(&self.name, &Value::Object(self.options).to_string());
        found.map(|found| payload::read(&found, "event's payload")).transpose()
    }

    /// Sends the event once this job succeeds or is suspended.
    pub fn emit(self, payload: &impl Serialize) -> Result<(), Error> {
        let options = Value::Object(self.options).to_string();
        host::steps::emit(&self.name, &payload::write(payload)?, &options).map_err(Error::from_host)
    }
}

/// A step that runs other jobs. See [`Context::calling`].
#[must_use = "call `one`, `all` or `each`"]
pub struct Call<'a> {
    cx: &'a Context,
    name: String,
    job: String,
    timeout: Option<Duration>,
}

#[derive(Deserialize)]
struct Child {
    id: String,
    /// Absent for a result of `null` too.
    result: Option<Box<RawValue>>,
    error: Option<ChildError>,
}

#[derive(Deserialize)]
struct ChildError {
    kind: String,
    message: String,
}

impl<'a> Call<'a> {
    pub(crate) fn new(cx: &'a Context, name: &str, job: &str) -> Self {
        Self { cx, name: name.into(), job: job.into(), timeout: None }
    }

    /// Stops waiting after this long. The children that have not ended go on, and each gives an
    /// error of the kind `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs one job, and gives its result.
    pub fn one<T: DeserializeOwned>(self, payload: &impl Serialize) -> Result<T, Error> {
        self.each([payload])?.remove(0)
    }

    /// Runs a job for each payload. Once all have ended, it gives their results or the first error.
    pub fn all<T: DeserializeOwned>(
        self,
        payloads: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Vec<T>, Error> {
        self.each(payloads)?.into_iter().collect()
    }

    /// Like [`Call::all`], with a result or an error for each child.
    pub fn each<T: DeserializeOwned>(
        self,
        payloads: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Vec<Result<T, Error>>, Error> {
        self.cx.check_outside_steps()?;
        let payloads = payload::write(&payloads.into_iter().collect::<Vec<_>>())?;
        let options = serde_json::json!({ "timeout_ms": self.timeout.map(millis) }).to_string();
        let answer = host::steps::call(&self.name, &self.job, &payloads, &options);
        let children: Vec<Child> = serde_json::from_str(&answer).map_err(Error::permanent)?;
        Ok(children.into_iter().map(|child| self.read(child)).collect())
    }

    fn read<T: DeserializeOwned>(&self, Child { id, result, error }: Child) -> Result<T, Error> {
        let Some(ChildError { kind, message }) = error else {
            return payload::read(
                result.as_deref().unwrap_or(RawValue::NULL).get(),
                "call's result",
            );
        };
        let Self { name, job, .. } = self;
        Err(Error::of_child(
            kind,
            format!("the call {name:?} failed: the job {job} {id}: {message}"),
        ))
    }
}
