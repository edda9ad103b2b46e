//! Stands between a plugin and everything that is not deterministic.
//!
//! Live, it notes each call and answer; they become JSON only if the attempt fails. In a replay
//! it answers from a recording, and nothing reaches the outside.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::recording::{Answer, Call, Recording, summary};
use super::transfers::TransferTape;
use super::watch::Watch;
use super::{mask, matching};
use crate::job::{Fault, Kind, TimedCall};
use crate::limits;
use crate::redact::Redactor;
use crate::time::Clock;

pub(super) const MOST_TIMED: usize = 500;
/// What a call costs beyond its own bytes.
pub(super) const OVERHEAD: usize = 256;

/// A request or an answer.
pub(super) trait Noted: Serialize + Send + Sync + 'static {
    /// Roughly how many bytes it holds.
    fn weight(&self) -> usize;
}

impl Noted for () {
    fn weight(&self) -> usize {
        0
    }
}

impl Noted for i64 {
    fn weight(&self) -> usize {
        0
    }
}

impl Noted for String {
    fn weight(&self) -> usize {
        self.len()
    }
}

impl Noted for Option<String> {
    fn weight(&self) -> usize {
        self.as_ref().map_or(0, String::len)
    }
}

impl Noted for Value {
    fn weight(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Array(items) => items.iter().map(Self::weight).sum::<usize>() + items.len(),
            Self::Object(fields) => fields.values().map(Self::weight).sum(),
            _ => 8,
        }
    }
}

type Later<T> = Box<dyn FnOnce() -> T + Send>;

struct Note {
    call: &'static str,
    request: Later<Value>,
    answer: Option<Later<Answer>>,
    started: Instant,
    ended: Option<Instant>,
}

enum Mode {
    Live { notes: Vec<Note>, room: usize, truncated: bool },
    Replay { unused: Vec<Call>, truncated: bool, secrets: Box<Redactor> },
}

pub(super) struct Tape {
    mode: Mode,
    pub seed: [u8; 32],
    pub watch: Watch,
    /// Requests that overlap are noted apart, since they outlast the call that starts them.
    pub transfers: TransferTape,
    /// When the attempt began and its calls so far, if they are wanted for a trace.
    timed: Option<(Instant, Vec<TimedCall>)>,
}

/// The plugin made a call that the recording cannot answer.
#[derive(Debug, Clone)]
pub(super) struct Diverged(pub String);

impl Diverged {
    /// `call` is its summary. `truncated` says that the recording lacks some calls.
    pub fn at(call: &str, truncated: bool) -> Self {
        Self(match truncated {
            true => format!("the recording reached its size cap before this call: {call}"),
            false => format!("it went past the recording, and would call: {call}"),
        })
    }
}

impl fmt::Display for Diverged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diverged {}

pub(super) fn millis(from: Instant, to: Instant) -> f64 {
    (to - from).as_micros() as f64 / 1000.0
}

pub(super) fn value(of: &impl Serialize) -> Value {
    serde_json::to_value(of).unwrap_or_default()
}

impl Tape {
    pub fn live(record: bool, time_calls: bool, clock: Arc<dyn Clock>) -> Self {
        let timed_from = time_calls.then(Instant::now);
        Self {
            mode: Mode::Live { notes: Vec::new(), room: limits::RECORDING, truncated: !record },
            seed: rand::random(),
            watch: Watch::live(clock),
            transfers: TransferTape::live(record, timed_from),
            timed: timed_from.map(|began| (began, Vec::new())),
        }
    }

    /// With no recording, it refuses every call.
    pub fn replay(recording: Option<&Recording>, secrets: &Redactor) -> Self {
        let mut seed = [0; 32];
        if let Some(recording) = recording {
            let _ = hex::decode_to_slice(&recording.seed, &mut seed);
        }
        let calls = recording.map_or(&[][..], |recording| &recording.calls);
        let secrets = mask::with_names(secrets, calls);
        let transfers = TransferTape::replay(recording, secrets.clone());
        let mode = Mode::Replay {
            unused: calls.iter().filter(|call| call.events.is_none()).cloned().collect(),
            truncated: recording.is_some_and(|recording| recording.truncated),
            secrets: secrets.into(),
        };
        Self { mode, seed, watch: Watch::replay(recording), transfers, timed: None }
    }

    /// One of several independent generators that follow from the seed.
    pub fn rng(&self, stream: u64) -> ChaCha12Rng {
        let mut rng = ChaCha12Rng::from_seed(self.seed);
        rng.set_stream(stream);
        rng
    }

