//! The payloads that a job type's next release would be given.

use anyhow::Result;

use super::Jobs;
use super::found::Found;
use crate::engine::records::Mark;
use crate::job::{JobFilter, Json};

impl Jobs {
    /// Shows `visit` the id and whole payload of each job that is yet to run, and can be seen.
    pub async fn each_waiting(&self, job: &str, mut visit: impl FnMut(&str, &Json)) -> Result<()> {
        let filter = JobFilter { job: Some(job.into()), ..JobFilter::default() };
        let scene = self.scene().await?;
        let waits = |found: &Found| {
            let is_running = matches!(found, Found::Running(..));
            !is_running && !found.state().has_ended() && scene.cancellation(found).is_none()
        };
        for mut source in self.sources(&filter, false) {
            let mut mark = Some(Mark::default());
            while let Some(at) = mark {
                let stretch = source.read(self, &scene, &at).await?;
                for (_, found) in stretch.items.iter().filter(|(_, found)| waits(found)) {
                    let Some(job) = found.envelope() else { continue };
                    let mut payload = job.payload.clone();
                    self.outbox.payloads.load_if_kept(&mut payload).await?;
                    // Otherwise its blob is gone, since the job has just ended.
                    if crate::job::BlobRef::of(&payload).is_none() {
                        visit(&job.id, &payload);
                    }
                }
                mark = stretch.next;
            }
        }
        Ok(())
    }
}
