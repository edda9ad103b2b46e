//! One attempt: a fresh store, every limit set before any code runs, and a name for how it ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::ChaCha12Rng;
use serde::Deserialize;
use wasmtime::{Store, Trap, WasmBacktrace};

use super::bindings::PluginPre;
use super::builtins::Builtins;
use super::files::{Files, Tree};
use super::host::{Halted, Handles, Live, Pending};
use super::limiter::{Budget, Limiter};
use super::log::Log;
use super::tape::{Diverged, Tape};
use super::transfers::Transfers;
use super::wasi::{Turns, Wasi};
use super::{Entry, Outside, bindings, replay};
use crate::config::{Config, JobType, Size};
use crate::engine::Invocation;
use crate::job;
use crate::job::{Envelope, Fault, Kind, Level, Outcome, Report, Usage};
use crate::limits;
use crate::limits::MIB;
use crate::time::{Period, Time};

/// About a tenth of a millisecond of work. The timeout can only strike at a yield.
const YIELD_FUEL: u64 = 1_000_000;

const FULL: &str = "a file or a request did not fit the job's memory; raise `memory`";

/// All that the host knows while a plugin runs.
pub(super) struct Attempt {
    pub job: Arc<JobType>,
    pub envelope: Arc<Envelope>,
    pub config: Arc<Config>,
    /// Absent in a replay.
    pub live: Option<Live>,
    pub tape: Tape,
    pub rng: Option<Box<ChaCha12Rng>>,
    pub log: Arc<Mutex<Log>>,
    pub pending: Pending,
    pub handles: Handles,
    pub panic: Option<String>,
    pub budget: Budget,
    pub tree: Arc<Tree>,
    // These are made on first use.
    pub wasi: Option<Box<Wasi>>,
    pub files: Option<Box<Files>>,
    pub transfers: Option<Box<Transfers>>,
    pub builtins: Option<Box<Builtins>>,
    limiter: Limiter,
}

pub(super) struct Ended {
    pub attempt: Attempt,
    pub outcome: Result<Outcome, Diverged>,
    pub usage: Usage,
    pub began: Instant,
}

impl Attempt {
    pub fn new(
        job: Arc<JobType>,
        envelope: Arc<Envelope>,
        config: Arc<Config>,
        tree: Arc<Tree>,
        tape: Tape,
    ) -> Self {
        let budget = Budget::new(job.memory.0);
        Self {
            job,
            envelope,
            config,
            live: None,
            tape,
            rng: None,
            log: Arc::default(),
            pending: Pending::default(),
            handles: Handles::default(),
            panic: None,
            limiter: Limiter::new(&budget),
            budget,
            tree,
            wasi: None,
            files: None,
            transfers: None,
            builtins: None,
        }
    }

    fn into_store(self, plugin: &PluginPre<Self>, has_free_calls: bool) -> Store<Self> {
        let fuel = self.job.fuel;
        let mut store = Store::new(plugin.engine(), self);
        store.limiter(|attempt| &mut attempt.limiter);
        if has_free_calls {
            store.call_hook_async(Turns::default());
        }
        store.set_hostcall_fuel(limits::HOST_CALL);
        store.set_max_component_handles(10_000);
        store.set_fuel(fuel).expect("the engine meters fuel");
        store.fuel_async_yield_interval(Some(YIELD_FUEL)).expect("the engine meters fuel");
        store
    }

