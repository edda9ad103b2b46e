//! The work that time alone calls for. Any number of processes may tick at once.

use std::time::Duration;

use anyhow::Result;

use super::Engine;
use crate::time::Time;

impl Engine {
    /// Sends the timers that are due, and the cron firings due within `lookahead`. Returns the
    /// next time at which it knows that there will be work.
    pub async fn tick(&self, lookahead: Duration) -> Result<Option<Time>> {
        // One part's failure must not stop the others.
        let (schedules, timers, batches, ages) = tokio::join!(
            self.fire_schedules(lookahead),
            self.fire_due_timers(),
            self.tend_batches(),
            self.check_ages()
        );
        schedules.and(batches).and(ages)?;
        Ok(if timers? {
            Some(self.now())
        } else {
            self.calendar.soonest().map(|firing| firing - lookahead)
        })
    }

    /// Notices a backlog that no worker is getting to, where the queue can tell its age.
    async fn check_ages(&self) -> Result<()> {
        let config = self.config();
        for (name, _) in config
            .queues
            .iter()
            .filter(|(_, queue)| queue.max_age.is_some() && !self.queue.reach().metered)
        {
            let waited = self
                .queue
                .state(name)
                .await?
                .oldest
                .map(|since| self.now() - since)
                .unwrap_or_default();
            if self.is_stale(&config, name, waited) {
                self.warn_of_age(&config, name, waited).await;
            }
        }
        Ok(())
    }
}
