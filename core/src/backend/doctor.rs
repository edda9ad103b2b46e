//! What `jobwick doctor` finds, on any backend.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub subject: String,
    pub problem: String,
    pub fix: String,
}

#[derive(Default)]
pub struct Examination {
    pub checked: Vec<String>,
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub unchecked: Vec<String>,
    /// What is worth knowing and needs no mending, in whole sentences.
    pub notes: Vec<String>,
    /// The queues that no Lambda function serves.
    pub unmapped: Vec<String>,
    /// Some queue is served by one.
    pub has_functions: bool,
}

impl Examination {
    /// The finding is about what was checked last.
    pub fn require(&mut self, healthy: bool, problem: String, fix: impl Into<String>) {
        if !healthy {
            let subject = self.checked.last().cloned().unwrap_or_default();
            self.findings.push(Finding { subject, problem, fix: fix.into() });
        }
    }

    /// For an error that says what is wrong, and after a `;` what to do.
    pub fn report_unfit(&mut self, error: &anyhow::Error) {
        let text = error.root_cause().to_string();
        let (problem, fix) = text.rsplit_once("; ").unwrap_or((&text, "see the server's log"));
        self.require(false, problem.into(), fix);
    }
}
