//! What a handler has enqueued. As in the runner, it is sent at a success or a suspension, and never
//! twice. What a finished step has enqueued outlasts an attempt that fails.

use super::{Emitted, Enqueued, Run};

#[derive(Clone, PartialEq)]
pub(super) enum Effect {
    Job(Enqueued),
    Seal(String),
    Event(Emitted),
}

/// An effect, with the step that it came from.
type Placed = (Effect, Option<String>);

#[derive(Default)]
pub(super) struct Held {
    /// Each with whether it belongs to a finished step.
    unsent: Vec<(Placed, bool)>,
    /// The steps that have started, the innermost last, each with the length of `unsent` then.
    running: Vec<(String, usize)>,
    /// Each with whether this pass of the handler has come to it again.
    sent: Vec<(Placed, bool)>,
}

impl Held {
    /// Returns the effect's number, from 1.
    pub fn add(&mut self, effect: Effect) -> usize {
        let placed = (effect, self.running.last().map(|(step, _)| step.clone()));
        let earlier = self.sent.iter().position(|(sent, is_met)| *sent == placed && !is_met);
        match earlier {
            Some(place) => self.sent[place].1 = true,
            None => self.unsent.push((placed, false)),
        }
        let before = self
            .sent
            .iter()
            .chain(&self.unsent)
            .take(earlier.map_or(usize::MAX, |place| place + 1));
        before.filter(|((effect, _), _)| matches!(effect, Effect::Job(_))).count()
    }

    pub fn start(&mut self, step: &str) {
        self.running.push((step.into(), self.unsent.len()));
    }

    pub fn keep(&mut self, step: &str) {
        if let Some(place) = self.running.iter().rposition(|(running, _)| running == step) {
            let (_, start) = self.running.remove(place);
            self.unsent[start..].iter_mut().for_each(|(_, is_kept)| *is_kept = true);
        }
    }

    /// Ends a pass that has succeeded or been suspended.
    pub fn send(&mut self, run: &mut Run) {
        for (placed, _) in self.unsent.drain(..) {
            match placed.0.clone() {
                Effect::Job(job) => run.enqueued.push(job),
                Effect::Seal(batch) => run.sealed.push(batch),
                Effect::Event(event) => run.events.push(event),
            }
            self.sent.push((placed, false));
        }
        self.discard();
    }

    /// Ends any other pass.
    pub fn discard(&mut self) {
        self.unsent.retain(|(_, is_kept)| *is_kept);
        self.running.clear();
        self.sent.iter_mut().for_each(|(_, is_met)| *is_met = false);
    }
}
