//! Keeps a worker on the released code, and has it judge canaries.

use anyhow::Result;
use tokio::time::Instant;

use super::Worker;
use crate::time::SECOND;

impl Worker {
    /// Before its first job, so that a restart does not run a few on the plugin file. Only on AWS
    /// can the queue work while the store is down, and there it does not wait for long.
    pub(super) async fn load_releases(&self) {
        let (engine, began) = (&self.engine, Instant::now());
        let has_own_store = engine.queue().call_limits().metered;
        while let Some(Err(error)) = self.stop.run_until_cancelled(engine.releases.load()).await {
            tracing::warn!("cannot look for releases, and will try again: {error:#}");
            if has_own_store && began.elapsed() > 3 * SECOND {
                return;
            }
            self.nap(SECOND).await;
        }
    }

    pub(super) async fn follow_releases(&self) {
        let releases = &self.engine.releases;
        // Even a worker that stops at once says which plugin files it has.
        let _ = tokio::time::timeout(3 * SECOND, releases.follow(&self.engine.running.id)).await;
        let mut has_failed = false;
        while !self.stop.is_cancelled() {
            self.nap(releases.interval()).await;
            let Some(looked) = self.stop.run_until_cancelled(self.look_at_releases()).await else {
                return;
            };
            // The other chores say often enough that the store is down.
            if let (Err(error), false) = (&looked, has_failed) {
                tracing::warn!("cannot look for releases, and will try again: {error:#}");
            }
            has_failed = looked.is_err();
        }
    }

    async fn look_at_releases(&self) -> Result<()> {
        let releases = &self.engine.releases;
        let reviewed = releases.review().await;
        releases.follow(&self.engine.running.id).await.and(reviewed.map(drop))
    }
}
