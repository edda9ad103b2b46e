//! What is noted of jobs as they run: attempts, figures, the log, and the record of each job's end.

mod ages;
mod attempts;
mod ended;
mod reporter;
mod stats;

pub use ages::AgeWatch;
pub use attempts::{AttemptRecord, RetryState, attempt_keys, read_attempts};
pub use ended::{Children, History, JobRecord, Scan, Window, kept_json, next_types, rank};
pub use reporter::{Observer, Reporter};
pub use stats::{Figures, Grain, Spread, Stats};
