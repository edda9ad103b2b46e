//! Messages that are no jobs, and wake jobs that are suspended. They travel as envelopes, so that
//! whatever can hold a job on its way can hold them too.

use serde::{Deserialize, Serialize};

use super::{Envelope, JournalId, Json, check_name};
use crate::limits;
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    /// The envelope has its id, its payload and its time.
    Event(Topic),
    /// This job's wait may have reached its time.
    Alarm(JournalId),
}

/// What events and waits are matched by.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Topic {
    pub name: String,
    /// Empty for none.
    pub key: String,
}

impl Topic {
    pub fn new(name: &str, key: &str) -> Result<Self, String> {
        let topic = Self { name: name.into(), key: key.into() };
        topic.check().map(|()| topic)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_name(&self.name).map_err(|why| format!("the event's name is wrong: {why}"))?;
        if self.key.len() > limits::KEY {
            return Err(format!("an event's key may have at most {} bytes", limits::KEY));
        }
        Ok(())
    }
}

impl Envelope {
    pub fn of_signal(id: String, signal: Signal, payload: Json, now: Time) -> Self {
        let mut envelope = Self::with_id(id, "", payload, now);
        envelope.state.signal = Some(signal.into());
        envelope.stamp_version();
        envelope
    }

    /// An event, if it is one that can be sent.
    pub fn of_event(id: String, topic: Topic, payload: Json, now: Time) -> Result<Self, String> {
        let size = payload.get().len();
        if size > limits::JOB {
            return Err(format!(
                "the event's payload is {size} bytes, and the limit is {}; keep the data elsewhere and send its key",
                limits::JOB
            ));
        }
        let event = Self::of_signal(id, Signal::Event(topic), payload, now);
        event.check().map(|()| event)
    }

    pub fn is_signal(&self) -> bool {
        self.state.signal.is_some()
    }

    /// `Some` if this is an event.
    pub fn topic(&self) -> Option<&Topic> {
        match self.state.signal.as_deref()? {
            Signal::Event(topic) => Some(topic),
            Signal::Alarm(_) => None,
        }
    }
}

/// Reads an event's key, which a producer may write as text or as a whole number.
pub fn event_key<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let written = Json::deserialize(deserializer)?;
    let digits = written.get().strip_prefix('-').unwrap_or(written.get());
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(written.get().into());
    }
    serde_json::from_str(written.get())
        .map_err(|_| serde::de::Error::custom("an event's key must be text or a whole number"))
}
