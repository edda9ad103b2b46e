//! Steps whose results are kept, so that a retry skips what is done.

use std::sync::Arc;

use serde_json::json;

use super::steps::Halt;
use super::{Answer, Attempt, check_entry, live, wit};
use crate::config::JobType;
use crate::job::Fault;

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
        let mut halt = Halt::default();
        let recall = async {
            check(&self.job, &key, None)?;
            let live = live(&mut self.live);
            let kept = live.steps.recall(&key).await.map_err(|why| halt.note(why))?;
            if kept.is_none() {
                live.contacts.effects().start_step(&key);
            }
            Ok(kept)
        };
        let result = self.tape.call("once.recall", request, recall).await?;
        halt.check()?;
        match result {
            Ok(Some(_)) => self.pending.skip_step(&key),
            Ok(None) => self.pending.start_step(&key),
            Err(_) => {}
        }
        Ok(result.map_err(Into::into))
    }

    async fn keep(&mut self, key: String, value: String) -> Answer<()> {
        let request = Arc::new(json!({ "key": key, "value": value }));
        let effects = self.pending.end_step(&key);
        let mut halt = Halt::default();
        let keep = async {
            check(&self.job, &key, Some(&value))?;
            let live = live(&mut self.live);
            live.steps.keep(&key, &value, &effects).await.map_err(|why| halt.note(why))?;
            live.contacts.effects().keep_step(&key);
            Ok(())
        };
        let kept = self.tape.call("once.keep", request, keep).await?;
        halt.check()?;
        Ok(kept.map_err(Into::into))
    }
}
