//! Enqueues jobs from a Rust program, and checks their payloads against the plugins.

use std::ops::Deref;
use std::path::Path;

use anyhow::Result;

use crate::app::{Project, Secrets};

/// A [`jobwick_client::Client`] for every backend. Where a plugin's file is at hand, it checks
/// payloads against the plugin's schema.
#[derive(Clone)]
pub struct Client(jobwick_client::Client);

impl Client {
    /// Needs neither the plugins nor the jobs' secrets.
    pub async fn connect(config: impl AsRef<Path>) -> Result<Self> {
        let project = Project::read(config.as_ref(), Secrets::Optional, Default::default()).await?;
        Ok(Self(jobwick_client::Client::with_engine(project.engine(Default::default()).await?)))
    }
}

impl Deref for Client {
    type Target = jobwick_client::Client;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
