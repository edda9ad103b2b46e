//! A job as it was found, in one of the places that keep jobs.

use crate::backend::Peeked;
use crate::config::DLQ;
use crate::engine::failed::Failed;
use crate::engine::flow::InLine;
use crate::engine::history::JobRecord;
use crate::engine::records::Kept;
use crate::engine::send::Listing;
use crate::engine::steps::Sleeper;
use crate::engine::workers::RunningJob;
use crate::job::{Envelope, Facts, Reason, State};
use crate::time::Time;

#[derive(Debug, Clone)]
pub(super) enum Found {
    /// In an inbox, with whether it is delayed.
    Unsorted(Box<Envelope>, bool),
    Queued(Box<Peeked>, Box<Envelope>),
    InLine(Box<InLine>),
    InTimer(Box<Envelope>),
    Listed(Box<Kept<Listing>>),
    Sleeping(Box<Kept<Sleeper>>),
    /// With its worker's id.
    Running(String, Box<RunningJob>),
    Failed(Box<Kept<Failed>>),
    Ended(Box<JobRecord>),
}

/// A job that has been told when to come back waits for a retry, although it is in a line.
pub(super) fn state_in_line(reason: &Reason) -> State {
    if matches!(reason, Reason::RetryAfter(_)) { State::Retrying } else { State::Waiting }
}

pub(super) fn state_on_list(listing: &Listing) -> State {
    let has_failed = listing.retry.as_ref().is_some_and(|retry| retry.error.is_some());
    let has_failed = has_failed || listing.retry.is_none() && listing.job.spent_attempts() > 0;
    match () {
        () if listing.cancelled => State::Cancelled,
        () if has_failed => State::Retrying,
        () => State::Scheduled,
    }
}

/// Whether a worker has received the message, and not let go of it.
pub(super) fn is_held(message: &Peeked, now: Time) -> bool {
    message.delivery.receives > 0 && message.visible > now
}

impl Found {
    /// History keeps no envelope.
    pub fn envelope(&self) -> Option<&Envelope> {
        Some(match self {
            Self::Queued(_, job) | Self::InTimer(job) | Self::Unsorted(job, _) => job,
            Self::InLine(in_line) => &in_line.job,
            Self::Listed(listing) => &listing.job,
            Self::Sleeping(sleeper) => &sleeper.job,
            Self::Running(_, running) => &running.job,
            Self::Failed(failed) => &failed.job,
            Self::Ended(_) => return None,
        })
    }

    pub fn state(&self) -> State {
        match self {
            Self::Queued(message, _) if message.queue.starts_with(DLQ) => State::Failed,
            Self::Unsorted(_, true) => State::Scheduled,
            Self::Queued(_, job) | Self::InTimer(job) | Self::Unsorted(job, _) => {
                match &job.state {
                    state if state.failure.is_some() => State::Failed,
                    state if state.cancelled => State::Cancelled,
                    _ => State::Waiting,
                }
            }
            Self::InLine(in_line) => state_in_line(&in_line.line.reason),
            Self::Listed(listing) => state_on_list(listing),
            Self::Sleeping(_) => State::Sleeping,
            Self::Running(..) => State::Running,
            Self::Failed(_) => State::Failed,
            // It has been retried, and no later trace of it is known.
            Self::Ended(record) if record.state == State::Failed => State::Waiting,
            Self::Ended(record) => record.state,
        }
    }

    pub fn facts(&self) -> Facts<'_> {
        let job = match (self, self.envelope()) {
            (Self::Ended(record), _) => return Facts { state: self.state(), ..record.facts() },
            (_, job) => job.expect("all but history keeps an envelope"),
        };
        let last_error = match self {
            Self::Listed(listing) => listing.retry.as_ref().and_then(|retry| retry.error.as_ref()),
            _ => job.state.failure.as_ref().map(|failure| &failure.error),
        };
        Facts { error: last_error, ..Facts::of(job, self.state()) }
    }

    /// Tells one run of a job from another, and sorts as they were made.
    pub fn run(&self) -> (Time, u32) {
        match self {
            Self::Ended(record) => (record.accepted, record.run),
            _ => (self.facts().accepted, self.envelope().map_or(0, |job| job.state.run)),
        }
    }

    /// Tells apart two messages, or two pages of a line, that hold the same run.
    pub fn place(&self) -> &str {
        match self {
            Self::Queued(message, _) => &message.delivery.message_id,
            Self::InLine(in_line) => &in_line.page,
            _ => "",
        }
    }

    /// A run can be in two places while it moves. The one with the higher number is believed.
    pub fn weight(&self) -> u8 {
        match self {
            Self::Ended(record) if record.state == State::Succeeded => 7,
            Self::Failed(_) => 6,
            Self::Ended(_) => 5,
            Self::Listed(_) | Self::Sleeping(_) => 4,
            _ if self.state().has_ended() => 3,
            Self::InLine(_) => 2,
            Self::Running(..) => 1,
            Self::Queued(..) | Self::InTimer(_) | Self::Unsorted(..) => 0,
        }
    }
}
