//! CloudWatch's embedded metric format: log lines that it turns into metrics, with no API call.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::engine::Observer;
use crate::job::{Envelope, Outcome, Report};
use crate::time::Time;

/// The most values that one line may give a metric.
const VALUES: usize = 100;

struct Sample {
    succeeded: bool,
    failed: bool,
    millis: f64,
}

/// The attempts, by job type.
#[derive(Default)]
pub struct Embedded(Mutex<BTreeMap<String, Vec<Sample>>>);

impl Observer for Embedded {
    fn attempt(&self, job: &Envelope, report: &mut Report, _: Time) {
        let attempt = Sample {
            succeeded: matches!(report.outcome, Outcome::Ok(_)),
            failed: report.outcome.error().is_some(),
            millis: report.usage.millis,
        };
        self.0.lock().entry(job.job.clone()).or_default().push(attempt);
    }
}

impl Embedded {
    /// The lines for the attempts since the last call.
    pub fn take(&self, deployment: &str, now: Time) -> Vec<Value> {
        let line = |job: &str, attempts: &[Sample]| {
            let metrics =
                [("Succeeded", "Count"), ("FailedAttempts", "Count"), ("Duration", "Milliseconds")]
                    .map(|(name, unit)| json!({ "Name": name, "Unit": unit }));
            json!({
                "_aws": { "Timestamp": now.millis(), "CloudWatchMetrics": [{ "Namespace": "Jobwick", "Dimensions": [["Deployment", "Job"]], "Metrics": metrics }] },
                "Deployment": deployment,
                "Job": job,
                "Succeeded": attempts.iter().filter(|attempt| attempt.succeeded).count(),
                "FailedAttempts": attempts.iter().filter(|attempt| attempt.failed).count(),
                "Duration": attempts.iter().map(|attempt| attempt.millis).collect::<Vec<_>>(),
            })
        };
        let taken = std::mem::take(&mut *self.0.lock());
        taken
            .iter()
            .flat_map(|(job, attempts)| attempts.chunks(VALUES).map(|some| line(job, some)))
            .collect()
    }
}
