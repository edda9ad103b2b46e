//! Released plugins under keys that an ACL can let workers read and not write.

use anyhow::{Result, bail};
use async_trait::async_trait;
use redis::{FromRedisValue, ScriptInvocation};

use super::Redis;
use super::connection::explain;
use super::scripts::RELEASES;
use crate::backend::ReleaseStore;

impl Redis {
    /// `access` is what the call needs in an ACL.
    async fn on_release<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
        access: &str,
    ) -> Result<T> {
        let pattern = format!("{access}{}.releases:*", self.prefix.trim_end_matches(':'));
        match self.link.try_run(call).await? {
            // Inside a script, a refusal has no code of its own.
            Err(error) if ["ACL", "access"].iter().any(|word| error.to_string().contains(word)) => {
                bail!("Redis refuses this user; add {pattern} to its ACL")
            }
            answer => answer.map_err(explain),
        }
    }
}

#[async_trait]
impl ReleaseStore for Redis {
    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.on_release(self.call(&RELEASES, "read").arg(name), "%R~").await
    }

    async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.on_release(self.call(&RELEASES, "write").arg(name).arg(content), "~").await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.on_release(self.call(&RELEASES, "delete").arg(name), "~").await
    }
}
