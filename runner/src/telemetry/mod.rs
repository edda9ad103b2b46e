//! Metrics and traces. Labels hold only names from the config, so no message makes a new series.

pub mod cloudwatch;
pub mod prometheus;
pub mod traces;
