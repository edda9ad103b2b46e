//! The two traits that carry all state, and their adapters. A feature adds no method here.

pub mod aws;
mod browse;
mod fair;
mod queue;
pub mod sqlite;
mod store;

pub use browse::{Browse, Browsed, Peeked};
pub use fair::FairGroup;
pub use queue::{CallLimits, Delivery, Outgoing, Queue, QueueState, Settlement};
pub use store::{
    COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Counts, EXPENDABLE, Key, Op, Range, Record,
    Store, Version, Write,
};

/// A queue or table that has not been created.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0} does not exist; create it with `jobwick provision` or Terraform")]
pub struct Missing(pub String);

impl Missing {
    pub fn caused(error: &anyhow::Error) -> bool {
        error.is::<Self>()
    }
}
