//! The processes of a simulation: producers, workers and Lambda. One that dies is started again.

use std::sync::Arc;
use std::time::Duration;

use jobwick::backend::Queue;
use jobwick::config::{Config, QueueSpec, Source};
use jobwick::engine::{Accepted, Engine, NewJob, UploadPlan};
use jobwick::job::{Envelope, NewBatch, Step, json};
use jobwick::lambda::Invocation;
use jobwick::time::{MINUTE, Period, SECOND};
use jobwick::worker::Worker;
use rand::RngExt;

use super::ledger::{DEPENDENCY, Promise, Script};
use super::link::Universe;
use super::mixed::{self, Settings};
use super::{durable, steering};

pub const ATTEMPTS: u32 = 4;
pub const BACKOFF: Duration = Duration::from_secs(15);
pub const THROTTLE: Duration = Duration::from_secs(120);
pub const SPACING: Duration = Duration::from_secs(2);
pub const SLOTS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flow {
    Retries,
    FollowUps,
    Delays,
    Unique,
    Cron,
    FileBatch,
    PagedBatch,
    Limits,
    Ordered,
    Outage,
    Mixed,
    /// An operator pauses, cancels and changes the config.
    Changes,
    /// An operator cancels jobs, and runs others early.
    Steering,
    /// Parents sleep, wait for events and call children.
    Waits,
    Debounce,
}

pub const FLOWS: [Flow; 15] = {
    use Flow::*;
    [
        Retries, FollowUps, Delays, Unique, Cron, FileBatch, PagedBatch, Limits, Ordered, Outage,
        Mixed, Changes, Steering, Waits, Debounce,
    ]
};

pub fn config(flows: &[Flow], mixed: &Settings) -> Config {
    let mixed = mixed.toml();
    let mixed_ordered = format!("{mixed}\nqueue = 'fifo'");
    let (rate, slots, grant) = (
        format!("rate = '1/{}'", Period(SPACING)),
        format!("concurrency = {SLOTS}"),
        format!("http = ['{DEPENDENCY}']"),
    );
    let types = [
        ("plain", ""),
        ("then", ""),
        ("step", ""),
        ("cron", ""),
        ("rated", &rate),
        ("narrow", &slots),
        ("needy", &grant),
        ("ordered", "queue = 'fifo'"),
        (mixed::TYPES[0], &mixed),
        (mixed::TYPES[1], &mixed_ordered),
    ];
    let mut text = types
        .map(|(job, more)| {
            format!(
                "[jobs.{job}]\nplugin = 'none'\nattempts = {ATTEMPTS}\nbackoff = '{}'\n{more}\n",
                Period(BACKOFF)
            )
        })
        .concat();
    // A call to the store that fails costs these an attempt, as it does a plugin.
    for job in durable::TYPES {
        text += &format!("[jobs.{job}]\nplugin = 'none'\nattempts = 40\nbackoff = '10s'\n");
    }
    text += &format!("debounce = '{}'\ndebounce_key = 'document'\n", Period(durable::DEBOUNCE));
    text += &format!("[queues.fifo]\nfifo = true\n[notify]\nthrottle = '{}'\n", Period(THROTTLE));
    if flows.contains(&Flow::Cron) {
        text += "[[schedules]]\njob = 'cron'\ncron = '1-3 0 * * *'\noverlap = true\n[[schedules]]\njob = 'step'\ncron = '1-3 0 * * *'";
    }
    Source::new("jobwick.toml", text).parse(&Default::default()).unwrap()
}

/// Runs `work` until it says that it is done. After a death it starts in a new process.
pub async fn persist<F: Future<Output = bool>>(
    universe: Arc<Universe>,
    work: impl Fn(Arc<Engine>) -> F,
) {
    loop {
        let (link, engine) = universe.boot(false);
        tokio::select! {
            biased;
            () = link.died.notified() => {}
            done = work(engine) => if done { return },
        }
        tokio::time::sleep(SECOND + universe.up_to(5 * SECOND)).await;
    }
}

pub async fn worker(universe: Arc<Universe>) {
    persist(universe, async |engine| Worker::new(engine, 4, false).run().await.is_ok()).await;
}

/// An event source mapping with one function instance. Some invocations are throttled.
pub async fn mapping(universe: Arc<Universe>, spec: QueueSpec) {
    let (service, _) = universe.boot(true);
    let serve = async |engine: Arc<Engine>| loop {
        let deliveries = service
            .receive(&spec.name, if spec.fifo { 1 } else { 10 }, 20 * SECOND, MINUTE)
            .await
            .unwrap();
        let throttled = universe.age() < universe.weather.lasts
            && universe.state.lock().rng.random_bool(universe.weather.faults[0]);
        if deliveries.is_empty() || throttled {
            continue;
        }
        let kept = Invocation::new(&engine, 10 * SECOND).batch(&spec, &deliveries, 512 << 20).await;
        let done = deliveries.into_iter().filter(|delivery| !kept.contains(&delivery.message_id));
        service.delete(&spec.name, done.map(|delivery| delivery.receipt).collect()).await;
    };
    persist(universe.clone(), serve).await;
}

