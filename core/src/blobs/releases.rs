//! Released plugins in a folder or a bucket.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::time::timeout;

use super::{Blobs, Cause, Key};
use crate::backend::ReleaseStore;
use crate::time::MINUTE;

pub struct ReleaseFiles(pub Arc<dyn Blobs>);

/// A worker that waits for a bucket takes up no other change, so the wait has an end.
async fn finish<T>(call: impl Future<Output = super::Result<T>>) -> Result<T> {
    let answer = timeout(2 * MINUTE, call).await.map_err(|_| anyhow!("it took too long"))?;
    answer.map_err(|error| match error.cause {
        Cause::Missing => anyhow!(
            "{error}; create it with `jobwick provision` or Terraform, or name another in [releases]"
        ),
        _ => error.into(),
    })
}

#[async_trait]
impl ReleaseStore for ReleaseFiles {
    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        finish(self.0.get(Key::new(name)?)).await
    }

    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        finish(self.0.put(Key::new(name)?, content.into())).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        finish(self.0.delete(Key::new(name)?)).await
    }
}
