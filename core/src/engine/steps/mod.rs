//! Durable steps. A handler runs from the top each time, and finds its finished steps by name.
//!
//! All that happens to a job's steps is an entry in its *journal*. An entry can only be written at
//! the next free position, so of two writers exactly one wins: two deliveries of the job, or an event
//! and a timeout. In reading order: `entry`, `journal` and `state`; `session` and `taken` for an attempt;
//! `sleepers` for a suspended job, which `alarms`, `events` and `calls` wake; and `timeline`.

mod alarms;
mod calls;
mod entry;
mod events;
mod held;
mod journal;
mod session;
mod sleepers;
mod state;
mod taken;
mod timeline;
mod unjournaled;

pub use calls::ChildOutcome;
pub use entry::WaitEnd;
pub use journal::Journals;
pub use session::{Closed, Displacement, Session};
pub use sleepers::{Sleeper, Sleepers};
pub use taken::{Receipt, Taken};
pub use timeline::{StepKind, StepState, StepView, Timeline};
