//! Answers transfers from a recording, in the order in which the plugin met their events.
//!
//! A mended plugin may skip or reorder requests, so of the events that it waits for, the earliest
//! comes next. For the same plugin, that is the recorded order.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Answered, Asked, Event};
use crate::job::{Fault, Kind};
use crate::redact::Redactor;
use crate::sandbox::matching;
use crate::sandbox::recording::{Answer, Call, Mark, Recording, Turn, summary};
use crate::sandbox::tape::{Diverged, value};

#[derive(Default)]
pub(super) struct Player {
    unused: Vec<Call>,
    playing: BTreeMap<u32, Playing>,
    timers: VecDeque<Turn>,
    truncated: bool,
    timed_out: bool,
    secrets: Redactor,
    pub diverged: Option<Diverged>,
}

struct Playing {
    summary: String,
    events: VecDeque<(Turn, Event)>,
    has_begun: bool,
}

pub(super) enum Played {
    Event(u32, Event),
    Timer,
    /// A sleep that the recording does not have.
    Sleep(Duration),
}

impl Player {
    pub fn new(recording: Option<&Recording>, secrets: Redactor) -> Self {
        let Some(recording) = recording else { return Self::default() };
        Self {
            unused: recording.calls.iter().filter(|call| call.events.is_some()).cloned().collect(),
            timers: recording.timers.clone().into(),
            truncated: recording.truncated,
            timed_out: recording.error.kind == Kind::Timeout,
            secrets,
            ..Self::default()
        }
    }

    pub fn start(&mut self, id: u32, asked: &Asked) -> Result<(), Diverged> {
        let request = value(asked);
        let summary = summary("http", &request);
        let found = matching::find(&self.unused, "http", &request, &self.secrets, self.truncated);
        let place = found.map_err(|diverged| self.diverged.get_or_insert(diverged).clone())?;
        let Some(events) = events(self.unused.remove(place)) else {
            return Err(self.diverge(&summary));
        };
        self.playing.insert(id, Playing { summary, events, has_begun: false });
        Ok(())
    }

    pub fn close(&mut self, id: u32) {
        self.playing.remove(&id);
    }

    fn diverge(&mut self, summary: &str) -> Diverged {
        self.diverged.get_or_insert_with(|| Diverged::at(summary, self.truncated)).clone()
    }

    /// The transfer with the earliest event among those that `is_awaited` takes.
    fn earliest(&self, is_awaited: impl Fn(u32, &Event) -> bool) -> Option<(Turn, u32)> {
        let next = |(id, playing): (&u32, &Playing)| {
            let (turn, event) = playing.events.front()?;
            is_awaited(*id, event).then_some((*turn, *id))
        };
        self.playing.iter().filter_map(next).min()
    }

    /// Of the transfers that have had no event yet, the one that had its first the earliest.
    pub fn next_to_answer(&self) -> Option<u32> {
        self.earliest(|id, _| !self.playing[&id].has_begun).map(|(_, id)| id)
    }

    /// Whether a request that the plugin has yet to make had its answer before this one.
    pub fn follows_unmade(&self, id: u32) -> bool {
        let first = self.playing.get(&id).and_then(|playing| playing.events.front());
        let mut unmade = self.unused.iter().filter_map(|call| call.events.as_ref()?.first());
        first.is_some_and(|(turn, _)| unmade.any(|(earlier, _)| earlier < turn))
    }

    pub fn take(&mut self, id: u32) -> Option<Event> {
        let playing = self.playing.get_mut(&id)?;
        playing.has_begun = true;
        playing.events.pop_front().map(|(_, event)| event)
    }

    /// What one wait comes to. `awaited` is any transfer that the plugin expects an event of.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        awaited: Option<u32>,
        is_awaited: impl Fn(u32, &Event) -> bool,
    ) -> wasmtime::Result<Played> {
        let earliest = self.earliest(is_awaited);
        let is_first = |timer: &mut Turn| earliest.is_none_or(|(turn, _)| *timer < turn);
        if timeout.is_some() && self.timers.pop_front_if(is_first).is_some() {
            return Ok(Played::Timer);
        }
        if let Some((_, id)) = earliest
            && let Some(event) = self.take(id)
        {
            return Ok(Played::Event(id, event));
        }
        match awaited.and_then(|id| self.playing.get(&id)) {
            _ if self.timed_out && !self.truncated => Err(Fault::new(Kind::Timeout, "").into()),
            Some(playing) => Err(self.diverge(&playing.summary.clone()).into()),
            None => Ok(Played::Sleep(timeout.unwrap_or_default())),
        }
    }

    /// For a transfer whose recorded events have run out.
    pub fn run_out(&mut self, id: u32) {
        if let Some(playing) = self.playing.get(&id).filter(|_| self.truncated) {
            self.diverge(&playing.summary.clone());
        }
    }
}

/// `None` if the recorded call is damaged.
fn events(call: Call) -> Option<VecDeque<(Turn, Event)>> {
    let marks = call.events?;
    let (mut head, mut body, mut fault) = Default::default();
    match call.answer {
        Some(Answer::Ok(answer)) => {
            let mut answered: Answered = serde_json::from_value(answer).ok()?;
            answered.pack()?;
            let is_whole = marks.iter().any(|(_, mark)| *mark == Mark::End);
            if is_whole && !answered.body.0.is_empty() {
                correct_length(&mut answered);
            }
            (head, body, fault) = (Some(answered.head), answered.body.0, answered.broken);
        }
        Some(Answer::Error(refusal)) => fault = Some(refusal),
        None => {}
    }
    // Masking may have changed the body's length, so the last piece takes what is left.
    let last_piece = marks.iter().rposition(|(_, mark)| matches!(mark, Mark::Piece(_)));
    let mut events = VecDeque::new();
    for (place, (turn, mark)) in marks.into_iter().enumerate() {
        let event = match mark {
            Mark::Head => Event::Head(head.take()?),
            Mark::Piece(_) if body.is_empty() => continue,
            Mark::Piece(_) if last_piece == Some(place) => Event::Piece(std::mem::take(&mut body)),
            Mark::Piece(length) => Event::Piece(body.split_to(length.clamp(1, body.len()))),
            Mark::End => Event::End,
            Mark::Written => Event::Written,
            Mark::Failed => Event::Failed(fault.take()?),
        };
        events.push_back((turn, event));
    }
    Some(events)
}

/// A library checks `Content-Length` against the body, which masking may have changed.
fn correct_length(answered: &mut Answered) {
    for (name, value) in &mut answered.head.headers {
        if name == "content-length" {
            *value = answered.body.0.len().to_string();
        }
    }
}
