//! How a job gets onto its queue, and how it is read back.

mod new_job;
mod outbox;
mod producer;
mod queues;
mod scheduled;
mod timers;
mod unique;

pub use new_job::{NewJob, Refused};
pub use outbox::Outbox;
pub use producer::{Accepted, Producer, UnsentJobs, persistently};
pub use scheduled::{Listing, Retry, Scheduled, Unlisted, list_delayed};
pub use timers::{Timer, Unsent, weight};
pub use unique::UniqueKeys;
