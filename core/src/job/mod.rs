//! The words that every layer shares: a job's envelope, and how an attempt can end.

mod attempt;
mod blob;
mod display;
mod envelope;
mod fault;
mod field;
mod filter;
mod search;
mod signal;
mod state;
mod steps;
mod waiting;
mod wire;

use std::hash::Hasher;

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use attempt::{
    Contact, Effects, FollowUp, Health, Level, LogLine, NewBatch, Outcome, Progress, Report,
    TimedCall, Usage,
};
pub use blob::{BlobRef, identity, poses_as_blob, whole_size};
pub use display::{glimpse, pretty};
pub use envelope::{Envelope, Step, VERSION};
pub use fault::{Fault, Kind};
pub use field::{field_text, has_field, letters};
pub use filter::{Facts, FieldTest, JobFilter, State};
pub use search::{Sieve, mentions};
pub use signal::{Signal, Topic, event_key};
pub use state::{Failure, Finished, Firing, Membership, RunnerState};
pub use steps::{
    Awaited, Call, Caller, ChildAnswer, JournalId, Subject, Subscription, Suspension, Wait,
    WaitRequest,
};
pub use waiting::{Reason, Turn};

use crate::limits;

/// JSON kept as it was written, so that no digit of a large number is lost.
pub type Json = Box<RawValue>;

pub fn json(value: &impl serde::Serialize) -> Json {
    serde_json::value::to_raw_value(value).expect("our own types serialise")
}

/// Checks `text`, and puts it on one line, where it can sit inside a line of JSON.
pub fn parse_json(text: &str) -> serde_json::Result<Json> {
    let checked: Json = serde_json::from_str(text)?;
    if !checked.get().contains(['\n', '\r']) {
        return Ok(checked);
    }
    // Inside JSON, a raw line break can only be white space between tokens.
    RawValue::from_string(checked.get().split(['\n', '\r']).map(str::trim_start).collect())
}

pub fn empty_payload() -> Json {
    json(&serde_json::Map::new())
}

/// A new id. Ids sort by the time that they were made.
pub fn new_id() -> String {
    crate::random::uuid().simple().to_string()
}

/// When an id that starts with a [`new_id`] was made.
fn time_in_id(id: &str) -> Option<crate::time::Time> {
    let made = uuid::Uuid::try_parse(id.get(..32)?).ok().filter(|id| id.get_version_num() == 7)?;
    Some(crate::time::Time::from_millis((made.as_u128() >> 80) as i64))
}

/// The id that these parts always give, so that work done twice has one identity.
pub fn derived_id(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}

/// In hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// As people are shown a plugin's hash.
pub fn short_hash(hash: &str) -> &str {
    hash.get(..12).unwrap_or(hash)
}

/// A quick hash that is the same in every process and release. Stored data depends on it.
pub fn stable_hash(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// The rule for names of job types, queues, channels and schedules.
pub fn check_name(name: &str) -> Result<(), String> {
    check_word(name, limits::NAME)
}

/// The rule for batch names, which may carry a suffix.
pub fn check_batch_name(name: &str) -> Result<(), String> {
    check_word(name, limits::ID)
}

fn check_word(name: &str, longest: usize) -> Result<(), String> {
    let legal = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    if (1..=longest).contains(&name.len()) && name.chars().all(legal) {
        return Ok(());
    }
    let name = limits::shorten(name, limits::ID);
    Err(format!(
        "{name:?} is not a valid name: use 1 to {longest} letters, digits, `-`, `_`, `.` or `:`"
    ))
}

/// "; did you mean `x`?" for the nearest of `known`, if one is near.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = limits::shorten(&wrong.to_lowercase(), limits::ID);
    let scored = known.into_iter().map(|k| (strsim::jaro_winkler(&wrong, &k.to_lowercase()), k));
    let best = scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
