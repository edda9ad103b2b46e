//! In a replay of `wasi:http`, holds each response back until the plugin has taken the one before.
//!
//! A plugin that found two responses ready could not tell which had come first.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A plugin that leaves a response untaken or a request unmade for this long has an order of its own.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Handover(Arc<Semaphore>);

impl Default for Handover {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }
}

impl Handover {
    /// Waits for a request that a mended plugin may never make.
    pub async fn wait_for(&self, request: impl Future<Output = ()>) {
        if !self.0.is_closed() && tokio::time::timeout(PATIENCE, request).await.is_err() {
            self.0.close();
        }
    }

    /// The next response waits until the permit is dropped. Once the patience has run out, none waits.
    pub async fn wait(&self) -> Option<OwnedSemaphorePermit> {
        let permit = tokio::time::timeout(PATIENCE, self.0.clone().acquire_owned()).await;
        permit.inspect_err(|_| self.0.close()).ok()?.ok()
    }
}
