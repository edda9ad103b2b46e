//! Steps whose results are kept, so that a retry skips what is done.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Answer, Attempt, check_entry, live, store_down, wit};
use crate::config::JobType;
use crate::job::Fault;
use crate::time::{SECOND, doubled};

fn check(job: &JobType, key: &str, value: Option<&str>) -> Result<(), Fault> {
    if job.once {
        check_entry(key, value)
    } else {
        Err(job.denied("`once` is not granted", "once = true"))
    }
}

impl wit::once::Host for Attempt {
    async fn recall(&mut self, key: String) -> Answer<Option<String>> {
        let request = Arc::new(json!({ "key": key }));
        let recall = async {
            check(&self.job, &key, None)?;
            live(&mut self.live)
                .shared
                .step_result(&self.envelope.id, &key)
                .await
                .map_err(store_down)
        };
        Ok(self.tape.call("once.recall", request, recall).await?.map_err(Into::into))
    }

    async fn keep(&mut self, key: String, value: String) -> Answer<()> {
        let request = Arc::new(json!({ "key": key, "value": value }));
        let keep = async {
            check(&self.job, &key, Some(&value))?;
            // The effect has happened, and giving up would repeat it. Only the timeout ends this.
            let shared = &live(&mut self.live).shared;
            let mut tries = 0;
            while let Err(error) = shared.keep_step(&self.envelope.id, &key, &value).await {
                tracing::warn!("cannot keep a step's result yet: {error:#}");
                tokio::time::sleep(doubled(Duration::from_millis(100), tries, 2 * SECOND)).await;
                tries += 1;
            }
            Ok(())
        };
        Ok(self.tape.call("once.keep", request, keep).await?.map_err(Into::into))
    }
}
