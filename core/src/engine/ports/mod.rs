//! The engine's side of what the application plugs in: the config, the sandbox, the channels
//! and the places for blobs.

mod alert;
mod loader;
mod sandbox;

use std::sync::Arc;

use parking_lot::RwLock;

pub use alert::{Alert, Channels, Event, Refusal};
pub use loader::{Code, Fetched, Loader};
pub use sandbox::{Control, Interruption, Invocation, PayloadCheck, Sandbox, Shared, Steps};

use crate::blobs::Storage;
use crate::config::Config;

/// What a reload replaces. A delivery keeps the one that it started with.
#[derive(Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub sandbox: Arc<dyn Sandbox>,
    pub channels: Arc<dyn Channels>,
    pub storage: Arc<Storage>,
}

/// The current [`Setup`]. Every clone sees a reload.
#[derive(Clone)]
pub struct LiveSetup(Arc<RwLock<Arc<Setup>>>);

impl LiveSetup {
    pub fn new(setup: Setup) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(setup))))
    }

    pub fn get(&self) -> Arc<Setup> {
        self.0.read().clone()
    }

    pub fn config(&self) -> Arc<Config> {
        self.0.read().config.clone()
    }

    pub fn replace(&self, setup: Setup) {
        *self.0.write() = Arc::new(setup);
    }
}
