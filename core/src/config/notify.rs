//! The `[notify]` table.

use serde::Deserialize;

use crate::time::{MINUTE, Period};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    pub throttle: Period,
    pub channels: Vec<Channel>,
    /// Where the dashboard is served. Alerts link to it.
    pub dashboard_url: Option<String>,
}

impl Default for Notify {
    fn default() -> Self {
        Self { throttle: Period(10 * MINUTE), channels: Vec::new(), dashboard_url: None }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub kind: ChannelKind,
    /// By default the kind; a second of one kind is `webhook-2`.
    #[serde(default)]
    pub name: String,
    pub url: Option<String>,
    /// Signs a webhook's body.
    pub secret: Option<String>,
    #[serde(default)]
    pub to: Vec<String>,
    pub job: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    Webhook,
    Slack,
    Teams,
    Mail,
    Job,
    #[default]
    Log,
}

impl std::fmt::Display for ChannelKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl Notify {
    pub(super) fn name_channels(&mut self) {
        if self.channels.is_empty() {
            self.channels.push(Channel::default());
        }
        let mut seen = Vec::new();
        for channel in self.channels.iter_mut().filter(|channel| channel.name.is_empty()) {
            seen.push(channel.kind);
            channel.name = match seen.iter().filter(|kind| **kind == channel.kind).count() {
                1 => channel.kind.to_string(),
                n => format!("{}-{n}", channel.kind),
            };
        }
    }
}
