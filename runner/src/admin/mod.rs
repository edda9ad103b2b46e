//! What operators can see and do. The command line, the API and the dashboard all come here, so
//! each operation is written once, and each of them only turns an [`Error`] into its own terms.

mod batches;
mod bulk;
mod controls;
mod error;
mod events;
mod failures;
mod jobs;
mod overview;
mod page;
mod send;
mod vetting;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use batches::{BatchView, Member};
pub use bulk::ActionView;
pub use error::{Error, Result};
pub use events::{EventRequest, SentEvent};
pub use failures::{FailureDetail, FailureView};
pub use jobs::{Order, Outcome, Steering};
pub use overview::{AlertView, Overview, WorkerView};
pub use page::{Page, Paging};
pub use send::{SendRequest, Sent};
pub use vetting::Vetting;

use crate::engine::Engine;
use crate::limits;
use crate::time::Time;

#[derive(Clone)]
pub struct Admin {
    pub engine: Arc<Engine>,
    /// Each long poll keeps a connection, and some must be left for other requests.
    long_polls: Arc<Semaphore>,
    /// The ids that producers have chosen just now, with the time that each last got.
    named: Arc<Mutex<HashMap<String, Time>>>,
}

impl Admin {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            long_polls: Arc::new(Semaphore::new(limits::LONG_POLLS)),
            named: Arc::default(),
        }
    }
}
