//! The host's side of the WIT, a file for each capability.
//!
//! Every call that reaches the outside goes through the tape, and checks its grant inside the
//! part that a replay skips, so that a refusal is recorded like any other answer.

mod batch;
mod cache;
mod files;
mod handles;
mod http;
mod job;
mod mail;
mod once;
mod pending;
mod secrets;
mod sql;
mod steps;

use std::sync::Arc;

pub(super) use handles::Handles;
pub(super) use pending::Pending;
pub(super) use steps::Halted;

use super::Outside;
use super::attempt::Attempt;
use super::bindings::jobwick::plugin as wit;
use super::bindings::jobwick::plugin::types::Failure;
use super::transfers::Network;
use crate::engine::{Control, Shared, Steps};
use crate::job::{Fault, Kind};
use crate::limits;
use crate::outbound::contacts::Contacts;
use crate::outbound::sql::Sessions;

/// The outer error traps the plugin; the inner one is its to handle.
pub(super) type Answer<T> = wasmtime::Result<Result<T, Failure>>;

/// Ends a host call with the fault, if there is one.
macro_rules! or_answer {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(fault) => return Ok(Err(<_ as From<crate::job::Fault>>::from(fault))),
        }
    };
}
use or_answer;

impl wit::types::Host for Attempt {}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { kind: fault.kind.to_string(), message: fault.message }
    }
}

/// An attempt's connections to the outside.
pub(super) struct Live {
    outside: Arc<Outside>,
    shared: Arc<dyn Shared>,
    steps: Arc<dyn Steps>,
    pub control: Arc<Control>,
    sessions: Sessions,
    contacts: Contacts,
    /// Made for the first transfer.
    network: Option<Network>,
}

impl Live {
    pub fn new(
        outside: Arc<Outside>,
        shared: Arc<dyn Shared>,
        steps: Arc<dyn Steps>,
        control: Arc<Control>,
    ) -> Self {
        Self {
            outside,
            shared,
            steps,
            control,
            sessions: Sessions::default(),
            contacts: Contacts::default(),
            network: None,
        }
    }

    /// Rolls back what the plugin left open.
    pub async fn end(self) -> Contacts {
        self.sessions.end().await;
        self.contacts
    }
}

impl Attempt {
    pub(super) fn network(&mut self) -> Option<Network> {
        let live = self.live.as_mut()?;
        let new = || {
            Network::new(
                live.outside.clone(),
                self.job.clone(),
                live.contacts.clone(),
                self.budget.clone(),
            )
        };
        Some(live.network.get_or_insert_with(new).clone())
    }
}

fn live(live: &mut Option<Live>) -> &mut Live {
    live.as_mut().expect("only a live tape makes calls")
}

/// A call that no retry would mend.
pub(super) fn misuse(message: impl std::fmt::Display) -> Fault {
    Fault::new(Kind::Permanent, message)
}

fn store_down(error: anyhow::Error) -> Fault {
    Fault::new(Kind::Error, format!("the store is unavailable: {error:#}"))
}

pub(super) fn options<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json)
        .map_err(|error| misuse(format!("the call's options are not valid: {error}")))
}

/// The limits that cache entries and steps share.
fn check_entry(key: &str, value: Option<&str>) -> Result<(), Fault> {
    if !(1..=limits::KEY).contains(&key.len()) {
        return Err(misuse(format!("a key must have 1 to {} bytes", limits::KEY)));
    }
    match value {
        Some(value) if value.len() > limits::ENTRY => Err(misuse(format!(
            "the value is {} bytes; the limit is {}",
            value.len(),
            limits::ENTRY
        ))),
        Some(value) => {
            serde_json::from_str::<serde::de::IgnoredAny>(value).map(drop).map_err(misuse)
        }
        None => Ok(()),
    }
}
