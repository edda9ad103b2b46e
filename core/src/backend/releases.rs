//! Where released plugins are kept. Workers can read there, and only a deployer can write.

use anyhow::Result;
use async_trait::async_trait;

use crate::config::Config;

#[async_trait]
pub trait ReleaseStore: Send + Sync + 'static {
    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// A reader sees the old content or the new, whole.
    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()>;

    /// It succeeds if there is no such thing.
    async fn delete(&self, name: &str) -> Result<()>;

    /// Fails if a job's grants would let it write here, in a way that the config's check cannot see.
    async fn check_out_of_reach(&self, _config: &Config) -> Result<()> {
        Ok(())
    }
}