    pub async fn execute(self, entry: &Entry, timeout: Duration) -> Ended {
        let (began, envelope, fuel) = (Instant::now(), self.envelope.clone(), self.job.fuel);
        let mut store = self.into_store(&entry.plugin.ready, entry.plugin.has_free_calls);
        let control = store.data().live.as_ref().map(|live| live.control.clone());
        let cancelled = async {
            match &control {
                Some(control) => control.cancelled.wait().await,
                None => std::future::pending().await,
            }
        };
        let call = async {
            let instance = entry.plugin.ready.instantiate_async(&mut store).await?;
            instance.call_run(&mut store, &entry.handler, envelope.payload.get()).await
        };
        let returned = tokio::select! {
            biased;
            returned = tokio::time::timeout(timeout, call) => {
                returned.unwrap_or_else(|_| Err(Fault::new(Kind::Timeout, "").into()))
            }
            () = cancelled => Err(Fault::new(Kind::Cancelled, "the attempt was stopped").into()),
        };

        let fuel = fuel - store.get_fuel().unwrap_or(0);
        let mut attempt = store.into_data();
        // No request may set out once the attempt has ended.
        attempt.transfers = None;
        attempt.wasi = None;
        let is_chosen = returned.as_ref().is_ok_and(is_chosen_retry);
        let mut outcome = match returned {
            Ok(returned) => Ok(read_outcome(returned)),
            Err(error) => match error.downcast::<Diverged>() {
                Ok(diverged) => Err(diverged),
                Err(error) => Ok(match error.downcast::<Halted>() {
                    Ok(Halted(outcome)) => outcome,
                    Err(error) => Outcome::retry(attempt.explain(&error, timeout)),
                }),
            },
        };
        // `wasi:http` cannot trap, so the plugin may have carried on.
        if let Some(diverged) = attempt.tape.transfers.diverged() {
            outcome = Err(diverged);
        }
        if let Ok(Outcome::Retry { error, .. } | Outcome::Permanent(error)) = &outcome
            && !is_chosen
            && let Some(denial) = attempt.tape.transfers.denial_behind(error)
        {
            outcome = Ok(Outcome::Permanent(denial));
        }
        if let Ok(Outcome::Retry { error, .. } | Outcome::Permanent(error)) = &mut outcome {
            // A C library may report a full folder as a mere I/O error.
            if attempt.budget.has_refused() && error.kind != Kind::Memory {
                let _ = attempt.log.lock().line(Level::Warn, FULL, &attempt.config.secrets);
            }
            error.message = attempt.config.secrets.shorten(&error.message, limits::ERROR_MESSAGE);
        }
        let millis = began.elapsed().as_micros() as f64 / 1000.0;
        Ended {
            usage: Usage { fuel, memory: attempt.limiter.used(), millis },
            attempt,
            outcome,
            began,
        }
    }

    fn explain(&self, error: &wasmtime::Error, timeout: Duration) -> Fault {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            if fault.kind == Kind::Timeout {
                let limit = Period::rounded(timeout);
                return Fault::new(
                    Kind::Timeout,
                    format!("the job ran for more than {limit}; raise `timeout`"),
                );
            }
            return fault.clone();
        }
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let place = frames.first().and_then(|frame| frame.func_name());
        let place = place
            .map(|name| format!(" in {:#}", rustc_demangle::demangle(name)))
            .unwrap_or_default();
        match (error.downcast_ref::<Trap>(), &self.panic) {
            (Some(Trap::OutOfFuel), _) => Fault::new(
                Kind::Fuel,
                format!("the job used all its {} fuel; raise `fuel`", self.job.fuel),
            ),
            (_, Some(panic)) => Fault::new(Kind::Panic, panic),
            // Compilers keep a second stack in memory, and running off it reads as a bad address.
            (Some(trap), _) if *trap == Trap::StackOverflow || is_recursion(trap, frames) => {
                Fault::new(Kind::Stack, format!("the call stack overflowed{place}"))
            }
            _ => Fault::new(Kind::Trap, format!("{}{place}", error.root_cause())),
        }
    }
}

fn is_recursion(trap: &Trap, frames: &[wasmtime::FrameInfo]) -> bool {
    let repeats = |frame: &wasmtime::FrameInfo| {
        frames.iter().filter(|f| f.func_index() == frame.func_index()).count()
    };
    *trap == Trap::MemoryOutOfBounds && frames.iter().any(|frame| repeats(frame) >= 4)
}

/// The author's code has asked for this retry, so no refusal that it caught may overrule it.
fn is_chosen_retry(returned: &bindings::Outcome) -> bool {
    #[derive(Deserialize)]
    struct Details {
        chosen: bool,
    }
    let bindings::Outcome::Retry(details) = returned else { return false };
    serde_json::from_str(details).is_ok_and(|Details { chosen }| chosen)
}

