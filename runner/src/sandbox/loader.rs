//! Loads releases on the runtime that runs this process's plugin files.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Architecture, Plugin, Wasm};
use crate::config::JobType;
use crate::engine::{Code, Fetched, Loader};

#[async_trait]
impl Loader for Wasm {
    fn file(&self, job: &str) -> Option<Arc<str>> {
        Some(self.0.handlers.running(job)?.plugin.hash.clone())
    }

    fn architecture(&self) -> Option<&'static str> {
        self.0.handlers.runtime_in_use()?.precompiled_for.map(Architecture::name)
    }

    async fn load(&self, Fetched { hash, wasm, precompiled }: Fetched) -> Result<Code> {
        let runtime = self.0.handlers.runtime_in_use().context("this process runs no jobs")?;
        if let Some(code) = precompiled {
            match Plugin::from_released_code(runtime, &code, &wasm, hash).await {
                Ok(plugin) => return Ok(plugin),
                Err(error) => tracing::warn!(
                    "compiling a release, since its precompiled code does not suit this machine: {error:#}"
                ),
            }
        }
        Ok(Plugin::compile(runtime, wasm.into()).await?)
    }

    fn handler(&self, plugin: &Code, job: &JobType) -> Result<Code> {
        let plugin = plugin.clone().downcast::<Plugin>().expect("`load` gives a plugin");
        Ok(Arc::new(plugin.entry(job)?))
    }
}