    /// `live` is not polled in a replay. The outer error traps the plugin.
    pub async fn call<A: Noted + Clone + DeserializeOwned>(
        &mut self,
        call: &'static str,
        request: Arc<impl Noted>,
        live: impl Future<Output = Result<A, Fault>>,
    ) -> wasmtime::Result<Result<A, Fault>> {
        tokio::task::coop::consume_budget().await;
        let Self { mode, timed, transfers, .. } = self;
        // It stands as timed out until its answer comes.
        let timing =
            timed.as_mut().filter(|(_, calls)| calls.len() < MOST_TIMED).map(|(began, calls)| {
                let (summary, started_ms) =
                    (summary(call, &value(&request)), millis(*began, Instant::now()));
                (
                    *began,
                    calls.push_mut(TimedCall {
                        call,
                        summary,
                        started_ms,
                        took_ms: f64::INFINITY,
                        failed: Some(Kind::Timeout),
                    }),
                )
            });
        let answer = mode.call(call, request, live).await;
        if let (Some((began, timing)), Ok(answer)) = (timing, &answer) {
            timing.took_ms = millis(began, Instant::now()) - timing.started_ms;
            timing.failed = answer.as_ref().err().map(|fault| fault.kind);
        }
        if matches!(answer, Ok(Err(_))) {
            transfers.note_trouble();
        }
        answer
    }

    /// Every call so far, for a trace.
    pub fn take_timed(&mut self) -> Vec<TimedCall> {
        let Some((_, mut calls)) = self.timed.take() else { return Vec::new() };
        calls.extend(self.transfers.take_timed());
        calls.sort_by(|a, b| a.started_ms.total_cmp(&b.started_ms));
        calls
    }

    /// For a call that is recorded only when it is refused.
    pub fn recorded_refusal(&mut self, call: &str, request: &Value) -> Option<Fault> {
        let Mode::Replay { unused, secrets, .. } = &mut self.mode else { return None };
        answer_from::<Value>(unused, false, call, request, secrets).ok()?.err()
    }

    /// The calls so far, unmasked, and whether some are missing.
    pub fn take_calls(&mut self, began: Instant) -> (Vec<Call>, bool) {
        let Mode::Live { notes, truncated, .. } = &mut self.mode else {
            return (Vec::new(), false);
        };

        let calls = std::mem::take(notes).into_iter().map(|note| Call {
            call: note.call.into(),
            request: (note.request)(),
            answer: note.answer.map(|answer| answer()),
            started_ms: millis(began, note.started),
            took_ms: millis(note.started, note.ended.unwrap_or_else(Instant::now)),
            events: None,
        });
        let (transfers, lacks_transfers) = self.transfers.take_calls(began);
        let mut calls: Vec<_> = calls.chain(transfers).collect();
        calls.sort_by(|a, b| a.started_ms.total_cmp(&b.started_ms));
        (calls, *truncated || lacks_transfers)
    }
}

impl Mode {
    async fn call<A: Noted + Clone + DeserializeOwned>(
        &mut self,
        call: &'static str,
        request: Arc<impl Noted>,
        live: impl Future<Output = Result<A, Fault>>,
    ) -> wasmtime::Result<Result<A, Fault>> {
        let (notes, room, truncated) = match self {
            Mode::Live { truncated: true, .. } => return Ok(live.await),
            Mode::Live { notes, room, truncated } => (notes, room, truncated),
            Mode::Replay { unused, truncated, secrets } => {
                return answer_from(unused, *truncated, call, &value(&request), secrets);
            }
        };
        let mut fits = |weight: usize| room.checked_sub(weight).map(|left| *room = left).is_some();
        if !fits(request.weight() + OVERHEAD) {
            *truncated = true;
            return Ok(live.await);
        }
        // Noted before the call, so that it is there if the time runs out meanwhile.
        let request = Box::new(move || value(&request));
        notes.push(Note { call, request, answer: None, started: Instant::now(), ended: None });
        let answer = live.await;
        let mut note = notes.pop().expect("it was just pushed");
        if fits(answer.as_ref().map_or(0, A::weight)) {
            let kept = answer.clone();
            note.answer =
                Some(Box::new(|| kept.map_or_else(Answer::Error, |a| Answer::Ok(value(&a)))));
            note.ended = Some(Instant::now());
            notes.push(note);
        } else {
            *truncated = true;
        }
        Ok(answer)
    }
}

fn answer_from<A: DeserializeOwned>(
    unused: &mut Vec<Call>,
    truncated: bool,
    call: &str,
    request: &Value,
    secrets: &Redactor,
) -> wasmtime::Result<Result<A, Fault>> {
    let diverged = |why: &str| Diverged(format!("{why}: {}", summary(call, request))).into();
    let place = matching::find(unused, call, request, secrets, truncated)?;
    match unused.remove(place).answer {
        Some(Answer::Ok(answer)) => serde_json::from_value(answer)
            .map(Ok)
            .map_err(|_| diverged("the recorded answer is damaged")),
        Some(Answer::Error(fault)) => Ok(Err(fault)),
        None => Err(Fault::new(Kind::Timeout, "").into()),
    }
}
