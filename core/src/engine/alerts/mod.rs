//! Alerts: the throttle that holds them, and the notifier that sends them.

mod notifier;
mod throttle;

pub use notifier::{Alerts, SentAlert};
