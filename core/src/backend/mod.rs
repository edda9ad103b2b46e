//! The two traits that carry all state, and their adapters. A feature adds no method here.

#[cfg(feature = "aws")]
pub mod aws;
mod browse;
mod doctor;
mod error;
mod fair;
mod inbox;
mod open;
#[cfg(feature = "postgres")]
pub mod postgres;
mod queue;
#[cfg(feature = "redis")]
mod redis;
mod releases;
pub mod remote;
#[cfg(feature = "embedded")]
pub mod sqlite;
mod store;

#[cfg(feature = "aws")]
pub use aws::Aws;
pub use browse::{Browse, Browsed, Peeked};
pub use doctor::{Examination, Finding};
pub use error::{Full, Missing, Unfit, is_lasting};
pub use fair::FairGroup;
pub use inbox::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
#[cfg(feature = "aws")]
pub use open::sqs;
pub use open::{Parts, check_resolved, open, server};
pub use queue::{CallLimits, Delivery, Outgoing, Queue, QueueState, Settlement};
pub use releases::ReleaseStore;
pub use store::{
    COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Counts, EXPENDABLE, Key, Op, Range, Record,
    SCAN_BYTES, Store, Version, Write,
};

/// A program that has no AWS SDK has no settings for it.
#[cfg(not(feature = "aws"))]
#[derive(Clone, Default)]
pub struct Aws {}
