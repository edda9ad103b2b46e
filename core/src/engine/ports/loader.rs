//! What a sandbox must do to run released code in place of a plugin's file.

use std::any::Any;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::config::JobType;

/// A plugin, or one of its handlers. Only the sandbox that made it knows its type.
pub type Code = Arc<dyn Any + Send + Sync>;

/// A release, as it has come from the release store.
pub struct Fetched {
    /// It has been checked against `wasm`.
    pub hash: String,
    pub wasm: Vec<u8>,
    /// For the loader's architecture.
    pub precompiled: Option<Vec<u8>>,
}

#[async_trait]
pub trait Loader: Send + Sync {
    /// The hash of the job type's plugin file. `None` if this process does not run the type.
    fn file(&self, job: &str) -> Option<Arc<str>>;

    /// Set if this process would rather not compile.
    fn architecture(&self) -> Option<&'static str>;

    async fn load(&self, release: Fetched) -> Result<Code>;

    /// From a plugin that [`Self::load`] gave, what an [`Invocation`](super::Invocation) takes.
    fn handler(&self, plugin: &Code, job: &JobType) -> Result<Code>;
}
