//! The harness's waits. As in the runner, a wait that is not over stops the handler, which then runs
//! again from the top. The time between is skipped.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Harness, Outcome};

/// As in the runner. It also ends a loop that would wait for ever.
const MOST_WAITS: usize = 10_000;

/// A job that the handler has called.
#[derive(Debug, Clone, PartialEq)]
pub struct Called {
    /// The step's name.
    pub name: String,
    /// The child's type.
    pub job: String,
    /// The child's payload.
    pub payload: Value,
}

/// An event that the handler has sent.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Emitted {
    pub event: String,
    pub key: String,
    pub payload: Value,
}

/// Unwinds the handler, as the runner's trap does.
pub(super) enum Halt {
    /// The wait is over by now, and the handler is to run again.
    Resume,
    End(Outcome),
}

impl Halt {
    pub fn unwind(self) -> ! {
        // Unlike a panic, it prints nothing.
        std::panic::resume_unwind(Box::new(self))
    }
}

/// `None` never ends.
type Child = Box<dyn Fn(&Value) -> Option<Result<Value, String>> + Send + Sync>;

struct Supplied {
    topic: (String, String),
    at: Duration,
    payload: Value,
}

/// A call such as `steps.sleep`, a name and a key.
type Name = [String; 3];

#[derive(Default)]
pub(super) struct Waits {
    /// The answers of the waits that are over, in their order.
    answers: BTreeMap<Name, Vec<String>>,
    /// How often this pass of the handler has come to each.
    pub visits: BTreeMap<Name, usize>,
    events: Vec<Supplied>,
    children: Vec<(String, Child)>,
    /// Of all calls so far.
    child_count: usize,
}

/// How a new wait ends.
pub(super) enum End {
    AtOnce(String),
    After(Duration, String),
    /// With what it waits for.
    Never(String),
}

impl Harness {
    /// Supplies an event now. The key is empty for none.
    pub fn event(&mut self, name: &str, key: impl ToString, payload: impl Serialize) -> &mut Self {
        self.event_after(Duration::ZERO, name, key, payload)
    }

    /// Supplies an event that comes `delay` from now. It loses to a timeout that comes first.
    pub fn event_after(
        &mut self,
        delay: Duration,
        name: &str,
        key: impl ToString,
        payload: impl Serialize,
    ) -> &mut Self {
        let topic = (name.into(), key.to_string());
        self.waits.events.push(Supplied { topic, at: self.now + delay, payload: json!(payload) });
        self.waits.events.sort_by_key(|event| event.at);
        self
    }

    /// Gives the result of a called job. Several for one type are given in turn, and the last repeats.
    pub fn child(&mut self, job: &str, result: impl Serialize) -> &mut Self {
        let result = json!(result);
        self.child_with(job, move |_| Ok(result.clone()))
    }

    /// Like [`Harness::child`], for a job that fails for good.
    pub fn child_fails(&mut self, job: &str, message: &str) -> &mut Self {
        let message = message.to_owned();
        self.child_with(job, move |_| Err(message.clone()))
    }

    /// Like [`Harness::child`], with a result or a failure's message that follows from the payload.
    pub fn child_with(
        &mut self,
        job: &str,
        answer: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.waits.children.push((job.into(), Box::new(move |payload| Some(answer(payload)))));
        self
    }

    /// Like [`Harness::child`], for a job that never ends.
    pub fn child_hangs(&mut self, job: &str) -> &mut Self {
        self.waits.children.push((job.into(), Box::new(|_| None)));
        self
    }

    /// The answer of a wait that is over.
    pub(super) fn visit(&mut self, name: &Name) -> Option<String> {
        let visits = self.waits.visits.entry(name.clone()).or_default();
        *visits += 1;
        self.waits.answers.get(name)?.get(*visits - 1).cloned()
    }

    pub(super) fn end_wait(&mut self, name: Name, end: End) -> Result<String, Halt> {
        if self.waits.answers.values().map(Vec::len).sum::<usize>() >= MOST_WAITS {
            let message = format!("the job has {MOST_WAITS} waits, which is the limit");
            return Err(Halt::End(Outcome::Permanent(message)));
        }
        let answers = self.waits.answers.entry(name).or_default();
        match end {
            End::AtOnce(answer) => Ok(answers.push_mut(answer).clone()),
            End::After(length, answer) => {
                answers.push(answer);
                self.now += length;
                Err(Halt::Resume)
            }
            End::Never(what) => Err(Halt::End(Outcome::Sleeping(what))),
        }
    }

    pub(super) fn take_event(&mut self, name: &str, key: &str, timeout: Option<Duration>) -> End {
        let events = &mut self.waits.events;
        let fits = |event: &Supplied| {
            (&*event.topic.0, &*event.topic.1) == (name, key)
                && timeout.is_none_or(|timeout| event.at <= self.now + timeout)
        };
        let (length, answer) = match (events.iter().position(fits), timeout) {
            (Some(place), _) => {
                let event = events.remove(place);
                (event.at.saturating_sub(self.now), json!([event.payload]))
            }
            (None, Some(timeout)) => (timeout, json!([])),
            (None, None) => return End::Never(format!("the event {name} with the key {key:?}")),
        };
        End::after(length, answer.to_string())
    }

    pub(super) fn run_children(
        &mut self,
        job: &str,
        payloads: &[Value],
        timeout: Option<Duration>,
    ) -> End {
        let (mut answers, mut length) = (Vec::new(), Duration::ZERO);
        for payload in payloads {
            self.waits.child_count += 1;
            let id = format!("child-{}", self.waits.child_count);
            let error = |kind, message: &str| json!({ "id": id, "error": { "kind": kind, "message": message } });
            answers.push(match (self.run_child(job, payload), timeout) {
                (Some(Ok(result)), _) => json!({ "id": id, "result": result }),
                (Some(Err(message)), _) => error("permanent", &message),
                (None, Some(timeout)) => {
                    length = timeout;
                    error("timeout", "it had not ended by the call's timeout")
                }
                (None, None) => return End::Never(format!("the job {job}")),
            });
        }
        let answer = Value::Array(answers).to_string();
        if payloads.is_empty() { End::AtOnce(answer) } else { End::After(length, answer) }
    }

    fn run_child(&mut self, job: &str, payload: &Value) -> Option<Result<Value, String>> {
        let children = &mut self.waits.children;
        let first = children.iter().position(|(name, _)| name == job).unwrap_or_else(|| {
            panic!("no answer is scripted for the job {job}; add one with `Harness::child`")
        });
        let outcome = children[first].1(payload);
        if children[first + 1..].iter().any(|(name, _)| name == job) {
            drop(children.remove(first));
        }
        outcome
    }
}

impl End {
    pub fn after(length: Duration, answer: String) -> Self {
        if length.is_zero() { Self::AtOnce(answer) } else { Self::After(length, answer) }
    }
}
