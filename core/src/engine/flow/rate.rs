//! Rate limits across workers. Jobs that ask at the same time share one read and one write.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::gate::LONGEST_WAIT;
use super::lines::{Line, LineState, Lines, Visit};
use crate::batcher::{Batcher, Shape};
use crate::config::Rate;
use crate::time::Time;

/// A job's request for a start or a slot.
#[derive(Debug, Clone)]
pub struct Claim {
    pub line: Line,
    /// It may go before the jobs in the line: it has its turn, probes, or cannot join a line.
    pub has_priority: bool,
    /// When its turn from this very line is due.
    pub turn: Option<Time>,
}

struct Request {
    claim: Claim,
    spacing: Duration,
    /// How long it may wait in the process for its start, if it has no priority.
    patience: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Passage {
    /// The job has this start, and has used its turn.
    Start(Time),
    /// No start is free before this time.
    Refused(Time),
}

fn pass(state: &mut LineState, request: &Request, now: Time) -> Passage {
    let Request { ref claim, spacing, patience } = *request;
    let LineState { head, gate, .. } = state;
    let start = gate.next_start(spacing, 0, now);
    let passes = if claim.has_priority {
        start - now <= LONGEST_WAIT
    } else if head.turns.are_overdue(now) && start == now {
        // The released jobs are stuck on their queue, and the rate should not stand idle.
        true
    } else {
        !head.has_jobs && gate.next_start(spacing, head.turns.count(), now) - now <= patience
    };
    if !passes {
        return Passage::Refused(start);
    }
    gate.reserve(spacing, now);
    claim.turn.inspect(|due| head.turns.take_back(*due));
    Passage::Start(start)
}

pub struct Gates(Batcher<Request, Passage>);

impl Gates {
    pub fn new(lines: Arc<Lines>) -> Self {
        let shape = Shape { size: 1000, calls: 2, linger: Duration::ZERO };
        Self(Batcher::by_key(
            shape,
            |request: &Request| &request.claim.line,
            move |line, requests| {
                let lines = lines.clone();
                async move {
                    let pass_all = |state: &mut LineState, now| {
                        requests.iter().map(|request| pass(state, request, now)).collect()
                    };
                    lines.update(&line, Visit::Limit, pass_all).await
                }
            },
        ))
    }

    pub async fn pass(&self, claim: Claim, rate: Rate, patience: Duration) -> Result<Passage> {
        self.0.submit(Request { claim, spacing: rate.spacing, patience }).await
    }
}
