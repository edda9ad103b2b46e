//! The two traits that carry all state, and their adapters. A feature adds no method here.

pub mod aws;
mod queue;
pub mod sqlite;
mod store;

pub use queue::{Delivery, Outgoing, Queue, QueueState, Reach};
pub use store::{
    COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Counts, Key, Op, Range, Record, Store, Version,
    Write,
};

/// A queue or table that has not been created.
#[derive(Debug)]
pub struct Missing(pub String);

impl Missing {
    const ENDING: &str = "does not exist; create it with `jobwick provision` or Terraform";

    /// By its text, since an error that many entries share is copied as text.
    pub fn caused(error: &anyhow::Error) -> bool {
        format!("{error:#}").contains(Self::ENDING)
    }
}

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.0, Self::ENDING)
    }
}

impl std::error::Error for Missing {}