/// Nothing that a plugin returns is taken on trust.
fn read_outcome(returned: bindings::Outcome) -> Outcome {
    #[derive(Deserialize)]
    struct Details {
        message: String,
        kind: Option<String>,
        after_ms: Option<u64>,
    }
    let wait = |millis| Duration::from_millis(millis).min(limits::DELAY);
    let details = |text: String, usual| {
        let details = serde_json::from_str(&text).unwrap_or(Details {
            message: text,
            kind: None,
            after_ms: None,
        });
        // A plugin may pass on what a host call told it, and claim no other kind.
        let passed = |kind: &Kind| matches!(kind, Kind::Denied | Kind::ResponseSize);
        let kind = details.kind.and_then(|kind| kind.parse().ok()).filter(passed);
        (Fault::new(kind.unwrap_or(usual), details.message), details.after_ms.map(wait))
    };
    match returned {
        bindings::Outcome::Ok(result) => {
            read_result(&result).map_or_else(Outcome::Permanent, Outcome::Ok)
        }
        bindings::Outcome::Retry(text) => {
            let (error, after) = details(text, Kind::Error);
            Outcome::Retry { error, after }
        }
        bindings::Outcome::Permanent(text) => Outcome::Permanent(details(text, Kind::Permanent).0),
        bindings::Outcome::Snooze(millis) => Outcome::Snooze(wait(millis)),
    }
}

fn read_result(text: &str) -> Result<job::Json, Fault> {
    if text.len() > limits::PAYLOAD {
        let (size, limit) = (text.len(), limits::bytes(limits::PAYLOAD));
        let message =
            format!("the result is {size} bytes, and the limit is {limit}; write it to a file");
        return Err(Fault::new(Kind::ResultSize, message));
    }
    match job::parse_json(text) {
        Ok(result) if job::poses_as_blob(&result) => {
            Err(Fault::new(Kind::Permanent, "a result may not start with the field $jobwick:blob"))
        }
        parsed => parsed.map_err(|error| {
            Fault::new(Kind::Permanent, format!("the result is not JSON: {error}"))
        }),
    }
}

pub(super) async fn run_live(
    entry: &Entry,
    outside: &Arc<Outside>,
    invocation: Invocation,
) -> Report {
    let Invocation { job, envelope, timeout, shared, steps, time_calls, control, .. } = invocation;
    let tape = Tape::live(job.record, time_calls, outside.clock.clone());
    let tree = entry.plugin.tree.clone();
    let mut attempt = Attempt::new(job, envelope, outside.config.clone(), tree, tape);
    attempt.live = Some(Live::new(outside.clone(), shared, steps, control));

    let Ended { mut attempt, outcome, usage, began } = attempt.execute(entry, timeout).await;
    let outcome =
        outcome.unwrap_or_else(|Diverged(why)| Outcome::retry(Fault::new(Kind::Trap, why)));
    let mut report = Report { usage, plugin: entry.plugin.hash.clone(), ..outcome.into() };
    if attempt.handles.has_files() {
        Box::pin(attempt.handles.close_files()).await;
    }
    if let Some(live) = attempt.live.take() {
        let timed_out =
            matches!(&report.outcome, Outcome::Retry { error, .. } if error.kind == Kind::Timeout);
        (report.contacts, report.may_have_taken_effect) = live.end().await.finish(timed_out);
    }
    report.logs = std::mem::take(&mut *attempt.log.lock()).finish(&attempt.config.secrets);
    report.calls = attempt.tape.take_timed();
    for call in &mut report.calls {
        call.summary = attempt.config.secrets.shorten(&call.summary, super::recording::SUMMARY);
        call.took_ms = call.took_ms.min(usage.millis - call.started_ms).max(0.0);
    }
    match report.outcome {
        Outcome::Ok(_) | Outcome::Suspend(_) => report.effects = attempt.pending.effects,
        Outcome::Snooze(_) => {}
        Outcome::Retry { error: Fault { kind: Kind::Cancelled, .. }, .. } => {}
        _ => Box::pin(replay::record(entry, attempt, began, &mut report)).await,
    }
    report
}

/// Asks a plugin for its handlers. It gets no host call, and limits of its own.
pub(super) async fn describe(
    plugin: &PluginPre<Attempt>,
    tree: Arc<Tree>,
) -> anyhow::Result<String> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let job = JobType { memory: Size(1024 * MIB), fuel: 5_000_000_000, ..JobType::default() };
    let envelope = Envelope::with_id(String::new(), "", job::empty_payload(), Time::default());
    let attempt = Attempt::new(
        job.into(),
        envelope.into(),
        Arc::default(),
        tree,
        Tape::replay(None, &Default::default()),
    );
    let mut store = attempt.into_store(plugin, true);
    let call =
        async { plugin.instantiate_async(&mut store).await?.call_describe(&mut store).await };
    let described = tokio::time::timeout(PATIENCE, call).await?;
    Ok(described.map_err(|error| store.data().explain(&error, PATIENCE))?)
}