pub async fn scheduler(universe: Arc<Universe>) {
    let tick = async |engine: Arc<Engine>| loop {
        let _ = Invocation::new(&engine, MINUTE).tick(Default::default()).await;
        tokio::time::sleep(MINUTE).await;
    };
    persist(universe, tick).await;
}

pub fn job(universe: &Universe, id: String, job: &str, script: &Script) -> Envelope {
    Envelope::with_id(id, job, json(script), universe.now())
}

pub fn checked(universe: &Universe, job: Envelope) -> NewJob {
    NewJob::check(job, &universe.config(), |_, _| Ok(()), universe.now()).unwrap()
}

fn promise(universe: &Universe, job: &Envelope, batch: Option<&'static str>) {
    let script = serde_json::from_str(job.payload.get()).unwrap();
    universe.state.lock().ledger.promises.push(Promise {
        id: job.id.clone(),
        script,
        due: job.since,
        batch,
        cancelled: false,
    });
}

/// Sends until the job is accepted, as a careful producer does.
pub async fn send(universe: &Arc<Universe>, job: Envelope) {
    let send = async |engine: Arc<Engine>| {
        let accepted = engine.producer.send(checked(universe, job.clone())).await;
        if accepted.as_ref().is_ok_and(|accepted| {
            *accepted == Accepted::New || *accepted == Accepted::Duplicate(job.id.clone())
        }) {
            promise(universe, &job, None);
        }
        accepted.is_ok()
    };
    persist(universe.clone(), send).await;
}

pub async fn upload(universe: &Arc<Universe>, name: &str, job_type: &str, scripts: &[Script]) {
    let send = async |engine: Arc<Engine>| {
        let batch = Some(NewBatch { name: name.into(), then: Some("then".into()), data: None });
        let Ok(upload) = engine.uploads.start(UploadPlan { fingerprint: name.into(), batch }).await
        else {
            return false;
        };
        // It is refused only if an earlier try finished, and died before it could say so.
        let Ok(mut upload) = upload else { return true };
        for some in scripts[upload.jobs() as usize..].chunks(3) {
            if upload
                .send(
                    some.iter()
                        .map(|script| {
                            (checked(universe, job(universe, "row".into(), job_type, script)), 1)
                        })
                        .collect(),
                )
                .await
                .is_err()
            {
                return false;
            }
        }
        upload.finish().await.is_ok()
    };
    persist(universe.clone(), send).await;
}

/// The scripts of the batch `file`. Each has its own `turn`, by which its runs are known.
pub fn file_rows(size: u32) -> Vec<Script> {
    (0..size + 2)
        .map(|n| Script {
            fails: [0, 9, 1, 0][n as usize % 4],
            turn: 1000 + n,
            ..Script::default()
        })
        .collect()
}

pub async fn produce(universe: Arc<Universe>, flow: Flow, size: u32) {
    let universe = &universe;
    match flow {
        Flow::FileBatch => return upload(universe, "file", "plain", &file_rows(size)).await,
        Flow::Mixed => return mixed::produce(universe, size).await,
        Flow::Changes => return mixed::operate(universe).await,
        Flow::Steering => return steering::produce(universe, size).await,
        Flow::Waits => return durable::produce_parents(universe, size).await,
        Flow::Debounce => return durable::produce_edits(universe, size).await,
        _ => {}
    }
    for n in 0..size {
        let (id, plain) = (
            format!("{flow:?}-{n}"),
            Script { millis: universe.up_to(3 * SECOND).as_millis() as u64, ..Script::default() },
        );
        let failing = Script { fails: [9, 1, 0, 3][n as usize % 4], ..plain.clone() };
        let envelope = match flow {
            Flow::Retries => {
                job(universe, id, "plain", &Script { snoozes: n as usize % 3, ..failing })
            }
            Flow::FollowUps => Envelope {
                chain: vec![Step { job: "step".into(), payload: Some(json(&plain)) }],
                ..job(universe, id, "plain", &Script { children: 2, ..plain })
            },
            Flow::Delays => {
                let mut delayed = job(universe, id, "plain", &plain);
                delayed.schedule(
                    universe.now() + [16 * MINUTE, 90 * SECOND, 16 * MINUTE][n as usize % 3],
                );
                delayed
            }
            Flow::Unique => Envelope {
                unique: Some(format!("key {}", n / 2)),
                ..job(universe, id, "plain", &failing)
            },
            Flow::PagedBatch if n == 0 => {
                job(universe, id, "plain", &Script { pages: Some(size.min(3)), ..plain })
            }
            Flow::Limits => job(universe, id, ["rated", "narrow"][n as usize % 2], &plain),
            Flow::Ordered => Envelope {
                group: Some(format!("group-{}", n % 2)),
                ..job(universe, id, "ordered", &Script { turn: n, ..failing })
            },
            Flow::Outage => job(universe, id, "needy", &plain),
            _ => return,
        };
        send(universe, envelope.clone()).await;
        if flow == Flow::Delays
            && n % 3 == 2
            && universe.weather.clock_jump.is_none()
            && universe.now() + MINUTE < envelope.since
        {
            assert!(universe.boot(true).1.jobs.cancel_scheduled(&envelope.id).await.unwrap());
            universe
                .state
                .lock()
                .ledger
                .promises
                .iter_mut()
                .filter(|promise| promise.id == envelope.id)
                .for_each(|promise| promise.cancelled = true);
        }
    }
}
