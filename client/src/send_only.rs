//! The engine's ports, for a program that has neither a sandbox nor alert channels.

use std::sync::Arc;

use async_trait::async_trait;
use jobwick_core::backend::Aws;
use jobwick_core::blobs::Storage;
use jobwick_core::config::{Channel, Config};
use jobwick_core::engine::{Alert, Channels, Invocation, Refusal, Sandbox, Setup};
use jobwick_core::job::{Fault, Kind, Outcome, Report};

const WHY: &str = "this program only sends jobs";

struct SendOnly;

pub(crate) fn setup(config: Arc<Config>, aws: &Aws) -> Setup {
    let storage = Arc::new(Storage::new(&config, aws));
    Setup { config, sandbox: Arc::new(SendOnly), channels: Arc::new(SendOnly), storage }
}

#[async_trait]
impl Sandbox for SendOnly {
    async fn run(&self, _: Invocation) -> Report {
        Outcome::Permanent(Fault::new(Kind::Error, WHY)).into()
    }
}

#[async_trait]
impl Channels for SendOnly {
    async fn deliver(&self, _: &Channel, _: &Alert) -> Result<(), Refusal> {
        Err(Refusal::passing(WHY))
    }
}
