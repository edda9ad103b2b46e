//! What the backends on a database server share. PostgreSQL and Redis each supply a [`Server`].
//!
//! Messages that are sent together share a *page*, so a server's work is by the page and not by the
//! message. Each message has a *slot* in its page, with its own count of receives and its own time
//! to become visible. A page that has a message ready has a turn in a *lane*, and a receive takes
//! from each lane in turn. A message that has a tenant or a FIFO group is alone in its page.

mod browse;
mod clock;
mod page;
mod queue;
mod server;
mod store;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use clock::ServerClock;
pub use server::{CALL_BYTES, Change, INBOX, Look, NewPage, Page, Server, Step};
pub use store::RemoteStore;

use crate::config::Topology;
use watch::Watch;

pub struct RemoteQueue {
    server: Arc<dyn Server>,
    topology: Topology,
    watch: Watch,
    /// By queue: the lane that this process last took from.
    last_lanes: Mutex<HashMap<String, i32>>,
}

impl RemoteQueue {
    pub fn new(server: Arc<dyn Server>, topology: Topology) -> Self {
        Self { watch: Watch::new(server.clone()), server, topology, last_lanes: Mutex::default() }
    }
}
